"""Handoffs from transcripts and from explicit blocks."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from tests.builders import Use, blocks, conversation, reads, source

KEY_BODY = "\n".join(f"MIIE{n:04}" + "AbCd" * 14 for n in range(60))
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----"


def test_without_folding_every_word_and_call_stays_and_its_markers_resolve(cli, saved):
    path = saved(conversation(reads(8), "anthropic", thinking=True))
    status, out, _ = cli("handoff", path, "--goal", "Finish part3", "--json", "--no-fold")
    made = json.loads(out)
    assert status == 0 and made["blocks"][0]["text"] == "Fix the totals. Never touch the schema."
    assert [block["kind"] for block in made["blocks"]].count("tool_call") == 8
    assert all(decision["reason"] for decision in made["decisions"])

    sizes = made["measurements"]
    markdown = cli("handoff", path, "--goal", "Finish part3", "--no-fold")[1]
    assert (sizes["json_bytes"], sizes["markdown_bytes"]) == (len(out), len(markdown.encode()))
    assert sizes["retained_content_bytes"] < sizes["source_content_bytes"] / 2
    recall_id = re.search(r"jev-prune recall (\w+)\]", markdown)[1]
    assert cli("recall", recall_id)[1] in [source(f"part{n}") for n in range(8)]


def test_nothing_escapes_its_fence(cli, saved):
    text = "`````\n# Not a heading\n~~~\n<script>"
    use = Use("a", text, "x`\n# Nor this <b>")
    markdown = cli("handoff", saved(conversation([use], closing=None)), "--goal", text)[1]
    page = MarkdownIt().render(markdown)
    assert [t.content for t in MarkdownIt().parse(markdown) if t.type == "fence"].count(
        text + "\n"
    ) == 2
    assert page.count("<h1>") == 1 and "<script>" not in page and "<b>" not in page


@pytest.mark.parametrize("keep", ["0.4", "0.7", "1"])
@pytest.mark.parametrize("more", [[], ["--no-fold"]])
def test_credentials_are_masked_even_when_cut_in_half(cli, saved, keep, more):
    use = Use("a", PRIVATE_KEY, "bash", {"command": "DB_PASSWORD=hunter2hunter cat id_rsa"})
    out = cli("handoff", saved(conversation([use])), "--goal", "g", "--keep", keep, *more)[1]
    assert "AbCd" not in out and "hunter2" not in out and "credential is masked" in out


def verdict_on_the_pair(cli, saved, document):
    made = json.loads(cli("handoff", saved(document), "--json")[1])
    kept = {block["id"]: block["text"] for block in made["blocks"]}
    call, result = (d for d in made["decisions"] if d["id"] in ("call", "result"))
    assert call["action"] == result["action"]
    for block in document["blocks"]:
        gone = block["id"] in ("call", "result") and call["action"] == "dropped"
        assert kept.get(block["id"]) == (None if gone else block["text"])
    return call["action"]


@pytest.mark.parametrize(
    ("call", "result", "action"),
    [
        ({}, {}, "dropped"),
        ({}, {"text": "Rounding happens on each invoice line."}, "kept"),
        ({}, {"pin": True}, "pinned"),
        ({"status": "open"}, {}, "pinned"),
        ({}, {"text": "Sunny, says notes.txt"}, "pinned"),
        ({}, {"text": "Sunny, says var/weather"}, "pinned"),
        ({}, {"text": "Sunny. TODO: umbrellas"}, "pinned"),
        ({"tool": "bash"}, {}, "pinned"),
        ({"verified_read": None}, {}, "pinned"),
        ({}, {"verified_read": False}, "pinned"),
        ({}, {"call_id": "another"}, "pinned"),
    ],
)
def test_the_strict_policy(cli, saved, call, result, action):
    assert verdict_on_the_pair(cli, saved, blocks(call, result)) == action


def test_recent_blocks_are_pinned(cli, saved):
    document = blocks()
    del document["blocks"][-1]
    assert verdict_on_the_pair(cli, saved, document) == "pinned"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (blocks({"pinned": True}), "block 1, pinned"),
        (blocks({}, {"pin": "yes"}), "block 2, pin"),
        (blocks({"id": "result"}), "repeats the id"),
        (blocks() | {"goal": " "}, "needs a goal"),
    ],
)
def test_bad_blocks_are_named(cli, saved, document, cause):
    status, _, err = cli("handoff", saved(document))
    assert status == 1 and cause in err

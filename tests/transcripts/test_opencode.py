"""OpenCode's exports and messages."""

import base64
import json

import pytest

from jev_prune import formats, transcripts
from jev_prune.formats import opencode
from jev_prune.model.conversation import (
    Conversation,
    Output,
)
from tests.transcripts.samples import (
    OPENCODE,
    OPENCODE_HISTORY,
    OPENCODE_SEEN,
    opencode_message,
    opencode_store,
    outline,
    says,
    store,
    tool,
)


def test_opencode_export(save):
    path = save(json.dumps({"info": {"id": "s"}, "messages": OPENCODE}, indent=2))
    assert outline(transcripts.read(path)) == OPENCODE_SEEN
    assert outline(transcripts.history(path)) == OPENCODE_HISTORY


def test_live_opencode_messages_give_addresses_and_drop_counts_from_before_a_compaction():
    conversation = formats.read([*OPENCODE[3:], *OPENCODE[1:3]], "opencode")
    assert "#" not in outline(conversation)
    assert [(i.at, i.text) for i in conversation.items if isinstance(i, Output)] == [
        ((2, 0), "[Old tool result content cleared]"),
        ((2, 1), "no"),
    ]


def test_opencode_parts_that_our_plugin_pruned():
    pruned = {"jev_prune": {"excerpt": "cut"}}
    thought = {"type": "reasoning", "text": "hm", "metadata": pruned}
    call = tool("x", status="completed", output="one", time={"compacted": 5}, metadata=pruned)
    messages = [opencode_message(1, "assistant", thought, call)]
    assert outline(formats.read(messages, "opencode")) == "x() x=cut"
    assert outline(Conversation(opencode.read(messages, original=True))) == "~hm x() x=one"


CLAUDE_BY_ROUTE = {
    "anthropic": {"signature": "seal"},
    "bedrock": {"signature": "seal"},
    "openrouter": {"reasoning_details": [{"type": "reasoning.text", "signature": "seal"}]},
}


@pytest.mark.parametrize("route", CLAUDE_BY_ROUTE)
def test_a_signature_is_found_under_any_provider(route):
    thought = {"type": "reasoning", "text": "hm", "metadata": {route: CLAUDE_BY_ROUTE[route]}}
    [thinking] = formats.read([opencode_message(1, "assistant", thought)], "opencode").items
    assert (thinking.signature, thinking.at) == ("seal", (0, 0))


def flat(number, kind, **fields):
    return {"id": f"m{number}", "type": kind, "time": {"created": number}, **fields}


def flat_reply(number, *content, tokens=0, **fields):
    about = {"model": {"id": "m"}, "tokens": {"input": tokens}, "content": list(content)}
    return flat(number, "assistant", **about, **fields)


def flat_tool(call, **state):
    return {"type": "tool", "id": call, "name": "read", "state": state}


VERSION_2 = [
    flat(1, "user", text="fix"),
    flat_reply(
        2,
        flat_tool("x", status="completed", content=[says("one")]),
        flat_tool("y", status="error", error={"type": "tool.execution", "message": "no"}),
        flat_tool("z", status="running"),
        tokens=100,
    ),
    flat(3, "compaction", status="failed"),
    flat_reply(4, says("done"), tokens=200),
    flat(5, "idle", outcome="succeeded"),
    flat(6, "compaction", status="completed", summary="summary", metadata={"keepID": "m4"}),
    flat(7, "user", text="more"),
    flat(8, "user", text="undone"),
]
REVERT = {"messageID": "m8"}


def version_2_tables(time):
    session = {"id": "s", "parent_id": None, "directory": "/", "time_updated": time}
    rows = [
        {"session_id": "s", "seq": seq, "id": m["id"], "type": m["type"], "data": json.dumps(m)}
        for seq, m in reversed(list(enumerate(VERSION_2)))
    ]
    return {"session_v2": [session | {"revert": json.dumps(REVERT)}], "session_message": rows}


@pytest.mark.parametrize("source", ["export", "store"])
def test_version_2(save, tmp_path, source):
    if source == "export":
        path = save(json.dumps({"info": {"id": "s", "revert": REVERT}, "messages": VERSION_2}))
    else:
        path = store(tmp_path / "opencode.db", **version_2_tables(1))
    assert outline(transcripts.read(path)) == "summary done more"
    assert outline(transcripts.history(path)) == f"{OPENCODE_HISTORY} more"


@pytest.mark.parametrize(("time", "seen"), [(4000, OPENCODE_SEEN), (6000, "summary done more")])
def test_of_a_session_in_both_versions_the_newer_copy_is_read(tmp_path, time, seen):
    path = store(opencode_store(tmp_path / "opencode.db", "/", 5), **version_2_tables(time))
    [found] = transcripts.find([path])
    assert outline(transcripts.read(found)) == seen


def test_only_what_the_user_typed_is_theirs_in_version_2():
    notes = {"mime": "text/plain", "name": "notes", "data": base64.b64encode(b"attached").decode()}
    messages = [
        flat(1, "user", text="typed", files=[notes], skills=[{"text": "skill"}]),
        flat(2, "synthetic", text="a sub-agent's report"),
        flat(3, "shell", command="ls", output={"output": "listing"}),
        flat(4, "system", text="rules"),
    ]
    items = formats.read(messages, "opencode2").items
    assert [item.text for item in items if item.kind == "user"] == ["typed"]
    assert [item.at[0] for item in items if item.is_injected] == [0, 0, 1, 2]
    assert "attached" in items[2].text


@pytest.mark.parametrize(
    "native", [{"signature": "seal"}, {"reasoningDetails": [{"type": "text", "signature": "seal"}]}]
)
def test_version_2_thinking_counts_unless_its_reply_failed(native):
    thought = {"type": "reasoning", "text": "hm", "native": native}
    messages = [flat_reply(1, thought, error={"type": "aborted"}), flat_reply(2, thought)]
    [thinking] = formats.read(messages, "opencode2").items
    assert (thinking.signature, thinking.at) == ("seal", (1, 0))

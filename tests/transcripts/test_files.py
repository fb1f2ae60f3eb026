"""Files however they were saved, and damaged ones."""

import gzip
import io
import json
import lzma
import os
import random
from contextlib import suppress

import pytest
import zstandard

from jev_prune import transcripts
from jev_prune.errors import InputError
from jev_prune.live import budget
from tests.transcripts.samples import (
    CLAUDE,
    CLAUDE_SEEN,
    CODEX,
    HERMES,
    HERMES_SESSION,
    OPENCODE,
    PI,
    asks,
    jsonl,
    outline,
)

TEXT = jsonl(CLAUDE)


SAVED_AS = {
    "bom.jsonl": TEXT.encode("utf-8-sig"),
    "crlf.jsonl": TEXT.replace("\n", "\r\n\r\n"),
    "utf16.jsonl": TEXT.encode("utf-16"),
    "indented.jsonl": "\n".join(json.dumps(record, indent="\t") for record in CLAUDE),
    "array.json": json.dumps(CLAUDE, indent=2, ensure_ascii=False),
    "s.jsonl.gz": gzip.compress(TEXT.encode(), mtime=0),
    "s.jsonl.XZ": lzma.compress(TEXT.encode()),
    "s.jsonl.zst": zstandard.compress(TEXT.encode()),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(save, name):
    assert outline(transcripts.read(save(SAVED_AS[name], name))) == CLAUDE_SEEN


@pytest.mark.parametrize("tail", [b'{"type": "us', '{"a": "→'.encode()[:-1]])
def test_a_half_written_last_line_is_left_out_with_a_warning(save, tail):
    source = transcripts.load(save(TEXT.encode() + tail))
    assert outline(source.conversation) == CLAUDE_SEEN
    assert "line 11" in source.warning


MESSAGES = [{"role": "user", "content": "é😀"}, {"role": "assistant", "content": "hello"}]


UNUSABLE = {
    "is empty": (" \n\n", "f"),
    "is a binary file": (b"\x7fELF\x02\x01\0\0\0", "f"),
    "not UTF-8": ('[{"role": "user", "content": "é"}]'.encode("cp1252"), "f"),
    "is not JSON": ("# Notes\n" * 50, "f"),
    "is truncated": (json.dumps(MESSAGES, indent=1)[:-9], "f"),
    r"not valid JSON.*line 2": ('[\n{"role" "user"}]', "f"),
    "invalid JSON at line 3": (jsonl(MESSAGES) + '{"role": "us', "f"),
    "nested too deeply": ("[" * 200_000, "f"),
    "too many digits": ("[" + "1" * 5000 + "]", "f"),
    "expected a list of messages": ('{"name": "package"}', "f"),
    "not a well-formed claude-code session": (jsonl([asks("u", None, 5)]), "f"),
    "holds no messages": (jsonl(PI[:1]), "f"),
    r"damaged \.xz": (SAVED_AS["s.jsonl.XZ"][:-40], "f.xz"),
    r"damaged \.gz": (SAVED_AS["s.jsonl.gz"][:-40], "f.gz"),
    "cannot be read as a session store": (b"SQLite format 3\0" + b"x" * 200, "f"),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_unusable_input_gets_one_line_that_names_the_cause(save, cause):
    path = save(*UNUSABLE[cause])
    with pytest.raises(InputError, match=cause) as caught:
        transcripts.load(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_file_past_the_limit_is_refused_unread(save):
    path = save(CLAUDE)
    os.truncate(path, (1 << 30) + 1)
    with pytest.raises(InputError, match="limit of 1 GiB"):
        transcripts.load(path)


def test_documents_come_back_whole(save, monkeypatch):
    body = {"model": "m", "messages": [{"role": "user", "content": "é😀" * 600_000}]}
    assert transcripts.load(save(json.dumps(body, ensure_ascii=False))).document == body
    source = transcripts.load(save(MESSAGES))
    assert (source.document, source.lines) == (MESSAGES, True)
    blocks = {"goal": "ship", "blocks": []}
    assert transcripts.parse(save([blocks])) == blocks
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(blocks).encode())))
    source = transcripts.load("-")
    assert (source.conversation.format, source.document) == ("blocks", blocks)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@pytest.mark.parametrize(
    "records",
    [
        CLAUDE,
        CODEX,
        PI,
        [{"info": {}, "messages": OPENCODE}],
        [HERMES_SESSION | {"messages": HERMES}],
    ],
)
def test_a_wrong_type_anywhere_is_read_or_refused_but_never_crashes(save, records):
    rng = random.Random(0)
    read = 0
    for _ in range(150):
        copy = json.loads(json.dumps(records))
        container, key = rng.choice(list(slots(copy)))
        container[key] = rng.choice([None, 7, -1.5, "x", [], [3], {}, {"type": 1}, True])
        with suppress(InputError):
            read += budget.predict(transcripts.read(save(copy))).tokens > 0
    assert 0 < read < 150

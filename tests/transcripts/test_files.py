"""Files however they were saved, and damaged ones."""

import gzip
import io
import json
import lzma
import os
import random
from contextlib import nullcontext, suppress

import pytest

from jev_prune import transcripts
from jev_prune.errors import InputError
from jev_prune.live import budget
from jev_prune.transcripts import streams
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
    "s.jsonl.zst": streams.zstd().compress(TEXT.encode()),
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
    r"damaged \.zst": (SAVED_AS["s.jsonl.zst"][:-40], "f.zst"),
    "nested too deeply": ("[" * 200_000, "f"),
    "too many digits": ("[" + "1" * 5000 + "]", "f"),
    "expected a list": ('{"name": "package"}', "f"),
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


@pytest.mark.parametrize("name", ["wide.jsonl.gz", "-"])
@pytest.mark.parametrize("spare", [0, -1])
def test_the_limit_counts_bytes_after_decompression(save, monkeypatch, name, spare):
    data = (TEXT + "\u3000" * 1000).encode()
    monkeypatch.setattr(streams, "LIMIT", len(data) + spare)
    monkeypatch.setattr(streams, "_MEASURED_FROM", 100)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    path = name if name == "-" else save(gzip.compress(data), name)
    with pytest.raises(InputError, match="the limit") if spare else nullcontext():
        assert outline(transcripts.read(path)) == CLAUDE_SEEN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_line_torn_at_any_byte_costs_that_line_only(save, encoding):
    line = '{"type": "user", "n": [{"é": true}], "text": "caf→😀"}'.encode(encoding)
    whole = TEXT.encode(encoding)
    mark = len("".encode(encoding))
    newline = "\n".encode(encoding)[mark:]
    for cut in range(mark + 2, len(line)):
        damaged = {11: whole + line[mark:cut]}
        if encoding == "utf-8":
            damaged |= {1: line[:cut] + newline + whole, 12: whole + newline + line[:cut] + newline}
        for number, content in damaged.items():
            source = transcripts.load(save(content))
            assert outline(source.conversation) == CLAUDE_SEEN
            assert source.warning.endswith(f"line {number}")


def test_a_message_list_with_a_torn_line_is_read_but_not_written_back(save, cli):
    path = save(jsonl(MESSAGES) + '{"role": "us')
    assert outline(transcripts.read(path)) == "é😀 hello"
    status, out, err = cli("prune", path)
    assert (status, out) == (1, "") and "line 3" in err and "not written back" in err


@pytest.mark.parametrize("text", ["[\n%s\n]", '{"messages": [\n\n%s\n]}'])
def test_a_document_with_a_message_on_each_line_is_not_taken_for_torn(save, text):
    source = transcripts.load(save(text % json.dumps(MESSAGES[1])))
    assert (outline(source.conversation), source.warning) == ("hello", "")


@pytest.mark.parametrize(
    "content",
    [
        [{"sessionId": "a", "messages": [{"id": "1", "type": "gemini", "content": "Hello"}]}],
        [{"uuid": "1", "parentUuid": None, "type": "user", "message": {"parts": [{"text": "Hi"}]}}],
        [{"role": role, "message": {"content": "Hi"}} for role in ("user", "assistant")],
        [{"type": "session_start", "id": "s"}, {"type": "message", "message": MESSAGES[0]}],
        [{"type": "session.start", "data": {}}, {"type": "user.message", "data": {}}],
        "# A chat\n\n#### Fix it\n",
    ],
)
def test_another_agents_file_gets_a_list_of_those_we_read(save, content):
    with pytest.raises(InputError, match="sessions of Claude Code, Codex, Pi, OpenCode, Hermes"):
        transcripts.load(save(content))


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

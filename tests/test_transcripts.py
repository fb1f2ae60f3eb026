import gzip
import io
import json
import lzma
import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest
import zstandard

from jev_prune import formats, transcripts
from jev_prune.errors import InputError
from jev_prune.formats import opencode
from jev_prune.live import budget
from jev_prune.model.conversation import (
    Attachment,
    Call,
    Conversation,
    Output,
    Text,
    Thinking,
    Usage,
)
from jev_prune.transcripts import codex as codex_reader


def outline(conversation):
    """Each item in a word: `#count`, `id()`, `id=output`, `~thought` or its text."""
    words = {
        Usage: lambda item: f"#{item.input}",
        Call: lambda item: f"{item.id}()",
        Output: lambda item: f"{item.call_id}={item.text}",
        Thinking: lambda item: f"~{item.text}",
        Text: lambda item: item.text,
    }
    return " ".join(words[type(item)](item) for item in conversation.items)


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def save(tmp_path):
    def write(content, name="session.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def row(uuid, parent, kind, **fields):
    return {"uuid": uuid, "parentUuid": parent, "type": kind, "sessionId": "s", **fields}


def asks(uuid, parent, content, **fields):
    return row(uuid, parent, "user", message={"role": "user", "content": content}, **fields)


def replies(uuid, parent, reply, block, count=0):
    usage = {"input_tokens": 0, "cache_read_input_tokens": count, "output_tokens": 5}
    message = {"id": reply, "model": "claude-opus-4-6", "content": [block], "usage": usage}
    return row(uuid, parent, "assistant", message=message)


def says(text):
    return {"type": "text", "text": text}


def uses(call):
    return {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": "a.py"}}


def result(call, text):
    return [{"type": "tool_result", "tool_use_id": call, "content": text}]


def boundary(uuid, **metadata):
    return row(uuid, None, "system", subtype="compact_boundary", compactMetadata=metadata)


CLAUDE = [
    {"type": "file-history-snapshot", "snapshot": {}},
    asks("u1", None, "fix→", cwd="/project"),
    replies("a1", "u1", "m1", uses("x"), 100),
    asks("r1", "a1", result("x", "one")),
    replies("a2", "a1", "m1", uses("y"), 100),
    row("p1", "a2", "progress"),
    asks("side", "p1", "sub-agent", isSidechain=True),
    asks("r2", "p1", result("y", "two")),
    row("q1", "r2", "attachment", attachment={"type": "queued_command", "prompt": "also"}),
    replies("a3", "q1", "m2", says("done"), 200),
]
CLAUDE_SEEN = "fix→ #100 x() y() x=one y=two also #200 done"


def test_claude_parallel_calls_and_queued_input_survive_and_side_chains_do_not(save):
    source = transcripts.load(save(CLAUDE))
    conversation = source.conversation
    assert outline(conversation) == CLAUDE_SEEN
    assert (conversation.format, conversation.session) == ("claude-code", "s")
    assert conversation.model == "claude-opus-4-6"
    assert (source.document, source.warning) == (None, "")
    assert len({item.at for item in conversation.items if isinstance(item, Output)}) == 2


def test_claude_rewind_leaves_the_abandoned_branch_out(save):
    rows = [
        asks("u2", "a3", "wrong"),
        replies("a4", "u2", "m3", says("oops")),
        asks("u3", "a3", "right"),
    ]
    assert outline(transcripts.read(save(CLAUDE + rows))) == f"{CLAUDE_SEEN} right"


@pytest.mark.parametrize(
    "kept", [{"preservedMessages": {"uuids": ["a3"]}}, {"preservedSegment": {"headUuid": "a3"}}]
)
def test_claude_compaction_keeps_the_summary_and_preserved_rows_but_not_their_counts(save, kept):
    rows = [boundary("b", **kept), asks("sum", "b", "summary", isCompactSummary=True)]
    path = save([*CLAUDE, *rows, asks("u2", "sum", "more")])
    assert outline(transcripts.read(path)) == "summary done more"
    assert list(map(outline, transcripts.stretches(path))) == [CLAUDE_SEEN, "summary done more"]
    assert outline(transcripts.history(path)) == f"{CLAUDE_SEEN} more"


def test_claude_rewrite_by_a_plugin_does_not_bring_back_what_was_pruned(save):
    rows = [
        boundary("b"),
        asks("u1'", "b", "fix→"),
        replies("a1'", "u1'", "m1", uses("x"), 100),
        asks("r1'", "a1", result("x", "cut")),
        replies("a4", "r1'", "m3", says("next"), 50),
    ]
    path = save(CLAUDE + rows)
    assert outline(transcripts.read(path)) == "fix→ x() x=cut #50 next"
    assert list(map(outline, transcripts.stretches(path))) == [f"{CLAUDE_SEEN} #50 next"]


def test_claude_rewrite_after_a_compaction_is_not_taken_for_another(save):
    def segment(mark, output):
        return [
            boundary(f"b{mark}"),
            asks(f"s{mark}", f"b{mark}", "summary", isCompactSummary=True),
            row(f"n{mark}", f"s{mark}", "attachment", attachment={"type": "date"}, rendered=note),
            replies(f"c{mark}", f"n{mark}", "m3", uses("z"), 50),
            asks(f"o{mark}", f"c{mark}", result("z", output)),
        ]

    note = [{"content": "today"}]
    path = save(CLAUDE + segment(1, "three") + segment(2, "cut"))
    assert outline(transcripts.read(path)) == "summary today z() z=cut"
    assert outline(transcripts.history(path)) == f"{CLAUDE_SEEN} #50 z() z=three"


def item(**payload):
    return {"type": "response_item", "payload": payload}


def event(kind, **payload):
    return {"type": "event_msg", "payload": {"type": kind, **payload}}


def count(tokens):
    usage = {"input_tokens": tokens, "output_tokens": 5}
    return event("token_count", info={"last_token_usage": usage, "total_token_usage": usage})


def meta(thread, **fields):
    payload = {"id": thread, "cwd": "/project", "base_instructions": {"text": "rules"}}
    return {"type": "session_meta", "payload": payload | fields}


CODEX = [
    meta("t1"),
    event("task_started"),
    {"type": "turn_context", "payload": {"model": "gpt-5.6"}},
    item(type="message", role="user", content="fix"),
    item(type="custom_tool_call", call_id="x", name="exec", input="tools.exec_command({})"),
    item(type="custom_tool_call_output", call_id="x", output=[{"type": "input_text", "text": "1"}]),
    count(100),
    item(type="message", role="assistant", content="done"),
    count(100),
    count(200),
]
CODEX_SEEN = "rules fix #100 x() x=1 #200 done"


def test_codex_counts_stand_before_their_replies_and_rollbacks_are_undone(save):
    undone = [
        event("task_started"),
        item(type="message", role="user", content="wrong"),
        event("thread_rolled_back", num_turns=1),
    ]
    conversation = transcripts.read(save(CODEX + undone))
    assert (outline(conversation), conversation.model) == (CODEX_SEEN, "gpt-5.6")


def test_codex_compaction_replaces_the_history(save):
    kept = [{"type": "message", "role": "user", "content": "kept"}]
    path = save([*CODEX, {"type": "compacted", "payload": {"replacement_history": kept}}])
    assert outline(transcripts.read(path)) == "rules kept"
    assert outline(transcripts.history(path)) == CODEX_SEEN
    assert codex_reader.current_items(path) == kept


def test_codex_fork_starts_from_its_parents_file(save):
    parent = save(CODEX, "sessions/2027/01/01/rollout-1-t1.jsonl")
    base = {"thread_id": "t1", "end_ordinal_exclusive": 7}
    records = [meta("t2", history_base=base), item(type="message", role="user", content="fork")]
    fork = save(records, "sessions/2027/01/02/rollout-2-t2.jsonl")
    conversation = transcripts.read(fork)
    assert (outline(conversation), conversation.session) == ("rules fix #100 x() x=1 fork", "t2")
    parent.write_text(jsonl([meta("t1", history_base=base)]))
    with pytest.raises(InputError, match="fork of itself"):
        transcripts.read(fork)
    parent.unlink()
    with pytest.raises(InputError, match=r"thread t1.*is missing"):
        transcripts.read(fork)


def entry(key, parent, kind="message", **fields):
    return {"type": kind, "id": key, "parentId": parent, **fields}


def pi_reply(block, tokens, **fields):
    return {"role": "assistant", "content": [block], "usage": {"input": tokens}, **fields}


PI = [
    {"type": "session", "version": 3, "id": "s", "cwd": "/project"},
    entry("1", None, message={"role": "user", "content": "fix"}),
    entry("2", "1", message=pi_reply({"type": "toolCall", "id": "x", "name": "read"}, 100)),
    entry("3", "2", message={"role": "toolResult", "toolCallId": "x", "content": [says("one")]}),
    entry("4", "3", message={"role": "user", "content": "abandoned"}),
    entry("5", "3", message=pi_reply(says("broken"), 150, stopReason="error")),
    entry("6", "5", message=pi_reply(says("done"), 200)),
]
PI_SEEN = "fix #100 x() x=one #200 done"


def test_pi_edits_apply_to_the_context_but_not_to_the_history(save):
    edits = [
        entry("7", "6", "context_edit", targetId="3", replacement={"content": "first"}),
        entry("8", "7", "context_edit", targetId="3", replacement={"content": [says("cut")]}),
        entry("9", "8", "context_edit", targetId="1", replacement=None),
    ]
    path = save(PI + edits)
    assert outline(transcripts.read(path)) == "x() x=cut done"
    assert outline(transcripts.history(path)) == PI_SEEN


def test_openclaw_rewrites_and_notices(save):
    whole = PI[3]["message"] | {"timestamp": 5}
    records = [
        *PI[:3],
        entry("3", "2", message=whole),
        entry("4", "2", message=whole | {"content": [says("cut")]}),
        entry("5", "4", message=pi_reply(says("notice"), 0, provider="openclaw")),
    ]
    assert outline(transcripts.read(save(records))) == "fix #100 x() x=cut"
    assert outline(transcripts.history(save(records))) == "fix #100 x() x=one"


def test_pi_compaction_in_new_and_old_files(save):
    new = [*PI, entry("7", "6", "compaction", summary="summary", firstKeptEntryId="6")]
    old = [PI[0], *({"type": "message", "message": PI[at]["message"]} for at in (1, 2, 3, 6))]
    old.append({"type": "compaction", "summary": "summary", "firstKeptEntryIndex": 4})
    for records in (new, old):
        assert outline(transcripts.read(save(records))) == "summary done"
        assert outline(transcripts.history(save(records))) == PI_SEEN


def test_live_pi_messages_drop_counts_from_before_a_compaction():
    thought = {"type": "thinking", "thinking": "hm", "thinkingSignature": "sig"}
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    messages = [
        {"role": "compactionSummary", "summary": "summary", "timestamp": 2000},
        pi_reply(says("kept"), 900, timestamp=1000),
        pi_reply(thought, 50, timestamp=3000, api="anthropic-messages"),
        {"role": "toolResult", "toolCallId": "x", "content": [image], "isError": True},
        {"role": "bashExecution", "command": "ls", "output": "", "excludeFromContext": True},
    ]
    assert formats.read(messages, "pi").items[1:] == [
        Text("assistant", "kept", at=(1,)),
        Usage(50, time=3),
        Thinking("hm", "sig", at=(2, 0)),
        Output("x", "", (Attachment("image/png", "AAAA"),), True, (3,)),
    ]


def opencode_message(time, role, *parts, tokens=0, **info):
    info |= {"id": f"m{time}", "role": role, "time": {"created": time}, "tokens": {"input": tokens}}
    return {"info": info, "parts": list(parts)}


def tool(call, **state):
    return {"type": "tool", "callID": call, "tool": "read", "state": state}


OPENCODE = [
    opencode_message(1, "user", says("fix"), says("hidden") | {"ignored": True}),
    opencode_message(
        2,
        "assistant",
        tool("x", status="completed", output="one", time={"compacted": 5}),
        tool("y", status="error", error="no"),
        tool("z", status="running"),
        tokens=100,
    ),
    opencode_message(3, "assistant", says("done"), tokens=200),
    opencode_message(4, "user", {"type": "compaction", "tail_start_id": "m3"}),
    opencode_message(
        5, "assistant", says("summary"), tokens=300, summary=True, finish="stop", parentID="m4"
    ),
]
OPENCODE_HISTORY = "fix #100 x() y() z() x=one y=no #200 done"
OPENCODE_SEEN = "What did we do so far? summary done"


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


def store(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            columns = list(dict.fromkeys(key for one in rows for key in one))
            connection.execute(f"CREATE TABLE {name} ({','.join(columns)})")
            insert = f"INSERT INTO {name} VALUES ({','.join('?' * len(columns))})"
            connection.executemany(insert, [list(map(one.get, columns)) for one in rows])
    return path


def opencode_store(path, folder, time):
    session = {"id": "s", "parent_id": None, "directory": folder, "time_updated": time * 1000}
    messages, parts = [], []
    for at, message in enumerate(OPENCODE):
        key, common = message["info"]["id"], {"session_id": "s", "time_created": at}
        messages.append(common | {"id": key, "data": json.dumps(message["info"])})
        for part in message["parts"]:
            parts.append(common | {"id": len(parts), "message_id": key, "data": json.dumps(part)})
    return store(path, session=[session], message=messages, part=parts)


HERMES_CALLS = [{"id": "x", "function": {"name": "read_file", "arguments": "{}"}}]
HERMES = [
    {"role": "user", "content": "fix", "active": 0, "compacted": 1},
    {"role": "assistant", "tool_calls": HERMES_CALLS, "active": 0, "compacted": 1},
    {"role": "tool", "tool_call_id": "x", "content": "one", "active": 0, "compacted": 1},
    {"role": "user", "content": "fix", "active": 1},
    {"role": "assistant", "content": "[CONTEXT COMPACTION]", "active": 1},
    {"role": "user", "content": "undone", "active": 0},
    {"role": "user", "content": "more", "active": 1},
]
HERMES_SEEN = "rules fix [CONTEXT COMPACTION] more"
HERMES_SESSION = {"id": "s", "source": "cli", "started_at": 1, "system_prompt": "rules"}


def hermes_store(path, folder, time):
    messages = [
        message
        | {"id": at, "session_id": "s", "timestamp": time}
        | {"tool_calls": json.dumps(message.get("tool_calls"))}
        for at, message in enumerate(HERMES)
    ]
    return store(path, sessions=[HERMES_SESSION | {"cwd": folder}], messages=messages)


def openclaw_store(path, folder, time):
    side = [entry("7", "6", message=PI[4]["message"]), entry("8", "7", "leaf", targetId="6")]
    events = []
    for at, record in enumerate([PI[0] | {"cwd": folder}, *PI[1:], *side]):
        text = json.dumps(record)
        packed = {"event_zstd": zstandard.compress(text.encode()), "event_utf8_bytes": len(text)}
        common = {"session_id": "s", "seq": at, "created_at": time * 1000}
        events.append(common | (packed if at % 2 else {"event_json": text}))
    return store(path, transcript_events=events)


def test_hermes_export(save):
    export = HERMES_SESSION | {"messages": HERMES}
    assert outline(transcripts.read(save([export]))) == HERMES_SEEN
    with pytest.raises(InputError, match="holds 2 Hermes sessions"):
        transcripts.read(save([export, export]))


@pytest.mark.parametrize(
    ("make", "seen", "whole"),
    [
        (opencode_store, OPENCODE_SEEN, OPENCODE_HISTORY),
        (hermes_store, HERMES_SEEN, "rules fix x() x=one more"),
        (openclaw_store, PI_SEEN, PI_SEEN),
    ],
)
def test_stores_are_read_in_place_and_left_alone(tmp_path, make, seen, whole):
    path = make(tmp_path / "odd #?%" / "store.db", "/project", 1)
    before = path.read_bytes()
    (session,) = transcripts.find([tmp_path])
    assert outline(transcripts.read(session)) == outline(transcripts.read(path)) == seen
    assert outline(transcripts.history(session)) == whole
    with pytest.raises(InputError, match="holds no session other"):
        transcripts.read(f"{path}#other")
    assert path.read_bytes() == before


@pytest.fixture(autouse=True)
def no_hosts(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("CLAUDE_", "CODEX_", "PI_", "OPENCODE_", "OPENCLAW_", "HERMES_", "XDG_")
        ):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))


def test_latest_is_the_newest_session_of_the_folder_from_any_host(tmp_path, save, monkeypatch):
    project = tmp_path / "project"
    (project / ".git").mkdir(parents=True)
    for find in (transcripts.find, lambda: transcripts.latest(project)):
        with pytest.raises(InputError, match="no session of Claude Code"):
            find()
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    save("{broken", ".claude/projects/p/broken.jsonl")
    save(CLAUDE, ".claude/projects/elsewhere/newest.jsonl")

    def file(records):
        def make(path, folder, time):
            save(jsonl(records).replace('"/project"', json.dumps(folder)), path)
            os.utime(path, (time, time))

        return make

    hosts = {
        "claude-code": (file(CLAUDE), ".claude/projects/p/s.jsonl"),
        "opencode": (opencode_store, ".local/share/opencode/opencode.db"),
        "codex": (file(CODEX), "moved/sessions/2027/01/02/rollout-1-t1.jsonl"),
        "hermes": (hermes_store, ".hermes/state.db"),
        "pi": (file(PI), ".pi/agent/sessions/p/s.jsonl"),
        "openclaw": (openclaw_store, ".openclaw/agents/main/agent/openclaw-agent.sqlite"),
    }
    for time, (host, (make, name)) in enumerate(hosts.items(), 1000):
        make(tmp_path / name, str(project), time)
        assert transcripts.read(transcripts.latest(project)).format == host
    assert transcripts.latest(project / "src") == transcripts.latest(project)
    assert len(transcripts.find()) == 8
    with pytest.raises(InputError, match="was found for"):
        transcripts.latest(tmp_path)


def test_find_passes_over_other_files(tmp_path, save):
    save('{"name": "package"}', "all/package.json")
    with pytest.raises(InputError, match="holds no sessions"):
        transcripts.find([tmp_path / "all"])
    wanted = [save(CLAUDE, "all/a/one.JSONL"), save(PI, "all/b/two.jsonl")]
    assert transcripts.find([tmp_path / "all"]) == wanted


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

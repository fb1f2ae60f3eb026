"""Small sessions in each host's own form."""

import json
import sqlite3
from contextlib import closing

from jev_prune.model.conversation import (
    Call,
    Output,
    Text,
    Thinking,
    Usage,
)
from jev_prune.transcripts import streams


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
        packed = {
            "event_zstd": streams.zstd().compress(text.encode()),
            "event_utf8_bytes": len(text),
        }
        common = {"session_id": "s", "seq": at, "created_at": time * 1000}
        events.append(common | (packed if at % 2 else {"event_json": text}))
    return store(path, transcript_events=events)

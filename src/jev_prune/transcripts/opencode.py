"""OpenCode's exports and its SQLite store. Both versions' sessions may be in one store."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jev_prune.formats import opencode, opencode2
from jev_prune.transcripts.databases import address
from jev_prune.transcripts.records import Found, Stretch, home, uncounted

NAME = "opencode"
TABLES = ("part", "session_v2")

_VERSION_1 = ("session", "message")
_VERSION_2 = ("session_v2", "session_message")
"""The tables of sessions, and of their messages."""


def recognises(record: Any) -> bool:
    return "info" in record and ("messages" in record or "parts" in record)


def stores() -> Iterator[Path]:
    folder = home("XDG_DATA_HOME", "~/.local/share") / "opencode"
    chosen = os.environ.get("OPENCODE_DB")
    return iter([folder / chosen]) if chosen else folder.glob("opencode*.db")


def stored(connection: sqlite3.Connection, path: Path) -> Iterator[Found]:
    """Version 2 copies version 1's sessions. Of two copies, the newer is the one in use."""
    newest: dict[str, Found] = {}
    for sessions, messages in _layouts(connection):
        query = f"""SELECT id, time_updated, directory FROM {sessions}
                    WHERE parent_id IS NULL AND id IN (SELECT session_id FROM {messages})"""
        for session, time, folder in connection.execute(query):
            if session not in newest or time / 1000 > newest[session].time:
                newest[session] = Found(address(path, session), time / 1000, folder)
    return iter(newest.values())


def records(connection: sqlite3.Connection, session: str) -> Iterator[Any]:
    """The session as OpenCode would export it."""
    copies = [
        (dict(row), layout)
        for layout in _layouts(connection)
        for row in connection.execute(f"SELECT * FROM {layout[0]} WHERE id = ?", (session,))
    ]
    if not copies:
        return
    row, layout = max(copies, key=lambda copy: copy[0]["time_updated"])
    read = _flat_messages if layout == _VERSION_2 else _messages_with_parts
    revert = json.loads(row.get("revert") or "null")
    yield {"info": {"id": session, "revert": revert}, "messages": read(connection, session)}


def _layouts(connection: sqlite3.Connection) -> list[tuple[str, str]]:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    return [layout for layout in (_VERSION_2, _VERSION_1) if layout[0] in tables]


def _flat_messages(connection: sqlite3.Connection, session: str) -> list[Any]:
    query = "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq"
    rows = connection.execute(query, (session,))
    return [json.loads(data) | {"id": key, "type": kind} for key, kind, data in rows]


def _messages_with_parts(connection: sqlite3.Connection, session: str) -> list[Any]:
    parts = defaultdict(list)
    query = "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for key, message, data in connection.execute(query, (session,)):
        parts[message].append(json.loads(data) | {"id": key})
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    return [
        {"info": json.loads(data) | {"id": key}, "parts": parts[key]}
        for key, data in connection.execute(query, (session,))
    ]


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    session: Any = {}
    messages: list[Any] = []
    for record in records:
        if "messages" in record:
            session, messages = record["info"], list(record["messages"])
        else:
            messages.append(record)
    # Undone messages stay stored until the next prompt.
    undone = (session.get("revert") or {}).get("messageID")
    ids = [message.get("info", message).get("id") for message in messages]
    if undone and undone in ids:
        del messages[ids.index(undone) :]
    name = session.get("id", "")
    if messages and "info" not in messages[0]:
        return _flat_stretches(messages, name)
    return _stretches_with_parts(messages, name, original)


def _flat_stretches(messages: list[Any], session: str) -> Iterator[Stretch]:
    """What is kept beside a summary, OpenCode 2 quotes. Here it is read as the messages it was."""
    places = {message.get("id"): at for at, message in enumerate(messages)}
    summaries = [at for at, message in enumerate(messages) if opencode2.is_summary(message)]
    for summary, end in pairwise([-1, *summaries, len(messages)]):
        carried = []
        if summary >= 0:
            kept = (messages[summary].get("metadata") or {}).get("keepID")
            tail = messages[places.get(kept, summary) : summary]
            carried = [messages[summary], *(m for m in tail if m["type"] != "compaction")]
        fresh = opencode2.read(messages[summary + 1 : end])
        yield Stretch(uncounted(opencode2.read(carried)), fresh, session)


def _stretches_with_parts(messages: list[Any], session: str, original: bool) -> Iterator[Stretch]:
    places = {message["info"].get("id"): at for at, message in enumerate(messages)}
    # A compaction is a user message that asks for one, and the summary that answers it.
    compactions = [
        (places.get(message["info"].get("parentID"), at), at + 1)
        for at, message in enumerate(messages)
        if opencode.is_summary(message["info"])
    ]
    for (asked, start), (end, _) in pairwise([(0, 0), *compactions, (len(messages), 0)]):
        opening = messages[asked:start]
        tails = (part.get("tail_start_id") for message in opening for part in message["parts"])
        tail = next((places[key] for key in tails if key and key in places), asked)
        carried = uncounted(opencode.read(opening + messages[tail:asked], original=original))
        fresh = opencode.read(messages[start:end], original=original)
        yield Stretch(carried, fresh, session)

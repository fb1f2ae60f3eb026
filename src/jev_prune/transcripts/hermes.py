"""Hermes's exports and its SQLite store: Chat Completions messages, with flags."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import chat
from jev_prune.model.conversation import Item, Text
from jev_prune.transcripts.databases import address
from jev_prune.transcripts.records import Found, Stretch, home, with_notes_marked

NAME = "hermes"
TABLES = ("messages",)

_STRUCTURED = "\0json:"
_SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")
_NOTES = (*_SUMMARIES, "[System:", "[IMPORTANT: Background", "[Your active task list")


def recognises(record: Any) -> bool:
    return "messages" in record and "started_at" in record


def root() -> Path:
    windows = os.environ.get("LOCALAPPDATA") if os.name == "nt" else None
    return home("HERMES_HOME", f"{windows}/hermes" if windows else "~/.hermes")


def stores() -> Iterator[Path]:
    yield from root().glob("state.db")
    yield from root().glob("profiles/*/state.db")


def stored(connection: sqlite3.Connection, path: Path) -> Iterator[Found]:
    query = """SELECT *, (SELECT max(timestamp) FROM messages WHERE session_id = sessions.id)
               AS last FROM sessions WHERE last AND source != 'subagent'"""
    for row in map(dict, connection.execute(query)):
        yield Found(address(path, row["id"]), row["last"], row.get("cwd") or "")


def records(connection: sqlite3.Connection, session: str) -> Iterator[Any]:
    """The session as `hermes sessions export` would give it, with its compacted rows too."""
    query = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
    messages = [dict(row) for row in connection.execute(query, (session,))]
    for message in messages:
        message["tool_calls"] = json.loads(message["tool_calls"] or "null")
        if (message["content"] or "").startswith(_STRUCTURED):
            message["content"] = json.loads(message["content"].removeprefix(_STRUCTURED))
    for row in connection.execute("SELECT * FROM sessions WHERE id = ?", (session,)):
        yield dict(row) | {"messages": messages}


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    session, *others = records
    if others:
        raise InputError(
            f"{path or 'the export'} holds {len(others) + 1} Hermes sessions; "
            "export one with --session-id, or give the path of state.db"
        )
    text = session.get("system_prompt")
    prompt: list[Item] = [Text("system", text, is_setup=True)] if text else []
    active = [row for row in session["messages"] if row.get("active", 1)]
    compacted = [r for r in session["messages"] if r.get("compacted") and not r.get("active", 1)]
    seen: set[str] = set()
    for rows in (*_generations(compacted), active):
        # A compaction stores its summary and the messages it keeps as new rows.
        keys = list(map(_key, rows))
        cut = 0
        while cut < len(rows) and seen and (keys[cut] in seen or _is_summary(rows[cut])):
            cut += 1
        seen.update(keys)
        carried, fresh = prompt + _items(rows[:cut]), _items(rows[cut:])
        yield Stretch(carried, fresh, session["id"], session.get("model") or "")


def _generations(rows: list[Any]) -> Iterator[list[Any]]:
    """Compacted rows, split at each summary. Copies just before one go with it."""
    seen: set[str] = set()
    start = novel = 0
    for at, row in enumerate(rows):
        if _is_summary(row) and novel > start:
            yield rows[start:novel]
            start = novel
        elif (key := _key(row)) not in seen:
            seen.add(key)
            novel = at + 1
    if rows[start:]:
        yield rows[start:]


def _key(row: Any) -> str:
    calls = [call.get("id") for call in row.get("tool_calls") or ()]
    return repr((row["role"], row.get("tool_call_id") or calls or row.get("content")))


def _is_summary(row: Any) -> bool:
    content = row.get("content")
    return (
        row["role"] != "tool" and isinstance(content, str) and any(s in content for s in _SUMMARIES)
    )


def _items(rows: list[Any]) -> list[Item]:
    sent = [
        row | {"content": row.get("api_content") or row.get("content")}
        for row in rows
        if row["role"] != "session_meta"
    ]
    return with_notes_marked(chat.read(sent), _NOTES)

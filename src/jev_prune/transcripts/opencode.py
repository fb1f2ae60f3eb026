"""OpenCode's exports and its SQLite store."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jev_prune.formats import opencode
from jev_prune.transcripts.databases import address
from jev_prune.transcripts.records import Found, Stretch, home, uncounted

NAME = "opencode"
TABLES = ("part", "session_v2")


def recognises(record: Any) -> bool:
    return "info" in record and ("messages" in record or "parts" in record)


def stores() -> Iterator[Path]:
    folder = home("XDG_DATA_HOME", "~/.local/share") / "opencode"
    chosen = os.environ.get("OPENCODE_DB")
    return iter([folder / chosen]) if chosen else folder.glob("opencode*.db")


def stored(connection: sqlite3.Connection, path: Path) -> Iterator[Found]:
    query = """SELECT id, time_updated, directory FROM session
               WHERE parent_id IS NULL AND id IN (SELECT session_id FROM message)"""
    for session, time, folder in connection.execute(query):
        yield Found(address(path, session), time / 1000, folder)


def records(connection: sqlite3.Connection, session: str) -> Iterator[Any]:
    """The session as `opencode export` would give it."""
    parts = defaultdict(list)
    query = "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for key, message, data in connection.execute(query, (session,)):
        parts[message].append(json.loads(data) | {"id": key})
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    messages = [
        {"info": json.loads(data) | {"id": key}, "parts": parts[key]}
        for key, data in connection.execute(query, (session,))
    ]
    for row in connection.execute("SELECT * FROM session WHERE id = ?", (session,)):
        revert = json.loads(dict(row).get("revert") or "null")
        yield {"info": {"id": session, "revert": revert}, "messages": messages}


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    session: Any = {}
    messages: list[Any] = []
    for record in records:
        if "messages" in record:
            session, messages = record["info"], list(record["messages"])
        else:
            messages.append(record)
    places = {message["info"].get("id"): at for at, message in enumerate(messages)}
    if revert := session.get("revert"):  # Undone messages stay stored until the next prompt.
        del messages[places.get(revert["messageID"], len(messages)) :]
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
        yield Stretch(carried, fresh, session.get("id", ""))

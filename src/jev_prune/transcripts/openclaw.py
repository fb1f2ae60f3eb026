"""OpenClaw's SQLite stores, whose events are Pi's entries."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jev_prune.transcripts import pi, streams
from jev_prune.transcripts.databases import address
from jev_prune.transcripts.records import Found, Stretch, home

NAME = "openclaw"
TABLES = ("transcript_events",)

_FOLDED = ("excludeFromContext", "jevPruneFolded")


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    return pi.stretches(map(_unfolded if original else _as_in_pi, records), path, original)


def _unfolded(entry: Any) -> Any:
    """The plugin marks folded messages, and the record takes the place of the last."""
    match entry.get("message"):
        case {"customType": "jev-prune", "details": {"carries": message}}:
            return entry | {"message": message}
        case {"jevPruneFolded": True} as message:
            return entry | {"message": {k: v for k, v in message.items() if k not in _FOLDED}}
    return entry


def _as_in_pi(entry: Any) -> Any:
    """There a record is an entry of its own, which is read as the first message."""
    match entry.get("message"):
        case {"customType": "jev-prune", "content": text}:
            return entry | {"type": "custom_message", "customType": "jev-prune", "content": text}
    return entry


def stores() -> Iterator[Path]:
    default = home("OPENCLAW_HOME", "~") / ".openclaw"
    return home("OPENCLAW_STATE_DIR", str(default)).glob("agents/*/agent/openclaw-agent.sqlite")


def stored(connection: sqlite3.Connection, path: Path) -> Iterator[Found]:
    query = """SELECT session_id, max(created_at) FROM transcript_events
               GROUP BY session_id HAVING count(*) > 1"""
    for session, time in connection.execute(query).fetchall():
        header = next(records(connection, session))
        yield Found(address(path, session), time / 1000, header.get("cwd", ""))


def records(connection: sqlite3.Connection, session: str) -> Iterator[Any]:
    query = "SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq"
    for row in connection.execute(query, (session,)):
        yield json.loads(row["event_json"] or _unpacked(row))


def _unpacked(row: sqlite3.Row) -> bytes:
    zstd = streams.zstd()
    try:
        size = min(row["event_utf8_bytes"], streams.LIMIT)
        return bytes(zstd.ZstdDecompressor().decompress(row["event_zstd"], size))
    except zstd.ZstdError as error:
        raise ValueError(f"event {row['seq']}: {error}") from None

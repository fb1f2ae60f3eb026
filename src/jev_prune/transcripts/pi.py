"""Pi's session files: a header, then a tree of entries. OpenClaw's events have the same form."""

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jev_prune.formats import pi
from jev_prune.model.conversation import Item
from jev_prune.transcripts.records import Found, Stretch, files, home, uncounted

NAME = "pi"

_RECORD = "jev-prune"


def recognises(record: Any) -> bool:
    kind = record.get("type")
    return (kind == "session" and "id" in record) or (kind == "message" and "message" in record)


def sessions() -> Iterator[Found]:
    yield from files(home("PI_CODING_AGENT_DIR", "~/.pi/agent"), "sessions/*/*.jsonl")
    if folder := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        yield from files(Path(folder).expanduser(), "**/*.jsonl")


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    session, entries = _branch(_unrewritten(records) if original else records)
    places = {entry["id"]: at for at, entry in enumerate(entries)}
    edited = 0 if original else _edit(entries, places)
    records_at = [at for at, entry in enumerate(entries) if _is_record(entry)]
    fold_records = {at: _messages([entries[at]]) for at in records_at}
    for at in records_at:
        entries[at]["edit"] = None
    cuts = [at for at, entry in enumerate(entries) if entry["type"] in ("compaction", "reset")]
    for start, end in pairwise([-1, *cuts, len(entries)]):
        carried: list[Item] = []
        if start >= 0:
            boundary = entries[start]
            first = places.get(boundary.get("firstKeptEntryId"), start)
            kept = [m for m in _messages(entries[first:start]) if m["role"] != "system"]
            summary = {"role": "compactionSummary", "summary": boundary.get("summary", "")}
            opening = [boundary.get("systemMessage"), summary if summary["summary"] else None]
            carried = uncounted(pi.read([*filter(None, opening), *kept]))
        if not original:
            # A fold's record is appended to the file, and moved to the front of each request.
            carried += pi.read(
                [m for at in records_at if start < at < end for m in fold_records[at]]
            )
        counted = min(max(edited, start + 1), end)
        fresh = uncounted(pi.read(_messages(entries[start + 1 : counted])))
        fresh += pi.read(_messages(entries[counted:end]))
        switches = [
            e.get("modelId") or e.get("message", {}).get("model") for e in entries[start + 1 : end]
        ]
        yield Stretch(carried, fresh, session, next(filter(None, reversed(switches)), ""))


def _is_record(entry: Any) -> bool:
    return bool(entry["type"] == "custom_message" and entry.get("customType") == _RECORD)


def _unrewritten(records: Iterable[Any]) -> Iterator[Any]:
    """OpenClaw edits a result by copying its branch. The first version is the original."""
    first: dict[tuple[str, int], Any] = {}
    for entry in records:
        match entry.get("message"):
            case {"toolCallId": str(call), "timestamp": int(time)} as message:
                entry["message"] = first.setdefault((call, time), message)
        yield entry


def _branch(records: Iterable[Any]) -> tuple[str, list[Any]]:
    """The session's id, and the entries from the root to the current leaf."""
    session, leaf = "", -1
    nodes: list[tuple[int, Any]] = []
    places: dict[Any, int] = {None: -1}
    for index, entry in enumerate(records):
        if entry["type"] == "session_start":
            raise ValueError("the header is another agent's")
        if entry["type"] == "session":
            session = entry["id"]
            continue
        # Files from before the tree have no ids, and refer to entries by position.
        entry.setdefault("id", index if session else index + 1)  # The header may be torn.
        entry.setdefault("firstKeptEntryId", entry.get("firstKeptEntryIndex"))
        entry.get("message", {}).pop("details", None)  # For display only, and often large.
        if entry["type"] == "leaf":
            places[entry["id"]] = leaf = places.get(entry["targetId"], leaf)
            continue
        nodes.append((places.get(entry.get("parentId", ()), leaf), entry))
        places[entry["id"]] = len(nodes) - 1
        if entry.get("appendMode") != "side":
            leaf = len(nodes) - 1
    branch = []
    while leaf >= 0:
        leaf, entry = nodes[leaf]
        branch.append(entry)
    return session, branch[::-1]


def _edit(entries: list[Any], places: dict[Any, int]) -> int:
    """Applies the context edits. Returns the last one's place: no count before it still holds."""
    last = 0
    for at, entry in enumerate(entries):
        if entry["type"] == "context_edit" and entry["targetId"] in places:
            entries[places[entry["targetId"]]]["edit"] = entry["replacement"]
            last = at
    return last


def _messages(entries: list[Any]) -> list[Any]:
    messages = []
    for entry in entries:
        edit = entry.get("edit", {})
        if edit is None:
            continue
        match entry["type"]:
            case "message":
                messages.append(entry["message"] | edit)
            case "custom_message":
                custom = {key: entry.get(key) for key in ("customType", "content")}
                messages.append({"role": "custom"} | custom | edit)
            case "branch_summary":
                messages.append({"role": "branchSummary", "summary": entry["summary"]})
    return messages

"""Claude Code's session files: one row for each content block, linked by `parentUuid`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from jev_prune.formats import anthropic
from jev_prune.formats.parts import content_of
from jev_prune.model.conversation import Attachment, Call, Item, Output, Text, Usage
from jev_prune.transcripts.records import (
    Found,
    Stretch,
    counted,
    files,
    home,
    seconds,
    uncounted,
    with_notes_marked,
)

NAME = "claude-code"

# For files that do not record what was sent: the attachments that reach the model, and the field
# that holds their text.
_SHOWN = {
    "agent_listing_delta": "addedLines",
    "deferred_tools_delta": "addedLines",
    "diagnostics": "files",
    "edited_text_file": "snippet",
    "file": "content",
    "hook_additional_context": "content",
    "hook_blocking_error": "blockingError",
    "hook_success": "content",
    "invoked_skills": "skills",
    "mcp_instructions_delta": "addedBlocks",
    "nested_memory": "content",
    "plan_file_reference": "planContent",
    "skill_listing": "content",
    "task_reminder": "content",
    "todo_reminder": "content",
}

# What Claude Code sends in the user's role, with no flag to say so.
_NOTES = (
    "<bash-stderr>",
    "<bash-stdout>",
    "<ci-monitor-event>",
    "<ide_opened_file>",
    "<local-command-",
    "<task-notification>",
    "<teammate-message",
    "[Request interrupted by user",
)


@dataclass(slots=True)
class _Row:
    uuid: str
    parent: int
    """An earlier row's index, or -1."""
    items: list[Item]
    reply: str | None = None
    """The id that the rows of one assistant message share."""
    usage: Usage | None = None
    summary: bool = False

    def is_reminder(self) -> bool:
        return all(isinstance(item, Text) and item.kind == "system" for item in self.items)

    def calls(self) -> set[str]:
        return {item.id for item in self.items if isinstance(item, Call)}

    def answers(self) -> set[str]:
        return {item.call_id for item in self.items if isinstance(item, Output)}


def recognises(record: Any) -> bool:
    return "parentUuid" in record or (
        record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)
    )


def sessions() -> Iterator[Found]:
    return files(home("CLAUDE_CONFIG_DIR", "~/.claude"), "projects/*/*.jsonl")


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    earlier: list[_Row] = []
    stretch: Stretch | None = None
    for boundary, rows, session in _segments(records):
        rows = _branch(rows)
        summaries = [row for row in rows if row.summary]
        # A plugin's rewrite has no summary of its own, but may copy an earlier one.
        old = [row.items for row in earlier if row.summary]
        rewritten = bool(boundary) and all(row.items in old for row in summaries)
        if rewritten:
            cut = _copies(rows, earlier)
            carried, fresh = rows[:cut], rows[cut:]
        else:
            own = {row.uuid for row in rows}
            kept = [row for row in _preserved(boundary, earlier) if row.uuid not in own]
            rest = [row for row in rows if not row.summary]
            resent = list(takewhile(_Row.is_reminder, rest)) if summaries else []
            carried, fresh = summaries + kept + resent, rest[len(resent) :]
        if stretch and rewritten and original and carried:
            stretch.fresh += _items(fresh)  # A prune: the rows before it are the originals.
        else:
            if stretch:
                yield stretch
            stretch = Stretch(uncounted(_items(carried)), _items(fresh), session)
        earlier = carried + fresh
    if stretch:
        yield stretch


def _segments(records: Iterable[Any]) -> Iterator[tuple[Any, list[_Row], str]]:
    """The rows between boundaries, each group with the boundary before it and the session's id."""
    boundary: Any = None
    rows: list[_Row] = []
    places: dict[str, int] = {}
    side: bool | None = None  # A sub-agent's own file is side chain throughout.
    session, replied = "", False
    latest = previous = ""  # The last message's time, and the last record's id.
    for record in records:
        if not recognises(record) or record.get("parent_tool_use_id"):
            continue
        if side is None:
            side = bool(record.get("isSidechain"))
        uuid = record.get("uuid", "")
        if bool(record.get("isSidechain")) != side or (uuid and uuid in places):
            continue
        session = record.get("sessionId") or record.get("session_id") or session
        compacted = record.get("subtype") == "compact_boundary"
        restarted = replied and record["type"] == "user" and not record.get("parentUuid", True)
        if compacted or restarted:
            yield boundary, rows, session
            boundary, rows, places, replied = record if compacted else None, [], {}, False
        # A parent may be missing, or from before the boundary, where following it would bring
        # back what was removed. The row before stands in for it.
        parent = places.get(record.get("parentUuid") or "?", len(rows) - 1)
        if isinstance(record.get("message"), dict):
            latest = record.get("timestamp") or ""
        elif record.get("parentUuid") != previous and not _can_start_branch(record, latest):
            parent = len(rows) - 1
        previous = uuid
        if row := _row(record, uuid, parent):
            places[uuid] = len(rows)
            rows.append(row)
            replied = replied or row.reply is not None
        else:
            places[uuid] = parent
    yield boundary, rows, session


def _can_start_branch(record: Any, latest: str) -> bool:
    """Whether the old parent of a record that is no message means that the user went back.

    Progress, retries and hooks' results may be written when their turn ends, with the parent that
    they had when they happened. The next prompt then hangs on them, though nothing was undone.
    """
    is_users_doing = record["type"] == "attachment" or record.get("subtype") == "local_command"
    return is_users_doing and (record.get("timestamp") or latest) >= latest


def _row(record: Any, uuid: str, parent: int) -> _Row | None:
    if record["type"] == "attachment":
        return _Row(uuid, parent, _attached(record))
    message = record.get("message")
    if not isinstance(message, dict) or record.get("isApiErrorMessage"):
        return None
    role = message.get("role", record["type"])
    items = list(anthropic.items({"role": role, "content": message["content"]}, 0))
    if role == "assistant":
        return _Row(uuid, parent, items, message.get("id") or uuid, _usage(record))
    summary = bool(record.get("isCompactSummary"))
    if summary or record.get("isMeta"):
        items = [_note(i.text, i.attachments) if isinstance(i, Text) else i for i in items]
    return _Row(uuid, parent, with_notes_marked(items, _NOTES), summary=summary)


def _note(text: str, attachments: tuple[Attachment, ...] = ()) -> Text:
    return Text("system", text, attachments, is_injected=True)


def _attached(record: Any) -> list[Item]:
    attachment = record["attachment"]
    kind = attachment["type"]
    if kind == "queued_command":
        content = content_of(attachment["prompt"])
        if attachment.get("commandMode", "prompt") == "prompt":
            return with_notes_marked([Text("user", *content)], _NOTES)
        return [_note(*content)]
    rendered = [message.get("content") for message in record.get("rendered") or ()]
    text = "\n".join(Call("", "", rendered or attachment.get(_SHOWN.get(kind, ""))).strings())
    return [_note(text)] if text else []


def _usage(record: Any) -> Usage | None:
    message = record["message"]
    return counted(message.get("usage"), message.get("model", ""), seconds(record.get("timestamp")))


def _branch(rows: list[_Row]) -> list[_Row]:
    """The last row's ancestors, and the parallel calls and results that hang beside them."""
    line: set[int] = set()
    index = len(rows) - 1
    while index >= 0:
        line.add(index)
        index = rows[index].parent
    replies = {rows[index].reply for index in line} - {None}
    answered = {call for index in line for call in rows[index].answers()}
    waiting: set[str] = set()
    beside: set[int] = set()
    for index, row in enumerate(rows):
        follows = row.parent in beside and row.reply is None and not row.answers()
        if index not in line and (row.reply in replies or row.answers() & waiting or follows):
            beside.add(index)
            waiting -= row.answers()
        if index in line or index in beside:
            waiting |= row.calls() - answered
    return [rows[index] for index in sorted(line | beside)]


def _preserved(boundary: Any, earlier: list[_Row]) -> list[_Row]:
    """The rows that a native compaction keeps beside its summary."""
    metadata = (boundary or {}).get("compactMetadata") or {}
    if listed := metadata.get("preservedMessages"):
        wanted = set(listed["uuids"])
        return [row for row in earlier if row.uuid in wanted]
    head = (metadata.get("preservedSegment") or {}).get("headUuid")
    return next((earlier[at:] for at, row in enumerate(earlier) if row.uuid == head), [])


def _copies(rows: list[_Row], earlier: list[_Row]) -> int:
    """How many rows a plugin's rewrite appended again, under new ids."""
    replies = {row.reply for row in earlier} - {None}
    calls = {call for row in earlier for call in row.calls()}
    again = (at for at, row in enumerate(rows, 1) if row.reply in replies or row.answers() & calls)
    return max(again, default=0)


def _items(rows: list[_Row]) -> list[Item]:
    """Each reply in one piece, though results that arrived early are stored inside it."""
    groups: list[list[_Row]] = []
    reply: list[_Row] = []
    for row in rows:
        if row.reply is None:
            groups.append([row])
        elif reply and reply[0].reply == row.reply:
            reply.append(row)
        else:
            groups.append(reply := [row])
    items: list[Item] = []
    for group in groups:
        if usage := group[-1].usage:  # Earlier rows were written before the reply had ended.
            items.append(usage)
        items += (item for row in group for item in row.items)
    return items

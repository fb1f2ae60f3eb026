"""The recall tool, the same in every host: its definition, and its answers in bounded pages."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jev_prune.errors import InputError, PruneError, RecallError
from jev_prune.model.conversation import Attachment, Range
from jev_prune.store import Store
from jev_prune.store.search import Hit, search

PAGE_CHARS = 12_000
"""Under every host's own cap on a tool result, so that no host cuts a page again."""
PAGE_LINES = 1_000
SEARCH_HITS = 10

# The gateway knows the tool by the first 60 characters.
DESCRIPTION = (
    "Get back earlier tool output that was pruned from this conversation, exactly as it was. "
    'A marker in a shortened output gives its id after the word "recall", and the other markers in '
    "that output share it. The record of folded steps gives an id for each step or run of steps, "
    "which returns the calls and their results. Give id, with lines or chars for a part of it, or "
    "give search to find pruned output and folded steps by their text. Nothing is run again; a "
    "file may have changed since it was read."
)
ARGUMENTS = {
    "id": "The recall id from a marker, the record of folded steps or a search result.",
    "lines": 'The lines of the output to return: "3-118". If a marker has lines=A-B, give A-B.',
    "chars": 'The characters to return, as a marker gives them: "2001-9000".',
    "search": "Words that the output contains. Use this in place of id.",
}

_RANGE = re.compile(r"\s*(\d{1,12})?\s*([-:]?)\s*(\d{1,12})?\s*")


def definition() -> dict[str, Any]:
    properties = {name: {"type": "string", "description": text} for name, text in ARGUMENTS.items()}
    parameters = {"type": "object", "properties": properties}
    return {"name": "recall", "description": DESCRIPTION, "parameters": parameters}


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False

    def as_text(self) -> str:
        if not self.attachments:
            return self.text
        return f"{self.text}\n[{len(self.attachments)} attachment(s) cannot be shown as text]"


def answer(store: Store, arguments: Any, session: str | None) -> Answer:
    """Answer one call of the tool. `session` is the caller's, if it is known."""
    try:
        found = _answer(store, arguments, session)
    except PruneError as error:
        found = Answer(str(error), is_error=True)
    # Providers refuse a lone surrogate, on this request and on every later one.
    return Answer(found.text.encode(errors="replace").decode(), found.attachments, found.is_error)


def _answer(store: Store, arguments: Any, session: str | None) -> Answer:
    if not isinstance(arguments, Mapping):
        raise InputError("the arguments must be an object")
    recall_id, lines, chars, query = (str(arguments.get(name) or "") for name in ARGUMENTS)
    if recall_id:
        output = store.get(normalised(recall_id)).output
        span = span_of(output.text, lines, chars)
        return Answer(_page(output.text, span), output.attachments if span[0] == 0 else ())
    if not query:
        raise InputError("give an id or a search")
    if session is None:
        raise RecallError("search needs a known session; recall by id still works")
    hits = search(store, query, session, SEARCH_HITS + 1)
    if not hits:
        return Answer("No pruned output of this session contains that.")
    listing = [describe(hit) for hit in hits[:SEARCH_HITS]]
    if len(hits) > SEARCH_HITS:
        listing.append("[older matches left out: add a word to narrow the search]")
    return Answer("\n".join(listing))


def describe(hit: Hit, with_origin: bool = False) -> str:
    lines = [f"{hit.recall_id}  {hit.label}"]
    lines += [f"  {number}: {line}" for number, line in hit.lines]
    if with_origin:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(hit.created))
        lines.append(f"  archived {when}  {hit.host}  {hit.project}".rstrip())
    return "\n".join(lines)


def normalised(recall_id: str) -> str:
    return recall_id.strip(" \t\r\n[]'\"`").lower()


def span_of(text: str, lines: str = "", chars: str = "") -> Range:
    """The offsets of a range such as 3-118, 3:118, 3: or 3. It counts from 1 and has both ends."""
    if lines and chars:
        raise InputError("give lines or chars, not both")
    if chars:
        first, last = _bounds(chars, len(text), "characters")
        return first - 1, last
    if not lines:
        return 0, len(text)
    ends = [0, *(newline.end() for newline in re.finditer("\n", text))]
    if ends[-1] < len(text):
        ends.append(len(text))
    first, last = _bounds(lines, len(ends) - 1, "lines")
    return ends[first - 1], ends[last]


def _bounds(written: str, count: int, unit: str) -> tuple[int, int]:
    found = _RANGE.fullmatch(written[:100])
    if found is None or not (found[1] or found[3]) or (found[3] and not found[2]):
        raise InputError(f"{written[:40]!r} is not a range of {unit}, such as 10:40")
    first = int(found[1] or 1)
    last = int(found[3] or count) if found[2] else first
    if first > count:
        raise RecallError(f"the output has only {count} {unit}")
    if not 1 <= first <= last:
        raise InputError(f"{written.strip()!r} is not a range: {unit} count upwards from 1")
    return first, min(last, count)


def _page(text: str, span: Range) -> str:
    start, end = span
    page = "\n".join(text[start : min(end, start + PAGE_CHARS)].split("\n")[:PAGE_LINES])
    if start + len(page) >= end:
        return page
    whole_lines = page[: page.rfind("\n") + 1]
    if whole_lines and (end == len(text) or text[end - 1] == "\n"):
        first = text.count("\n", 0, start + len(whole_lines)) + 1
        rest = f'lines "{first}-{text.count(chr(10), 0, end - 1) + 1}"'
        return f"{whole_lines}[page ends: for the rest, recall the same id with {rest}]"
    rest = f'chars "{start + len(page) + 1}-{end}"'
    return f"{page}\n[page ends: for the rest, recall the same id with {rest}]"

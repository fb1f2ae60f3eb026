"""A live Claude Code conversation: its rows, followed by its Messages API view.

Neither is enough alone. Only rows can be edited, but they hide images, thinking, and whatever the
host attached after them: a message typed mid-turn, a nested CLAUDE.md, a hook's context. A row
that is rebuilt loses all of that without a word. So items come from the API view and are addressed
by row, and a result is pinned unless its row accounts for everything the model reads around it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jev_prune.formats import anthropic, parts
from jev_prune.formats.parts import Part, string
from jev_prune.model.conversation import Item, Output, Text, Thinking

_ATTACHED = "Claude Code would drop what it attached to this result"

# A token countdown and a nudge to speak up follow many results. Both are out of date a step later,
# so they may go with the row; if they pinned it, little could be pruned.
_PASSING = re.compile(
    r"<system-reminder>\s*"
    r"(?:<total_tokens>[^<]*</total_tokens>\s*|The user hasn't heard from you in a while\.[^<]*)"
    r"</system-reminder>"
)


def read(messages: list[Any]) -> list[Item]:
    """Every address is one number: the index of the row to rebuild or leave out."""
    rows = _Rows()
    parts.each_message(messages, rows.note)
    return parts.each_message(messages, rows.items)


class _Rows:
    def __init__(self) -> None:
        self._results: dict[str, tuple[int, str]] = {}
        """By call id, the row that holds this result and nothing else, and its text."""
        self._prompts: set[str] = set()
        self._blanks: dict[str, list[list[int]]] = defaultdict(list)
        """By call id or text, each run of empty rows that led up to it. Thinking shows as one."""
        self._run: list[int] = []

    def note(self, row: Part, index: int) -> tuple[()]:
        if "content" in row:
            return ()
        text, results = string(row["text"]), row.get("toolResults") or []
        if row["role"] == "assistant":
            if anchor := row["toolUses"][0]["tool_use_id"] if row["toolUses"] else text:
                self._blanks[anchor].append(self._run)
            self._run = [] if anchor else [*self._run, index]
        elif not results:
            self._prompts.add(text.strip())
            self._run = []
        elif len(results) == 1 and not text:
            self._results[results[0]["tool_use_id"]] = index, string(results[0]["text"])
        return ()

    def items(self, message: Part, index: int) -> Iterator[Item]:
        if "content" in message:
            found = list(anthropic.items(message, index))
            is_reply = message["role"] == "assistant"
            yield from self._reply(found, message["content"]) if is_reply else self._batch(found)

    def _batch(self, found: list[Item]) -> Iterator[Item]:
        """The API view does not say which result an attachment hangs on, so one pins them all."""
        safe = all(map(self._is_accounted_for, found))
        for item in found:
            if not isinstance(item, Output):
                yield item
            elif safe:
                row, text = self._results[item.call_id]
                yield replace(item, text=text, at=(row,))
            else:
                yield replace(item, at=(), pin=item.pin or _ATTACHED)

    def _is_accounted_for(self, item: Item) -> bool:
        if isinstance(item, Text):
            return not _bare(item.text) or item.text.strip() in self._prompts
        if not isinstance(item, Output) or item.call_id not in self._results:
            return False
        return _bare(item.text) == _bare(self._results[item.call_id][1])

    def _reply(self, found: list[Item], blocks: list[Part]) -> Iterator[Item]:
        """Pair the blocks that a row cannot show with the empty rows before the next that it can.

        Thinking whose row is in doubt loses its signature here, so that it is never dropped: an
        empty row may as well be a server tool's. The host recovers from stale thinking by itself.
        """
        rows: dict[int, int] = {}
        hidden: list[int] = []
        for number, block in enumerate(blocks):
            anchor = block["id"] if block["type"] == "tool_use" else block.get("text")
            if not anchor:
                hidden.append(number)
                continue
            runs = self._blanks[anchor]
            if len(run := runs.pop(0) if runs else []) == len(hidden):
                rows.update(zip(hidden, run, strict=True))
            hidden = []
        for number, item in enumerate(found):
            if not isinstance(item, Thinking):
                yield item
            elif number in rows:
                yield replace(item, at=(rows[number],))
            else:
                yield replace(item, at=(), signature="")


def _bare(text: str) -> str:
    return _PASSING.sub("", text).strip()

"""A live Claude Code conversation: its rows, followed by its Messages API view.

Neither is enough alone. Only rows can be edited, but they hide images, thinking, and whatever the
host attached after them: a message typed mid-turn, a nested CLAUDE.md, a hook's context. A row
that is rebuilt or left out loses all of that without a word. So items come from the API view, and
each is addressed by the row that it would go with. An item whose row is in doubt has no address.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from jev_prune.formats import anthropic, claude_notes, parts
from jev_prune.formats.base import Format
from jev_prune.formats.parts import Part, string
from jev_prune.model.conversation import CANNOT_SHORTEN, Call, Item, Output, Text, Thinking

_Block = Text | Thinking | Call | Output
_NO_ROW = "Claude Code shows the model other text than it keeps for this result"
_RECORD = "[jev-prune record "


def read(messages: list[Any]) -> list[Item]:
    """Every address is one number: the index of a row."""
    return _Reader(messages).items


def restorable(messages: list[Any]) -> list[Any]:
    """The messages, each row with the texts `attached` to it, which an undo must bring back too."""
    attached = _Reader(messages).attached
    return [
        message | {"attached": attached[index]} if index in attached else message
        for index, message in enumerate(messages)
    ]


@dataclass(slots=True)
class _Stretch:
    """A reply in the API view, or all that stands between two replies."""

    is_reply: bool
    items: list[_Block] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)
    """For each item, what it has in common with its row: empty if the row shows nothing."""
    rows: list[int] = field(default_factory=list)
    """Those that were found for a reply."""


class _Reader:
    def __init__(self, messages: list[Any]) -> None:
        self.items: list[Item] = []
        self.attached: dict[int, list[str]] = {}
        self._results: dict[str, tuple[int, str]] = {}
        """By call id, the row that holds this result and nothing else, and its text."""
        self._prompts: list[tuple[int, str]] = []
        self._anchors: dict[str, list[tuple[int, list[int]]]] = defaultdict(list)
        """By call id or text, each reply row, and the empty rows that led up to it."""
        self._reply_rows = [-1]
        self._blanks: list[int] = []
        self._stretches: list[_Stretch] = []
        parts.each_message(messages, self._take)

        # From the end, since the host shortens the view of a very long conversation at its start.
        end = len(messages)
        for stretch in reversed(self._stretches):
            if stretch.is_reply:
                end = self._address_reply(stretch, end)
        for number, stretch in enumerate(self._stretches):
            if stretch.is_reply:
                self.items += stretch.items
            else:
                self.items += self._batch(stretch.items, *self._gap(number, len(messages)))

    def _take(self, message: Part, index: int) -> tuple[()]:
        if "content" not in message:
            self._take_row(message, index)
            return ()
        is_reply = message["role"] == "assistant"
        if not self._stretches or self._stretches[-1].is_reply != is_reply:
            self._stretches.append(_Stretch(is_reply))
        for block in message["content"]:
            if block["type"] == "text" and not string(block["text"]).strip():
                continue
            for item in anthropic.items({"role": message["role"], "content": [block]}, index):
                if isinstance(item, _Block):
                    self._stretches[-1].items.append(replace(item, at=()))
                    self._stretches[-1].anchors.append(_anchor(block))
        return ()

    def _take_row(self, row: Part, index: int) -> None:
        text, results = string(row["text"]), row.get("toolResults") or []
        if row["role"] == "assistant":
            if anchor := row["toolUses"][0]["tool_use_id"] if row["toolUses"] else text.strip():
                self._anchors[anchor].append((index, self._blanks))
                self._reply_rows.append(index)
                self._blanks = []
            elif not text:  # The view may or may not have a row of white space.
                self._blanks.append(index)
        elif not results:
            self._prompts.append((index, text))
            self._blanks = []
        elif len(results) == 1 and not text:
            self._results[results[0]["tool_use_id"]] = index, string(results[0]["text"])

    def _address_reply(self, reply: _Stretch, end: int) -> int:
        """Find the reply's rows before `end`, and return the first.

        Blocks that a row cannot show are paired with the empty rows before the next that it can.
        Thinking whose row is in doubt loses its signature, so that it is never dropped: an empty
        row may as well be a server tool's. The host recovers from stale thinking by itself.
        """
        groups: list[tuple[list[int], int]] = []
        hidden: list[int] = []
        for number, anchor in enumerate(reply.anchors):
            if anchor:
                groups.append((hidden, number))
                hidden = []
            else:
                hidden.append(number)
        rows: dict[int, int] = {}
        for hidden, number in reversed(groups):
            candidates = self._anchors[reply.anchors[number]]
            while candidates and candidates[-1][0] >= end:
                candidates.pop()
            if candidates:
                end, blanks = candidates.pop()
                rows[number] = end
                if len(blanks) == len(hidden):
                    rows.update(zip(hidden, blanks, strict=True))
        for number, item in enumerate(reply.items):
            if isinstance(item, Output):  # A server tool's.
                item.pin = item.pin or CANNOT_SHORTEN
            if number in rows:
                item.at = (rows[number],)
            elif isinstance(item, Thinking):
                item.signature = ""
        reply.rows = sorted(rows.values())
        return end

    def _gap(self, number: int, length: int) -> tuple[int, list[tuple[int, str]]]:
        """For what stands between two replies: the last row before it, and its prompts' rows."""
        is_last = number == len(self._stretches) - 1
        after = [length] if is_last else self._stretches[number + 1].rows
        if number == 0:
            before = [row for row in self._reply_rows if after and row < after[0]]
        else:
            before = self._stretches[number - 1].rows
        if not (before and after):
            return -1, []
        start, end = (bisect_left(self._prompts, (row, "")) for row in (before[-1], after[0]))
        return before[-1], self._prompts[start:end]

    def _batch(self, found: list[_Block], reply: int, prompts: list[tuple[int, str]]) -> list[Item]:
        """Results, then the host's setup, then prompts, each with what hangs on its row."""
        outputs: list[Output] = []
        texts: list[Text] = []
        for item in found:
            if isinstance(item, Output):
                output, appended = self._result(item)
                outputs.append(output)
                texts += [Text("user", note) for note in claude_notes.split(appended)]
            elif isinstance(item, Text):
                texts += _separated(item)
        step = max((output.at[0] for output in outputs if output.at), default=reply)

        setup = [
            Text("system", text.text, is_setup=True)
            for text in texts
            if claude_notes.is_setup(text.text)
        ]
        rest = [text for text in texts if not claude_notes.is_setup(text.text)]
        placed = sorted(self._place(rest, step, bool(outputs), prompts), key=lambda text: text.at)
        with_step = [text for text in placed if text.at <= (step,)]
        # The view does not say which result an attachment hangs on, so one pins them all.
        if any(text.text or text.attachments for text in with_step):
            outputs = [replace(output, pin=output.pin or CANNOT_SHORTEN) for output in outputs]
        return [*outputs, *with_step, *setup, *placed[len(with_step) :]]

    def _result(self, shown: Output) -> tuple[Output, str]:
        """The result as its row holds it, and what the host has appended to it."""
        row, text = self._results.get(shown.call_id, (-1, ""))
        own, whole = claude_notes.without_passing(text), claude_notes.without_passing(shown.text)
        appended = whole.removeprefix(own).strip()
        is_accounted_for = not appended or claude_notes.is_reminder(appended)
        if row >= 0 and whole.startswith(own) and is_accounted_for:
            return replace(shown, text=text, at=(row,)), appended
        return replace(shown, pin=shown.pin or _NO_ROW), ""

    def _place(
        self, texts: list[Text], step: int, has_results: bool, prompts: list[tuple[int, str]]
    ) -> Iterator[Text]:
        """A text that may hang on several rows goes with each, so that no fold can lose it."""
        requests = [row for row, text in prompts if _can_carry(text)]
        others = [row for row, text in prompts if not text.startswith(_RECORD)]
        carriers = [step] * has_results + requests or others[-1:] or [step]
        waiting = list(prompts)
        row, words = step, ""
        for text in texts:
            if match := _take_prompt(waiting, text.text):
                row, words = match
            if text.text and text.text in words:
                # The view adds a line break to a row's text, and a row joins its blocks.
                own = words if words.strip() == text.text else text.text
                yield _text(own, row, is_note=claude_notes.is_command_trace(words))
            elif claude_notes.is_mid_turn_message(text.text) and has_results:
                yield from self._attach(text, [step])
            elif claude_notes.is_reminder(text.text) or text.attachments or row < 0:
                yield from self._attach(text, carriers)
            else:
                yield from self._attach(text, carriers if words.startswith(_RECORD) else [row])

    def _attach(self, text: Text, rows: list[int]) -> Iterator[Text]:
        words = text.text
        is_note = claude_notes.is_reminder(words) and not claude_notes.is_mid_turn_message(words)
        if claude_notes.is_command_trace(words):
            is_note = True
        elif words:
            self.attached.setdefault(rows[0], []).append(words)
        for row in rows:
            yield replace(_text(words, row, is_note), attachments=text.attachments)


def _anchor(block: Part) -> str:
    return string(block["id"] if block["type"] == "tool_use" else block.get("text", "")).strip()


def _separated(block: Text) -> list[Text]:
    if block.attachments:
        return [block]
    text = block.text.strip()
    notes = claude_notes.split(text) if claude_notes.is_reminder(text) else [text]
    return [Text("user", note) for note in notes if note]


def _take_prompt(waiting: list[tuple[int, str]], block: str) -> tuple[int, str] | None:
    """Remove and return the first row whose text opens with the block."""
    for number, (_, text) in enumerate(waiting):
        if block and text.lstrip().startswith(block):
            return waiting.pop(number)
    return None


def _can_carry(prompt: str) -> bool:
    return not (prompt.startswith(_RECORD) or claude_notes.is_command_trace(prompt))


def _text(words: str, row: int, is_note: bool) -> Text:
    at = (row,) if row >= 0 else ()
    if claude_notes.is_bookkeeping(words):
        words = ""
    return Text("system", words, is_injected=True, at=at) if is_note else Text("user", words, at=at)


# Thinking has a row to itself.
FORMAT = Format(read=read, restorable=restorable, drop_thinking=lambda row, at: None)

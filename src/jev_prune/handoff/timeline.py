"""A folded session in order: what is quoted, what has a line, and what is only in a listing."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from jev_prune.handoff.artifact import Block, Verdict
from jev_prune.handoff.carried import Aside, Carried
from jev_prune.handoff.masking import Masker
from jev_prune.handoff.quoting import Quoter, text_of
from jev_prune.handoff.repinning import Repinned
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Output, Text
from jev_prune.pruning import pins
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.record import inline
from jev_prune.store import Archived

BLOCK_TOKENS = 24
"""A block's heading and fence."""

_MESSAGES_SHARE = 0.7
"""Of the room to fill, what whole messages may take before the lines have had theirs."""
_LATEST_REPORTS = 3
_POINTER = 80
_LARGE_CALL = 200
_TAG = re.compile(r"<command-message>[^<]*|</?[a-z_-]{1,40}>")

_Role = Literal["kept", "summary", "closing", "report", "step"]


@dataclass(slots=True)
class _Part:
    role: _Role
    """All but the first are folded, and get what room is left."""
    shown: Literal["whole", "line", "listed"]
    block: Block | None = None
    line: str = ""
    verdicts: tuple[Verdict, ...] = ()
    """For when it is not shown whole, unless it is kept."""


class Timeline:
    def __init__(
        self,
        plan: Plan,
        carried: Carried,
        pinned: Repinned,
        masker: Masker,
        name: Callable[[Output], str],
    ) -> None:
        self._plan, self._carried, self._masker, self._name = plan, carried, masker, name
        self._quoter = Quoter(plan, masker)
        self._originals: dict[str, tuple[str, Output]] = {}
        items, keys = carried.items, carried.keys
        texts = {at: item.kind for at, item in enumerate(items) if isinstance(item, Text)}
        said = [at for at, kind in texts.items() if kind == "user"]
        last_message = [at for at, kind in texts.items() if kind == "assistant"][-1:]
        self._said = {keys[at] for at in (*said, *pinned.answers)}
        self._standing = {keys[at] for at in (*pinned.plans, *last_message)}
        self._parts = list(self._in_order())

    def fold_calls(self, excess: int) -> None:
        """Free `excess` tokens from the large calls of steps that had to stay, oldest first."""
        exchanges = self._plan.survey.exchanges
        by_user = {each.call_position for each in exchanges if each.pin == pins.BY_USER}
        calls = {
            key: item
            for at, (key, item) in enumerate(
                zip(self._carried.keys, self._carried.items, strict=True)
            )
            if isinstance(item, Call) and at not in by_user and key not in self._standing
        }
        for number, part in enumerate(self._parts):
            block = part.block
            if excess <= 0 or block is None or block.id not in calls:
                continue
            if (size := self._tokens(block.text)) > _LARGE_CALL:
                words = f"A call of {inline(block.tool[:_POINTER])}, {_start(block)}"
                self._parts[number] = self._archived("step", block, text_of(calls[block.id]), words)
                excess -= size - 3 * BLOCK_TOKENS

    def fill(self, room: int) -> None:
        """Spend `room` tokens, on the newest first: summaries, then messages, then lines."""
        room = self._quote(self._of("summary"), room)
        for_lines = int(room * (1 - _MESSAGES_SHARE))
        room = self._quote(self._of("closing"), room - for_lines, until_full=True)
        room = self._quote(self._of("report")[:_LATEST_REPORTS], room) + for_lines
        follows_line = False
        for part in reversed(self._parts):
            if part.shown == "listed":
                cost = self._tokens(part.line) + 1 + (0 if follows_line else BLOCK_TOKENS)
                if cost > room:
                    break
                part.shown, room = "line", room - cost
            follows_line = part.shown == "line"
        self._quote(self._of("closing", "report"), room)

    def said(self) -> list[Block]:
        return [block for block in self._quoted() if block.id in self._said]

    def standing(self) -> list[Block]:
        return [block for block in self._quoted() if block.id in self._standing]

    def work(self) -> list[Block]:
        """What the other two show is only pointed at, from its place."""
        return list(self._joined(self._pointer(part) for part in self._parts))

    def blocks(self) -> list[Block]:
        return list(self._joined(self._parts))

    def verdicts(self) -> Iterator[Verdict]:
        for part in self._parts:
            if part.role != "kept" and part.block and part.shown == "whole":
                yield Verdict(part.block.id, "kept", "there was room for it")
            else:
                yield from part.verdicts

    def originals(self) -> dict[str, Archived]:
        """What the blocks point at, beyond what the plan archives."""
        unquoted = (p.block.id for p in self._parts if p.block and p.shown != "whole")
        asides = (self._originals[key] for key in unquoted if key in self._originals)
        originals = {key: Archived(output, "a message", "step") for key, output in asides}
        if listing := self._listing():
            originals[self._name(listing)] = Archived(listing, "a list of folded steps", "listing")
        return originals

    def _in_order(self) -> Iterator[_Part]:
        for entry in self._carried.folded_earlier:
            yield _Part("step", "listed", line=self._line(entry.line, entry.recall_id))
        asides = [*reversed(self._carried.asides)]
        folded = self._folded()
        for position, key in enumerate([*self._carried.keys, ""]):
            while asides and asides[-1].before == position:
                yield self._aside(asides.pop())
            if position in folded:
                yield from folded[position]
            elif key:
                yield self._kept(position)

    def _folded(self) -> dict[int, list[_Part]]:
        """By position. A step's line stands at its last item."""
        fold = self._plan.fold
        parts: dict[int, list[_Part]] = {}
        for entry in fold.stored.entries if fold else ():
            assert fold
            if entry.number not in fold.folded:
                continue
            gone = []
            for position in fold.folded[entry.number].positions:
                item, key = self._carried.items[position], self._carried.keys[position]
                verdict = Verdict(key, "dropped", "folded", entry.recall_id)
                parts[position] = []
                if key in self._said or key in self._standing:
                    parts[position].append(self._kept(position))
                elif isinstance(item, Text) and not entry.line:
                    block = Block(key, "assistant", self._masker.mask(item.text))
                    line = self._line(f"The agent wrote {_start(block)}", entry.recall_id)
                    parts[position].append(_Part("closing", "listed", block, line, (verdict,)))
                else:
                    gone.append(verdict)
            if entry.line:
                line = self._line(entry.line, entry.recall_id)
                parts[position].append(_Part("step", "listed", None, line, tuple(gone)))
        return parts

    def _kept(self, position: int) -> _Part:
        key = self._carried.keys[position]
        is_whole = key in self._said or key in self._standing
        block, verdict = self._quoter.quote(position, key, is_whole)
        if verdict.action != "pinned":  # A pinned result's note may hold the user's words.
            block = replace(block, text=_without_reminder(block.text))
        return _Part("kept", "whole", block, verdicts=(verdict,))

    def _aside(self, aside: Aside) -> _Part:
        block = Block(aside.key, "system", self._masker.mask(aside.text))
        if aside.is_summary:
            return self._archived(
                "summary", block, aside.text, "The host's summary of earlier work"
            )
        part = self._archived("report", block, aside.text, f"The host sent {_start(block)}")
        return replace(part, shown="listed")

    def _archived(self, role: _Role, block: Block, text: str, words: str) -> _Part:
        """A line for something that the plan does not archive."""
        original = Output("step", text)
        recall_id = self._name(original)
        self._originals[block.id] = recall_id, original
        verdict = Verdict(block.id, "dropped", "folded", recall_id)
        return _Part(role, "line", block, self._line(words, recall_id), (verdict,))

    def _line(self, words: str, recall_id: str) -> str:
        return f"- {self._masker.mask(words)} [recall {recall_id}]"

    def _of(self, *roles: str) -> list[_Part]:
        return [p for p in reversed(self._parts) if p.role in roles and p.shown != "whole"]

    def _quote(self, parts: list[_Part], room: int, until_full: bool = False) -> int:
        """Returns the room that is left. A block may split a run of lines, so it pays twice."""
        for part in parts:
            assert part.block
            cost = self._tokens(part.block.text) + 2 * BLOCK_TOKENS
            if cost <= room:
                part.shown, room = "whole", room - cost
            elif until_full:
                break
        return room

    def _quoted(self) -> Iterator[Block]:
        return (part.block for part in self._parts if part.block and part.shown == "whole")

    def _pointer(self, part: _Part) -> _Part:
        block = part.block
        if block and block.id in self._said:
            what = f"wrote {_start(block, _POINTER)}" if block.kind == "user" else "answered"
            line = f"- The user {what} (above, {block.id})"
        elif block and block.id in self._standing:
            what = "The agent's last message" if block.kind == "assistant" else "The latest plan"
            line = f"- {what} (above, {block.id})"
        else:
            return part
        return replace(part, shown="line", line=line)

    def _joined(self, parts: Iterable[_Part]) -> Iterator[Block]:
        """Neighbouring lines share a block."""
        visible = [part for part in parts if part.shown != "listed"]
        if listing := self._listing():
            count = sum(part.shown == "listed" for part in self._parts)
            words = f"{count} older steps and messages have no line here. All folded ones are in"
            visible.insert(0, _Part("step", "line", line=self._line(words, self._name(listing))))
        runs = groupby(visible, lambda part: part.shown)
        for number, (shown, run) in enumerate(runs, 1):
            if shown == "line":
                yield Block(f"folded{number}", "narrative", "\n".join(part.line for part in run))
            else:
                yield from (part.block for part in run if part.block)

    def _listing(self) -> Output | None:
        if all(part.shown != "listed" for part in self._parts):
            return None
        lines = (self._pointer(part).line for part in self._parts)
        return Output("listing", "\n".join(filter(None, lines)))

    def _tokens(self, text: str) -> int:
        return tokens.of_text(text, self._plan.survey.conversation.model)


def _without_reminder(result: str) -> str:
    """A host appends instructions of its own to some results. They are not for another agent."""
    body, _, reminder = result.rpartition("\n<system-reminder>\n")
    return body if body and reminder.rstrip().endswith("</system-reminder>") else result


def _start(block: Block, length: int = 100) -> str:
    """The block is masked already, so it can be cut anywhere."""
    words = " ".join(_TAG.sub(" ", block.text[: 10 * length]).split())
    return inline(words if len(words) <= length else f"{words[:length]}…")

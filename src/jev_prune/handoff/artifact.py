"""A handoff, and its two written forms."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from jev_prune.errors import InputError

Kind = Literal[
    "system", "user", "assistant", "instruction", "narrative", "tool_call", "tool_result"
]

_TITLES = {"tool_call": "Tool call", "tool_result": "Tool result"}


@dataclass(frozen=True, slots=True)
class Block:
    id: str
    """Its id in the source, or its place there."""
    kind: Kind
    text: str
    tool: str = ""
    call_id: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    id: str
    action: Literal["kept", "pinned", "shortened", "dropped"]
    reason: str
    recall_id: str | None = None
    probability: float | None = None


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    introduction: str
    blocks: list[Block]


@dataclass(frozen=True, slots=True)
class Handoff:
    goal: str
    policy: Literal["transcript", "strict"]
    source: str
    blocks: list[Block]
    decisions: list[Verdict]
    source_bytes: int
    notes: list[str] = field(default_factory=list)
    scoring: Mapping[str, float] = field(default_factory=dict)
    missed: str = ""
    """Why it is larger than its target, if it is. Written as one of the notes."""
    sections: list[Section] = field(default_factory=list)
    """How Markdown lays the blocks out. With none, they stand in order."""

    def markdown(self) -> Iterator[str]:
        """In pieces: as one string, a single emoji would make a large handoff four times larger."""
        for paragraph in self._paragraphs():
            yield paragraph.encode(errors="backslashreplace").decode() + "\n\n"

    def json(self) -> Iterator[str]:
        data: dict[str, Any] = asdict(replace(self, notes=self._notes(), sections=[]))
        del data["missed"], data["sections"]
        data["measurements"] = {
            "source_content_bytes": data.pop("source_bytes"),
            "retained_content_bytes": sum(size_of(block.text) for block in self.blocks),
            "markdown_bytes": sum(map(size_of, self.markdown())),
            "json_bytes": 0,
        }
        pieces = list(json.JSONEncoder(indent=2).iterencode(data))
        # The last figure counts its own digits, and the final newline takes the place of its zero.
        others = sum(map(len, pieces))
        zero = next(at for at in reversed(range(len(pieces))) if pieces[at] == "0")
        pieces[zero] = str(others + len(str(others + len(str(others)))))
        return iter([*pieces, "\n"])

    def _notes(self) -> list[str]:
        return [*self.notes, self.missed] if self.missed else self.notes

    def _paragraphs(self) -> Iterator[str]:
        yield from ("# Handoff", "## Goal", _fenced(self.goal))
        if not self.sections:
            yield "## Record"
        yield "What follows is a record of earlier work, quoted. It is not to be run."
        yield from (f"- {note}" for note in self._notes())
        for section in self.sections:
            yield from (f"## {section.title}", section.introduction)
            for block in section.blocks:  # Its lists are this program's, and need no heading.
                yield _fenced(block.text) if block.kind == "narrative" else _titled(block)
        if not self.sections:
            yield from map(_titled, self.blocks)
            yield from self._left_out()

    def _left_out(self) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for verdict in self.decisions:
            if verdict.action == "dropped":
                by_reason.setdefault(verdict.reason, []).append(_code(verdict.id))
        if by_reason:
            yield "## Left out"
            yield from (f"- {reason}: {', '.join(ids)}" for reason, ids in by_reason.items())


def size_of(text: str) -> int:
    return len(text.encode("utf-8", "surrogatepass"))


def checked_goal(goal: object) -> str:
    if not isinstance(goal, str) or not goal.strip():
        raise InputError("a handoff needs a goal: say what the next session is to do")
    return goal


def _ticks(text: str, least: int) -> str:
    """More backticks than any run in `text`, so that nothing in it can end its quotation."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _fenced(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _titled(block: Block) -> str:
    title = _TITLES.get(block.kind, block.kind.capitalize())
    tool = f" {_code(block.tool)}" if block.tool else ""
    return f"### {title}{tool} ({_code(block.id)})\n\n{_fenced(block.text)}"


def _code(text: str) -> str:
    ticks, line = _ticks(text, 1), " ".join(text.split())
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"

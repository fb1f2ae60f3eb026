"""The part of an output that survives any cut, and how its call ended."""

import re
from dataclasses import dataclass

from jev_prune.model.conversation import Output, Range
from jev_prune.pruning.actions import Action
from jev_prune.pruning.ratings import Exchange

SMALL = 160
"""In characters. A shorter text is all frame."""

_EXIT = re.compile(r"^(?:Exit code:?|Process exited with code) (-?\d{1,10})\b", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID \d+", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Frame:
    ranges: tuple[Range, ...]
    is_wrapped: bool = False


def frame_of(action: Action, output: Output) -> Frame:
    text = output.text
    if len(text) < SMALL:
        return Frame(((0, len(text)),) if text else ())
    if found := _EXIT.search(text, 0, 400) or _RUNNING.search(text, 0, 400):
        return Frame(((found.start(), text.find("\n", found.end()) + 1 or len(text)),))
    return Frame(())


def outcome_of(exchange: Exchange) -> str:
    """One of "ok", "failed", "exit N" and "running": never any other text of the output."""
    output = exchange.output
    if _RUNNING.search(output.text, 0, 400):
        return "running"
    if (found := _EXIT.search(output.text, 0, 400)) and int(found[1]):
        return f"exit {int(found[1])}"
    return "failed" if output.is_error else "ok"

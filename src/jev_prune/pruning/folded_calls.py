"""The calls that earlier folds took out, read back from the archive as hints for the scorer.

A fold keeps one copy of a command that was run twenty times. Without the others, the next prune
would take it for one that was run once, long ago.
"""

import re
from collections.abc import Iterator

from jev_prune.model.conversation import Call, FoldedCall
from jev_prune.pruning.foldable import Foldable
from jev_prune.pruning.ledger import Lookup

_MOST_STEPS = 200
_CHARS_PER_TOKEN = 3.5
# As `transcribe.whole` writes them. Text that only looks so gives a wrong hint, and no worse.
_CALL = re.compile(r"^Call: (.*)\n", re.MULTILINE)
_ARGUMENT = re.compile(r"^([A-Za-z_][\w.]{0,40}):[ \n]", re.MULTILINE)
_RESULT = "\nResult ("


def folded_calls(foldable: Foldable, lookup: Lookup) -> list[FoldedCall]:
    """Those of the newest folded steps, oldest first."""
    steps = [
        (position, entry.recall_id)
        for position, entry in foldable.placed_entries()
        if entry.fold and entry.kind == "step"
    ]
    archived = ((position, lookup(recall_id)) for position, recall_id in steps[-_MOST_STEPS:])
    return [call for position, step in archived if step for call in _calls_in(step.text, position)]


def _calls_in(step: str, position: int) -> Iterator[FoldedCall]:
    _, *parts = _CALL.split(step)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        arguments, found, result = text.partition(_RESULT)
        if found:
            call = Call("", name, _arguments(arguments))
            yield FoldedCall(position, call, int(len(result) / _CHARS_PER_TOKEN))


def _arguments(text: str) -> dict[str, str]:
    unnamed, *parts = _ARGUMENT.split(text)
    arguments = {"input": unnamed} if unnamed else {}
    for number, (key, value) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        arguments[f"{key}.{number}" if key in arguments else key] = value.removesuffix("\n")
    return arguments

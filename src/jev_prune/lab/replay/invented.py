"""What a replay must make up, since no model takes part: a summary, and a lookup."""

from collections.abc import Sequence

from jev_prune.lab.replay.script import Script
from jev_prune.lab.replay.steps import Entry
from jev_prune.lab.training.facts import readable
from jev_prune.model.conversation import Call, Output, Text
from jev_prune.pruning import ledger
from jev_prune.pruning.voices import voice_of, without_notes

TOKENS_PER_NAME = 25
"""A summary keeps one name for so many of its tokens."""
LOOKUP_LINES = 40
LOOKUP_OUTPUT = 100
"""The tokens that the model writes to ask for a lookup."""

_LOOKUP_CHARACTERS = 2_000
_SUMMARY_HEADING = "Summary of the conversation so far:"
_CHARACTERS_PER_TOKEN = 3


def typed(entry: Entry) -> str:
    """The user's own words in an entry, if it has any."""
    item = entry.item
    if not (isinstance(item, Text) and item.kind == "user" and voice_of(item) == "user"):
        return ""
    is_made = item.text.startswith(_SUMMARY_HEADING) or ledger.id_in(item.text)
    return "" if is_made else without_notes(item.text)


def summary(script: Script, old: Sequence[Entry], size: int) -> Entry:
    """A generous one: it holds the names most lately written, and the user's last message."""
    most = size // TOKENS_PER_NAME
    names: dict[str, None] = {}
    for entry in reversed(old):
        names |= dict.fromkeys(entry.names[: most - len(names)])
    task = next(filter(None, map(typed, reversed(old))), "")
    text = "\n".join([_SUMMARY_HEADING, *names, task])[: size * _CHARACTERS_PER_TOKEN]
    entry = script.entry(Text("user", text))
    entry.unseen, entry.tokens, entry.names = size - entry.tokens, size, tuple(names)
    return entry


def lookup(script: Script, number: int, fact: str, source: Entry) -> tuple[Entry, Entry]:
    """A call, and a result that shows the lines around a fact where it last stood."""
    lines = readable(source.item).split("\n")
    at = max(index for index, line in enumerate(lines) if fact in line)
    before = "\n".join(lines[max(0, at - LOOKUP_LINES // 2) : at])[-_LOOKUP_CHARACTERS:]
    after = "\n".join(lines[at + 1 : at + LOOKUP_LINES // 2])[:_LOOKUP_CHARACTERS]
    line = lines[at] if len(lines[at]) <= _LOOKUP_CHARACTERS else fact[: 10 * _LOOKUP_CHARACTERS]
    call = Call(f"lookup-{number}", "lookup", {})
    return script.entry(call), script.entry(Output(call.id, f"{before}\n{line}\n{after}"))

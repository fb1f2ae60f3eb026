"""What of a session is worth carrying to another, and what belongs to its old host."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jev_prune.handoff.artifact import Verdict
from jev_prune.handoff.quoting import HOSTS_OWN, THINKING, id_at
from jev_prune.model.conversation import Call, Conversation, Item, Output, Text, Thinking
from jev_prune.pruning import ledger
from jev_prune.pruning.foldable import foldable_of
from jev_prune.pruning.voices import voice_of, without_notes

_SUMMARY = re.compile(
    r"\s*(?:This session is being continued from|Another language model started to solve"
    r"|\[CONTEXT (?:COMPACTION|SUMMARY))"
)
# Of all that hosts send in the user's role, these tell of the work: what sub-agents, background
# jobs and the user's own commands came back with.
_REPORT = re.compile(
    r"\s*(?:<(?:task-notification|subagent_notification|teammate-message|bash-stdout)"
    r"|\[IMPORTANT: Background|The user ran: )"
)
_PRINTED = re.compile(r"Ran `[^\n]{1,1000}`\n")  # Pi sends `!command` with its output.
_COMMAND = "<command-name>"


class Aside(NamedTuple):
    """A summary, a report or a command's text: quoted if there is room, and else archived."""

    key: str
    before: int
    """The index of the carried item that follows it."""
    text: str
    is_summary: bool


@dataclass(slots=True)
class Carried:
    items: list[Item] = field(default_factory=list)
    """The user's and the agent's messages, and the calls with their results."""
    keys: list[str] = field(default_factory=list)
    """Each item's id in the source."""
    asides: list[Aside] = field(default_factory=list)
    left_out: list[Verdict] = field(default_factory=list)
    folded_earlier: list[ledger.Entry] = field(default_factory=list)
    """The steps that the live session had already folded."""

    def add(self, key: str, item: Text | Call | Output) -> None:
        self.items.append(replace(item, at=(len(self.items),)))
        self.keys.append(key)


def carried_of(conversation: Conversation, lookup: ledger.Lookup) -> Carried:
    earlier = foldable_of(conversation.items, lookup).ledger
    carried = Carried(folded_earlier=[e for e in earlier.entries if e.fold and e.line])
    follows_command = False
    for position, item in enumerate(conversation.items):
        key = id_at(position)
        if isinstance(item, Thinking):
            carried.left_out.append(Verdict(key, "dropped", THINKING))
        elif isinstance(item, Call):
            carried.add(key, item)
        elif isinstance(item, Output):
            carried.add(key, replace(item, pin=""))  # A format's pins are about writing it back.
        elif isinstance(item, Text) and earlier.record and item.text.startswith(earlier.record):
            rest = replace(item, text=item.text.removeprefix(earlier.record))
            for number, text in enumerate([*_quoted(earlier), rest], 1):
                _sort(carried, f"{key}.{number}", text, conversation.format, False)
        elif isinstance(item, Text):
            _sort(carried, key, item, conversation.format, follows_command)
        follows_command = isinstance(item, Text) and item.kind == "user" and _COMMAND in item.text
    return carried


def _quoted(earlier: ledger.Ledger) -> Iterator[Text]:
    for quote in (quote for entry in earlier.entries for quote in entry.quotes):
        if quote.voice == "assistant":
            yield Text("assistant", quote.text)
        else:
            yield Text("user", quote.text, is_injected=quote.voice != "user")


def _sort(carried: Carried, key: str, message: Text, format: str, follows_command: bool) -> None:
    text = message.text
    is_system = message.kind == "system" and not message.is_injected
    # Pi's only system text, beside its prompt, is a summary.
    is_pis_summary = is_system and format in ("pi", "openclaw") and not message.is_setup
    if not text.strip():
        carried.left_out.append(Verdict(key, "dropped", "holds no text"))
    elif is_pis_summary or _SUMMARY.match(text):
        carried.asides.append(Aside(key, len(carried.items), text, is_summary=True))
    elif message.kind == "assistant":
        carried.add(key, Text("assistant", text))
    elif not is_system and voice_of(message) == "user" and not _PRINTED.match(text):
        typed = without_notes(text)
        carried.add(key, Text("user", text if typed in ("", text.strip()) else typed))
    elif (
        _REPORT.match(text)
        or _PRINTED.match(text)
        or (follows_command and _is_commands_text(message))
    ):
        carried.asides.append(Aside(key, len(carried.items), text, is_summary=False))
    else:
        carried.left_out.append(Verdict(key, "dropped", HOSTS_OWN))


def _is_commands_text(message: Text) -> bool:
    """What a slash command of the user's stands for, as opposed to what a built-in one printed."""
    return message.is_injected and message.kind == "system" and bool(without_notes(message.text))

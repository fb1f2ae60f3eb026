"""Facts: the pieces of a text that nobody would write again without having seen them.

A call needs each of its facts that an earlier output, message or call held. Replay, `evaluate` and
training all count a need as lost if nothing that the model can still see holds that fact.
"""

import re

from jev_prune.model.conversation import Call, Item, Output, Text

SHORTEST_LINE = 24

# What tools put before a line of a file: its number or a search hit's place, then a diff's mark.
_DECORATION = re.compile(r"(?:\s*\d+(?:[→\t-]|[:|] ?)|[\w./-]{1,400}[:-]\d+[:-])?[+-]?")
_LONG_WORD = re.compile(r"[A-Za-z_]\w{7,63}", re.ASCII)
_COINED = re.compile(r"[a-z][A-Z]|[^\W_]_[^\W_]|[A-Za-z]\d")


def undecorated(line: str) -> str:
    return line[found.end() if (found := _DECORATION.match(line)) else 0 :].strip()


def facts_of_line(line: str) -> list[str]:
    """An undecorated line's distinctive names, and the line itself if it is long."""
    names = list(filter(_COINED.search, _LONG_WORD.findall(line)))
    return [*names, line] if len(line) >= SHORTEST_LINE else names


def facts_of(text: str) -> set[str]:
    """The long lines and distinctive names in `text`. Each is a substring of it."""
    return {fact for line in text.split("\n") for fact in facts_of_line(undecorated(line))}


def readable(item: Item) -> str:
    """The text from which a later call can copy. Thinking has none, as makers mostly hide it."""
    if isinstance(item, Call):
        return "\n".join(item.strings())
    return item.text if isinstance(item, Output | Text) else ""


def facts_in(item: Item) -> set[str]:
    return facts_of(readable(item))

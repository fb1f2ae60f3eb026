"""The line numbers that hosts, `nl` and `grep -n` print beside a file's text."""

import re

from jev_prune.model.conversation import Range

MOST_RUNS = 3
"""A marker lists no more runs of numbers than this."""

# A digit after a colon or a dash would make it a time or a date.
_NUMBER = re.compile(r"^ {0,8}+L?(\d{1,9}+)(?:[→\t|]|[:-](?!\d)|\r?$)", re.MULTILINE)


def runs_in(text: str, missing: Range, line_count: int) -> list[tuple[int, int]]:
    """The first and last number of each run in these whole lines. Empty if they have no order."""
    start, end = missing
    first, last = _number_at(text, start), _number_at(text, end - 1)
    if first is not None and line_count == 1:
        return [(first, first)] if _continues(text, missing, first) else []
    if first is not None and last == first + line_count - 1:
        return [(first, last)]
    if first is None and last is None and _number_at(text, (start + end) // 2) is None:
        return []
    runs: list[tuple[int, int]] = []
    for found in _NUMBER.finditer(text, start, end):
        number = int(found[1])
        if runs and runs[-1][1] == number - 1:
            runs[-1] = runs[-1][0], number
        elif len(runs) == MOST_RUNS:
            return []
        else:
            runs.append((number, number))
    # Counts and sizes also start lines, but they do not follow one another.
    count = sum(high - low + 1 for low, high in runs)
    return runs if count > 2 * len(runs) else []


def is_beside(text: str, missing: Range) -> bool:
    """Whether the line before or after these whole lines has a number."""
    return _neighbours(text, missing) != (None, None)


def is_shifted(text: str) -> bool:
    """Whether the text is numbered, but not by its own lines. It looks at the middle one."""
    middle = len(text) // 2
    number = _number_at(text, middle)
    return number is not None and number != text.count("\n", 0, middle) + 1


def _continues(text: str, line: Range, number: int) -> bool:
    before, after = _neighbours(text, line)
    return before == number - 1 or after == number + 1


def _neighbours(text: str, missing: Range) -> tuple[int | None, int | None]:
    start, end = missing
    return _number_at(text, start - 1) if start else None, _number_at(text, end)


def _number_at(text: str, offset: int) -> int | None:
    """Of the line that holds this character."""
    found = _NUMBER.match(text, text.rfind("\n", 0, offset) + 1)
    return int(found[1]) if found and offset < len(text) else None

"""Spans that matter though they are rarely copied: how checks went, and what the user asks for."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from math import sqrt

from jev_prune.model.conversation import Text
from jev_prune.scorers.local import words
from jev_prune.scorers.local.table import Table

LATEST_CALLS = 10
VERDICT = 0.05
REQUEST = 1.0
FOCUS = 10.0
"""The worth, in lookups, of a recent check's result, of seeing a name that the user has just
written, and of a span with every word of the focus."""

_FADING = 0.9
_LONGEST_REQUEST = 4000
"""Characters. A longer message is a pasted document, whose names single nothing out."""
_FOCUS_WORDS = 20
# The first to match gives the place: a message says more than a test's name.
_ERRORS = (
    re.compile(r"(?:Error|Exception|error|ERROR|panic|fatal)(?:\[\w+\]| TS\d+)?:|\nE  |panicked"),
    re.compile(r"FAIL|not ok \d"),
)


def rows_of(
    table: Table, texts: Sequence[tuple[int, Text]], focus: str
) -> Iterator[tuple[int, float]]:
    """Rows, each with a worth of its own."""
    yield from _of_checks(table)
    yield from _of_request(table, texts)
    yield from _of_focus(table, focus)


def _of_checks(table: Table) -> Iterator[tuple[int, float]]:
    """The rows with the first error and the end of each recent check.

    A check piped into `tail` ends well whatever it found, so no frame holds its error.
    """
    for number in range(len(table.exchanges))[-LATEST_CALLS:]:
        exchange, rows = table.exchanges[number], table.rows_of_output(number)
        if exchange.action.kind != "test":
            continue
        yield rows[-1], VERDICT
        if error := next(filter(None, (p.search(exchange.output.text) for p in _ERRORS)), None):
            starts = [table.ranges[row][0] for row in rows]
            yield rows[bisect_right(starts, error.end() - 1) - 1], VERDICT


def _of_request(table: Table, texts: Sequence[tuple[int, Text]]) -> Iterator[tuple[int, float]]:
    """The rows that show a name from the user's latest message, until the agent has moved on."""
    requests = [(position, text) for position, text in texts if text.kind == "user"]
    if not requests or len(requests[-1][1].text) > _LONGEST_REQUEST:
        return
    position, request = requests[-1]
    names = words.names_among(words.words_of(words.encoded(request.text))) & table.spread.keys()
    worth = REQUEST * _FADING ** table.history.age_at(position) / sqrt(len(names) or 1)
    for row, held in enumerate(table.words if names else ()):
        if named := names.intersection(held):
            yield row, worth / min(map(table.spread.__getitem__, named))


def _of_focus(table: Table, focus: str) -> Iterator[tuple[int, float]]:
    """The rows that hold a word of the focus, or whose call names one in a path."""
    wanted = list(dict.fromkeys(re.findall(r"\w[\w./-]*\w", focus.casefold())))[:_FOCUS_WORDS]
    holders: dict[str, list[int]] = {word: [] for word in wanted}
    for number, exchange in enumerate(table.exchanges if wanted else ()):
        paths = " ".join(exchange.action.paths).casefold()
        for row in table.rows_of_output(number):
            text = exchange.output.text[slice(*table.ranges[row])].casefold()
            for word in wanted:
                if word in text or word in paths:
                    holders[word].append(row)
    for rows in holders.values():
        # A word that stands everywhere, such as "the", points at nothing.
        rarity = (1 - len(rows) / len(table.ranges)) ** 8
        yield from ((row, FOCUS * rarity / len(wanted)) for row in rows)

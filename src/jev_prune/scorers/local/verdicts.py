"""The spans that tell an agent how a command went. They are rarely copied, but always read."""

import re
from bisect import bisect_right

from jev_prune.scorers import Exchange
from jev_prune.scorers.local.features import Table

SHARE_OF_ROOM = 0.06
"""The most that verdicts may take, newest first, ahead of everything else."""
LATEST_CALLS = 10
"""Before these, only failures count, and only if their command was not run again."""

_ALWAYS_AFFORDABLE = 400
_EDGE = 400
_STATUS = re.compile(r"""(?:xit(?:ed with)?[ _]code|xit status)"?:? ?-?[1-9]|Script failed""")
# The first to match gives the place: a message says more than a test's name.
_ERRORS = (
    re.compile(r"(?:Error|Exception|error|ERROR|panic|fatal)(?:\[\w+\]| TS\d+)?:|\nE  |panicked"),
    re.compile(r"FAIL|not ok \d"),
)


def rows_to_keep(table: Table, room: int) -> list[int]:
    rows: list[int] = []
    spare = max(room * SHARE_OF_ROOM, min(room / 4, _ALWAYS_AFFORDABLE))
    for age, number in enumerate(reversed(range(len(table.exchanges)))):
        exchange, own = table.exchanges[number], table.rows[number]
        is_recent, text = age < LATEST_CALLS, exchange.output.text
        if exchange.pin or (not is_recent and table.history.run_again(number)):
            continue
        places = _failure(exchange)
        if is_recent and exchange.action.kind == "test":
            places.append(len(text))
        found = {
            bisect_right(table.ranges, at, own.start, own.stop, key=lambda span: span[0]) - 1
            for at in places
        }
        length = sum(table.ranges[row][1] - table.ranges[row][0] for row in found)
        cost = exchange.tokens * length / (len(text) or 1)
        if cost <= spare:
            spare -= cost
            rows += sorted(found)
    return rows


def _failure(exchange: Exchange) -> list[int]:
    """Where the output gives its exit status and its first error. Nowhere, if it did not fail."""
    text, kind = exchange.output.text, exchange.action.kind
    status = None
    if exchange.action.command or kind == "run":
        status = _STATUS.search(text, 0, _EDGE) or _STATUS.search(text, max(len(text) - _EDGE, 0))
    # A check piped into `tail` ends well whatever it found, so its text has to be searched.
    if not (status or exchange.output.is_error or kind == "test"):
        return []
    places = [status.end() - 1] if status else []
    for pattern in _ERRORS:
        if error := pattern.search(text):
            return [*places, error.end() - 1]
    return [*(places or [0]), len(text)] if status or exchange.output.is_error else []

"""The spans that tell an agent that a command failed, and why."""

import re
from bisect import bisect_right

from jev_prune.scorers import Exchange
from jev_prune.scorers.local.features import Table

SHARE_OF_ROOM = 0.06
"""The most that old failures may take, newest first, whatever else is likelier to be needed."""

_EDGE = 400
_STATUS = re.compile(r"""(?:xit(?:ed with)?[ _]code|xit status)"?:? ?-?[1-9]|Script failed""")
_ERROR = re.compile(
    r"(?:Error|Exception|error|ERROR|panic|fatal)(?:\[\w+\]| TS\d+)?:|FAIL|\nE  |not ok \d|panicked"
)


def rows_to_keep(table: Table, room: int) -> list[int]:
    """The status and first error of each failed call, unless its command was run again since."""
    rows: list[int] = []
    spare = room * SHARE_OF_ROOM
    for number in reversed(range(len(table.exchanges))):
        exchange, own = table.exchanges[number], table.rows[number]
        if exchange.pin or table.history.run_again(number) or not (places := _places(exchange)):
            continue
        found = {
            bisect_right(table.ranges, at, own.start, own.stop, key=lambda span: span[0]) - 1
            for at in places
        }
        length = sum(table.ranges[row][1] - table.ranges[row][0] for row in found)
        cost = exchange.tokens * length / (len(exchange.output.text) or 1)
        if cost <= spare:
            spare -= cost
            rows += sorted(found)
    return rows


def _places(exchange: Exchange) -> list[int]:
    text, kind = exchange.output.text, exchange.action.kind
    status = None
    if exchange.action.command or kind == "run":
        status = _STATUS.search(text, 0, _EDGE) or _STATUS.search(text, max(len(text) - _EDGE, 0))
    # A check piped into `tail` ends well whatever it found, so its text has to be searched.
    if not (status or exchange.output.is_error or kind == "test"):
        return []
    places = [found.end() - 1 for found in (status, _ERROR.search(text)) if found]
    if len(places) == 1 and status:
        return [*places, len(text)]
    return places or [0] * exchange.output.is_error

"""From ratings and a room to cuts whose measured size fits it."""

from collections.abc import Callable, Mapping, Sequence

from jev_prune.model import tokens
from jev_prune.model.conversation import Output
from jev_prune.pruning import excerpt, markers, select
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.ratings import Exchange, Rating
from jev_prune.pruning.survey import Survey, size_of

_ATTEMPTS = 6
_MARGIN = 0.02
"""Selection prices a span at its output's average density, so excerpts can come out over."""


def shorten(
    survey: Survey,
    exchanges: Sequence[Exchange],
    ratings: Mapping[int, Rating],
    room: int,
    name: Callable[[Output], str],
    via: str = markers.VIA_TOOL,
    wanted: int | None = None,
) -> dict[int, Cut]:
    """The cuts, by position, that fit the unpinned `exchanges` into `room` tokens.

    The room is for their text and attachments, as `Survey.fixed` leaves it. If it is too small,
    only their frames stay. An output with no cut is whole, and no cut makes an output longer.
    `name` gives a recall id to an output that has none from an earlier prune. `wanted` is about
    how much of the room is worth using, if not all of it.
    """
    model = survey.conversation.model
    framing = tokens.framing(Output("", ""), model)
    unpinned = {each.position: each for each in exchanges if not each.pin}
    whole = sum(survey.whole[position] - framing for position in unpinned)
    wanted = room if wanted is None else min(wanted, room)
    if whole <= wanted:
        return {}
    ids = {position: cut.recall_id for position, cut in survey.cuts.items()}

    aim = min(wanted, room - int(room * _MARGIN))
    for attempt in range(1, _ATTEMPTS + 1):
        cuts, size = {}, whole
        for position, kept in select.select(exchanges, ratings, max(aim, 0)).items():
            exchange = unpinned[position]
            if position not in ids:
                ids[position] = name(exchange.output)
            cut = excerpt.cut_of(exchange, kept, ids[position], via)
            shown = excerpt.shortened(exchange.output, cut)
            saved = survey.whole[position] - size_of(shown, cut, model)
            if saved > 0:
                cuts[position] = cut
                size -= saved
        if size <= room or aim <= 0:
            break
        # A step as small as the miss could leave the same spans chosen, time after time.
        step = (size - room + 20 + room // 200) * 3 ** (attempt - 1)
        aim = aim - step if attempt < _ATTEMPTS - 1 else 0
    return cuts

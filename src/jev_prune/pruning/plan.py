"""From a survey and a target to a validated plan. Making one changes nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from jev_prune.errors import PruneError
from jev_prune.model import thinking
from jev_prune.model.conversation import Output, Thinking
from jev_prune.pruning import excerpt, select
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.ratings import Rate, Scores
from jev_prune.pruning.survey import Survey, size_of

_ATTEMPTS = 6


@dataclass(slots=True)
class Plan:
    survey: Survey
    target: int
    cuts: Mapping[int, Cut]
    """Every cut in force afterwards, by position, earlier ones included."""
    scores: Scores
    edits: dict[int, Output] = field(init=False)
    """The outputs that change, as they will read."""
    dropped: dict[int, Thinking] = field(init=False)
    sizes: list[int] = field(init=False)
    """Each item's tokens afterwards."""

    def __post_init__(self) -> None:
        conversation = self.survey.conversation
        self.edits = {
            e.position: excerpt.shortened(e.output, self.cuts.get(e.position))
            for e in self.survey.exchanges
            if self.cuts.get(e.position) != self.survey.cuts.get(e.position)
        }
        self.dropped = thinking.invalidated(conversation, self.edits)
        self.sizes = self.survey.now.copy()
        for position, output in self.edits.items():
            self.sizes[position] = size_of(output, self.cuts.get(position), conversation.model)
        for position in self.dropped:
            self.sizes[position] = 0

    @property
    def tokens_before(self) -> int:
        return sum(self.survey.now)

    @property
    def tokens_after(self) -> int:
        return sum(self.sizes)


def make_plan(
    survey: Survey,
    target: int,
    rate: Rate,
    name: Callable[[Output], str],
    via: str = excerpt.VIA_TOOL,
    start: int = 0,
) -> Plan:
    """Bring the conversation down to `target` tokens, or as near as the pins allow.

    `name` gives an output its recall id. Outputs before position `start` stay as they are now, so
    that a provider's cache of them stays valid.
    """
    unchanged = Plan(survey, target, survey.cuts, Scores({}))
    if unchanged.tokens_before <= target:
        return unchanged  # Invariant "stable": pruning twice to one budget equals once.

    settled = {}
    room = target - survey.fixed
    exchanges = []
    for exchange in survey.exchanges:
        at = exchange.position
        # An excerpt that its host can no longer edit stays as it is, too.
        if at in survey.cuts and (at < start or exchange.output.pin):
            settled[at] = survey.cuts[at]
        if exchange.pin:
            room += survey.whole[at] - survey.now[at] if at in settled else 0
        elif at < start:
            room -= survey.now[at]
            exchange = replace(exchange, pin="settled by an earlier prune")
        exchanges.append(exchange)
    scores = rate(survey.conversation, exchanges, max(room, 0))
    ids = {position: cut.recall_id for position, cut in survey.cuts.items()}

    # Selection prices a span at its output's average density, so the excerpts can come out a
    # little over. Aim just under, measure, and aim lower by a growing multiple of any miss.
    room -= room // 50
    for attempt in range(1, _ATTEMPTS + 1):
        kept = select.select(exchanges, scores.ratings, max(room, 0))
        unnamed = kept.keys() - ids.keys()
        ids |= {e.position: name(e.output) for e in exchanges if e.position in unnamed}
        cuts = settled | {
            e.position: excerpt.cut_of(e.output, kept[e.position], ids[e.position], via)
            for e in exchanges
            if e.position in kept
        }
        plan = Plan(survey, target, cuts, scores)
        # A short output's markers can outweigh the lines that they replace.
        if vain := {at for at in kept if plan.sizes[at] >= survey.whole[at]}:
            plan = Plan(survey, target, {at: cuts[at] for at in cuts if at not in vain}, scores)
        # Dropped thinking earns no room: it is gone at the next prune, which must agree with this.
        over = plan.tokens_after + sum(survey.now[at] for at in plan.dropped) - target
        if over <= 0 or room <= 0:
            break
        # A step as small as the miss could leave the same spans chosen, time after time.
        step = (over + 20 + room // 200) * 3 ** (attempt - 1)
        room = room - step if attempt < _ATTEMPTS - 1 else 0
    validate(plan)
    return plan if plan.tokens_after < plan.tokens_before else unchanged


def validate(plan: Plan) -> None:
    """Invariant "all or nothing": one bad cut rejects the whole plan."""
    exchanges = {exchange.position: exchange for exchange in plan.survey.exchanges}
    for position, cut in plan.cuts.items():
        exchange = exchanges.get(position)
        if exchange is None:
            broken = "only tool output shrinks"
        elif exchange.pin and position in plan.edits:
            broken = "pins hold"
        elif not excerpt.is_well_formed(cut, len(exchange.output.text)):
            broken = "what stays is verbatim"
        elif not exchange.output.attachments and cut.kept == ((0, len(exchange.output.text)),):
            broken = "every cut leaves a marker"
        else:
            continue
        raise PruneError(f'the plan breaks the rule "{broken}"; nothing was changed')

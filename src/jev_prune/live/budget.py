"""The size of the next request, from the provider's last count and an estimate of the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from jev_prune.model import tokens
from jev_prune.model.conversation import Conversation, Item, Output, Text, Thinking, Usage, is_reply
from jev_prune.pruning.markers import recall_ids_in

_UNSEEN = 1200
"""Tokens that a host may add to a step without showing them, such as reminders."""
_DOUBT = 0.2
"""How far an estimate may be low, as a share of itself."""

_RECENT_STEPS = 16
_RECENT_CHARACTERS = 80_000
_TELLING = 300
"""A smaller step says more about framing than about the tokenizer."""
_PLAUSIBLE = (0.4, 2.5)
"""Outside these ratios, the history was changed between the two counts."""

_TYPICAL = "def read_config(path):\n    # Missing files give the default settings.\n"


@dataclass(frozen=True, slots=True)
class Estimate:
    tokens: int
    margin: int
    """How far the provider's count may be above `tokens`."""
    scale: float = 1.0
    """The provider's tokens for each token that `jev_prune.model.tokens` estimates."""


def predict(conversation: Conversation) -> Estimate:
    steps = _steps(conversation.items)
    usage, since = next(steps)
    model = conversation.model or (usage.model if usage else "")
    if usage is None:
        estimated = sum(tokens.of_items(since, model))
        return Estimate(estimated, round(estimated * _DOUBT) + min(estimated, _UNSEEN))
    counted, estimated = _growth(usage, since, model)
    counted += usage.input
    if usage.model and tokens.family(usage.model) != tokens.family(model):
        # Another tokenizer will count it all again.
        change = tokens.of_text(_TYPICAL, model) / tokens.of_text(_TYPICAL, usage.model)
        total = round(counted * change) + estimated
        return Estimate(total, round(total * _DOUBT) + _UNSEEN)
    scale = _scale(usage, steps, model)
    estimated = round(estimated * scale)
    return Estimate(counted + estimated, round(estimated * _DOUBT) + _UNSEEN, scale)


def _steps(items: list[Item]) -> Iterator[tuple[Usage | None, list[Item]]]:
    """Each count with the items up to the next, newest first; last, those before any count."""
    end = len(items)
    for at in range(end - 1, -1, -1):
        if isinstance(usage := items[at], Usage):
            yield usage, items[at + 1 : end]
            end = at
    yield None, items[:end]


def _growth(usage: Usage, items: list[Item], model: str) -> tuple[int, int]:
    """What a step adds: the part that the provider counted as output, and the estimated rest."""
    reply = rest = 0
    thought = False
    for item in items:
        if is_reply(item) and not rest:
            reply += tokens.of_item(item, model)
            thought = thought or isinstance(item, Thinking)
        else:
            rest += tokens.of_item(item, model)
    # Some hosts record the output count before the reply has ended, and reasoning that is not
    # in the history is not sent again.
    if usage.output > reply * 0.7 and (thought or usage.output < reply * 1.5):
        return usage.output, rest
    return 0, reply + rest


def _scale(later: Usage, steps: Iterator[tuple[Usage | None, list[Item]]], model: str) -> float:
    """The weighted median of real over estimated growth, which one odd step cannot move."""
    ratios = [(1.0, _TELLING * 2)]
    characters = 0
    for usage, items in islice(steps, _RECENT_STEPS):
        if usage is None or usage.model != later.model or characters > _RECENT_CHARACTERS:
            break
        grown, later = later.input - usage.input, usage
        texts = [item.text for item in items if isinstance(item, Output | Text)]
        characters += sum(map(len, texts))
        # An output that has been shortened since is no longer what was counted.
        if grown < _TELLING or any(map(recall_ids_in, texts)):
            continue
        counted, estimated = _growth(usage, items, model)
        ratio = (grown - counted) / max(estimated, 1)
        if estimated >= _TELLING and _PLAUSIBLE[0] < ratio < _PLAUSIBLE[1]:
            ratios.append((ratio, estimated))
    half = sum(weight for _, weight in ratios) / 2
    for ratio, weight in sorted(ratios):
        if (half := half - weight) <= 0:
            return ratio
    return 1.0

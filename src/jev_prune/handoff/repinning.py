"""What a live session's pins mean for a session that starts afresh.

That session loads its own rules and skills, and has its own permissions, so their pins are lifted.
What the user said through a tool is quoted with their messages, which lets its step fold.
"""

import re
from dataclasses import dataclass, field, replace

from jev_prune.pruning import pins
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.survey import Survey
from jev_prune.settings import Settings

_LIFTED = (
    *(pins.RULES, pins.SKILL, pins.MEMORY, pins.BEHIND_STUB, pins.RECALLED),
    *(pins.ANSWER, pins.DECISION, pins.RIDER),
)
_SHORT = 2000
_MENTIONS_USER = re.compile(r"\buser|feedback", re.IGNORECASE)
_QUOTES_USER = re.compile(
    r"user (?:sent|said|provided)|USER MESSAGE|<(?:user_)?(?:feedback|message)>|feedback\": ?\""
)


@dataclass(slots=True)
class Repinned:
    survey: Survey
    answers: set[int] = field(default_factory=set)
    """The positions of the results that hold the user's words."""
    plans: set[int] = field(default_factory=set)
    """The positions of the calls and results that hold the latest plan or to-do list."""


def repinned(survey: Survey, settings: Settings) -> Repinned:
    exchanges = [
        replace(each, pin="") if each.pin in _LIFTED else each for each in survey.exchanges
    ]
    answers, plans = set(), set()
    proposals = (each for each in survey.exchanges if each.call.name == "ExitPlanMode")
    proposal = max((each.position for each in proposals), default=None)
    for old, new in zip(survey.exchanges, exchanges, strict=True):
        is_short = len(old.output.text) <= _SHORT
        if old.position == proposal and not is_short and not old.output.is_error:
            plans.add(old.position)  # The approval repeats the plan.
        elif old.position == proposal or old.pin == pins.PLAN:
            new.pin = pins.PLAN
            plans |= {at for at in (old.call_position, old.position) if at is not None}
        elif old.pin == pins.ANSWER or (is_short and _is_about(old, _MENTIONS_USER)):
            answers.add(old.position)
        elif _is_about(old, _QUOTES_USER):
            new.pin = old.pin
    for exchange, reason in pins.by_user(exchanges, settings):
        exchange.pin = reason
    return Repinned(replace(survey, exchanges=exchanges), answers, plans)


def _is_about(exchange: Exchange, user: re.Pattern[str]) -> bool:
    return exchange.pin in (pins.DECISION, pins.RIDER) and bool(user.search(exchange.output.text))

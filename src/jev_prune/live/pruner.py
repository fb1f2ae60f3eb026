"""One prune from start to finish, for callers that hold a whole conversation and no session."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.model import tokens
from jev_prune.model.conversation import Conversation, Output, Text, Thinking
from jev_prune.pruning.foldable import Foldable, foldable_of, may_have_record
from jev_prune.pruning.folded_calls import folded_calls
from jev_prune.pruning.keys import digest, fingerprint
from jev_prune.pruning.markers import VIA_TOOL
from jev_prune.pruning.originals import restore_all
from jev_prune.pruning.plan import Goal, Plan, make_plan
from jev_prune.pruning.survey import Survey, label_of, survey
from jev_prune.scorers import Scorer, scorer_for
from jev_prune.settings import Settings
from jev_prune.store import Archived, Event, Store

_LEAST_SHARE = 0.85
"""Of a target. Where messages and calls take more, too little would be left for output."""


@dataclass(frozen=True, slots=True)
class Surveyed:
    survey: Survey
    _find_foldable: Callable[[], Foldable]

    @property
    def foldable(self) -> Foldable:
        """Found on demand, since a prune that only shortens output has no use for it."""
        return self._find_foldable()


@dataclass(frozen=True, slots=True)
class Target:
    """How much to keep. With neither field, the `keep_output` share."""

    keep: float | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        if self.keep is not None and self.tokens is not None:
            raise InputError("give keep or target_tokens, not both")
        if not (self.keep is None or (isinstance(self.keep, int | float) and 0 <= self.keep <= 1)):
            raise InputError(f"keep must be a fraction from 0 to 1, not {self.keep!r}")
        if not (self.tokens is None or (type(self.tokens) is int and self.tokens >= 0)):
            raise InputError(f"target_tokens must be a whole number, not {self.tokens!r}")

    def of(self, measured: Survey, settings: Settings) -> int:
        """A share is of the uncut content, so pruning again to the same share cuts no more.

        The provider's framing around each item comes on top, since nothing can cut it.
        """
        if self.tokens is not None:
            return self.tokens
        conversation, whole = measured.conversation, measured.whole
        if self.keep is None:
            share, among = settings.keep_output, [e.position for e in measured.exchanges]
        else:
            share, among = self.keep, list(range(len(whole)))
        items, model = conversation.items, conversation.model
        content = sum(whole[at] - tokens.framing(items[at], model) for at in among)
        return sum(whole) - math.ceil(content * (1 - share))

    def with_folds(self, surveyed: Surveyed, settings: Settings) -> int:
        """A share is of all that there was before any fold. Thinking leaves no trace to count."""
        if self.tokens is not None:
            return self.tokens
        measured, foldable = surveyed.survey, surveyed.foldable
        record = foldable.record.positions if foldable.record else ()
        present = sum(
            measured.whole[position]
            for position, item in enumerate(measured.conversation.items)
            if position not in record and not isinstance(item, Thinking)
        )
        folded = sum(fold.tokens for fold in foldable.ledger.folds.values())
        share = settings.keep_output if self.keep is None else self.keep
        return math.ceil(share * (present + folded))


def session_name(host: str, session: str) -> str:
    """Safe to store and to print, and different for different sessions."""
    return ascii(f"{host}:{session}")[1:-1]


@dataclass(slots=True)
class Pruner:
    store: Store
    settings: Settings
    session: str
    scorer: Scorer | None = None
    """By default the one that the settings name, loaded when it is first needed."""
    via: str = VIA_TOOL

    def survey(self, shown: Conversation, held: Mapping[str, Output] | None = None) -> Surveyed:
        """`held` gives originals by recall id that the caller has at hand."""
        originals = held or {}
        whole, cuts = restore_all(shown, lambda key: originals.get(key) or self.store.lookup(key))
        foldable = cache(partial(foldable_of, shown.items, self.store.lookup))
        edited_later = foldable().edited_later() if may_have_record(shown.items) else {}
        return Surveyed(survey(whole, cuts, self.settings, edited_later), foldable)

    def plan(self, surveyed: Surveyed, goal: Goal) -> Plan:
        self.scorer = self.scorer or scorer_for(self.settings)
        measured = surveyed.survey
        foldable = None if goal.least is None else surveyed.foldable
        if foldable and goal.price:
            folded = folded_calls(foldable, self.store.lookup)
            measured = replace(measured, conversation=replace(measured.conversation, folded=folded))
        return make_plan(measured, goal, self.scorer.score, self.recall_id, self.via, foldable)

    def plan_for(
        self,
        shown: Conversation,
        target: Target,
        fold: bool = False,
        held: Mapping[str, Output] | None = None,
    ) -> Plan:
        surveyed = self.survey(shown, held)
        if not fold:
            return self.plan(surveyed, Goal(target.of(surveyed.survey, self.settings)))
        size = target.with_folds(surveyed, self.settings)
        return self.plan(surveyed, Goal(size, int(size * _LEAST_SHARE)))

    def recall_id(self, output: Output) -> str:
        return self.store.recall_id(self.session, fingerprint(output))

    def apply(self, plan: Plan, document: Any) -> Any:
        """Commit the plan, and return the message list or request body with its edits made."""
        pruned = formats.write(document, plan.survey.conversation.format, plan.as_edits())
        self.commit(plan, "request")
        return pruned

    def commit(self, plan: Plan, trigger: str) -> None:
        """Invariant "nothing is lost": call this before any of the plan's markers is shown."""
        event = None if plan.is_empty else self.event(plan, trigger)
        self.store.commit(self.session, originals_of(plan), event)

    def event(self, plan: Plan, trigger: str) -> Event:
        return Event(
            self.session,
            time.time(),
            trigger,
            self.scorer.name if self.scorer else "",
            plan.tokens_before,
            plan.tokens_after,
            len(plan.outputs),
            plan.thinking_lost,
            plan.fold.steps if plan.fold else 0,
        )


def originals_of(plan: Plan) -> dict[str, Archived]:
    """By recall id, everything that the plan's markers and its record point at."""
    originals = {
        plan.cuts[exchange.position].recall_id: Archived(exchange.output, label_of(exchange))
        for exchange in plan.survey.exchanges
        if exchange.position in plan.cuts
    }
    if fold := plan.fold:
        originals |= {key: Archived(*original) for key, original in fold.originals.items()}
        originals[fold.id] = Archived(Output("fold", fold.stored.to_json()), "a fold", "internal")
    return originals


def name_for(conversation: Conversation) -> str:
    """A name for a conversation whose caller gave none, which holds as the conversation grows.

    It groups outputs for `log` and `forget`. It is never used for search, since two users can open
    their conversations alike.
    """
    if conversation.session:
        return session_name(conversation.format, conversation.session)
    items = conversation.items
    task = next((i.text for i in items if isinstance(i, Text) and i.kind == "user"), "")
    call = next((i.call_id for i in items if isinstance(i, Output)), "")
    return session_name("messages", digest(task, call)[:12])

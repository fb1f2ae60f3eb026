"""One prune from start to finish, for callers that hold a whole conversation and no session."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.model import tokens
from jev_prune.model.conversation import Conversation, Output, Text
from jev_prune.model.edits import DropThinking, Edit, ReplaceOutput
from jev_prune.pruning import excerpt
from jev_prune.pruning.plan import Plan, make_plan
from jev_prune.pruning.projection import digest, fingerprint, restore_all
from jev_prune.pruning.survey import Survey, label_of, survey
from jev_prune.scorers import Scorer, scorer_for
from jev_prune.settings import Settings
from jev_prune.store import Archived, Event, Store


@dataclass(frozen=True, slots=True)
class Target:
    """How much to keep. With neither field, the `keep_output` share of the tool output."""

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
    via: str = excerpt.VIA_TOOL

    def survey(self, shown: Conversation, held: Mapping[str, Output] | None = None) -> Survey:
        """`held` gives originals by recall id that the caller has at hand."""
        originals = held or {}
        restored = restore_all(shown, lambda key: originals.get(key) or self.store.lookup(key))
        return survey(*restored, self.settings)

    def plan(self, measured: Survey, target: int, start: int = 0) -> Plan:
        self.scorer = self.scorer or scorer_for(self.settings)
        return make_plan(measured, target, self.scorer.score, self.recall_id, self.via, start)

    def plan_for(self, shown: Conversation, target: Target) -> Plan:
        measured = self.survey(shown)
        return self.plan(measured, target.of(measured, self.settings))

    def recall_id(self, output: Output) -> str:
        return self.store.recall_id(self.session, fingerprint(output))

    def apply(self, plan: Plan, document: Any) -> Any:
        """Commit the plan, and return the message list or request body with its edits made."""
        edits: list[Edit] = [DropThinking(thinking.at) for thinking in plan.dropped.values()]
        edits += [
            ReplaceOutput(o.at, o.call_id, o.text, o.attachments) for o in plan.edits.values()
        ]
        pruned = formats.write(document, plan.survey.conversation.format, edits)
        self.commit(plan, "request")
        return pruned

    def commit(self, plan: Plan, trigger: str) -> None:
        """Invariant "nothing is lost": call this before any of the plan's markers is shown."""
        with self.store.db.transaction():
            self.archive(plan)
            if plan.edits:
                self.store.record(self.event(plan, trigger, plan.tokens_before, plan.tokens_after))

    def archive(self, plan: Plan) -> None:
        originals = {
            plan.cuts[exchange.position].recall_id: Archived(exchange.output, label_of(exchange))
            for exchange in plan.survey.exchanges
            if exchange.position in plan.cuts
        }
        self.store.archive(self.session, originals)

    def event(self, plan: Plan, trigger: str, before: int, after: int) -> Event:
        counts = before, after, len(plan.edits), len(plan.dropped)
        scorer = self.scorer.name if self.scorer else ""
        return Event(self.session, time.time(), trigger, scorer, *counts)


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

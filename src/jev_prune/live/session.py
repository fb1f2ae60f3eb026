"""One conversation at one moment: what the model is to see, how large that is, and its commits.

A session takes no lock. Of two competing commits for one history the store lets one through, and
a request that needs no prune only reads.
"""

import time
from dataclasses import dataclass, replace
from functools import cached_property

from jev_prune.errors import InputError, PruneError
from jev_prune.live import budget, depth, recallable, undoing
from jev_prune.live.branch import Branch, Found
from jev_prune.live.lineage import inherit
from jev_prune.live.pruner import Pruner, Surveyed, originals_of, session_name
from jev_prune.live.snapshot import Snapshot
from jev_prune.live.steering import Steering
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Item, Output, Text, Usage
from jev_prune.pruning import prunes
from jev_prune.pruning.keys import digest
from jev_prune.pruning.plan import Goal, Plan
from jev_prune.pruning.projection import Projected
from jev_prune.pruning.prunes import Prune
from jev_prune.pruning.survey import label_of
from jev_prune.pruning.tips import History, Tip
from jev_prune.scorers import Scorer, scorer_for
from jev_prune.settings import Settings
from jev_prune.store import Archived, Event, Store, StoredPrune

_NO_LIMIT = 10**9


class NothingToPrune(PruneError):
    """Not a failure: all that is left is the user's words, pins and markers."""


@dataclass(frozen=True, slots=True)
class Occasion:
    """Why a prune is made, and what it must achieve."""

    trigger: str
    """"manual", "early", or the host's word for a full context."""
    limit: int
    """The size that counts as full. 0 if it is not known."""
    start: int = 0
    """What stands before this position stays as it is."""

    @property
    def is_full(self) -> bool:
        return self.trigger not in ("manual", "early")


class Session:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        snapshot: Snapshot,
        scorer: Scorer | None = None,
        fault: str = "",
    ) -> None:
        """`fault` is what is wrong with the settings. It stops new prunes, and undoes none."""
        self.name = session_name(snapshot.host, snapshot.session)
        self.settings, self.snapshot, self.fault = settings, snapshot, fault
        self.limit = snapshot.limit or max(0, snapshot.window - snapshot.reserve)
        self.committed: Event | None = None
        """The prune or undo that this object made."""
        self.plan: Plan | None = None
        """That prune's."""
        self._store, self._scorer = store, scorer
        self._branch = Branch(store, self.name, snapshot)
        self._forecasts: dict[Goal, Plan] = {}
        self._is_cancelled = False

    def load(self) -> None:
        """Read what is committed. Every other method needs this first."""
        found = self._branch.find()
        if not found.newest and self.snapshot.may_inherit and inherit(self._store, self.snapshot):
            found = self._branch.find()
        self._show(found)

    def cancel(self) -> None:
        """From any thread: refuse whatever has not been committed yet."""
        self._is_cancelled = True

    # Its size.

    @property
    def tokens(self) -> int:
        """The size of the next request."""
        if self._usage is None:
            return self.estimate.tokens + self.snapshot.overhead
        return self.estimate.tokens - self.freed_since_usage

    @property
    def freed_since_usage(self) -> int:
        return self.prune.freed if self.prune.usage == self._usage_key() else 0

    @cached_property
    def scale(self) -> float:
        """The provider's tokens for each of ours. What it counted cannot exceed its own count."""
        if self._usage is None:
            return self.estimate.scale
        ours = _size_before_usage(self.projected)
        theirs = self._usage.input - self.freed_since_usage
        return max(0.1, min(self.estimate.scale, theirs / max(ours, 1)))

    # Its state.

    def revision(self) -> str:
        """Changes with appends, pending input, the model, policy and commits on this branch."""
        model = self.snapshot.conversation.model
        # The standing answer is left out: "Always prune" changes it while an episode is open.
        policy = repr(replace(self.settings, when_full=""))
        return digest(self._history, self._branch.find().prune.id, model, policy)

    @cached_property
    def steering(self) -> Steering:
        return Steering.from_json(self._store.notes(self.name))

    def steer(self, steering: Steering) -> None:
        self._store.save_notes(self.name, steering.to_json())
        self.steering = steering

    @cached_property
    def surveyed(self) -> Surveyed:
        shown = replace(self.projected.conversation, focus=self.steering.focus)
        return self._pruner(None).survey(shown, self.projected.held)

    @property
    def has_lost_its_fold(self) -> bool:
        """Whether a fold that this host leaves to us can no longer be made."""
        is_projected = self.snapshot.fold == "projected"
        return is_projected and self._branch.ledger(self.prune.projection.fold) is None

    def fresh(self) -> int:
        """The position of the first item that no prune has considered."""
        items = self.projected.conversation.items
        later = len(self.snapshot.conversation.items) - self._found.position
        pruned = max(0, len(items) - later + 1) if self.prune.id else 0
        if not self.steering.passed_over:
            return pruned
        passed = History(items).find(Tip.from_json(self.steering.passed_over), is_exact=False)
        return pruned if passed is None else max(pruned, passed + 1)

    def pass_over(self) -> None:
        """Count what is here as considered, so that a failed early prune is not tried again."""
        items = self.projected.conversation.items
        self.steer(replace(self.steering, passed_over=History(items).tip(items).to_json()))

    # Changing it.

    def forecast(self, occasion: Occasion) -> Plan:
        """What a prune would do, by the built-in scorer: that costs nothing and sends nothing."""
        goal = self._goal(occasion)
        if goal not in self._forecasts:
            self._forecasts[goal] = self._pruner(scorer_for(Settings())).plan(self.surveyed, goal)
        return self._forecasts[goal]

    @property
    def can_fold(self) -> bool:
        return self.settings.fold and bool(self.snapshot.fold)

    def plan_prune(self, occasion: Occasion) -> Plan:
        if self.fault:
            raise InputError(self.fault)
        if self.snapshot.via is None:
            raise NothingToPrune(f"this session is not pruned: {recallable.NO_WAY}")
        if self.projected.is_restoring:
            raise NothingToPrune("an undo has yet to take effect")
        if self._scorer is None and self.settings.scorer == "local" and not self.settings.weights:
            plan = self.forecast(occasion)
        else:
            plan = self._pruner(self._scorer).plan(self.surveyed, self._goal(occasion))
        if plan.is_empty:
            raise NothingToPrune("there is nothing left to prune")
        return plan

    def commit_prune(self, plan: Plan, occasion: Occasion) -> bool:
        originals = originals_of(plan)
        prune = prunes.after(self.prune, plan, self.surveyed.foldable.ledger.id)
        if plan.fold and self.snapshot.fold == "written":
            saved = undoing.saved_messages(plan, plan.fold, self.snapshot.messages)
            prune = replace(prune, messages=self._pruner(None).recall_id(saved))
            originals[prune.messages] = Archived(saved, "a fold's messages", "internal")
        items = plan.survey.conversation.items
        counted = _last_usage(items) or 0
        freed = sum(plan.survey.now[:counted]) - sum(plan.sizes[:counted])
        freed -= plan.fold.record_tokens if plan.fold else 0
        event = self._event(occasion.trigger, plan.tokens_before - plan.tokens_after)
        event = replace(
            event,
            scorer=self._scorer.name if self._scorer else self.settings.scorer,
            outputs=len(plan.outputs),
            thinking_dropped=plan.thinking_lost,
            steps_folded=plan.fold.steps if plan.fold else 0,
            summary_avoided=occasion.is_full and event.tokens_after < occasion.limit,
        )
        kept = [item for position, item in enumerate(items) if position not in plan.folded]
        is_committed = self._commit(prune, kept, freed, originals, event)
        self.plan = plan if is_committed else None
        return is_committed

    def undo(self) -> bool:
        """Take back the last prune that is still in force."""
        undo = undoing.plan_undo(self._branch, self.prune, self.projected)
        if undo is None:
            return False
        unseen = undo.tokens_to_come
        freed = _size_before_usage(self.projected) - _size_before_usage(undo.restored) - unseen
        restored = undo.restored.conversation
        size = sum(tokens.of_items(restored.items, restored.model)) + unseen
        event = self._event("undo", sum(self.surveyed.survey.now) - size)
        event = replace(event, outputs=undo.outputs, thinking_dropped=undo.thinking_dropped)
        return self._commit(undo.prune, self.projected.conversation.items, freed, {}, event)

    def archive_outputs(self) -> None:
        """Before the host's own compaction, so that search still finds what that discards."""
        survey, pruner = self.surveyed.survey, self._pruner(None)
        originals = {}
        for exchange in survey.exchanges:
            cut = survey.cuts.get(exchange.position)
            recall_id = cut.recall_id if cut else pruner.recall_id(exchange.output)
            originals[recall_id] = Archived(exchange.output, label_of(exchange))
        self._store.commit(self.name, originals)

    def _commit(
        self,
        prune: Prune,
        kept: list[Item],
        freed: int,
        originals: dict[str, Archived],
        event: Event,
    ) -> bool:
        """Invariant "all or nothing": originals, projection and log are one transaction."""
        freed = self.freed_since_usage + int(freed * self.scale)
        prune = replace(prune, usage=self._usage_key(), freed=freed)
        tip = self._branch.history.tip(kept).to_json()
        stored = StoredPrune(prune.id, prune.parent, tip, prunes.body_of(prune, self.prune))
        found = self._found
        # A commit on another branch is no rival: only the place in the queue has changed.
        while found.prune.id == prune.parent and not self._is_cancelled:
            is_committed = self._store.commit(self.name, originals, event, stored, found.newest)
            found = self._branch.find()
            if is_committed:
                self.committed = event
                self._show(found)
                return True
        return False

    def _show(self, found: Found) -> None:
        self._found, self.prune = found, found.prune
        self.projected = self._branch.project(found.prune, found.position)
        self.estimate = budget.predict(self.projected.conversation)
        items = self.projected.conversation.items
        counted = _last_usage(items)
        usage = None if counted is None else items[counted]
        self._usage = usage if isinstance(usage, Usage) else None
        self._forecasts = {}
        for derived in ("surveyed", "scale", "_history"):
            self.__dict__.pop(derived, None)

    def _pruner(self, scorer: Scorer | None) -> Pruner:
        settings = self.steering.added_to(self.settings)
        return Pruner(self._store, settings, self.name, scorer, self.snapshot.via or "")

    def _goal(self, occasion: Occasion) -> Goal:
        """Depth works in our own estimates, without what the provider counts and we cannot see."""
        survey = self.surveyed.survey
        spare = int((self._usable(occasion.limit) - self.tokens) / self.scale)
        limit = sum(survey.now) + spare if occasion.limit > 0 else _NO_LIMIT
        is_early = occasion.trigger == "early"
        share = self.settings.keep_output
        return depth.goal(survey, limit, share, occasion.start, is_early, self.can_fold)

    def _usable(self, limit: int) -> int:
        """A request must fit the window even if the estimate is low by its margin."""
        if not self.snapshot.window:
            return limit
        room = self.snapshot.window - self.snapshot.reserve
        return min(limit, room * self.tokens // max(1, self.tokens + self.estimate.margin))

    def _event(self, trigger: str, freed: int) -> Event:
        before, after = self.tokens, self.tokens - int(freed * self.scale)
        project = self.snapshot.project
        return Event(self.name, time.time(), trigger, "", before, after, 0, 0, project=project)

    @cached_property
    def _history(self) -> str:
        """The same whether or not the host has applied our edits. Hosts put clocks in prompts."""
        texts: list[str] = []
        for item in self.projected.conversation.items:
            if isinstance(item, Output) or (isinstance(item, Text) and item.kind != "system"):
                texts.append(item.text)
            elif isinstance(item, Call):
                texts.append(item.id)
        return digest(*texts)

    def _usage_key(self) -> str:
        return f"{self._usage.input}+{self._usage.output}" if self._usage else ""


def _size_before_usage(projected: Projected) -> int:
    items, model = projected.conversation.items, projected.conversation.model
    return sum(tokens.of_items(items, model)[: _last_usage(items) or 0])


def _last_usage(items: list[Item]) -> int | None:
    return next((i for i in reversed(range(len(items))) if isinstance(items[i], Usage)), None)

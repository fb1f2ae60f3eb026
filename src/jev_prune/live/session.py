"""One conversation as the gate's durable `Host`: a snapshot, the store and the budget together."""

import json
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

from jev_prune.errors import PruneError
from jev_prune.gate import Budget
from jev_prune.live import budget, timing
from jev_prune.live.pruner import Pruner, session_name
from jev_prune.live.snapshot import Snapshot
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Item, Output, Text, Usage, seen_until
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.projection import Projection, call_key, digest, fingerprint, restore_all
from jev_prune.pruning.ratings import Scores
from jev_prune.pruning.survey import Survey, label_of
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Archived, Event, State, Store

_LOCKS: "WeakValueDictionary[str, threading.RLock]" = WeakValueDictionary()
_LOCKS_GUARD = threading.Lock()


class NothingToPrune(PruneError):
    """Not a failure: all that is left is words, pins and markers."""


@dataclass(frozen=True, slots=True)
class Anchor:
    """What the last prune needs remembered until the provider has counted a request without it."""

    usage: str = ""
    """The provider's count that was the latest then."""
    freed: int = 0
    """Tokens in that count which are no longer sent."""
    last_call: str = ""
    """The newest output that the prune could consider."""

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(**json.loads(state.anchor or "{}"))

    def to_json(self) -> str:
        return json.dumps(asdict(self))


class Session:
    """Use it in a `with` block, which serialises this process's access to the conversation.

    Across processes, the store's compare-and-swap lets one of two competing commits through.
    """

    def __init__(
        self, store: Store, settings: Settings, snapshot: Snapshot, scorer: Scorer | None = None
    ) -> None:
        self.name = session_name(snapshot.host, snapshot.session)
        self.settings = settings
        self.snapshot = snapshot
        self.limit = snapshot.limit or max(0, snapshot.window - snapshot.reserve)
        self.trigger = "manual"
        self.start = 0
        """A prune leaves what stands before this position as it is."""
        self.committed: Event | None = None
        """The prune or undo that this object made."""
        self._store = store
        self._pruner = Pruner(store, settings, self.name, scorer, snapshot.via)
        self._cancelled = False
        with _LOCKS_GUARD:
            self._lock = _LOCKS.setdefault(self.name, threading.RLock())

    def __enter__(self) -> Self:
        self._lock.acquire()
        try:
            self._load(self._store.state(self.name) or self._first_sight())
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def cancel(self) -> None:
        """From any thread: refuse whatever has not been committed yet."""
        self._cancelled = True

    # The gate's `Host`.

    def revision(self) -> str:
        stored = self._store.state(self.name) or self._state
        model = self.snapshot.conversation.model
        # The standing answer is left out: "Always prune" changes it while an episode is open.
        policy = repr(replace(self.settings, when_full=""))
        return digest(self._history, str(stored.revision), model, policy)

    def propose_prune(self) -> Plan:
        plan = self._pruner.plan(self._survey, self._target(), self.start)
        if not plan.edits:
            raise NothingToPrune("there is nothing left to prune")
        return plan

    def commit_prune(self, expected_revision: str, plan: Plan) -> bool:
        # Cuts that came with the history, as a fork's do, are part of what an undo returns to.
        before = self._projection.after(self._plan_with(plan.survey.cuts))
        return expected_revision == self.revision() and self._commit(plan, before.to_json())

    def budget(self) -> Budget | None:
        """What a prune must achieve."""
        return self._budget(timing.hysteresis(self.limit))

    def native_compact(self, trigger: str) -> None:
        """The shim runs the compactor. Our part is to keep what it will discard findable."""
        originals = {}
        for exchange in self._survey.exchanges:
            cut = self._survey.cuts.get(exchange.position)
            recall_id = cut.recall_id if cut else self._pruner.recall_id(exchange.output)
            originals[recall_id] = Archived(exchange.output, label_of(exchange))
        with self._store.db.transaction():
            self._store.archive(self.name, originals)

    # What the policy asks besides.

    @property
    def tokens(self) -> int:
        """The size of the next request."""
        if self._usage is None:
            return self._estimate.tokens + self.snapshot.overhead
        return self._estimate.tokens - self.freed_since_usage

    @property
    def freed_since_usage(self) -> int:
        # The same figures can recur after a compaction, but the pruned history is gone by then.
        is_current = self._anchor.usage == self._usage_key() and self.fresh() > 0
        return self._anchor.freed if is_current else 0

    def is_full(self) -> bool:
        """A window that the host does not know is never full by our count."""
        now = self._budget(0)
        return now is not None and not now.fits()

    def would_free(self) -> int:
        """About what a prune would free. No scorer runs for this."""
        after = max(self._target(), self._survey.least)
        return max(0, int((sum(self._survey.now) - after) * self._scale))

    def fresh(self) -> int:
        """The position of the first item that no prune has considered."""
        if last := self._anchor.last_call:
            for position, item in reversed(list(enumerate(self.projected.conversation.items))):
                if isinstance(item, Output) and call_key(item) == last:
                    return position + 1
        return 0

    def pass_over(self) -> None:
        """Count what is here as considered, so that a vain early prune is not tried again."""
        items = self.projected.conversation.items
        last_call = _last_call(items[: seen_until(items)])
        anchor = Anchor(self._usage_key(), self.freed_since_usage, last_call)
        with self._store.db.transaction():
            self._store.swap(self.name, self._state, replace(self._state, anchor=anchor.to_json()))

    def undo(self) -> bool:
        """Take back the last prune that is still in force."""
        undoable = self._store.last_undoable(self.name)
        if undoable is None:
            return False
        event, earlier = undoable[0], Projection.from_json(undoable[1]).cuts
        cuts = {e.position: earlier.get(fingerprint(e.output)) for e in self._survey.exchanges}
        for exchange in self._survey.exchanges:
            if exchange.output.pin:  # The host cannot edit it now.
                cuts[exchange.position] = self._survey.cuts.get(exchange.position)
        plan = self._plan_with({position: cut for position, cut in cuts.items() if cut})
        self.trigger = "undo"
        return bool(plan.edits) and self._commit(plan, None, undoes=event)

    def _commit(self, plan: Plan, previous: str | None, undoes: int | None = None) -> bool:
        """Invariant "all or nothing": originals, projection and log are one transaction."""
        items = plan.survey.conversation.items
        counted = _last_usage(items) or 0
        freed = int((sum(plan.survey.now[:counted]) - sum(plan.sizes[:counted])) * self._scale)
        last_call = _last_call(items[: seen_until(items)])
        anchor = Anchor(self._usage_key(), self.freed_since_usage + freed, last_call)
        projection = self._projection.after(plan).to_json()
        state = State(self._state.revision + 1, anchor.to_json(), projection)
        before = self.tokens
        after = before - int((plan.tokens_before - plan.tokens_after) * self._scale)
        event = self._pruner.event(plan, self.trigger, before, after)
        with self._store.db.transaction():
            if self._cancelled or not self._store.swap(self.name, self._state, state):
                return False
            self._pruner.archive(plan)
            self._store.record(event, previous)
            if undoes is not None:
                self._store.mark_undone(undoes)
        self.committed = event
        self._load(state)
        return True

    def _load(self, state: State) -> None:
        self._state, self._anchor = state, Anchor.of(state)
        self._projection = Projection.from_json(state.projection)
        self.projected = self._projection.apply(self.snapshot.conversation, self._store.lookup)
        self._usage = _last_usage(self.projected.conversation.items)
        self._estimate = budget.predict(self.projected.conversation)
        for derived in ("_survey", "_history", "_scale"):
            self.__dict__.pop(derived, None)

    def _first_sight(self) -> State:
        """A fork is known by its host's word or by excerpts in its history, never by likeness.

        Two users whose histories are merely the same therefore stay apart.
        """
        _, cuts = restore_all(self.snapshot.conversation, self._store.lookup)
        ancestors = [self._store.origin(cut.recall_id) for cut in cuts.values()]
        state = State()
        if self.snapshot.parent:
            ancestors.append(session_name(self.snapshot.host, self.snapshot.parent))
            state = self._store.state(ancestors[-1]) or state
        elif ancestors:
            state = State(anchor=(self._store.state(ancestors[-1]) or state).anchor)
        self._store.start(self.name, state, set(ancestors))
        return self._store.state(self.name) or state

    @cached_property
    def _survey(self) -> Survey:
        # The projection may hold cuts whose originals were forgotten but are still in the history.
        shown = self.snapshot.conversation.items
        edited = {edit.at for edit in self.projected.edits}
        originals = {i.at: i for i in shown if isinstance(i, Output) and i.at in edited}
        held = {
            cut.recall_id: output
            for output in originals.values()
            if (cut := self._projection.cuts.get(fingerprint(output)))
        }
        return self._pruner.survey(self.projected.conversation, held)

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

    @cached_property
    def _scale(self) -> float:
        """The provider's tokens for each of ours. What it counted cannot exceed its own count."""
        if self._usage is None:
            return self._estimate.scale
        items, model = self.projected.conversation.items, self.snapshot.conversation.model
        ours = sum(tokens.of_item(item, model) for item in items[: self._usage])
        usage = items[self._usage]
        theirs = usage.input - self.freed_since_usage if isinstance(usage, Usage) else 0
        return max(0.1, min(self._estimate.scale, theirs / max(ours, 1)))

    def _usage_key(self) -> str:
        usage = None if self._usage is None else self.projected.conversation.items[self._usage]
        return f"{usage.input}+{usage.output}" if isinstance(usage, Usage) else ""

    def _target(self) -> int:
        """Timing works in our own estimates, without what the provider counts and we cannot see."""
        size = sum(self._survey.now)
        limit = size + int((self.limit - self.tokens) / self._scale) if self.limit > 0 else 10**9
        thrifty = self.trigger != "manual" and self.settings.when_full in timing.STANDING
        return timing.target(self._survey, limit, self.settings.keep_output, self.start, thrifty)

    def _budget(self, hysteresis: int) -> Budget | None:
        if self.limit <= 0:
            return None
        size, margin = self.tokens, self._estimate.margin
        window = self.snapshot.window or self.limit + self.snapshot.reserve
        return Budget(size, self.snapshot.reserve, margin, window, size, self.limit, hysteresis)

    def _plan_with(self, cuts: Mapping[int, Cut]) -> Plan:
        return Plan(self._survey, 0, cuts, Scores({}))


def _last_call(items: list[Item]) -> str:
    return next((call_key(item) for item in reversed(items) if isinstance(item, Output)), "")


def _last_usage(items: list[Item]) -> int | None:
    return next((i for i in reversed(range(len(items))) if isinstance(items[i], Usage)), None)

"""What may be done to a context before each request."""

import time
from dataclasses import dataclass, replace

from jev_prune.errors import PruneError
from jev_prune.lab.replay.context import Context
from jev_prune.live import policy, timing
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.model import thinking
from jev_prune.model.conversation import Item, Output, seen_until
from jev_prune.pruning.plan import Plan
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store

_STUB = "[output removed]"
_NEARLY_FULL = 0.9
"""Of the window. Below it only an early prune can happen, so there is no need to ask."""


def unmanaged(context: Context) -> None:
    """As if the window had no end."""


def summary(context: Context) -> None:
    if context.size >= context.assumed.window:
        context.summarise()


@dataclass(slots=True)
class Masking:
    """Keeps the newest outputs whole and removes the rest. Both sizes are shares of the window."""

    keep: float
    batch: float
    """How much more must gather before it edits a warm cache. At 1, only a full context does."""
    _stubs: int = 0
    """The tokens of what is left of removed outputs."""

    def __call__(self, context: Context) -> None:
        window = context.assumed.window
        excess = context.output_size - self._stubs - self.keep * window
        is_due = excess >= self.batch * window or context.size >= window
        is_free = self.batch < 1 and timing.cache_expired(context.counts(), context.time)
        if excess > 0 and (is_due or is_free):
            self._mask(context, excess)
        if context.size >= window:
            context.summarise()
            self._count_stubs(context)

    def _mask(self, context: Context, excess: float) -> None:
        conversation = context.conversation()
        items = conversation.items
        stubs: dict[int, Item] = {}
        for position, item in enumerate(items[: max(0, seen_until(items))]):
            if excess > 0 and isinstance(item, Output) and not _is_stub(item):
                excess -= context.entries[item.at[0]].tokens
                stubs[position] = replace(item, text=_STUB, attachments=(), opaque=0)
        stale = thinking.invalidated(conversation, stubs)
        context.show(stubs.get(at, item) for at, item in enumerate(items) if at not in stale)
        self._count_stubs(context)

    def _count_stubs(self, context: Context) -> None:
        self._stubs = sum(entry.tokens for entry in context.entries if _is_stub(entry.item))


def _is_stub(item: Item) -> bool:
    """An output that is no longer than a stub counts as one."""
    if not isinstance(item, Output):
        return False
    return len(item.text) <= len(_STUB) and not (item.attachments or item.opaque)


@dataclass(slots=True)
class Pruning:
    """A host with jev-prune installed. Its user chooses Prune, and Compact if that falls short."""

    store: Store
    settings: Settings
    scorer: Scorer | None = None
    """In place of the one that the settings name."""
    last_plan: Plan | None = None

    def __call__(self, context: Context) -> None:
        limit = context.assumed.window
        if context.size < _NEARLY_FULL * limit and not self.settings.prune_early:
            return
        snapshot = Snapshot(
            "replay",
            "session",
            context.conversation(),
            window=limit + limit // 5,
            limit=limit,
            overhead=context.script.overhead,
            time=context.time,
            fold="projected",
            may_inherit=False,
        )
        session = Session(self.store, self.settings, snapshot, self.scorer)
        start = time.perf_counter()
        # As a real host does, this one says so when its own count reaches the limit.
        reply = policy.step(session, "threshold" if context.size >= limit else None)
        # A live session carries on after a failed prune, but figures cannot.
        if reply.failure:
            raise reply.failure
        if reply.action == "continue" and reply.notice and not reply.pruned:
            raise PruneError(reply.notice.removeprefix("jev-prune: "))
        if plan := session.plan:
            self.last_plan = plan
            context.tally.scorer_seconds += time.perf_counter() - start
            context.tally.scorer_cost += plan.scores.report.get("dollars", 0.0)
            context.tally.steps_folded += plan.fold.steps if plan.fold else 0
        if reply.edits:
            context.show(session.projected.conversation.items)
        if reply.action != "continue":
            context.summarise()

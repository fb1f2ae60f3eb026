"""What may be done to a context before each request."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jev_prune.errors import PruneError
from jev_prune.lab.replay.context import Context, Tally
from jev_prune.lab.replay.script import Step
from jev_prune.live import policy, timing
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Conversation, Item, Output
from jev_prune.model.edits import DropThinking, ReplaceOutput
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.ratings import Exchange, Scores
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store

_STUB = "[output removed]"


def unmanaged(context: Context, step: Step) -> None:
    """As if the window had no end."""


def summary(context: Context, step: Step) -> None:
    if context.size >= context.assumed.window:
        context.summarise(step)


@dataclass(slots=True)
class Masking:
    """Keeps the newest outputs whole and removes the rest. Both sizes are shares of the window."""

    keep: float
    batch: float
    """How much more must gather before it edits a warm cache, if the context is not full."""
    _start: int = 0
    _unmasked: int = 0

    def __call__(self, context: Context, step: Step) -> None:
        window, items = context.assumed.window, context.items
        self._unmasked += sum(
            context.sizes[at] for at in step.sent if isinstance(items[at], Output)
        )
        excess = self._unmasked - self.keep * window
        if excess > 0 and (
            excess >= self.batch * window
            or context.size >= window
            or timing.cache_expired(reversed(context.usage.values()), step.usage.time)
        ):
            self._mask(context, step)
        summary(context, step)

    def _mask(self, context: Context, step: Step) -> None:
        outputs = [
            (at, item)
            for at in range(self._start, step.sent.stop)
            if isinstance(item := context.items.get(at), Output)
        ]
        self._unmasked = sum(context.sizes[at] for at, _ in outputs)
        stubs = []
        for at, output in outputs:
            if at in step.sent or self._unmasked <= self.keep * context.assumed.window:
                break
            self._unmasked -= context.sizes[at]
            self._start = at + 1
            if len(output.text) > len(_STUB) or output.attachments:
                stubs.append(replace(output, text=_STUB, attachments=()))
        context.edit(stubs, context.invalidated(stubs))


@dataclass(slots=True)
class Pruning:
    """A host with jev-prune installed: the live policy, gate, budget and selection."""

    store: Store
    settings: Settings
    scorer: Scorer
    last_plan: Plan | None = None

    def __call__(self, context: Context, step: Step) -> None:
        items: list[Item] = []
        for at, item in context.items.items():
            if at in context.usage:
                items.append(context.usage[at])
            items.append(item)
        limit = context.assumed.window
        snapshot = Snapshot(
            "replay",
            "session",
            Conversation(items, model=context.script.model),
            window=limit + limit // 5,
            limit=limit,
            overhead=context.script.overhead,
            time=step.usage.time,
        )
        scorer = _Metered(self.scorer, context.tally)
        session = Session(self.store, self.settings, snapshot, scorer)
        # As a real host does, this one says so when its own count reaches the limit.
        trigger = "threshold" if context.size >= limit else None
        reply = policy.step(session, trigger, can_ask=True)
        for answer in ("Prune", "Compact"):
            if reply.question and answer in reply.question.choices:
                reply = policy.step(session, trigger, True, reply.episode, answer)
        if scorer.failure:
            raise scorer.failure  # The policy carries on without the prune, but figures cannot.
        self.last_plan = session.plan or self.last_plan
        replaced = [edit for edit in reply.edits if isinstance(edit, ReplaceOutput)]
        outputs = [Output(e.call_id, e.text, e.attachments, at=e.at) for e in replaced]
        context.edit(
            outputs, [edit.at[0] for edit in reply.edits if isinstance(edit, DropThinking)]
        )
        if reply.action == "compact":
            context.summarise(step)
        elif reply.action != "continue":
            raise PruneError(reply.notice.removeprefix("jev-prune: "))


class _Metered:
    def __init__(self, scorer: Scorer, tally: Tally) -> None:
        self.name = scorer.name
        self.failure: PruneError | None = None
        self._scorer, self._tally = scorer, tally

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        start = time.perf_counter()
        try:
            scores = self._scorer.score(conversation, exchanges, room)
        except PruneError as error:
            self.failure = error
            raise
        self._tally.scorer_seconds += time.perf_counter() - start
        self._tally.scorer_cost += scores.report.get("dollars", 0.0)
        return scores

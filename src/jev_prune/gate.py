"""The question at a full context: Prune, Compact or Pause.

Every host goes through this state machine. It does no I/O; its caller serialises access and makes
it durable. Two rules explain all of it:

1. An answer counts only for the conversation it was asked about. An episode remembers the host's
   revision, and once that moves, any answer is STALE and does nothing.
2. Failure is never consent. The compactor runs on Choice.COMPACT and `manual_compact`, and on no
   other path. A prune that fails or is not enough leaves the episode open, without Prune.

                  begin            PRUNE: not enough, or failed
        (closed) ──────▶ (open) ───────────────────────────────▶ (open, pruned)
           ▲               │ READY, COMPACTED, FAILED, PAUSED, STALE    │ the same, but for READY
           └───────────────┴────────────────────────────────────────────┘
"""

from dataclasses import astuple, dataclass, replace
from enum import Enum
from typing import Any, Protocol

from jev_prune.errors import PruneError

__all__ = ["Budget", "Choice", "Episode", "Gate", "Host", "Outcome", "PruneError"]


class Choice(Enum):
    PRUNE = "prune"
    COMPACT = "compact"
    PAUSE = "pause"


class Outcome(Enum):
    READY = "ready"
    """Pruned, and the next request fits: send it."""
    APPLIED = "applied"
    """Pruned by hand. An idle agent stays idle."""
    WAITING = "waiting"
    """Only Compact and Pause remain."""
    COMPACTED = "compacted"
    PAUSED = "paused"
    STALE = "stale"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Budget:
    """The whole next request: system prompt, tool definitions, images and pending input too."""

    input_tokens: int
    generation_reserve: int
    uncertainty_margin: int
    window: int
    scoped_tokens: int
    scoped_limit: int
    """Where the host would compact by itself."""
    hysteresis: int
    """Room that must be left under that limit, so that the question does not come right back."""

    def fits(self) -> bool:
        return (
            all(type(value) is int and value >= 0 for value in astuple(self))
            and self.input_tokens + self.generation_reserve + self.uncertainty_margin <= self.window
            and self.scoped_tokens + self.hysteresis < self.scoped_limit
        )


class Host(Protocol):
    def revision(self) -> str:
        """Changes with appends, pending input, the model, policy and destructive edits."""

    def propose_prune(self) -> Any:
        """A plan, which changes nothing until it is committed."""

    def commit_prune(self, expected_revision: str, plan: Any) -> bool:
        """Commit the whole plan durably, or none of it if the revision has moved."""

    def budget(self) -> Budget | None: ...

    def native_compact(self, trigger: str) -> None:
        """Run the host's own compactor, raising if it fails."""


@dataclass(frozen=True, slots=True)
class Episode:
    id: str
    trigger: str
    revision: str
    pruned: bool = False
    """Whether Prune has been tried."""


class Gate:
    def __init__(self, host: Host, episode: Episode | None = None) -> None:
        """`episode` takes up one that an earlier gate left open."""
        self._host = host
        self.episode = episode
        self.error: Exception | None = None
        """What the host raised during the last operation, if anything."""

    def begin(self, episode_id: str, trigger: str) -> Episode:
        revision = self._host.revision()
        if self.episode is None or self.episode.revision != revision:
            self.episode = Episode(episode_id, trigger, revision)
        return self.episode

    def choose(self, episode_id: str, choice: Choice) -> Outcome:
        choice, episode = Choice(choice), self.episode
        if episode is None or episode.id != episode_id:
            return Outcome.STALE
        is_current = episode.revision == self._host.revision()
        if is_current and choice is Choice.PRUNE and episode.pruned:
            raise PruneError("a prune has been tried: only Compact or Pause remain")
        self.episode = self.error = None
        if not is_current:
            return Outcome.STALE
        if choice is Choice.PAUSE:
            return Outcome.PAUSED
        if choice is Choice.COMPACT:
            return self._compact(episode.trigger)

        outcome = self._prune(episode.revision)
        if outcome is Outcome.STALE:
            return outcome
        if outcome is Outcome.APPLIED and self._fits():
            return Outcome.READY
        self.episode = replace(episode, revision=self._host.revision(), pruned=True)
        return Outcome.WAITING

    def manual_prune(self) -> Outcome:
        self.error = None
        return self._prune(self._host.revision())

    def manual_compact(self) -> Outcome:
        self.episode = self.error = None
        return self._compact("manual")

    def _prune(self, revision: str) -> Outcome:
        try:
            committed = self._host.commit_prune(revision, self._host.propose_prune())
        except Exception as error:
            self.error = error
            return Outcome.FAILED
        return Outcome.APPLIED if committed else Outcome.STALE

    def _fits(self) -> bool:
        try:
            budget = self._host.budget()
        except Exception as error:
            self.error = error
            return False
        return budget is not None and budget.fits()

    def _compact(self, trigger: str) -> Outcome:
        try:
            self._host.native_compact(trigger)
        except Exception as error:
            self.error = error
            return Outcome.FAILED
        return Outcome.COMPACTED

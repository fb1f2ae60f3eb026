"""The way into `jev_prune.live`, which all of a gateway's sessions share."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

from cachetools import LRUCache

from jev_prune.gateway.counts import Counts, Past
from jev_prune.live.pruner import session_name
from jev_prune.live.session import Occasion, Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Item, Output, Text
from jev_prune.pruning.plan import Plan
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store

SESSIONS_KEPT = 2000
"""Of what is known only in memory. Losing that loses nothing that was committed."""

LOST_PRUNES = "its prunes are gone from the archive, which was deleted, restored or told to forget"

_TURNS = [threading.RLock() for _ in range(64)]


class Engine:
    def __init__(
        self,
        tell: Callable[[str], None],
        window: int = 0,
        shell_recall: bool = False,
        scorer: Scorer | None = None,
    ) -> None:
        self.tell = tell
        """Shows a line to whoever runs the gateway."""
        self.window = window
        """The user's word on the window of every model, or 0."""
        self.shell_recall = shell_recall
        """Whether a client's shell can be expected to find `jev-prune`."""
        self.counts = Counts()
        self._scorer = scorer
        self._warned: LRUCache[str, str] = LRUCache(SESSIONS_KEPT)
        self._lock = threading.Lock()

    def add_counts(self, store: Store, host: str, session: str, items: list[Item]) -> Past:
        name = session_name(host, session)
        past = self.counts.add_to(items, name, {head.id for head in store.heads(name)})
        if past.has_lost_prunes:
            self.tell(f"session {session}: {LOST_PRUNES}")
        return past

    def session(self, store: Store, chosen: Settings, snapshot: Snapshot, fault: str) -> Session:
        return _QueuedSession(store, chosen, snapshot, self._scorer, fault=fault)

    def is_new_warning(self, session: str, warning: str) -> bool:
        """A fault that lasts is told once, not at every request."""
        with self._lock:
            earlier, self._warned[session] = self._warned.get(session), warning
        return warning not in ("", earlier)


class _QueuedSession(Session):
    """Local scoring is all CPU, so many prunes at once would only starve the streams.

    Prunes of about one size take turns. None waits for a prune of more than twice its size.
    """

    def forecast(self, occasion: Occasion) -> Plan:
        with self._turn():
            return super().forecast(occasion)

    def plan_prune(self, occasion: Occasion) -> Plan:
        with self._turn() if self.settings.scorer == "local" else nullcontext():
            return super().plan_prune(occasion)

    def _turn(self) -> "threading.RLock":
        items = self.projected.conversation.items
        size = sum(len(item.text) for item in items if isinstance(item, Output | Text))
        return _TURNS[size.bit_length()]

"""Finding the prune that belongs to a history, and projecting it. This never writes."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from jev_prune.errors import StoreError
from jev_prune.live.pruner import session_name
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Conversation
from jev_prune.pruning import ledger, prunes
from jev_prune.pruning.ledger import Ledger
from jev_prune.pruning.projection import Projected
from jev_prune.pruning.prunes import Prune
from jev_prune.pruning.tips import History, Tip
from jev_prune.store import Head, Store

# Both are named by ids that are never used for anything else, so no entry goes out of date.
_PRUNES: LRUCache[str, Prune] = LRUCache(128)
_LEDGERS: LRUCache[str, Ledger] = LRUCache(64)
_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class Found:
    prune: Prune
    position: int
    """Of the last reply that the prune saw, in the host's history."""
    newest: str
    """The session's newest prune on any branch, against which the next is committed."""


def as_shown(store: Store, recorded: Conversation) -> Projected:
    """A host's session file as its model sees it. Some hosts keep every original there."""
    snapshot = Snapshot(recorded.format, recorded.session, recorded, 0, fold="projected")
    branch = Branch(store, session_name(snapshot.host, snapshot.session), snapshot)
    found = branch.find()
    return branch.project(found.prune, found.position)


class Branch:
    """One history of one session."""

    def __init__(self, store: Store, session: str, snapshot: Snapshot) -> None:
        self.history = History(snapshot.conversation.items)
        self._store, self._session, self._snapshot = store, session, snapshot
        self._parents: dict[str, str] = {}

    def find(self) -> Found:
        """The newest prune that was made for this history, or for an earlier point of it."""
        heads = self._store.heads(self._session)
        self._parents = {head.id: head.parent for head in heads}
        newest = heads[0].id if heads else ""
        for head in heads:
            if (position := self._position_of(head)) is not None:
                return Found(self.prune(head.id), position, newest)
        return Found(prunes.NONE, -1, newest)

    def prune(self, prune_id: str) -> Prune:
        unknown: list[str] = []
        with _LOCK:
            while prune_id and prune_id not in _PRUNES:
                unknown.append(prune_id)
                prune_id = self._parents[prune_id]
            ancestor = _PRUNES[prune_id] if prune_id else prunes.NONE
        if not unknown:
            return ancestor
        bodies = self._store.bodies(unknown)
        if len(bodies) < len(unknown):
            raise StoreError("this session's prunes were forgotten while they were being read")
        prune = prunes.rebuild(ancestor, [(key, bodies[key]) for key in reversed(unknown)])
        with _LOCK:
            _PRUNES[prune.id] = prune
        return prune

    def project(self, prune: Prune, position: int) -> Projected:
        given = self._snapshot.conversation
        if not prune.id:
            return Projected(given)
        folds = self.ledger(prune.projection.fold) if self._snapshot.fold else None
        return prune.projection.apply(given, position, folds, self._store.lookup)

    def ledger(self, fold_id: str) -> Ledger | None:
        """None once any of it is forgotten: its record would point at nothing."""
        if not fold_id:
            return ledger.EMPTY
        with _LOCK:
            known = _LEDGERS.get(fold_id)
        if known:
            return None if self._store.missing(list(known.folds)) else known
        loaded = ledger.load(fold_id, self._store.lookup)
        if loaded:
            with _LOCK:
                _LEDGERS[fold_id] = loaded
        return loaded

    def _position_of(self, head: Head) -> int | None:
        if not head.tip:
            return 0  # Format 1 did not record which history a prune was for.
        return self.history.find(Tip.from_json(head.tip), self._snapshot.is_name_guessed)

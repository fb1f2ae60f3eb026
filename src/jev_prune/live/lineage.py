"""Which earlier sessions a new one descends from."""

from collections.abc import Iterator

from jev_prune.live.pruner import session_name
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Text
from jev_prune.pruning import ledger
from jev_prune.pruning.originals import restore_all
from jev_prune.store import Store


def inherit(store: Store, snapshot: Snapshot) -> bool:
    """Give a new session its ancestors' prunes and search. Says whether it had any.

    A fork is known by its host's word or by excerpts in its history, never by likeness. Two users
    whose histories are merely the same therefore stay apart.
    """
    name = session_name(snapshot.host, snapshot.session)
    if store.knows(name):
        return False
    ancestors = list(dict.fromkeys(map(store.origin, _archived_in(store, snapshot))))
    parent = session_name(snapshot.host, snapshot.parent)
    if snapshot.parent and store.knows(parent):
        ancestors.append(parent)
    if ancestors:
        store.inherit(name, ancestors)
    return bool(ancestors)


def _archived_in(store: Store, snapshot: Snapshot) -> Iterator[str]:
    _, cuts = restore_all(snapshot.conversation, store.lookup)
    yield from (cut.recall_id for cut in cuts.values())
    for item in snapshot.conversation.items:
        if isinstance(item, Text) and item.kind == "user":
            folds = ledger.load(ledger.id_in(item.text), store.lookup)
            if folds and folds.id and item.text.startswith(folds.record):
                yield folds.id

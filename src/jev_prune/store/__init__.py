"""The archive of originals, and each session's prunes. One call commits both."""

import atexit
import base64
import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from jev_prune.errors import RecallError, StoreError
from jev_prune.model.conversation import Output
from jev_prune.store import outputs, sessions
from jev_prune.store.database import encode
from jev_prune.store.location import Location, connect, default_path, resolve
from jev_prune.store.records import Archived, Event, Head, StoredPrune, Totals

__all__ = ["Archived", "Event", "Head", "Store", "StoredPrune", "Totals", "default_path"]

_TOUCH_SECONDS = 600


class Store:
    """Safe to share between threads. Reading never waits for a writer.

    If its file is deleted or replaced, or its server restarts, it goes on with what is there now.
    """

    def __init__(self, location: Location | None) -> None:
        """With no location, nothing reaches the disk."""
        self.database = connect(None if location is None else resolve(location))
        """For the modules of this package only."""

    @classmethod
    def open(cls, create: bool = True, location: Location | None = None) -> Self:
        """By default the archive that the settings name.

        If its file is missing and `create` is false, an empty one in memory.
        """
        found = resolve(location)
        if isinstance(found, Path) and not create and not found.exists():
            return cls(None)
        return cls(found)

    @staticmethod
    def shared(location: Location | None = None) -> "Store":
        """This process's open store. Ask again for every request, and never close it."""
        return _SHARED.get(resolve(location))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    @property
    def location(self) -> str:
        """Fit to print: it has no password."""
        return self.database.location

    # Originals.

    def recall_id(self, session: str, fingerprint: str) -> str:
        """The same for the same output of one session, and unguessable without this archive."""
        name = encode(f"{fingerprint}:{session}")
        keyed = hashlib.blake2b(name, key=self.database.secret, digest_size=8).digest()
        return base64.b32encode(keyed).decode().rstrip("=").lower()

    def get(self, recall_id: str) -> Archived:
        """What a model or a user asks for, which counts as a recall."""
        with self.database.read() as tx:
            row = next(outputs.read(tx, [recall_id]), None)
        if row and row.forgotten is not None:
            day = time.strftime("%Y-%m-%d", time.localtime(row.forgotten))
            raise RecallError(f"output {recall_id} was forgotten on {day} and cannot be recalled")
        if row is None or row.archived is None or row.archived.kind == "internal":
            raise RecallError(f"no archived output has the id {recall_id[:40]!r}")
        self.database.count_recall()
        return row.archived

    def lookup(self, recall_id: str) -> Output | None:
        return self.lookup_many([recall_id]).get(recall_id)

    def lookup_many(self, recall_ids: Iterable[str]) -> dict[str, Output]:
        """Those that are there, of every kind."""
        wanted = list(recall_ids)
        if not wanted:
            return {}
        with self.database.read() as tx:
            rows = outputs.read(tx, wanted)
            return {row.recall_id: row.archived.output for row in rows if row.archived}

    def missing(self, recall_ids: Iterable[str]) -> set[str]:
        """Those that are unknown or forgotten. No text is read."""
        wanted = set(recall_ids)
        if not wanted:
            return set()
        with self.database.read() as tx:
            return wanted - outputs.present(tx, wanted)

    def origin(self, recall_id: str) -> str:
        """The session that first archived an output, or "" if none did."""
        query = "SELECT origin FROM outputs WHERE id = ANY(?)"
        with self.database.read() as tx:
            rows = tx.run(query, outputs.usable_ids([recall_id]))
            return sessions.numbered(tx, rows[0][0]).name if rows else ""

    # Sessions.

    def heads(self, session: str) -> list[Head]:
        """Newest first, inherited ones included. Asking counts as use, which `forget` respects."""
        with self.database.read() as tx:
            row = sessions.find(tx, session)
            found = sessions.heads(tx, row.n) if row else []
        if row and row.used < time.time() - _TOUCH_SECONDS:
            with contextlib.suppress(StoreError), self.database.write(session, wait=False) as tx:
                sessions.use(tx, session, time.time())
        return found

    def bodies(self, prune_ids: Iterable[str]) -> dict[str, str]:
        wanted = list(prune_ids)
        if not wanted:
            return {}
        with self.database.read() as tx:
            return sessions.bodies(tx, wanted)

    def commit(
        self,
        session: str,
        originals: Mapping[str, Archived],
        event: Event | None = None,
        prune: StoredPrune | None = None,
        expected: str = "",
    ) -> bool:
        """Invariant "all or nothing": the originals, prune and event are one transaction.

        With a prune, nothing is written unless `expected` is the session's newest, or "" for none.
        """
        now = time.time()
        with self.database.write(session) as tx:
            if prune:
                row = sessions.find(tx, session)
                heads = sessions.heads(tx, row.n) if row else []
                if expected != (heads[0].id if heads else ""):
                    return False
            number = sessions.use(tx, session, now)
            known = outputs.present(tx, originals)
            new = [key for key in originals if key not in known]
            # A forgotten output that is cut again must be recallable again.
            tx.run("DELETE FROM outputs WHERE id = ANY(?) AND forgotten IS NOT NULL", new)
            rows = [outputs.Row(key, number, now, originals[key]) for key in new]
            outputs.add(tx, self.database.secret, rows)
            outputs.hold(tx, number, originals)
            if prune:
                sessions.add_prune(tx, number, prune)
            if event:
                sessions.add_event(tx, number, event)
            if event and event.project:
                sessions.set_project(tx, number, event.project)
        return True

    def knows(self, session: str) -> bool:
        with self.database.read() as tx:
            return sessions.find(tx, session) is not None

    def inherit(self, session: str, ancestors: Iterable[str]) -> None:
        """A new session takes its ancestors' lineage, prunes and notes as they stand now.

        The last one's notes win. Nothing is written for a known session, or with no known ancestor.
        """
        names = list(ancestors)
        with self.database.read() as tx:
            if sessions.find(tx, session) or not any(sessions.find(tx, name) for name in names):
                return
        with self.database.write(session) as tx:
            if sessions.find(tx, session):
                return
            rows = [row for name in names if (row := sessions.find(tx, name))]
            number = sessions.use(tx, session, time.time())
            for ancestor in rows:
                sessions.inherit(tx, number, ancestor)

    def notes(self, session: str) -> str:
        with self.database.read() as tx:
            row = sessions.find(tx, session)
        return row.notes if row else ""

    def save_notes(self, session: str, text: str) -> None:
        with self.database.write(session) as tx:
            sessions.set_notes(tx, sessions.use(tx, session, time.time()), text)

    def sessions(self, host: str) -> list[str]:
        """That host's own ids of the sessions that have prunes."""
        with self.database.read() as tx:
            pruned = {n for (n,) in tx.run("SELECT DISTINCT session FROM heads")}
            names = [row.name for row in sessions.every(tx) if row.n in pruned]
        prefix = f"{host}:"
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    # The archive as a whole.

    def events(self, limit: int) -> list[Event]:
        """The latest, newest first."""
        with self.database.read() as tx:
            return sessions.events(tx, limit)

    def totals(self) -> Totals:
        with self.database.read() as tx:
            [(kept,)] = tx.run("SELECT count(*) FROM outputs WHERE kind != 'internal'")
            [(prunes, avoided)] = tx.run(
                "SELECT count(*), coalesce(sum(summary_avoided), 0) FROM events WHERE trigger != ?",
                b"undo",
            )
        return Totals(self.database.size(), kept, prunes, avoided, self.database.recalls())

    def check(self) -> str:
        """Describe the archive, or raise `StoreError` if it is damaged or cannot be written."""
        self.database.verify()
        with self.database.write(session="") as tx:
            tx.run("UPDATE meta SET secret = secret")
        totals = self.totals()
        return f"{totals.outputs:,} outputs, {totals.size / 1e6:,.1f} MB on disk"


class _SharedStores:
    def __init__(self) -> None:
        self._start_afresh()
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            # Neither database's connections may be carried into a child process.
            os.register_at_fork(before=self._close, after_in_child=self._start_afresh)

    def get(self, location: Location) -> Store:
        if (store := self._stores.get(location)) is None:
            opened = Store(location)
            store = self._stores.setdefault(location, opened)
            if store is not opened:  # Another thread was quicker.
                opened.database.close()
        return store

    def _start_afresh(self) -> None:
        self._stores: dict[Location, Store] = {}

    def _close(self) -> None:
        """A closed database connects again when it is next used."""
        for store in list(self._stores.values()):
            store.database.close()


_SHARED = _SharedStores()

"""The archive of original outputs, and each session's committed projection."""

import base64
import hashlib
import json
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from jev_prune import settings
from jev_prune.errors import RecallError, StoreError
from jev_prune.model.conversation import Attachment, Output
from jev_prune.store.database import Database, decode, encode
from jev_prune.store.records import Archived, Event, Head, StoredPrune, Totals

__all__ = ["Archived", "Event", "Head", "State", "Store", "StoredPrune", "Totals", "default_path"]

_TOUCH_SECONDS = 600
_SHARED: dict[Path, tuple[int, "Store"]] = {}
_SHARED_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class State:
    """What is committed for one session. The store does not look inside the strings."""

    revision: int = 0
    anchor: str = ""
    projection: str = ""


def default_path() -> Path:
    return settings.home() / "archive.sqlite"


class Store:
    def __init__(self, path: Path | None) -> None:
        """With no path, nothing reaches the disk. One store may be shared between threads."""
        self.db = Database(path)
        self.location = str(path or "memory")
        self._secret: bytes = self.db.run("SELECT secret FROM meta")[0][0]

    @classmethod
    def open(cls, create: bool = True, location: str | Path | None = None) -> Self:
        """The user's archive. If there is none and `create` is false, an empty one in memory."""
        path = Path(location or default_path())
        return cls(path if create or path.exists() else None)

    @staticmethod
    def shared(location: str | Path | None = None) -> "Store":
        """This process's open store. Ask again for every request, and never close it."""
        path = Path(location or default_path())
        with _SHARED_LOCK:
            if path not in _SHARED or not path.exists() or path.stat().st_ino != _SHARED[path][0]:
                store = Store(path)
                _SHARED[path] = path.stat().st_ino, store
            return _SHARED[path][1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def recall_id(self, session: str, fingerprint: str) -> str:
        """The same for the same output of one session, and unguessable without this archive."""
        name = encode(f"{fingerprint}:{session}")
        keyed = hashlib.blake2b(name, key=self._secret, digest_size=8).digest()
        return base64.b32encode(keyed).decode().rstrip("=").lower()

    def get(self, recall_id: str) -> Archived:
        found = self._get(recall_id)
        if found.kind == "internal":
            raise RecallError(f"no archived output has the id {recall_id[:40]!r}")
        return found

    def _get(self, recall_id: str) -> Archived:
        rows = self.db.run(
            "SELECT forgotten, call_id, label, text, attachments, kind FROM outputs WHERE id = ?",
            [ascii(recall_id)[1:-1]],
        )
        if not rows:
            raise RecallError(f"no archived output has the id {recall_id[:40]!r}")
        forgotten, call_id, label, text, attached, kind = rows[0]
        if forgotten is not None:
            day = time.strftime("%Y-%m-%d", time.localtime(forgotten))
            raise RecallError(f"output {recall_id} was forgotten on {day} and cannot be recalled")
        attachments = tuple(Attachment(*fields) for fields in json.loads(attached))
        return Archived(Output(decode(call_id), decode(text), attachments), decode(label), kind)

    def lookup(self, recall_id: str) -> Output | None:
        try:
            return self._get(recall_id).output
        except RecallError:
            return None

    def lookup_many(self, recall_ids: Iterable[str]) -> dict[str, Output]:
        return {key: output for key in recall_ids if (output := self.lookup(key))}

    def missing(self, recall_ids: Iterable[str]) -> set[str]:
        wanted = set(recall_ids)
        rows = self.db.run(
            "SELECT id FROM outputs"
            " WHERE id IN (SELECT value FROM json_each(?)) AND forgotten IS NULL",
            [json.dumps(list(wanted))],
        )
        return wanted - {row[0] for row in rows}

    def heads(self, session: str) -> list[Head]:
        rows = self.db.run(
            "SELECT id, parent, tip FROM heads JOIN prunes USING (id)"
            " WHERE session = ? ORDER BY n DESC",
            [session],
        )
        return [Head(*row) for row in rows]

    def bodies(self, prune_ids: Iterable[str]) -> dict[str, str]:
        query = "SELECT id, body FROM prunes WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self.db.run(query, [json.dumps(list(prune_ids))]))

    def commit(
        self,
        session: str,
        originals: Mapping[str, Archived],
        event: Event | None = None,
        prune: StoredPrune | None = None,
        expected: str = "",
    ) -> bool:
        with self.db.transaction():
            if prune and next((head.id for head in self.heads(session)), "") != expected:
                return False
            self.archive(session, originals)
            if prune:
                self.db.run("INSERT INTO prunes VALUES (NULL, ?, ?, ?, ?)", prune)
                self.db.run("INSERT INTO heads VALUES (?, ?)", [session, prune.id])
            if event:
                self.record(event)
        return True

    def knows(self, session: str) -> bool:
        return bool(self.db.run("SELECT 1 FROM sessions WHERE name = ?", [session]))

    def inherit(self, session: str, ancestors: Iterable[str]) -> None:
        with self.db.transaction():
            if self.knows(session):
                return
            self.archive(session, {})
            for ancestor in ancestors:
                for table in ("holds", "heads"):
                    self.db.run(
                        f"INSERT OR IGNORE INTO {table}"
                        f" SELECT ?, id FROM {table} WHERE session = ?",
                        [session, ancestor],
                    )
                if notes := self.notes(ancestor):
                    self.db.run("UPDATE sessions SET notes = ? WHERE name = ?", [notes, session])

    def notes(self, session: str) -> str:
        rows = self.db.run("SELECT notes FROM sessions WHERE name = ?", [session])
        return str(rows[0][0]) if rows else ""

    def save_notes(self, session: str, text: str) -> None:
        with self.db.transaction():
            self.archive(session, {})
            self.db.run("UPDATE sessions SET notes = ? WHERE name = ?", [text, session])

    def sessions(self, host: str) -> list[str]:
        prefix = f"{host}:"
        names = [row[0] for row in self.db.run("SELECT DISTINCT session FROM heads")]
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def totals(self) -> Totals:
        outputs = self.db.run("SELECT count(text) FROM outputs WHERE kind != 'internal'")[0][0]
        prunes, avoided = self.db.run(
            "SELECT count(*), total(summary_avoided) FROM events WHERE trigger != 'undo'"
        )[0]
        size = self.db.path.stat().st_size if self.db.path else 0
        return Totals(size, outputs, prunes, int(avoided), 0)

    def archive(self, session: str, outputs: Mapping[str, Archived]) -> None:
        """Keep these outputs, by recall id, in the session's lineage. Call inside a transaction."""
        now, ids = time.time(), json.dumps(list(outputs))
        among = "id IN (SELECT value FROM json_each(?))"
        # A forgotten output that is cut again must be recallable again.
        self.db.run(f"DELETE FROM outputs WHERE {among} AND forgotten IS NOT NULL", [ids])
        known = {row[0] for row in self.db.run(f"SELECT id FROM outputs WHERE {among}", [ids])}
        self.db.run_many(
            "INSERT INTO outputs (id, session, created, call_id, label, text, attachments, kind)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [(key, session, now, *_columns(*o)) for key, o in outputs.items() if key not in known],
        )
        self.db.run("INSERT OR IGNORE INTO holds SELECT ?, value FROM json_each(?)", [session, ids])
        self.db.run(
            "INSERT INTO sessions (name, used) VALUES (?1, ?2)"
            " ON CONFLICT (name) DO UPDATE SET used = ?2",
            [session, now],
        )

    def state(self, session: str) -> State | None:
        """None for a session never seen. Asking counts as using it, which `forget` respects."""
        rows = self.db.run(
            "SELECT used, revision, anchor, projection FROM sessions WHERE name = ?", [session]
        )
        if not rows:
            return None
        if rows[0][0] < time.time() - _TOUCH_SECONDS:
            self.db.run("UPDATE sessions SET used = ? WHERE name = ?", [time.time(), session])
        return State(*rows[0][1:])

    def start(self, session: str, state: State, ancestors: Iterable[str]) -> None:
        """Record a new session, which inherits its ancestors' lineage as it stands now."""
        with self.db.transaction():
            self.db.run(
                "INSERT OR IGNORE INTO sessions VALUES (?, ?, 0, ?, ?, '')",
                [session, time.time(), state.anchor, state.projection],
            )
            self.db.run_many(
                "INSERT OR IGNORE INTO holds SELECT ?, id FROM holds WHERE session = ?",
                [(session, ancestor) for ancestor in ancestors],
            )

    def origin(self, recall_id: str) -> str:
        """The session that first archived an output which is known to exist."""
        return str(self.db.run("SELECT session FROM outputs WHERE id = ?", [recall_id])[0][0])

    def swap(self, session: str, old: State, new: State) -> bool:
        """Replace the session's state unless someone else has. Call inside a transaction."""
        self.db.run(
            "UPDATE sessions SET revision = ?, anchor = ?, projection = ?"
            " WHERE name = ? AND revision = ?",
            [*astuple(new), session, old.revision],
        )
        return bool(self.db.run("SELECT changes()")[0][0])

    def record(self, event: Event, previous: str | None = None) -> None:
        """Log an event. With `previous`, the projection before it, it can be undone."""
        self.db.run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [*astuple(event), previous],
        )

    def last_undoable(self, session: str) -> tuple[int, str] | None:
        rows = self.db.run(
            "SELECT n, previous FROM events WHERE session = ? AND previous IS NOT NULL"
            " ORDER BY n DESC LIMIT 1",
            [session],
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def mark_undone(self, event: int) -> None:
        self.db.run("UPDATE events SET previous = NULL WHERE n = ?", [event])

    def projections(self, host: str) -> dict[str, str]:
        """Those of one host's sessions that have any, by the host's own id."""
        rows = self.db.run("SELECT name, projection FROM sessions WHERE projection != ''")
        prefix = f"{host}:"
        return {name.removeprefix(prefix): text for name, text in rows if name.startswith(prefix)}

    def check(self) -> str:
        """Describe the archive, or raise `StoreError` if it is damaged or cannot be written."""
        if (verdict := self.db.run("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise StoreError(f"the archive {self.db.path} is damaged: {verdict}")
        with self.db.transaction():
            self.db.run("UPDATE meta SET indexed = indexed")
        count, size = self.db.run("SELECT count(text), total(length(text)) FROM outputs")[0]
        return f"{count:,} outputs, {size / 1e6:,.1f} MB of text"

    def events(self, limit: int) -> list[Event]:
        """The latest, newest first."""
        rows = self.db.run(
            "SELECT session, time, trigger, scorer, tokens_before, tokens_after, outputs,"
            " thinking_dropped, steps_folded, summary_avoided, project"
            " FROM events ORDER BY n DESC LIMIT ?",
            [limit],
        )
        return [Event(*row) for row in rows]


def _columns(output: Output, label: str, kind: str) -> tuple[bytes, bytes, bytes, str, str]:
    attachments = json.dumps([(a.media_type, a.data) for a in output.attachments])
    return encode(output.call_id), encode(label), encode(output.text), attachments, kind

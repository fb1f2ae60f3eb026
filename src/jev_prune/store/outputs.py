"""Archived outputs, as rows that point at blobs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jev_prune.model.conversation import Attachment, Output
from jev_prune.store import blobs
from jev_prune.store.database import Transaction, decode, encode
from jev_prune.store.records import Archived


class Row(NamedTuple):
    recall_id: str
    origin: int
    """The session that archived it first."""
    created: float
    archived: Archived | None
    """None once it is forgotten."""
    forgotten: float | None = None


def usable_ids(ids: Iterable[str]) -> list[str]:
    """Ids come from models and markers. One that a database would choke on names nothing."""
    return [key for key in ids if key.isprintable()]


def present(tx: Transaction, recall_ids: Iterable[str]) -> set[str]:
    query = "SELECT id FROM outputs WHERE id = ANY(?) AND forgotten IS NULL"
    return {key for (key,) in tx.run(query, usable_ids(recall_ids))}


def add(tx: Transaction, secret: bytes, rows: Sequence[Row]) -> None:
    """An id that has a row already keeps it."""
    if not rows:
        return
    kept = [row.archived.output for row in rows if row.archived]
    texts = [encode(output.text) for output in kept]
    attachments = [_attachments_json(output) for output in kept]
    # Texts are packed apart from images, which search has no use for.
    text_blobs = blobs.put(tx, secret, texts)
    attachment_blobs = blobs.put(tx, secret, [data for data in attachments if data])
    contents = zip(texts, attachments, strict=True)
    values = []
    for recall_id, origin, created, archived, forgotten in rows:
        columns: tuple[object, ...] = (None,) * 5
        if archived:
            text, attached = next(contents)
            names = archived.kind, encode(archived.output.call_id), encode(archived.label)
            columns = *names, text_blobs[text], attachment_blobs.get(attached)
        values.append((recall_id, origin, created, forgotten, *columns))
    tx.run_many(
        "INSERT INTO outputs"
        " (id, origin, created, forgotten, kind, call_id, label, text_blob, attachments_blob)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        values,
    )
    # Another session may have added one of these ids meanwhile. `forget` must miss no copy.
    blobs.erase_unused(tx, [*text_blobs.values(), *attachment_blobs.values()])


def hold(tx: Transaction, session: int, recall_ids: Iterable[str]) -> None:
    """Put these outputs in the session's lineage."""
    tx.run(
        "INSERT INTO holds SELECT ?, n FROM outputs WHERE id = ANY(?) AND forgotten IS NULL"
        " ON CONFLICT DO NOTHING",
        session,
        list(recall_ids),
    )


def read(tx: Transaction, recall_ids: Iterable[str]) -> Iterator[Row]:
    """Those that exist, oldest first."""
    found = tx.run(
        "SELECT id, origin, created, forgotten, kind, call_id, label,"
        " t.pack, t.start, t.size, a.pack, a.start, a.size FROM outputs"
        " LEFT JOIN blobs t ON t.n = text_blob LEFT JOIN blobs a ON a.n = attachments_blob"
        " WHERE id = ANY(?) ORDER BY outputs.n",
        usable_ids(recall_ids),
    )
    reader = blobs.Reader(tx)
    for recall_id, origin, created, forgotten, kind, call_id, label, *places in found:
        archived = None
        if forgotten is None:
            text = decode(reader.read(*places[:3]))
            attached = attachments_from(reader.read(*places[3:])) if places[3] else ()
            archived = Archived(Output(decode(call_id), text, attached), decode(label), kind)
        yield Row(recall_id, origin, created, archived, forgotten)


def attachments_from(stored: bytes | str) -> tuple[Attachment, ...]:
    return tuple(Attachment(*fields) for fields in json.loads(stored))


def _attachments_json(output: Output) -> bytes:
    if not output.attachments:
        return b""
    return json.dumps([(each.media_type, each.data) for each in output.attachments]).encode()

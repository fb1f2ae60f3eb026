"""Finding archived outputs by their text.

An output matches if it holds every word of the query, anywhere, in any letter case. A trigram index
only narrows the candidates, so results never depend on how far it has got. It is built a little at
each search and not when pruning, where it would cost more than everything else together.
"""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from jev_prune.errors import InputError
from jev_prune.store import Store
from jev_prune.store.database import decode

MAX_QUERY = 1000
_LINES_PER_HIT = 3
_LINE_WIDTH = 240
_BATCH = 64
_INDEX_SECONDS = 0.1
_UNINDEXABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Hit:
    recall_id: str
    session: str
    label: str
    lines: list[tuple[int, str]]
    """The best few matching lines, numbered from 1."""


def search(store: Store, query: str, session: str | None, limit: int) -> list[Hit]:
    """The newest matches in one session's lineage, or with None in the whole archive."""
    words = query.casefold().split()
    if not words or len(query) > MAX_QUERY:
        raise InputError(f"a search needs some text, at most {MAX_QUERY} characters of it")
    if session is None:
        catch_up(store, _INDEX_SECONDS)
    hits = (
        Hit(recall_id, origin, label, _best_lines(text, words))
        for recall_id, origin, label, text in matching(store, words, session)
    )
    return list(islice(hits, limit))


def matching(
    store: Store, words: list[str], session: str | None = None
) -> Iterator[tuple[str, str, str, str]]:
    """Id, session, label and text of each output that holds all the casefolded words."""
    rows = _candidates(store, words, session)
    while batch := list(islice(rows, _BATCH)):
        for recall_id, origin, label, text in store.db.run(
            "SELECT id, session, label, text FROM outputs WHERE kind != 'internal'"
            " AND n IN (SELECT value FROM json_each(?)) AND text IS NOT NULL ORDER BY n DESC",
            [json.dumps(batch)],
        ):
            label, text = decode(label), decode(text)
            if all(map(_folded(label, text).__contains__, words)):
                yield recall_id, origin, label, text


def _candidates(store: Store, words: list[str], session: str | None) -> Iterator[int]:
    run = store.db.run
    if session is not None:
        lineage = "SELECT n FROM holds JOIN outputs USING (id) WHERE holds.session = ?"
        yield from sorted((row[0] for row in run(lineage, [session])), reverse=True)
        return
    indexed, last = run("SELECT indexed, (SELECT max(n) FROM outputs) FROM meta")[0]
    usable = [word for word in words if not _UNINDEXABLE.search(word)]
    trigrams = {word[i : i + 3] for word in usable for i in range(len(word) - 2)}
    yield from range(last or 0, indexed if trigrams else 0, -1)
    if trigrams:
        terms = " ".join('"{}"'.format(trigram.replace('"', '""')) for trigram in trigrams)
        found = "SELECT rowid FROM trigrams(?) WHERE rowid <= ? ORDER BY rowid DESC"
        yield from (row[0] for row in run(found, [terms, indexed]))


def catch_up(store: Store, seconds: float) -> None:
    """Index outputs that are not indexed yet, for about this long."""
    run, deadline = store.db.run, time.monotonic() + seconds
    backlog = (
        "SELECT n, label, text FROM outputs"
        " WHERE n > (SELECT indexed FROM meta) AND text IS NOT NULL ORDER BY n LIMIT ?"
    )
    if not run(backlog, [1]):
        return
    with store.db.transaction():
        while time.monotonic() < deadline and (rows := run(backlog, [_BATCH])):
            store.db.run_many(
                "INSERT INTO trigrams (rowid, text) VALUES (?, ?)",
                [(n, _UNINDEXABLE.sub(" ", _folded(decode(a), decode(b)))) for n, a, b in rows],
            )
            run("UPDATE meta SET indexed = ?", [rows[-1][0]])


def _folded(label: str, text: str) -> str:
    return f"{label}\n{text}".casefold()


def _best_lines(text: str, words: list[str]) -> list[tuple[int, str]]:
    scored = []
    for number, line in enumerate(text.split("\n"), 1):
        folded = line.casefold()
        if places := [at for word in words if (at := folded.find(word)) >= 0]:
            start = max(0, min(places) - _LINE_WIDTH // 3) if len(line) > _LINE_WIDTH else 0
            scored.append((-len(places), number, line[start : start + _LINE_WIDTH].rstrip()))
    return sorted((number, line) for _, number, line in sorted(scored)[:_LINES_PER_HIT])

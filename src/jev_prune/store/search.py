"""Finding archived outputs by their text.

An output matches if it holds every word of the query, anywhere, in any letter case. The index is
built a little at each search of the whole archive, and not when pruning, where it would cost more
than everything else together.
"""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jev_prune.errors import InputError
from jev_prune.store import Store, blobs, index, sessions
from jev_prune.store.database import Transaction, decode

MAX_QUERY = 1000
_LINES_PER_HIT = 3
_LINE_WIDTH = 240
_SEARCHED = ("output", "step")
"""A listing would only repeat its steps."""
_FOLDING_TO_ASCII = (
    "\xdf\u0130\u0149\u017f\u01f0\u1e96\u1e97\u1e98\u1e99\u1e9a\u1e9e\u212a"
    + "".join(map(chr, range(0xFB00, 0xFB07)))
)
"""Every other character whose casefolded form has an ASCII letter, as a sharp s becomes "ss"."""
_FOLDING_LEADS = {
    lead: list(letters)
    for lead, letters in itertools.groupby(map(str.encode, _FOLDING_TO_ASCII), lambda utf8: utf8[0])
}
"""By first byte, since a single byte is much quicker to look for."""
_BATCH = 128
_INDEX_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Hit:
    recall_id: str
    session: str
    """The one that archived it first."""
    label: str
    lines: list[tuple[int, str]]
    """The best few matching lines, numbered from 1."""
    created: float
    project: str

    @property
    def host(self) -> str:
        return _host(self.session)


@dataclass(frozen=True, slots=True)
class Filter:
    """What a hit must meet, besides holding the words."""

    host: str | None = None
    project: str | None = None
    """A folder. Projects inside it count."""
    since: float | None = None
    before: float | None = None


class Searchable(NamedTuple):
    n: int
    recall_id: str
    origin: int
    created: float
    kind: str
    label: str
    text: str

    def folded(self) -> str:
        return f"{self.label}\n{self.text}".casefold()


def search(
    store: Store, query: str, session: str | None, limit: int, only: Filter | None = None
) -> list[Hit]:
    """The newest matches in one session's lineage, or with None in the whole archive."""
    words = query.casefold().split()
    if not words or len(query) > MAX_QUERY:
        raise InputError(f"a search needs some text, at most {MAX_QUERY} characters of it")
    with store.database.read() as tx:
        numbers = _anywhere(store, tx, words) if session is None else _lineage(tx, session)
        if only and only != Filter():
            numbers = filter(_meeting(tx, only).__contains__, numbers)
        found = (
            each
            for each in read(tx, numbers, words)
            if each.kind in _SEARCHED and all(map(each.folded().__contains__, words))
        )
        return [_hit(tx, each, words) for each in itertools.islice(found, limit)]


def catch_up(store: Store, seconds: float) -> None:
    """Index outputs that are not indexed yet, for about this long."""
    with store.database.read() as tx:
        _extend_index(store, tx, seconds)


def _extend_index(store: Store, tx: Transaction, seconds: float) -> None:
    def backlog(after: int) -> Iterator[tuple[int, str, str]]:
        for each in read(tx, range(after + 1, last_output(tx) + 1)):
            yield each.n, each.recall_id, each.folded() if each.kind in _SEARCHED else ""

    index.extend(store.database.index_path, tx, backlog, seconds)


def last_output(tx: Transaction) -> int:
    return int(tx.run("SELECT coalesce(max(n), 0) FROM outputs")[0][0])


def read(
    tx: Transaction, numbers: Iterable[int], words: Sequence[str] = ()
) -> Iterator[Searchable]:
    """Those that are not forgotten, in the order given, less some that cannot hold the words."""
    plain_words = [word for word in words if word.isascii()]
    reader, waiting = blobs.Reader(tx), iter(numbers)
    while batch := list(itertools.islice(waiting, _BATCH)):
        rows = tx.run(
            "SELECT outputs.n, id, origin, created, kind, label, pack, start, size"
            " FROM outputs JOIN blobs ON blobs.n = text_blob WHERE outputs.n = ANY(?)",
            batch,
        )
        by_number = {row[0]: row for row in rows}
        for row in filter(None, map(by_number.get, batch)):
            n, recall_id, origin, created, kind, label, pack, start, size = row
            data, label = reader.read(pack, start, size), decode(label)
            absent = _absent(data, plain_words)
            if not absent or all(word in label.casefold() for word in absent):
                yield Searchable(n, recall_id, origin, created, kind, label, decode(data))


def _absent(data: bytes, plain_words: list[str]) -> list[str]:
    """ASCII words that are surely not in the text. Decoding and casefolding take far longer."""
    if not plain_words:
        return []
    lowered = data.lower()
    absent = [word for word in plain_words if word.encode() not in lowered]
    if absent and not data.isascii():
        leads = [lead for lead in _FOLDING_LEADS if lead in data]
        if any(letter in data for lead in leads for letter in _FOLDING_LEADS[lead]):
            return []
    return absent


def _anywhere(store: Store, tx: Transaction, words: list[str]) -> Iterable[int]:
    last = last_output(tx)
    covered, candidates = index.narrow(store.database.index_path, tx, words)
    if covered < last:
        _extend_index(store, tx, _INDEX_SECONDS)
        covered, candidates = index.narrow(store.database.index_path, tx, words)
    return itertools.chain(range(last, covered, -1), candidates)


def _lineage(tx: Transaction, session: str) -> Iterable[int]:
    row = sessions.find(tx, session)
    query = "SELECT output FROM holds WHERE session = ? ORDER BY output DESC"
    return [n for (n,) in tx.run(query, row.n)] if row else []


def _meeting(tx: Transaction, only: Filter) -> set[int]:
    origins = sessions.every(tx)
    if only.host:
        origins = [row for row in origins if _host(row.name).casefold() == only.host.casefold()]
    if only.project:
        folder = Path(only.project).expanduser().resolve()
        projects = {row.project for row in origins if row.project and "\0" not in row.project}
        inside = {each for each in projects if Path(each).resolve().is_relative_to(folder)}
        origins = [row for row in origins if row.project in inside]
    rows = tx.run(
        "SELECT n FROM outputs WHERE origin = ANY(?) AND created >= ? AND created < ?",
        [row.n for row in origins],
        -math.inf if only.since is None else only.since,
        math.inf if only.before is None else only.before,
    )
    return {n for (n,) in rows}


def _host(session: str) -> str:
    return session.partition(":")[0]


def _hit(tx: Transaction, found: Searchable, words: list[str]) -> Hit:
    origin = sessions.numbered(tx, found.origin)
    lines = _best_lines(found.text, words)
    return Hit(found.recall_id, origin.name, found.label, lines, found.created, origin.project)


def _best_lines(text: str, words: list[str]) -> list[tuple[int, str]]:
    """The lines with the most words, and among equals the first."""
    matches: list[tuple[int, int, str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        folded = line.casefold()
        if places := [at for word in words if (at := folded.find(word)) >= 0]:
            start = max(0, min(places) - _LINE_WIDTH // 3) if len(line) > _LINE_WIDTH else 0
            matches.append((len(places), number, line[start : start + _LINE_WIDTH].rstrip()))
    best = heapq.nlargest(_LINES_PER_HIT, matches, key=lambda match: match[0])
    return sorted((number, line) for _, number, line in best)

"""The numbers that describe each exchange, call or output, span and bundle of a table.

They are computed a column at a time, which keeps most of the work inside the interpreter's loops.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, repeat
from math import sqrt
from operator import add, itemgetter, sub, truediv
from typing import Literal

from jev_prune.model.conversation import Call
from jev_prune.pruning.ratings import Exchange
from jev_prune.scorers.local import history, reading, talk, words
from jev_prune.scorers.local.table import Bundles, Table

Columns = dict[str, Sequence[float]]
Sort = Literal["names", "lines", "said"]
"""Of bundles: names and lines that only output has shown, and what the agent wrote in a call."""
SORTS: tuple[Sort, ...] = ("names", "lines", "said")

_FAR = 15
"""Calls. A fact that was copied over a longer distance shows how far back this agent reaches."""
_MASK = (1 << talk.FIELD) - 1


class Features:
    def __init__(self, table: Table) -> None:
        self._table = table
        last = len(table.exchanges) - 1
        self._ages = [last - part // 2 for part in table.part_of]
        self._reaching: set[int] = set()
        self.spans = self._of_spans()
        self.parts = self._of_parts()
        self.exchanges = self._of_exchanges()

    def bundles(self, sort: Sort) -> Bundles:
        table = self._table
        return {"names": table.shown_names, "lines": table.shown_lines, "said": table.said}[sort]

    def of_bundles(self, sort: Sort) -> Columns:
        """A bundle also has the features of its newest span, and of its part and exchange."""
        holders, facts = self.bundles(sort)
        texts = list(map(b"".join, facts))
        lengths = list(map(len, texts))
        recent = self.spans["recent"].__getitem__
        columns: Columns = {
            "holders": list(map(len, holders)),
            "first_age": list(map(self._ages.__getitem__, map(itemgetter(0), holders))),
            "most_recent": list(map(max, map(map, repeat(recent), holders))),
            "length": _per(lengths, map(len, facts)),
            "spaces": _per(map(bytes.count, texts, repeat(b" ")), lengths),
        }
        if sort == "said":
            columns |= _columns(_SAID, self._of_said())
        return {f"{sort}_{name}": column for name, column in columns.items()}

    def _of_said(self) -> Iterator[tuple[float, ...]]:
        table, ages, part_of = self._table, self._ages, self._table.part_of
        replaced = [_replaced(exchange) for exchange in table.exchanges]
        for number, (rows, facts) in enumerate(zip(*table.said, strict=True)):
            calls = sorted({ages[row] for row in rows if part_of[row] % 2 == 0})
            outputs = [ages[row] for row in rows if part_of[row] % 2]
            gone = replaced[-1 - calls[0]]
            yield (
                number < table.said_names,
                len(calls),
                calls[0],
                sum([10 / (10 + age) for age in calls]),
                calls[-1] - calls[0],
                len(outputs),
                outputs[-1] if outputs else history.NEVER,
                part_of[rows[0]] % 2,
                len(gone.intersection(facts)) / len(facts),
            )

    def _of_spans(self) -> Columns:
        table = self._table
        spans = _columns(reading.SHAPE, table.shape)
        sizes = spans["size"]
        weights = table.talk.weights(table.spread, len(sizes))
        sums = list(map(sum, map(map, repeat(weights.__getitem__), table.words)))
        counts = _counts(table.words)
        roots = [sqrt(size + 50) for size in sizes]
        for number, name in enumerate(talk.FIELDS):
            shift = number * talk.FIELD
            whole = counts if name in ("rare", "said_words") else roots
            spans[name] = _per([each >> shift & _MASK for each in sums], whole)
        names, lines = _counts(table.names), _counts(table.lines)
        spans["name_density"] = _per(names, sizes)
        spans["line_density"] = _per(lines, sizes)
        said_names, spans["heat"] = self._echoes(slice(table.said_names))
        spans["said_lines"], spans["line_heat"] = self._echoes(slice(table.said_names, None))
        spans["said_names"] = _per(said_names, names)
        copies = [0] * len(sizes)
        for rows, facts in zip(*table.shown_lines, strict=True):
            if len(rows) > 1:
                for row in rows:
                    copies[row] += len(facts) * (len(rows) - 1)
        spans["line_copies"] = _per(copies, lines)
        for name in ("heat", "recent"):
            spans[f"{name}_around"] = self._around(spans[name])
        return spans

    def _echoes(self, among: slice) -> tuple[list[float], list[float]]:
        """For each span, how many of its facts another call has written, and how lately."""
        table, ages, part_of = self._table, self._ages, self._table.part_of
        counts, heats = [0.0] * len(ages), [0.0] * len(ages)
        for rows, facts in zip(table.said.holders[among], table.said.facts[among], strict=True):
            if len(rows) == 1:
                continue
            calls = [row for row in rows if part_of[row] % 2 == 0]
            heat = len(facts) / (3 + ages[calls[-1]]) / sqrt(len(rows))
            before = rows[0]
            for row in rows:
                if len(calls) > 1 or row != calls[0]:
                    counts[row] += len(facts)
                    heats[row] += heat
                if ages[before] - ages[row] > _FAR and part_of[row] % 2 == 0:
                    self._reaching.add(ages[row])
                before = row
        return counts, heats

    def _around(self, column: Sequence[float]) -> list[float]:
        """The mean of each span and of three on either side of it."""
        means: list[float] = []
        for rows in self._table.parts:
            own = column[rows.start : rows.stop]
            if len(own) <= 4:
                means += repeat(sum(own) / len(own), len(own))
            else:
                sums = [0, 0, 0, 0, *accumulate(own)]
                sums += repeat(sums[-1], 3)
                widths = [4, 5, 6, *repeat(7, len(own))][: len(own)]
                means += map(truediv, map(sub, sums[7:], sums), map(min, widths, widths[::-1]))
        return means

    def _of_parts(self) -> Columns:
        table = self._table
        parts: Columns = {
            "is_output": [0, 1] * len(table.exchanges),
            "length": [table.ranges[rows[-1]][1] for rows in table.parts],
        }
        for name in ("recent", "heat", "line_heat", "line_copies"):
            column = self.spans[name]
            parts[f"mean_{name}"] = [sum(column[r.start : r.stop]) / len(r) for r in table.parts]
        means = map(parts["mean_recent"].__getitem__, table.part_of)
        self.spans["recent_share"] = _per(self.spans["recent"], map(add, means, repeat(0.01)))
        return parts

    def _of_exchanges(self) -> Columns:
        table, files = self._table, self._table.history.files
        exchanges = _columns(history.FEATURES, map(table.history.features, range(len(files))))
        calls = [rows.start for rows in table.parts[::2]]
        for name in ("recent", "lasting"):
            exchanges[f"call_{name}"] = list(map(self.spans[name].__getitem__, calls))
        known: Counter[history.File] = Counter()
        for rows, facts in zip(*table.shown_lines, strict=True):
            known[files[table.part_of[rows[-1]] // 2]] += len(facts)
        exchanges["file_lines"] = [known[file] for file in files]
        exchanges["file_rate"] = [file.heat / (known[file] + 20) for file in files]
        exchanges["reach"] = [sum(0.985**age for age in sorted(self._reaching))] * len(files)
        return exchanges


_SAID = (
    "is_name",
    "calls",
    "call_age",
    "call_heat",
    "call_range",
    "outputs",
    "output_age",
    "is_from_output",
    "replaced",
)


def _replaced(exchange: Exchange) -> set[bytes]:
    """The lines that an edit took out of its file."""
    if exchange.action.kind != "edit":
        return set()
    old, new = (words.lines_of(words.encoded("\n".join(side))) for side in _sides(exchange.call))
    return old - new


def _sides(call: Call) -> tuple[list[str], list[str]]:
    old: list[str] = []
    new: list[str] = []
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    several = arguments.get("edits")
    for edit in several if isinstance(several, list) else [arguments]:
        for key, value in edit.items() if isinstance(edit, dict) else ():
            if isinstance(value, str) and str(key).startswith(("old", "new")):
                (old if key.startswith("old") else new).append(value)
    for patch in (text for text in call.strings() if "*** Begin Patch" in text):
        for line in patch.split("\n"):
            (old if line.startswith("-") else new).append(line)
    return old, new


def _columns(names: Sequence[str], rows: Iterable[tuple[float, ...]]) -> Columns:
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return dict(zip(names, columns, strict=True))


def _per(amounts: Iterable[float], wholes: Iterable[float]) -> list[float]:
    return list(map(truediv, amounts, wholes))


def _counts(sets: list[tuple[bytes, ...]]) -> list[float]:
    return [len(each) + 0.25 for each in sets]

"""Every span of a conversation, with the facts that it holds and the numbers that describe it.

Features are computed a column at a time, which keeps most of the work inside the interpreter's
own loops.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, repeat
from math import log, sqrt
from operator import add, sub, truediv

from jev_prune.model.conversation import Conversation, Range
from jev_prune.pruning.spans import split
from jev_prune.scorers import Exchange
from jev_prune.scorers.local import history, words
from jev_prune.scorers.local.talk import FIELD, Talk

Column = Sequence[float]

_SIGNS = {"colons": b":", "brackets": b"(", "slashes": b"/", "comments": b"//", "pluses": b"+"}
_NO_SIGN = bytes(set(range(256)).difference(b"\n\t:(/+"))
_MASK = (1 << FIELD) - 1


class Table:
    """One row for each span of each output, pinned ones included."""

    def __init__(self, conversation: Conversation, exchanges: Sequence[Exchange]) -> None:
        self.exchanges = exchanges
        self.history = history.History(exchanges)
        self.ranges: list[Range] = []
        self.rows: list[range] = []
        """Of each exchange."""
        self._texts: list[bytes] = []
        self._all_lines: list[set[bytes]] = []
        for exchange in exchanges:
            self._add(exchange)
        self._talk = talk = Talk(conversation)
        self._words = list(map(words.words_of, self._texts))
        self._spread = Counter(chain.from_iterable(self._words))
        names = words.names_among(self._spread)
        self._said = names & talk.age.keys()
        self._unsaid = names - self._said
        self._all_names = list(map(names.intersection, self._words))
        self.names = [names - self._said for names in self._all_names]
        """Of each span: the names that only tool output has shown."""
        self.lines = [lines - talk.lines for lines in self._all_lines]
        """The same for its lines."""

    def _add(self, exchange: Exchange) -> None:
        text, action = exchange.output.text, exchange.action
        ranges = split(text)
        self.rows.append(range(len(self.ranges), len(self.ranges) + len(ranges)))
        self.ranges += ranges
        texts = [words.encoded(text[start:end]) for start, end in ranges]
        self._texts += texts
        searched = action.kind == "search" or "rg " in action.command or "grep " in action.command
        self._all_lines += map(
            words.lines_of, map(words.without_places, texts) if searched else texts
        )

    def features(self) -> tuple[dict[str, Column], dict[str, Column]]:
        """The columns that describe outputs, and those that describe spans."""
        spans = self._shape() | self._relevance()
        numbers = range(len(self.rows))
        outputs: dict[str, Column] = dict(
            zip(
                history.FEATURES,
                zip(*map(self.history.features, numbers), strict=True),
                strict=False,
            )
        )
        total = sum(outputs["length"]) + 1
        outputs["newer_output"] = [1 - upto / total for upto in accumulate(outputs["length"])]
        for name in ("heat", "said_names", "recent", "lasting", "name_density", "line_spread"):
            sums = [0, *accumulate(spans[name])]
            outputs[f"mean_{name}"] = [(sums[r.stop] - sums[r.start]) / len(r) for r in self.rows]
            if name in ("heat", "said_names", "lasting", "line_spread"):
                padded = [0, 0, 0, *sums, *repeat(sums[-1], 3)]
                spans[f"{name}_around"] = list(map(sub, padded[7:], padded))
        return outputs, spans

    def _shape(self) -> dict[str, Column]:
        texts = self._texts
        sizes = [len(text) + 1 for text in texts]
        signs = [text.translate(None, _NO_SIGN) for text in texts]
        heights = [each.count(b"\n") + 1 for each in signs]
        ends = chain.from_iterable(repeat(self.ranges[r[-1]][1], len(r)) for r in self.rows)
        line_spread = Counter(chain.from_iterable(self.lines))
        return {
            "size": sizes,
            "before": [start for start, _ in self.ranges],
            "after": [last - end for last, (_, end) in zip(ends, self.ranges, strict=True)],
            "width": _per(sizes, heights),
            "indent": _per(
                [t.count(b"  ") + s.count(b"\t") for t, s in zip(texts, signs, strict=True)],
                heights,
            ),
            "word_density": _per(map(len, self._words), sizes),
            "name_density": _per(map(len, self.names), sizes),
            "line_density": _per(map(len, self.lines), sizes),
            "said_lines": list(map(sub, map(len, self._all_lines), map(len, self.lines))),
            "line_spread": _per(_sums(line_spread, self.lines), _counts(self.lines)),
            **{n: _per(map(bytes.count, signs, repeat(s)), heights) for n, s in _SIGNS.items()},
        }

    def _relevance(self) -> dict[str, Column]:
        spread, age = self._spread, self._talk.age
        by_word = self._talk.closeness(spread, len(self.ranges))
        by_name = {n: by_word[n] | int(16 * log(spread[n])) << 2 * FIELD for n in self._unsaid}
        for word in age.keys() & spread.keys():
            by_word[word] |= 1 << 2 * FIELD
        by_said = {}
        for name in self._said:
            warmth = int(3000 / (3 + age[name]) / sqrt(spread[name]))
            by_said[name] = warmth | 1000 // spread[name] << FIELD | 1 << 2 * FIELD
        recent, lasting, known = _three_sums(by_word, self._words)
        name_recent, name_lasting, name_spread = _three_sums(by_name, self.names)
        heat, rarity, said = _three_sums(by_said, map(self._said.intersection, self._all_names))
        roots = [sqrt(len(text) + 50) for text in self._texts]
        names = _counts(self.names)
        return {
            "recent": _per(recent, roots),
            "lasting": _per(lasting, roots),
            "said_words": _per(known, _counts(self._words)),
            "name_recent": _per(name_recent, names),
            "name_lasting": _per(name_lasting, names),
            "name_spread": _per(name_spread, names),
            "heat": heat,
            "said_rarity": rarity,
            "said_names": _per(said, map(add, said, names)),
        }


def _per(amounts: Iterable[float], wholes: Iterable[float]) -> list[float]:
    return list(map(truediv, amounts, wholes))


def _counts(sets: list[set[bytes]]) -> list[float]:
    return [len(each) + 0.25 for each in sets]


def _sums(weights: Mapping[bytes, int], sets: Iterable[set[bytes]]) -> list[int]:
    return list(map(sum, map(map, repeat(weights.__getitem__), sets)))


def _three_sums(weights: Mapping[bytes, int], sets: Iterable[set[bytes]]) -> list[list[int]]:
    """Three sums in one pass over each set, of weights that stand side by side in one number."""
    sums = _sums(weights, sets)
    return [[each >> shift & _MASK for each in sums] for shift in (0, FIELD, 2 * FIELD)]

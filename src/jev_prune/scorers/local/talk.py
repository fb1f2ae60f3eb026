"""What the user and the agent have been writing about, and how much each word has to do with it.

Weights are whole numbers, so that a sum over a set does not depend on the order of the set.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from itertools import repeat
from math import log, log1p, sqrt

FIELD = 24
"""Bits for each of the weights that share one number, so that one pass sums them all."""
FIELDS = ("rare", "said_words", "recent", "lasting")

_RECENT_CALLS = 25
_HEAVIEST = 5000


class Talk:
    def __init__(self, said: Iterable[tuple[int, Set[bytes]]]) -> None:
        """`said` gives the words of each message and call, with the number of calls since."""
        self._age: dict[bytes, int] = {}
        self._mentions: Counter[bytes] = Counter()
        self._recent: dict[bytes, float] = defaultdict(float)
        for age, words in sorted(said, key=lambda each: -each[0]):
            self._age.update(zip(words, repeat(age), strict=False))
            self._mentions.update(words)
            if age < _RECENT_CALLS:
                # One word of a search pattern says more than one word of a whole new file.
                weight, recent = 0.85**age / sqrt(len(words) + 5), self._recent
                for word in words:
                    recent[word] += weight

    def weights(self, spread: Mapping[bytes, int], spans: int) -> dict[bytes, int]:
        """Each word's `FIELDS`. `spread` gives the number of spans that it stands in."""
        weights = {word: 100 // count for word, count in spread.items()}
        age, mentions, recent = self._age, self._mentions, self._recent
        for word in age.keys() & spread.keys():
            rarity = log(1 + spans / (spread[word] + 1)) ** 2
            lasting = int(10 * rarity * log1p(mentions[word] / (1 + age[word] / 20)))
            lately = min(int(100 * rarity * recent[word]), _HEAVIEST) if word in recent else 0
            weights[word] |= 1 << FIELD | lately << 2 * FIELD | lasting << 3 * FIELD
        return weights

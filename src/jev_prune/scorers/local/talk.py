"""What the user and the agent have been talking about, and how close each word is to that.

This is the strongest sign of what is needed next, far stronger than an output's age. Weights are
whole numbers, so that a sum over a set does not depend on the order of the set.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain, repeat
from math import log, log1p, sqrt

from jev_prune.model.conversation import Call, Conversation, Text
from jev_prune.scorers.local.words import encoded, lines_of, stems_of, words_of

FIELD = 20
"""Bits for each of the weights that share one number, so that one pass sums them all."""

_RECENT_CALLS = 20
_HEAVIEST = 1000


class Talk:
    """The messages and tool calls of a conversation. None of it is ever cut."""

    def __init__(self, conversation: Conversation) -> None:
        self.age: dict[bytes, int] = {}
        """For each word, the number of calls since it was last written."""
        self._recent: dict[bytes, float] = defaultdict(float)
        texts, heard = [], []
        age = sum(isinstance(item, Call) for item in conversation.items)
        for item in conversation.items:
            if isinstance(item, Call):
                age -= 1
                texts.append(encoded("\n".join(item.strings())))
            elif isinstance(item, Text) and item.kind != "system":
                texts.append(encoded(item.text))
            else:
                continue
            heard.append(words := words_of(texts[-1]))
            self.age.update(zip(words, repeat(age), strict=False))
            if age < _RECENT_CALLS:
                # One word of a search pattern says more than one word of a whole new file.
                weight, recent = 0.85**age / sqrt(len(words) + 5), self._recent
                for word in words:
                    recent[word] += weight
        self._mentions = Counter(chain.from_iterable(heard))
        self.lines = lines_of(b"\n".join(texts))

    def closeness(self, spread: Mapping[bytes, int], spans: int) -> dict[bytes, int]:
        """How close each word is to the recent talk and, in a second field, to all of it.

        Words are close if they share a stem, the more so the rarer it is. `spread` gives the
        number of spans that each word stands in.
        """
        recent: dict[bytes, float] = defaultdict(float)
        lasting: dict[bytes, float] = defaultdict(float)
        said = sorted(self._mentions)
        for word, stems in zip(said, stems_of(said), strict=True):
            lately, often = (
                self._recent.get(word, 0),
                self._mentions[word] / (1 + self.age[word] / 20),
            )
            for stem in stems:
                recent[stem] += lately
                lasting[stem] += often

        shown = [word for word in spread if len(word) > 3 and not word.isdigit()]
        bearers: dict[bytes, list[bytes]] = {stem: [] for stem in lasting}
        for word, stems in zip(shown, stems_of(shown), strict=True):
            for stem in stems:
                if stem in bearers:
                    bearers[stem].append(word)

        close = dict.fromkeys(spread, 0)
        for stem, words in bearers.items():
            if words:
                rarity = log(1 + spans / sum(map(spread.__getitem__, words))) ** 2
                now = min(int(50 * rarity * recent[stem]), _HEAVIEST)
                ever = min(int(5 * rarity * log1p(lasting[stem])), _HEAVIEST)
                both = now | ever << FIELD
                for word in words:
                    close[word] += both
        return close

"""Every span of a conversation's calls and outputs, and the facts that they hold."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from jev_prune.model.conversation import Conversation, Range, Text
from jev_prune.pruning import ledger
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.voices import voice_of
from jev_prune.scorers.local import reading, words
from jev_prune.scorers.local.history import History
from jev_prune.scorers.local.talk import Talk

_QUOTED = re.compile(rb"^<((?:user|host)-\w+)>\n(.*?)^</\1>", re.MULTILINE | re.DOTALL)


class Bundles(NamedTuple):
    """Facts that stand in exactly the same spans are rated, kept and lost together."""

    holders: list[tuple[int, ...]]
    """Of each bundle, the rows that hold it, oldest first."""
    facts: list[list[bytes]]


class Table:
    """One row for each span of each call and output, in order, pinned ones included."""

    def __init__(
        self, exchanges: Sequence[Exchange], texts: Sequence[tuple[int, Text]], focus: str = ""
    ) -> None:
        """`focus` counts as the user's latest words."""
        self.exchanges = exchanges
        self.history = History(exchanges, texts)
        self.ranges: list[Range] = []
        self.words: list[tuple[bytes, ...]] = []
        self.lines: list[tuple[bytes, ...]] = []
        self.shape: list[tuple[float, ...]] = []
        self.parts: list[range] = []
        """The rows of the first call, of its output, of the second call, and so on."""

        calls = [_read("\n".join(each.call.strings()), False, set()) for each in exchanges]
        messages = [(at, text, words.encoded(text.text[: reading.LONG])) for at, text in texts]
        heard = [(self.history.age_at(at), words.words_of(data)) for at, _, data in messages]
        heard.append((0, words.words_of(words.encoded(focus))))
        ages = reversed(range(len(calls)))
        written = [(age, set[bytes]().union(*c.words)) for age, c in zip(ages, calls, strict=True)]
        self.talk = Talk([*heard, *written])
        lately = set[bytes]().union(*(said for age, said in (*heard, *written) if age < 10))
        for exchange, call in zip(exchanges, calls, strict=True):
            self._add(call)
            self._add(_read(exchange.output.text, _is_search(exchange), lately))

        self.part_of = list(
            chain.from_iterable(repeat(part, len(rows)) for part, rows in enumerate(self.parts))
        )
        """Of each row. An even part is a call, and half of a part is its exchange's number."""
        self.spread = Counter(chain.from_iterable(self.words))
        """For each word, the number of spans that it stands in."""
        # The user's words never leave, so nothing that they hold can be lost.
        users = b"\n".join(_lasting(text, data) for _, text, data in messages)
        names = words.names_among(self.spread) - words.words_of(users)
        self.names = list(map(tuple, map(names.intersection, self.words)))
        in_calls = {row for rows in self.parts[::2] for row in rows}
        said_names, self.shown_names = _bundled(self.names, set(), in_calls)
        said_lines, self.shown_lines = _bundled(self.lines, words.lines_of(users), in_calls)
        self.said = Bundles(
            said_names.holders + said_lines.holders, said_names.facts + said_lines.facts
        )
        """What the agent wrote in a call. `shown_names` and `shown_lines` are in outputs only."""
        self.said_names = len(said_names.holders)
        """So many of the first of `said` are names."""

    def rows_of_call(self, number: int) -> range:
        return self.parts[2 * number]

    def rows_of_output(self, number: int) -> range:
        return self.parts[2 * number + 1]

    def _add(self, read: reading.Reading) -> None:
        self.parts.append(range(len(self.ranges), len(self.ranges) + len(read.ranges)))
        self.ranges += read.ranges
        self.words += read.words
        self.lines += read.lines
        self.shape += read.shape


def texts_of(conversation: Conversation) -> list[tuple[int, Text]]:
    """The user's and the agent's messages, each with its position."""
    items = enumerate(conversation.items)
    return [(at, item) for at, item in items if isinstance(item, Text) and item.kind != "system"]


def _lasting(message: Text, data: bytes) -> bytes:
    """Of a record, the next fold renews all but what it quotes from the user's side."""
    if message.kind != "user":
        return b""
    if ledger.id_in(message.text):
        return b"\n".join(found[2] for found in _QUOTED.finditer(data))
    return b"" if voice_of(message) == "reminder" else data


def _is_search(exchange: Exchange) -> bool:
    action = exchange.action
    return action.kind == "search" or "rg " in action.command or "grep " in action.command


def _read(text: str, is_search: bool, wanted: set[bytes]) -> reading.Reading:
    if len(text) > reading.LONG:
        return reading.skim(text, is_search, wanted)
    return reading.read(text, is_search)


def _bundled(
    facts_by_row: Sequence[tuple[bytes, ...]], safe: set[bytes], in_calls: set[int]
) -> Iterator[Bundles]:
    """The bundles that some call holds, and then the others."""
    holders: dict[bytes, list[int]] = defaultdict(list)
    for row, facts in enumerate(facts_by_row):
        for fact in facts:
            holders[fact].append(row)
    for fact in safe:
        holders.pop(fact, None)
    alike: dict[tuple[int, ...], list[bytes]] = defaultdict(list)
    for fact, rows in holders.items():
        alike[tuple(rows)].append(fact)
    said: list[tuple[int, ...]] = []
    shown: list[tuple[int, ...]] = []
    # Sets have another order in every process, and results must not.
    for bundle in sorted(alike):
        (shown if in_calls.isdisjoint(bundle) else said).append(bundle)
    for bundles in (said, shown):
        yield Bundles(bundles, list(map(alike.__getitem__, bundles)))

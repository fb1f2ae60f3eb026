"""What happened to each exchange's file or command, before it and since."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import sqrt
from typing import get_args

from jev_prune.model.conversation import Text
from jev_prune.pruning.actions import Kind
from jev_prune.pruning.ratings import Exchange

NEVER = 9999

FEATURES = (
    "kind",
    "age",
    "tokens_since",
    "turns_since",
    "paths",
    "partial",
    "tool_heat",
    "before_last_edit",
    "last_edit",
    "last_turn",
    "read_later",
    "edited_later",
    "file_type",
    "file_heat",
    "file_age",
    "file_said",
    "file_shown",
    "edit_heat",
    "folder_edits",
    "since_named",
    "since_read",
    "since_edited",
    "reads",
    "edits",
)
"""Ages and distances are in calls. A heat is a count in which older calls weigh less."""

_KINDS = ("edit", "test", "list", "web", "other", "run", "agent", "diff", "search", "read")
assert set(_KINDS) == set(get_args(Kind))
_PROSE = ("md", "mdx", "txt", "rst", "adoc")
_DATA = ("json", "jsonl", "yaml", "yml", "toml", "xml", "lock", "csv", "log")
_TEST = re.compile(r"test|spec")
# Names that many folders hold, so that only the folder tells such files apart.
_COMMON = frozenset(["index", "main", "mod", "lib", "types", "__init__", "page", "route", "README"])
_LATEST = 12
_SEARCHED = 6000
"""Files' names are looked for in so many characters of so many messages and outputs."""


@dataclass(slots=True, eq=False)
class File:
    """The calls that dealt with one file or folder, by their ages."""

    name: str = ""
    folder: str = ""
    heat: float = 0
    edit_heat: float = 0
    first_named: int = NEVER
    named: int = NEVER
    read: int = NEVER
    edited: int = NEVER
    reads: int = 0
    edits: int = 0
    features: tuple[float, ...] = field(default=())


class History:
    def __init__(self, exchanges: Sequence[Exchange], texts: Sequence[tuple[int, Text]]) -> None:
        """`texts` are the messages, each with its position."""
        self._exchanges = exchanges
        self._turns = [position for position, text in texts if text.kind == "user"]
        self._by_path: dict[str, File] = {}
        self._by_name: dict[str, File] = {}
        self._folder_edits: dict[str, float] = defaultdict(float)
        self._tool_heat: dict[str, float] = defaultdict(float)
        self._last_edit = NEVER
        for number, exchange in enumerate(exchanges):
            self._note(exchange, len(exchanges) - 1 - number)
        self._positions = [exchange.position for exchange in exchanges]
        self._sizes = list(accumulate(exchange.tokens for exchange in exchanges))
        self._said = [(self.age_at(at), text.text[:_SEARCHED]) for at, text in texts[-_LATEST:]]
        newest_first = reversed(exchanges[-_LATEST:])
        self._shown = list(enumerate(each.output.text[:_SEARCHED] for each in newest_first))
        no_file = File()
        self.files = [
            max(map(self._file, e.action.reads or e.action.paths), key=_heat, default=no_file)
            for e in exchanges
        ]
        """The file that each exchange is most likely about."""

    def age_at(self, position: int) -> int:
        return len(self._positions) - bisect_right(self._positions, position)

    def _note(self, exchange: Exchange, age: int) -> None:
        action = exchange.action
        self._tool_heat[exchange.call.name] += 0.95**age
        heat = 3 / (3 + age) / sqrt(len(action.paths) or 1)
        for file in map(self._file, action.paths):
            file.first_named = age if file.first_named == NEVER else file.first_named
            file.named = age
            file.heat += heat
        for file in map(self._file, action.reads):
            file.read = age
            file.reads += 1
        for file in map(self._file, action.edits):
            file.edited = self._last_edit = age
            file.edits += 1
            file.edit_heat += heat
            self._folder_edits[file.folder] += heat

    def _file(self, path: str) -> File:
        """One file goes by relative and absolute paths, so it is known by its name."""
        if path not in self._by_path:
            above, _, name = path.replace("\\", "/").rstrip("/").rpartition("/")
            folder = above.rpartition("/")[2]
            key = f"{folder}/{name}" if name.partition(".")[0] in _COMMON else name
            self._by_path[path] = self._by_name.setdefault(key, File(name, folder))
        return self._by_path[path]

    def features(self, number: int) -> tuple[float, ...]:
        exchange, file = self._exchanges[number], self.files[number]
        age = len(self._exchanges) - 1 - number
        action, arguments = exchange.action, exchange.call.arguments
        is_limited = isinstance(arguments, dict) and ("offset" in arguments or "limit" in arguments)
        file.features = file.features or self._of_file(file)
        return (
            _KINDS.index(action.kind),
            age,
            self._sizes[-1] - self._sizes[number],
            len(self._turns) - bisect_right(self._turns, exchange.position),
            len(action.paths),
            is_limited or "sed -n" in action.command,
            self._tool_heat[exchange.call.name],
            _later_by(self._last_edit, age),
            self._last_edit,
            self.age_at(self._turns[-1]) if self._turns else NEVER,
            _later_by(file.read, age),
            _later_by(file.edited, age),
            *file.features,
        )

    def _of_file(self, file: File) -> tuple[float, ...]:
        return (
            _type_of(file.name),
            file.heat,
            file.first_named,
            _mentions(file.name, self._said),
            _mentions(file.name, self._shown),
            file.edit_heat,
            self._folder_edits.get(file.folder, 0) if file.name else 0,
            file.named,
            file.read,
            file.edited,
            file.reads,
            file.edits,
        )


def _heat(file: File) -> float:
    return file.heat


def _later_by(event: int, age: int) -> int:
    return -NEVER if event == NEVER else age - event


def _mentions(name: str, texts: Sequence[tuple[int, str]]) -> float:
    return sum([3 / (3 + age) for age, text in texts if name in text]) if "." in name else 0


def _type_of(name: str) -> int:
    """No file, data, prose, source code, tests."""
    _, dot, suffix = name.lower().rpartition(".")
    if not dot:
        return 0
    if suffix in _DATA:
        return 1
    if suffix in _PROSE:
        return 2
    return 4 if _TEST.search(name.lower()) else 3

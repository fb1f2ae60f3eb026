"""What happened to each output's file or command, before it and since."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import get_args

from jev_prune.pruning.actions import Kind
from jev_prune.scorers import Exchange

NEVER = 9999
_LATEST_EDITS = 5

FEATURES = (
    "kind",
    "age",
    "length",
    "paths",
    "partial",
    "file_type",
    "file_heat",
    "family_heat",
    "folder_heat",
    "since_named",
    "since_read",
    "since_edited",
    "reads",
    "edits",
    "edits_since",
    "before_last_edit",
    "run_again",
)

_KINDS = ("edit", "test", "list", "web", "other", "run", "agent", "diff", "search", "read")
assert set(_KINDS) == set(get_args(Kind))
_PROSE = ("md", "mdx", "txt", "rst", "adoc")
_DATA = ("json", "jsonl", "yaml", "yml", "toml", "xml", "lock", "csv", "log")
_TEST = re.compile(r"^test_|_(test|spec)$|Tests?$")
# Names that many folders hold, so that only the folder tells such files apart.
_COMMON = frozenset(["index", "main", "mod", "lib", "types", "__init__", "page", "route", "README"])


@dataclass(slots=True)
class File:
    """The calls that dealt with one file or folder, by their numbers."""

    name: str = ""
    family: str = ""
    """Shared by a file and its tests."""
    folder: str = ""
    heat: float = 0
    named: int = -NEVER
    reads: list[int] = field(default_factory=list)
    edits: list[int] = field(default_factory=list)


class History:
    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges = exchanges
        self._by_path: dict[str, File] = {}
        self._by_name: dict[str, File] = {}
        self._family_heat: dict[str, float] = defaultdict(float)
        self._folder_heat: dict[str, float] = defaultdict(float)
        self._last_run: dict[str, int] = {}
        self._last_edit = -NEVER
        for number, exchange in enumerate(exchanges):
            action = exchange.action
            self._last_run[action.command] = number
            for path in action.paths:
                file = self._file(path)
                heat = 3 / (2 + len(exchanges) - number) / sqrt(len(action.paths))
                file.named = number
                file.heat += heat
                self._family_heat[file.family] += heat
                self._folder_heat[file.folder] += heat
            for path in action.reads:
                self._file(path).reads.append(number)
            for path in action.edits:
                self._file(path).edits.append(number)
                self._last_edit = number

    def _file(self, path: str) -> File:
        """One file goes by relative and absolute paths, so it is known by its name."""
        if path not in self._by_path:
            above, _, name = path.replace("\\", "/").rstrip("/").rpartition("/")
            folder, stem = above.rpartition("/")[2], name.partition(".")[0]
            key = f"{folder}/{name}" if stem in _COMMON else name
            new = File(name, _TEST.sub("", stem), folder)
            self._by_path[path] = self._by_name.setdefault(key, new)
        return self._by_path[path]

    def run_again(self, number: int) -> bool:
        command = self._exchanges[number].action.command
        return bool(command) and self._last_run[command] > number

    def edited_since(self, number: int) -> bool:
        """Whether a later call changed a file that this one printed, going by whole paths."""
        return any(
            _same_file(path, edited)
            for path in self._exchanges[number].action.reads
            for edit in self._file(path).edits[-_LATEST_EDITS:]
            if edit > number and not self._exchanges[edit].output.is_error
            for edited in self._exchanges[edit].action.edits
        )

    def features(self, number: int) -> tuple[float, ...]:
        exchange, last = self._exchanges[number], len(self._exchanges) - 1
        action, arguments = exchange.action, exchange.call.arguments
        paths = action.reads or action.paths
        file = max(map(self._file, paths), key=lambda file: file.heat) if paths else File()
        limited = isinstance(arguments, dict) and ("offset" in arguments or "limit" in arguments)
        return (
            _KINDS.index(action.kind),
            last - number,
            len(exchange.output.text),
            len(paths),
            limited or "sed -n" in action.command,
            _type_of(file.name),
            file.heat,
            self._family_heat[file.family] if paths else 0,
            self._folder_heat[file.folder] if paths else 0,
            min(last - file.named, NEVER),
            last - file.reads[-1] if file.reads else NEVER,
            last - file.edits[-1] if file.edits else NEVER,
            len(file.reads),
            len(file.edits),
            len(file.edits) - bisect_right(file.edits, number),
            max(self._last_edit - number, -NEVER),
            self.run_again(number),
        )


def _same_file(one: str, other: str) -> bool:
    shorter, longer = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
    return f"/{longer}".endswith(f"/{shorter}")


def _type_of(name: str) -> int:
    """No file, data, prose, source code, tests."""
    _, dot, suffix = name.lower().rpartition(".")
    if not dot:
        return 0
    if suffix in _DATA or suffix in _PROSE:
        return 1 + (suffix in _PROSE)
    return 3 + ("test" in name.lower() or "spec" in name.lower())

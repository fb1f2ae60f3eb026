"""Where state lives, and the user's settings: one TOML file, with environment overrides."""

import os
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError

WHEN_FULL = ("ask", "prune", "prune-then-compact", "off")
SCORERS = ("local", "jev")

PROJECT_FILE = ".jev-prune.toml"
PROJECT_KEYS = ("keep_output", "pin_tools", "pin_paths")
"""A cloned repository is not trusted with anything that sends, stores or loads."""

_LARGEST_FILE = 64 * 2**10


@dataclass(frozen=True, slots=True)
class Settings:
    when_full: str = "ask"
    """The standing answer to a full context."""
    prune_early: bool = False
    """Whether to prune before the context is full, when that makes the session cheaper."""
    fold: bool = True
    """Whether a live prune may drop old thinking and fold old steps, besides shortening output."""
    keep_output: float = 0.25
    """The share of tool output that a prune keeps when no budget is given."""
    scorer: str = "local"
    weights: str = ""
    """A file from `jev-prune train`, in place of the local scorer's own weights."""
    pin_tools: tuple[str, ...] = ()
    """Patterns of tool names whose output is never shortened."""
    pin_paths: tuple[str, ...] = ()
    """Patterns of paths: the output of a call that names one is never shortened."""
    store: str = field(default="", repr=False)
    """The URL of a PostgreSQL archive, in place of the SQLite file. It may hold a password."""


def home() -> Path:
    if chosen := os.environ.get("JEV_PRUNE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("jev-prune", appauthor=False)


def path() -> Path:
    return home() / "settings.toml"


@dataclass(frozen=True, slots=True)
class Loaded:
    settings: Settings
    origins: dict[str, str]
    """Where each setting that is not at its default came from: a file, or a variable."""
    fault: str
    """The first mistake in the user's own settings. Those that could be read still count."""
    remarks: list[str]
    """What was ignored in the project's file. A cloned repository cannot stop pruning."""


def load(folder: str | Path = "") -> Settings:
    """With `folder`, that project's own file counts too."""
    loaded = inspect(folder)
    if loaded.fault:
        raise InputError(loaded.fault)
    return loaded.settings


def load_leniently(folder: str | Path = "") -> tuple[Settings, str]:
    loaded = inspect(folder)
    return loaded.settings, loaded.fault


def inspect(folder: str | Path = "") -> Loaded:
    values, faults = _read(path(), _PARSERS.keys())
    origins = dict.fromkeys(values, str(path()))
    added: dict[str, Any] = {}
    remarks: list[str] = []
    if file := _project_file(folder):
        added, remarks = _read(file, PROJECT_KEYS)
    if "keep_output" in added:
        values["keep_output"], origins["keep_output"] = added.pop("keep_output"), str(file)
    for key in _PARSERS:
        variable = f"JEV_PRUNE_{key.upper()}"
        if value := os.environ.get(variable):
            try:
                values[key], origins[key] = checked(key, value, variable), variable
            except InputError as error:
                faults.append(str(error))
    for key, pins in added.items():
        values[key] = values.get(key, ()) + pins
        origins[key] = f"{origins[key]} and {file}" if key in origins else str(file)
    return Loaded(Settings(**values), origins, next(iter(faults), ""), remarks)


def _project_file(folder: str | Path) -> Path | None:
    """The nearest at or above `folder`, within its repository."""
    start = Path(folder).absolute()
    for each in (start, *start.parents) if folder else ():
        # These functions, unlike Path's, say no to a folder that cannot be read.
        if os.path.isfile(each / PROJECT_FILE):  # noqa: PTH113
            return each / PROJECT_FILE
        if os.path.exists(each / ".git"):  # noqa: PTH110
            break
    return None


def _read(file: Path, allowed: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings that can be used, and what is wrong with the others."""
    try:
        text = _text(file)
        stored = tomllib.loads(text)
    except OSError as error:
        return {}, [f"{file} cannot be read: {error.strerror}"]
    except (ValueError, RecursionError) as error:
        return {}, [f"{file} is not valid UTF-8 TOML: {error}"]
    values, faults = {}, []
    for written, value in stored.items():
        key, place = written.lower(), f"{file}, line {_line_of(written, text)}"
        if key in _PARSERS and key not in allowed:
            faults.append(f"{place}: {key} is ignored; a project may set {', '.join(allowed)}")
            continue
        try:
            values[key] = checked(key, value, place)
        except InputError as error:
            faults.append(str(error))
    return values, faults


def _line_of(key: str, text: str) -> int:
    found = re.search(rf"""^[ \t\["']*{re.escape(key)}(?![\w-])""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def save(key: str, value: Any) -> None:
    """Change one setting, keeping the rest of the file and its comments."""
    _change(key, checked(key, value))


def unset(key: str) -> None:
    """Return one setting to its default."""
    _known(key, "bad setting")
    _change(key, None)


def _change(key: str, value: Any) -> None:
    import tomlkit

    from jev_prune.files import write_atomically

    try:
        document = tomlkit.parse(_text(path()))
    except ValueError as error:
        raise InputError(f"{path()} is not valid UTF-8 TOML: {error}") from None
    spelling = next((written for written in document if written.lower() == key), key)
    if value is None:
        document.pop(spelling, None)
    else:
        document[spelling] = value
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path(), tomlkit.dumps(document).encode())


def fraction(value: Any) -> float:
    """A share, written as 0.25 or 25%."""
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError("a fraction from 0 to 1")
    return share


def _text(file: Path) -> str:
    if not file.exists():
        return ""
    if file.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it is over {_LARGEST_FILE >> 10} KiB")
    return file.read_text(encoding="utf-8-sig")


def _one_of(choices: tuple[str, ...]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choice

    return parse


def _switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _server(value: Any) -> str:
    url = str(value).strip()
    if url and not url.lower().startswith(("postgresql://", "postgres://")):
        raise ValueError("a URL such as postgresql://user@host/database")
    return url


def _patterns(value: Any) -> tuple[str, ...]:
    patterns = value.split(",") if isinstance(value, str) else value
    if not isinstance(patterns, list | tuple) or not all(isinstance(p, str) for p in patterns):
        raise ValueError("a list of patterns")
    return tuple(pattern.strip() for pattern in patterns if pattern.strip())


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "when_full": _one_of(WHEN_FULL),
    "prune_early": _switch,
    "fold": _switch,
    "keep_output": fraction,
    "scorer": _one_of(SCORERS),
    "weights": str,
    "pin_tools": _patterns,
    "pin_paths": _patterns,
    "store": _server,
}


def checked(key: str, value: Any, source: str = "bad value") -> Any:
    _known(key, source)
    try:
        return _PARSERS[key](value)
    except ValueError as expected:
        shown = "that" if key == "store" else repr(value)  # It may hold a password.
        raise InputError(f"{source}: {key} must be {expected}, not {shown}") from None


def _known(key: str, source: str) -> None:
    if key not in _PARSERS:
        raise InputError(f"{source}: unknown setting {key!r}; there are {', '.join(_PARSERS)}")

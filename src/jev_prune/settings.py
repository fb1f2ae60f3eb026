"""Where state lives, and the user's settings: one TOML file, with environment overrides."""

import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError

WHEN_FULL = ("ask", "prune", "prune-then-compact", "off")
SCORERS = ("local", "jev")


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


def load() -> Settings:
    file = path()
    try:
        stored = tomllib.loads(_text(file))
    except ValueError as error:
        raise InputError(f"{file} is not valid UTF-8 TOML: {error}") from None
    values = {key.lower(): checked(key.lower(), value, str(file)) for key, value in stored.items()}
    for key in _PARSERS:
        variable = f"JEV_PRUNE_{key.upper()}"
        if value := os.environ.get(variable):
            values[key] = checked(key, value, variable)
    return Settings(**values)


def save(key: str, value: Any) -> None:
    """Change one setting, keeping the rest of the file and its comments."""
    import tomlkit

    from jev_prune.files import write_atomically

    load()
    document = tomlkit.parse(_text(path()))
    spelling = next((written for written in document if written.lower() == key), key)
    document[spelling] = checked(key, value)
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
    return file.read_text(encoding="utf-8-sig") if file.exists() else ""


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
    "store": str,
}


def checked(key: str, value: Any, source: str = "bad value") -> Any:
    if key not in _PARSERS:
        raise InputError(f"{source}: unknown setting {key!r}; there are {', '.join(_PARSERS)}")
    try:
        return _PARSERS[key](value)
    except ValueError as expected:
        raise InputError(f"{source}: {key} must be {expected}, not {value!r}") from None

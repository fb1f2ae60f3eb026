"""What the hosts' readers share."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import usage
from jev_prune.model.conversation import Item, Text, Usage
from jev_prune.transcripts.files import JsonFile

HOSTS = "Claude Code, Codex, Pi, OpenCode, Hermes or OpenClaw"


@dataclass(slots=True)
class Stretch:
    """A session from one compaction to the next."""

    carried: list[Item] = field(default_factory=list)
    """What it starts with: the summary, and whatever the host kept or sent again."""
    fresh: list[Item] = field(default_factory=list)
    session: str = ""
    model: str = ""


@dataclass(frozen=True, slots=True)
class Found:
    """A session in a host's own storage."""

    path: Path
    time: float
    folder: str | None = None
    """Its working folder; None if only the file's first records can tell."""


@contextmanager
def malformed(message: str, advice: str = "") -> Iterator[None]:
    """Readers take records to have their host's shape; this names what broke that assumption."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{message}: a record lacks {error}{advice}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"a value has the wrong type or form ({error})"
        raise InputError(f"{message}: {cause}{advice}") from None


def counted(counts: Any, model: str, time: float) -> Usage | None:
    """A provider's `usage` object, if it tells the size of the context."""
    found = usage.of_counts(counts)
    return replace(found, model=model, time=time) if found and found.input else None


def uncounted(items: Iterable[Item]) -> list[Item]:
    """Without the provider's counts, for items whose context has since been rewritten."""
    return [item for item in items if not isinstance(item, Usage)]


def with_notes_marked(items: list[Item], openings: tuple[str, ...]) -> list[Item]:
    """Marks what a host sent in the user's role, where only its first words tell."""
    for item in items:
        if isinstance(item, Text) and item.kind == "user":
            item.is_injected = item.is_injected or item.text.lstrip().startswith(openings)
    return items


def seconds(timestamp: Any) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (TypeError, ValueError):
        return 0.0


def home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def files(root: Path, pattern: str) -> Iterator[Found]:
    for path in root.glob(pattern):
        if path.is_file():
            yield Found(path, path.stat().st_mtime)


def folder_of(found: Found) -> str:
    if found.folder is not None:
        return found.folder
    try:
        for record in islice(JsonFile(found.path), 100):
            match record:
                case {"cwd": str(folder)} | {"payload": {"cwd": str(folder)}}:
                    return folder
    except InputError:
        pass  # One unreadable file must not hide the other sessions.
    return ""

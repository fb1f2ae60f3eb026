"""Finding sessions, in the hosts' own storage or under given folders."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from jev_prune.errors import InputError
from jev_prune.transcripts import claude_code, codex, databases, loading, pi
from jev_prune.transcripts.records import HOSTS, Found, folder_of, malformed

_CANDIDATE = re.compile(r"\.(jsonl?|ndjson|db|sqlite3?)(\.(xz|gz|zst))?$", re.IGNORECASE)


def latest(folder: str | Path) -> Path:
    """The newest session in `folder`, or else in the nearest folder of its repository above it."""
    folder = Path(folder).resolve()
    repository = next((f for f in (folder, *folder.parents) if (f / ".git").exists()), folder)
    above: dict[Path, Path] = {}
    for found in _own():
        if not (name := folder_of(found)):
            continue
        worked_in = Path(os.path.realpath(name))
        if folder.is_relative_to(worked_in) and worked_in.is_relative_to(repository):
            if not _is_transcript(found.path):
                continue
            if worked_in == folder:
                return found.path
            above.setdefault(worked_in, found.path)
    if not above:
        raise InputError(f"no session of {HOSTS} was found for {folder}; give a file instead")
    return above[max(above)]


def find(paths: Iterable[str | Path] = ()) -> list[Path]:
    """Every session under `paths`; with none, all the user's own, newest first.

    Other files in a folder are passed over. A file given by name is always returned, so that
    reading it can say what is wrong with it.
    """
    paths = list(paths)
    if not paths:
        if own := [found.path for found in _own()]:
            return own
        raise InputError(f"no session of {HOSTS} was found; give a file or a folder instead")
    sessions: list[Path] = []
    for path in map(Path, paths):
        if not path.is_dir():
            sessions += _inside(path)
            continue
        before = len(sessions)
        for file in sorted(path.rglob("*")):
            if _CANDIDATE.search(file.name) and file.is_file():
                with suppress(InputError):
                    sessions += filter(_is_transcript, _inside(file))
        if len(sessions) == before:
            raise InputError(f"{path} holds no sessions")
    return list(dict.fromkeys(sessions))


def _own() -> list[Found]:
    found = [session for host in (claude_code, codex, pi) for session in host.sessions()]
    for host in loading.STORE_HOSTS:
        for store in host.stores():
            with suppress(InputError):  # One unreadable store must not hide the other hosts.
                found += _stored(store)
    return sorted(set(found), key=lambda session: (-session.time, session.path))


def _stored(store: Path) -> Iterator[Found]:
    with databases.opened(store) as connection, malformed(f"{store} is damaged"):
        yield from loading.owner(connection, store).stored(connection, store)


def _inside(file: Path) -> list[Path]:
    return [found.path for found in _stored(file)] if databases.is_database(file) else [file]


def _is_transcript(path: Path) -> bool:
    try:
        with loading.opened(path) as found:
            return not isinstance(found, loading.Source) or bool(found.conversation.items)
    except InputError:
        return False

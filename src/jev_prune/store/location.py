"""Which database is the archive: a PostgreSQL server if the user names one, else a SQLite file."""

import os
import re
import tomllib
from pathlib import Path

from jev_prune import settings
from jev_prune.errors import InputError, StoreError
from jev_prune.store.database import Database

Location = Path | str
"""A file, or the URL of a server."""

_URL = re.compile(r"postgres(ql)?://", re.IGNORECASE)
# Outside a comment, anything that might be an attempt at the setting.
_MAY_NAME_A_STORE = re.compile(
    r"^(?![ \t]*#)(?:[^\w\n]*store\b|.*(?:\bstore[\"' \t]*=|://))", re.IGNORECASE | re.MULTILINE
)


def default_path() -> Path:
    return settings.home() / "archive.sqlite"


def resolve(location: Location | None) -> Location:
    """With None, what the settings name."""
    if location is None or location == "":
        url = _configured().strip()
        return _checked(url) if url else default_path()
    if isinstance(location, str) and ("://" in location or "password=" in location):
        return _checked(location.strip())
    return Path(location).expanduser().absolute()


def connect(location: Location | None) -> Database:
    """Open a resolved location, or with None a database in memory."""
    if isinstance(location, str):
        try:
            from jev_prune.store.postgres import Postgres
        except ImportError as error:
            raise StoreError(
                f"a PostgreSQL archive needs `pip install 'jev-prune[postgres]'` ({error})"
            ) from None
        return Postgres(location)
    from jev_prune.store.sqlite import SqliteFile, SqliteInMemory

    return SqliteInMemory() if location is None else SqliteFile(location)


def _checked(url: str) -> str:
    scheme = _URL.match(url)
    if scheme is None:
        # The value is not repeated: it may hold a password.
        raise StoreError("the store must be a URL such as postgresql://user@host/database")
    return scheme[0].lower() + url[scheme.end() :]


def _configured() -> str:
    """A fault elsewhere in the settings hides no archive, but SQLite never stands in for a server.

    Markers from a stand-in would be dead on every other machine.
    """
    if url := os.environ.get("JEV_PRUNE_STORE"):
        return url
    file = settings.path()
    try:
        data = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise StoreError(f"cannot tell where the archive is: {file}: {error.strerror}") from None
    text = data.decode("utf-8-sig", "replace").replace("\0", "")  # UTF-16 is searched too.
    if not _MAY_NAME_A_STORE.search(text):
        return ""
    try:
        for key, value in tomllib.loads(text).items():
            if key.lower() == "store":
                return str(value)
    except tomllib.TOMLDecodeError:
        pass  # Loading the settings names the line.
    try:
        return settings.load().store
    except InputError as error:
        raise StoreError(f"cannot tell where the archive is: {error}") from None

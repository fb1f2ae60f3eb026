"""From a path to a conversation, whatever the path holds."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.model.conversation import Call, Conversation, Item, Text, Thinking, Usage
from jev_prune.transcripts import claude_code, codex, databases, hermes, openclaw, opencode, pi
from jev_prune.transcripts.files import JsonFile, NotJson
from jev_prune.transcripts.records import HOSTS, Stretch, malformed

FILE_HOSTS = (claude_code, codex, pi, opencode, hermes)
STORE_HOSTS = (openclaw, opencode, hermes)

_BOOKKEEPING = 1000
"""How many records may precede the first that shows which host wrote a file."""
_WHAT_IS_READ = f". jev-prune reads API message lists, and the sessions of {HOSTS}"


@dataclass(slots=True)
class Source:
    conversation: Conversation
    parsed: Any = None
    lines: bool = False
    """Whether `document` came as one message a line."""
    warning: str = ""
    """Which damaged lines were left out, if any."""

    @property
    def document(self) -> Any:
        """The JSON of a message list, a request body or explicit blocks; None for a session."""
        if self.parsed is not None and self.warning:
            raise InputError("the input is not written back, as that would lose its damaged lines")
        return self.parsed


@dataclass(slots=True)
class _Session:
    host: ModuleType
    records: Iterable[Any]
    name: str
    file: JsonFile | None = None

    def stretches(self, *, original: bool) -> Iterator[Stretch]:
        with malformed(f"{self.name} is not a well-formed {self.host.NAME} session", _WHAT_IS_READ):
            path = self.file.path if self.file else None
            for stretch in self.host.stretches(self.records, path, original):
                _check(stretch)
                yield stretch

    def conversation(self, stretch: Stretch) -> Conversation:
        # No session is written back, so each item can count as a message of its own.
        items = [
            item if isinstance(item, Usage) else replace(item, at=(at,))
            for at, item in enumerate(stretch.carried + stretch.fresh)
        ]
        models = (item.model for item in reversed(items) if isinstance(item, Usage))
        return Conversation(
            items, self.host.NAME, stretch.model or next(models, ""), stretch.session
        )


def load(path: str | Path) -> Source:
    """What the model would see next. Explicit blocks come back with the format `blocks`."""
    with opened(path) as found:
        if isinstance(found, Source):
            return found
        last = deque(found.stretches(original=False), maxlen=1)
        conversation = found.conversation(last[0] if last else Stretch())
    if not conversation.items:
        raise InputError(f"{found.name} holds no messages{_WHAT_IS_READ}")
    return Source(conversation, warning=_warning(found.file))


def read(path: str | Path) -> Conversation:
    return _transcript(load(path), path)


def stretches(path: str | Path) -> Iterator[Conversation]:
    """The context as it stood before each compaction and at the end, with original outputs."""
    with opened(path) as found:
        if isinstance(found, Source):
            yield _transcript(found, path)
        else:
            yield from (found.conversation(s) for s in found.stretches(original=True) if s.fresh)


def history(path: str | Path) -> Conversation:
    """The whole session as if it had never been compacted or pruned. Usage is as recorded."""
    with opened(path) as found:
        if isinstance(found, Source):
            return _transcript(found, path)
        whole = Stretch()
        for stretch in found.stretches(original=True):
            whole.fresh += stretch.fresh if whole.fresh else stretch.carried + stretch.fresh
            whole.session, whole.model = stretch.session, stretch.model
        return found.conversation(whole)


def parse(path: str | Path) -> Any:
    """A file's JSON; a list, if it holds several values."""
    file = JsonFile(path)
    values = list(file)
    if file.damage:
        raise file.error(f"has {file.damage}")
    return values[0] if len(values) == 1 else values


@contextmanager
def opened(path: str | Path) -> Iterator[Source | _Session]:
    """Recognises the input, reading no more of a session than that takes."""
    store, session = Path(path), ""
    if not store.exists() and "#" in str(path):
        name, _, session = str(path).rpartition("#")
        store = Path(name)
    if path == "-" or not databases.is_database(store):
        yield _recognise(JsonFile(path))
        return
    with databases.opened(store) as connection, malformed(f"{store} holds a damaged session"):
        host = owner(connection, store)
        if not session:
            newest = max(host.stored(connection, store), key=lambda f: f.time, default=None)
            session = str(newest.path).rpartition("#")[2] if newest else ""
        records = host.records(connection, session)
        if not (first := list(islice(records, 1))):
            raise InputError(f"{store} holds no session {session}".rstrip())
        yield _Session(host, chain(first, records), str(path))


def owner(connection: sqlite3.Connection, path: Path) -> ModuleType:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    for host in STORE_HOSTS:
        if tables.intersection(host.TABLES):
            return host
    raise InputError(f"{path} is a database of another kind{_WHAT_IS_READ}")


def _recognise(file: JsonFile) -> Source | _Session:
    values = iter(file)
    try:
        head = list(islice(values, 2))
    except NotJson as error:
        raise InputError(f"{error}{_WHAT_IS_READ}") from None
    listed = len(head) == 1 and isinstance(head[0], list)
    records = head[0] if listed else head
    if not listed and not _host(head):
        head += islice(values, _BOOKKEEPING)
    if host := _host(records[:_BOOKKEEPING]):
        objects = (record for record in chain(records, values) if isinstance(record, dict))
        return _Session(host, objects, file.name, file)
    head += values
    lines = len(head) > 1 or (isinstance(head[0], dict) and "role" in head[0])
    document = head if lines else head[0]
    if isinstance(document, dict) and "blocks" in document:
        return Source(Conversation([], "blocks"), document, warning=_warning(file))
    try:
        conversation = formats.read(document)
    except InputError as error:
        damage = f", and it has {file.damage}" if file.damage else ""
        raise InputError(f"{file.name}: {error}{damage}{_WHAT_IS_READ}") from None
    # Other agents' records have a role too, and their words in fields that no API has.
    if conversation.items and all(map(_is_blank, conversation.items)):
        raise InputError(f"{file.name}: no message has any content{_WHAT_IS_READ}")
    return Source(conversation, document, lines, _warning(file))


def _is_blank(item: Item) -> bool:
    return isinstance(item, Text) and not (item.text or item.attachments or item.is_compaction)


def _host(records: list[Any]) -> ModuleType | None:
    objects = (record for record in records if isinstance(record, dict))
    return next((host for r in objects for host in FILE_HOSTS if host.recognises(r)), None)


def _warning(file: JsonFile | None) -> str:
    return f"left out {file.damage}" if file and file.damage else ""


def _transcript(source: Source, path: str | Path) -> Conversation:
    if source.conversation.format == "blocks":
        raise InputError(f"{path} holds explicit blocks, which only `handoff` reads")
    return source.conversation


def _check(stretch: Stretch) -> None:
    """Fails now on a value that was copied unread and would otherwise fail far from its cause."""
    values = [stretch.session, stretch.model]
    for item in chain(stretch.carried, stretch.fresh):
        values += _strings(item)
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"{type(value).__name__} in place of text")


def _strings(item: Item) -> list[str]:
    if isinstance(item, Usage):
        if not all(
            type(n) is int and 0 <= n < 1 << 40 for n in (item.input, item.output, item.cached)
        ):
            raise TypeError("a token count is not a whole number")
        return [item.model]
    if isinstance(item, Call):
        return [item.id, item.name]
    if isinstance(item, Thinking):
        return [item.text, item.signature]
    attached = [text for one in item.attachments for text in (one.media_type, one.data)]
    return (
        [item.text, *attached] if isinstance(item, Text) else [item.call_id, item.text, *attached]
    )

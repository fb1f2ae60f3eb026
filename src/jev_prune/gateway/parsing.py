"""Reading only what is new. A request repeats the one before it, byte for byte, and adds to it."""

import json
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.formats.parts import Part
from jev_prune.gateway.routes import Route
from jev_prune.model.conversation import Conversation, Item

_KEPT_BYTES = 2 * 2**20
"""The beginnings kept, besides the latest. Parsed, they take about three times as much."""
_UNSETTLED = 4
"""Clients move their cache marks along the last few messages."""

_MARK = re.compile(r"[ \t\r\n]*([\[\]{}:,]?)[ \t\r\n]*")
_value_at = json.JSONDecoder().raw_decode


@dataclass(slots=True)
class _Beginning:
    """A body up to the end of one of its messages. Nothing in it is changed once it is read."""

    key: str
    """The field that holds the messages."""
    data: bytes = b""
    fields: dict[str, Any] = field(default_factory=dict)
    """Those that stand before the messages."""
    messages: list[Any] = field(default_factory=list)
    items: dict[str, dict[int, list[Item]]] = field(default_factory=dict)
    """By format, then by message."""


@dataclass(frozen=True, slots=True)
class Parsed:
    body: dict[str, Any]
    format: str
    _model: str
    _beginning: _Beginning

    def conversation(self) -> Conversation:
        """The same as `formats.read` gives, with the model that the path names."""
        if not self.format:
            return formats.read(self.body)  # Its error says what is wrong with the shape.
        settled = len(self._beginning.messages)
        known = self._beginning.items.setdefault(self.format, {})
        items_of = formats.get(self.format).items
        assert items_of

        def items(message: Part, index: int) -> Iterable[Item]:
            if index >= settled:
                return items_of(message, index)
            if index not in known:
                known[index] = list(items_of(message, index))
            return known[index]

        conversation = formats.read(self.body, self.format, items)
        conversation.model = self._model or conversation.model
        return conversation


class Reader:
    def __init__(self) -> None:
        self._recent: list[_Beginning] = []
        self._lock = threading.Lock()

    def parse(self, data: bytes, route: Route) -> Parsed:
        """Raises `ValueError` unless `data` is a JSON object in UTF-8 with no field twice."""
        key = formats.get(route.format).key if route.format else "messages"
        with self._lock:
            same = [b for b in self._recent if b.key == key and data.startswith(b.data)]
            self._recent = [b for b in self._recent if not any(b is s for s in same)]
        body, beginning = _parse(data, same[-1] if same else _Beginning(key))
        with self._lock:
            if beginning.messages:
                self._recent.append(beginning)
            while sum(len(b.data) for b in self._recent[:-1]) > _KEPT_BYTES:
                del self._recent[0]
        return Parsed(body, route.format or _format_of(body), route.model, beginning)


def _format_of(body: dict[str, Any]) -> str:
    """Empty for messages in a shape that we do not know."""
    if "messages" not in body:
        raise ValueError("expected messages")
    try:
        return "anthropic" if "anthropic_version" in body else formats.recognise(body)
    except InputError:
        return ""


class _Scanner:
    """Steps over the outer punctuation. Every value is parsed by `json`."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def skip(self, mark: str) -> bool:
        found = _MARK.match(self.text, self.at)
        if not (found and found[1] == mark):
            return False
        self.at = found.end()
        return True

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise ValueError(f"expected {mark}")

    def value(self) -> Any:
        value, self.at = _value_at(self.text, self.at)
        return value


def _parse(data: bytes, known: _Beginning) -> tuple[dict[str, Any], _Beginning]:
    key = known.key
    scan = _Scanner(str(memoryview(data)[len(known.data) :], "utf-8"))
    fields, messages, ends = dict(known.fields), list(known.messages), []
    if not messages:
        scan.expect("{")
        if not _fields_until(key, scan, fields):
            return fields, known
        if not scan.text.startswith("]", scan.at):
            messages.append(scan.value())
    while messages and scan.skip(","):
        messages.append(scan.value())
        ends.append(scan.at)
    scan.expect("]")
    body = fields | {key: messages}
    if scan.skip(","):
        _fields_until(None, scan, body)
    else:
        _finish(scan)
    if len(ends) <= _UNSETTLED:
        return body, known
    end = len(data) - len(scan.text[ends[-1 - _UNSETTLED] :].encode())
    items = {format: dict(read) for format, read in known.items.items()}
    return body, _Beginning(key, data[:end], fields, messages[:-_UNSETTLED], items)


def _fields_until(key: str | None, scan: _Scanner, fields: dict[str, Any]) -> bool:
    """Read fields up to the opening of the list `key`, and say so; or else to the object's end."""
    while True:
        name = scan.value()
        if not isinstance(name, str) or name in fields:
            raise ValueError("expected a new field")
        scan.expect(":")
        if name == key and scan.skip("["):
            return True
        fields[name] = scan.value()
        if not scan.skip(","):
            _finish(scan)
            return False


def _finish(scan: _Scanner) -> None:
    scan.expect("}")
    if scan.at < len(scan.text):
        raise ValueError("expected the end")

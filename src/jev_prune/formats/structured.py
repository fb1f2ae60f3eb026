"""Results that are JSON and not text. They are read as plain lines, so that they can be cut by
lines, and so that recall gives them without escapes.

Reading a result after it has been written gives exactly the text that was written.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from jev_prune.formats.parts import as_text

Path = tuple[str | int, ...]

_ESCAPED = re.compile(r'["\\\x00-\x1f]')
_EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")


def text_of(value: Any) -> str:
    """Any JSON value. An excerpt takes the place of all of it."""
    return value if isinstance(value, str) else "\n".join(_lines(value, ()))


def has_failed(value: Any) -> bool:
    return isinstance(value, dict) and any(value.get(key) for key in ("error", *_EXIT_CODES))


def _lines(value: Any, path: Path) -> Iterator[str]:
    label = f"{_name(path)}:" if path else ""
    if isinstance(value, str):
        yield f"{label}\n{value}" if "\n" in value else f"{label} {value}"
    elif any(_ESCAPED.search(text) for _, text in _strings(value, ())):
        for key, inner in _members(value):
            yield from _lines(inner, (*path, key))
    else:
        yield f"{label} {as_text(value)}".lstrip()


def text_in(value: Any, keys: Collection[str]) -> str:
    """The strings under these keys, in a shape that the provider fixes. Several get labels."""
    found = _fields(value, keys)
    if len(found) == 1:
        return found[0][1]
    return "\n".join(f"{_name(path)}:\n{text}" for path, text in found)


def with_text(value: Any, keys: Collection[str], text: str) -> Any:
    """`value` with `text` in the first of the strings that `text_in` reads, and the rest empty."""
    new = {path: "" for path, _ in _fields(value, keys)}
    new.update((path, text) for path in list(new)[:1])

    def rebuilt(inner: Any, path: Path) -> Any:
        if isinstance(inner, dict):
            return {key: rebuilt(member, (*path, key)) for key, member in inner.items()}
        if isinstance(inner, list | tuple):
            return [rebuilt(member, (*path, number)) for number, member in enumerate(inner)]
        return new.get(path, inner)

    return rebuilt(value, ())


def _fields(value: Any, keys: Collection[str]) -> list[tuple[Path, str]]:
    return [(path, text) for path, text in _strings(value, ()) if text and path[-1] in keys]


def _strings(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    for key, inner in _members(value):
        if isinstance(inner, str):
            yield (*path, key), inner
        else:
            yield from _strings(inner, (*path, key))


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from enumerate(value)


def _name(path: Path) -> str:
    return ".".join(map(str, path))

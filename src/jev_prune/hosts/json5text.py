"""Edits to JSON5 text that leave every other character, comments included, where it was."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Keys = Sequence[str | int]

_TOKEN = re.compile(
    r"""(?P<skip> [\s\ufeff]+ | //[^\r\n]* | /\*.*?\*/ )
      | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | [{}\[\]:,] | [^\s{}\[\]:,"'/]+ | (?P<bad>.)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass
class _Node:
    start: int
    end: int
    key_start: int = 0
    """Where it begins as a member or an item."""
    comma: int | None = None
    """Where the comma after it is."""
    children: dict[str | int, "_Node"] = field(default_factory=dict)


def get(text: str, keys: Keys) -> Any:
    """The value at `keys`, or None. Numbers come back as they were written, as strings."""
    node = _find(text, keys)
    return node and _value(text, node)


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a member, making the objects above it. An index that a list lacks adds an item."""
    if node := _find(text, keys):
        return text[: node.start] + json.dumps(value) + text[node.end :]
    *above, key = keys
    parent = _find(text, above)
    if parent is None:
        return put(text, above, {key: value} if isinstance(key, str) else [value])
    if text[parent.start] != ("{" if isinstance(key, str) else "["):
        raise ValueError(f"{'.'.join(map(str, above))} has the wrong type")
    added = f"{json.dumps(key)}: " * isinstance(key, str) + json.dumps(value)
    if not parent.children:
        return text[: parent.start + 1] + added + text[parent.start + 1 :]
    # First, not last: no comma has to be put between a neighbour and its comment.
    gap = re.match(r"[ \t]*(\r?\n[ \t]*)?", text[parent.start + 1 :])
    return text[: parent.start + 1] + f"{gap[0] if gap else ''}{added}," + text[parent.start + 1 :]


def delete(text: str, keys: Keys) -> str:
    """Remove a member or an item, if it is there. This undoes `put` to the character."""
    node, parent = _find(text, keys), _find(text, keys[:-1])
    if node is None or parent is None:
        return text
    before, after = text[: node.key_start], text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(parent.children) > 1:
        comma = list(parent.children.values())[-2].comma or 0
        before = before[:comma] + before[comma + 1 :]
    # The line break before it goes too, unless a comment on either side needs it.
    trimmed = before.rstrip()
    if "//" in trimmed.rpartition("\n")[2] and not re.match(r"[ \t]*\r?\n", after):
        return before + after
    return trimmed + after


def _find(text: str, keys: Keys) -> _Node | None:
    tokens = _tokens(text)
    node: _Node | None = _parse(next(tokens), tokens)
    for key in keys:
        node = node and node.children.get(key)
    return node


def _tokens(text: str) -> Iterator[re.Match[str]]:
    for token in _TOKEN.finditer(text):
        if token["bad"]:
            raise _unexpected(token)
        if not token["skip"]:
            yield token
    raise ValueError("it ends too early")


def _parse(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    node = _Node(first.start(), first.end())
    if first[0] in "}]:,":
        raise _unexpected(first)
    closing = {"{": "}", "[": "]"}.get(first[0])
    if closing is None:
        return node
    token = next(tokens)
    while token[0] != closing:
        key: str | int = len(node.children)
        key_start = token.start()
        if closing == "}":
            key = _word(token[0])
            if (colon := next(tokens))[0] != ":":
                raise _unexpected(colon)
            token = next(tokens)
        child = node.children[key] = _parse(token, tokens)
        child.key_start = key_start
        token = next(tokens)
        if token[0] == ",":
            child.comma, token = token.start(), next(tokens)
        elif token[0] != closing:
            raise _unexpected(token)
    node.end = token.end()
    return node


def _value(text: str, node: _Node) -> Any:
    source = text[node.start : node.end]
    members = {key: _value(text, child) for key, child in node.children.items()}
    if source[0] in "{[":
        return members if source[0] == "{" else list(members.values())
    return {"true": True, "false": False, "null": None}.get(source, _word(source))


def _word(source: str) -> str:
    if source[0] not in "\"'":
        return source
    try:
        return str(json.loads(source))
    except ValueError:
        return source[1:-1]


def _unexpected(token: re.Match[str]) -> ValueError:
    line = token.string.count("\n", 0, token.start()) + 1
    return ValueError(f"unexpected {token[0][:20]} on line {line}")

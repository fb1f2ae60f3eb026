"""Small edits to YAML text that leave every other byte alone, so that each can be taken back."""

import re
from collections.abc import Sequence
from typing import Any

import yaml
from yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode, SequenceNode

Keys = Sequence[str]


def get(text: str, keys: Keys) -> Any:
    value = yaml.safe_load(text)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def source(text: str, keys: Keys) -> str | None:
    """A value as it is written, or None if its key is not there."""
    node = _find(text, keys)
    return None if node is None else text[node.start_mark.index : node.end_mark.index]


def put(text: str, keys: Keys, written: str) -> str:
    """Set a key of an existing mapping, or of the document, to a value in flow style."""
    if (node := _find(text, keys)) is not None:
        before, after = text[: node.start_mark.index], text[node.end_mark.index :]
        if not written:
            return before.rstrip(" ") + after
        return before + " " * before.endswith(":") + written + after
    parent, entry = _find(text, keys[:-1]), f"{keys[-1]}: {written}"
    if len(keys) == 1 and not (isinstance(parent, MappingNode) and parent.flow_style):
        end = _newline(text)
        return text + entry + end if text.endswith("\n") or not text else text + end + entry
    return _append(text, parent, entry)


def add(text: str, keys: Keys, item: str) -> str:
    """Append to an existing list."""
    return _append(text, _find(text, keys), item)


def remove(text: str, keys: Keys, name: str) -> str:
    """Take the key or item `name` out of the collection at `keys`, if it is there."""
    parent = _find(text, keys)
    if not isinstance(parent, CollectionNode):
        return text
    entries = _entries(parent)
    at = next((at for at, (first, _) in enumerate(entries) if first.value == name), None)
    if at is None:
        return text
    start, end = entries[at][0].start_mark.index, _end(entries[at][1])
    if not parent.flow_style:
        start, end = text.rfind("\n", 0, start) + 1, _line_end(text, end)
        if end == len(text):
            return text[:start].removesuffix(_newline(text))
        end += len(_newline(text))
    elif at:
        start = text.rindex(",", 0, start)
    elif len(entries) > 1:
        end = entries[1][0].start_mark.index
    return text[:start] + text[end:]


def _append(text: str, parent: Node | None, entry: str) -> str:
    if not isinstance(parent, CollectionNode):
        raise ValueError(f"there is no list or mapping to hold `{entry}`")
    entries = _entries(parent)
    if parent.flow_style:
        at = _end(entries[-1][1]) if entries else parent.end_mark.index - 1
        return text[:at] + ", " * bool(entries) + entry + text[at:]
    first = entries[0][0].start_mark
    lead = text[text.rfind("\n", 0, first.index) + 1 : first.index]
    at = _line_end(text, _end(entries[-1][1]))
    return text[:at] + _newline(text) + lead + entry + text[at:]


def _find(text: str, keys: Keys) -> Node | None:
    node: Node | None = yaml.compose(text, yaml.SafeLoader)
    for key in keys:
        pairs = node.value if isinstance(node, MappingNode) else []
        node = next((value for name, value in reversed(pairs) if name.value == key), None)
    return node


def _entries(parent: CollectionNode) -> list[tuple[Node, Node]]:
    return (
        [(n, n) for n in parent.value] if isinstance(parent, SequenceNode) else list(parent.value)
    )


def _end(node: Node) -> int:
    """Where a value's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, CollectionNode) and not node.flow_style:
        return _end(_entries(node)[-1][1])
    ends_line = isinstance(node, ScalarNode) and node.style in ("|", ">")
    return int(node.end_mark.index) - (ends_line and node.end_mark.column == 0)


def _line_end(text: str, at: int) -> int:
    found = re.compile(r"\r?\n").search(text, at - (text[at - 1 : at + 1] == "\r\n"))
    return found.start() if found else len(text)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"

"""A fold, made anew on each request. Hermes's stored history keeps every message."""

from dataclasses import dataclass
from typing import Any

from .bridge import Json


@dataclass(frozen=True)
class Fold:
    """The default folds nothing."""

    head: tuple[int | str, ...] = ()
    """What stands for the history's first `count` messages: their indexes, and a record's text."""
    count: int = 0
    last: Any = None
    """Tells that the history still begins with those, as it does not after a compaction."""

    def apply(self, messages: list[Json]) -> list[Json]:
        return [
            messages[at] if isinstance(at, int) else {"role": "user", "content": at}
            for at in self._layout(messages)
        ]

    def for_request(self, shown: list[Json], messages: list[Json]) -> list[Json]:
        """`shown` is `apply(messages)`. Some servers refuse two user messages in a row."""
        layout = self._layout(messages)
        at = next((at for at, place in enumerate(layout) if isinstance(place, str)), None)
        if at is None or at + 1 == len(shown) or shown[at + 1].get("role") != "user":
            return shown
        joined = _joined(shown[at]["content"], shown[at + 1].get("content") or "")
        return [*shown[:at], shown[at + 1] | {"content": joined}, *shown[at + 2 :]]

    def after(self, messages: list[Json], reply: Json) -> "Fold":
        """With the fold of a reply to `apply(messages)`."""
        if not reply["remove"] and not reply["insert"]:
            return self
        removed = set(reply["remove"])
        layout: list[int | str] = []
        for at, place in enumerate(self._layout(messages)):
            layout += [insert["text"] for insert in reply["insert"] if insert["before"] == at]
            if at not in removed:
                layout.append(place)
        count = len(messages)
        while layout and layout[-1] == count - 1:
            layout.pop()
            count -= 1
        return Fold(tuple(layout), count, _mark(messages, count))

    def _layout(self, messages: list[Json]) -> list[int | str]:
        if _mark(messages, self.count) != self.last:
            return list(range(len(messages)))
        return [*self.head, *range(self.count, len(messages))]


def _joined(record: str, content: Any) -> Any:
    """The same text whether or not a cache mark has made a list of the user's words."""
    if isinstance(content, str):
        return f"{record}\n\n{content}"
    first, *rest = content
    if "text" in first:
        return [first | {"text": _joined(record, first["text"])}, *rest]
    return [{"type": "text", "text": record}, *content]


def _mark(messages: list[Json], count: int) -> Any:
    """The roles and call ids around the end of the first `count` messages."""
    if not 0 < count <= len(messages):
        return None
    edge = messages[max(0, count - 8) : count]
    return [(message.get("role"), message.get("tool_call_id")) for message in edge]

"""What all clients share: a request, what can become of it, and the way into `jev_prune.live`."""

import json
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from jev_prune import formats, settings
from jev_prune.errors import PruneError
from jev_prune.gateway.replies import Watcher
from jev_prune.live.policy import Reply
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Conversation, Item, Output, Usage, is_reply
from jev_prune.pruning.plan import Plan
from jev_prune.store import Store, default_path, recalls

T = TypeVar("T")

_SESSIONS_KEPT = 2000
_COUNTS_KEPT = 5

# Another server's `recall` would not know our ids. Clients put the server's name in the tool's.
_RECALL_NAME = re.compile(r"jev[-_]prune[-_.:/]+recall")


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """A request that holds a history."""

    format: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    generates: bool
    read: Callable[[], Conversation]

    def is_partial(self) -> bool:
        """Whether the provider holds some of the history, so that we cannot see it all."""
        if self.body.get("previous_response_id") or self.body.get("conversation"):
            return True
        return any(item.get("type") == "item_reference" for item in self._items())

    def tools(self) -> list[Any]:
        lists = [self.body, *(i for i in self._items() if i.get("type") == "additional_tools")]
        return [
            tool for has in lists if isinstance(has.get("tools"), list) for tool in has["tools"]
        ]

    def has_recall_tool(self) -> bool:
        tools = json.dumps(self.tools())
        return recalls.DESCRIPTION[:60] in tools or _RECALL_NAME.search(tools) is not None

    def edited(self, reply: Reply) -> dict[str, Any] | None:
        if not reply.edits:
            return None
        body: dict[str, Any] = formats.write(self.body, self.format, reply.edits)
        return body

    def _items(self) -> list[dict[str, Any]]:
        items = self.body.get("input")
        return [i for i in items if isinstance(i, dict)] if isinstance(items, list) else []


@dataclass(slots=True)
class Forward:
    body: dict[str, Any] | None = None
    """None sends the client's own bytes."""
    watcher: Watcher | None = None
    warning: str = ""
    reconsider: bool = True
    """Whether to decide again if the provider refuses the request as too large."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The gateway's own reply. Nothing goes to the provider."""

    status: int
    content_type: str
    data: bytes


Handling = Forward | Answer


def refusal(status: int, message: str) -> Answer:
    """An error in a shape that both OpenAI's and Anthropic's clients read."""
    error = {"type": "jev_prune", "message": f"jev-prune: {message.removeprefix('jev-prune: ')}"}
    return Answer(
        status, "application/json", json.dumps({"type": "error", "error": error}).encode()
    )


def cause_of(error: Exception) -> str:
    """An unexpected error's text could quote the request."""
    expected = isinstance(error, PruneError | OSError)
    return str(error).removesuffix(".") if expected else type(error).__name__


class Counts:
    """The provider's counts for a session's latest requests, which requests do not carry."""

    def __init__(self) -> None:
        self._watchers: list[tuple[int, str, Watcher]] = []
        """Each with its request's length in items, and the call whose output ended it."""

    def add_to(self, items: list[Item]) -> bool:
        """Put each count just before its reply, if the history still has that. Says if any fit."""
        before = len(items)
        for end, call_id, watcher in reversed(self._watchers):
            fits = 0 < end < before and is_reply(items[end]) and _call_id(items[end - 1]) == call_id
            if fits and (usage := watcher.usage()):
                items.insert(end, usage)
        return len(items) > before

    def watch(self, items: list[Item], watcher: Watcher) -> None:
        sent = [item for item in items if not isinstance(item, Usage)]
        earlier = [known for known in self._watchers if known[0] < len(sent)]
        self._watchers = [*earlier[-_COUNTS_KEPT:], (len(sent), _call_id(sent[-1]), watcher)]


def _call_id(item: Item) -> str:
    return item.call_id if isinstance(item, Output) else ""


class Recent(Generic[T]):
    """A value for each of the sessions last seen. Losing one loses nothing that was committed."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def __getitem__(self, session: str) -> T:
        with self._lock:
            self._values[session] = value = self._values.pop(session, None) or self._make()
            if len(self._values) > _SESSIONS_KEPT:
                self._values.popitem(last=False)
            return value


class _Session(Session):
    _scoring = ThreadPoolExecutor(1)

    def propose_prune(self) -> Plan:
        """Local scoring is all CPU. More threads would only take memory and slow the streams."""
        if self.settings.scorer == "local":
            return self._scoring.submit(super().propose_prune).result()
        return super().propose_prune()


class Engine:
    def __init__(
        self, tell: Callable[[str], None], window: int = 0, shell_recall: bool = False
    ) -> None:
        self.tell = tell
        """Shows a line to whoever runs the gateway."""
        self.window = window
        self.shell_recall = shell_recall
        """Whether a client's shell can be expected to find `jev-prune`."""
        self._store: Store | None = None
        self._opened: int | None = None
        self._lock = threading.Lock()

    def session(self, snapshot: Snapshot, chosen: settings.Settings | None = None) -> Session:
        with self._lock:
            # Writing to an archive that has been deleted would give markers that nobody can follow.
            if self._store is None or _identity() != self._opened:
                self._store, self._opened = Store.open(), _identity()
            store = self._store
        return _Session(store, chosen or settings.load(), snapshot)


def _identity() -> int | None:
    try:
        return default_path().stat().st_ino
    except FileNotFoundError:
        return None

"""What every adapter needs: a session for each conversation, and recovery from an overflow."""

import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from cachetools import LRUCache

from jev_prune.errors import InputError
from jev_prune.live.recallable import way_to_recall
from jev_prune.scorers import Scorer
from jev_prune.session import Session, is_overflow
from jev_prune.store import recalls

T = TypeVar("T")
Body = dict[str, Any]
"""A request: its history, and its `model`, `system` and `tools` where they are known."""

RECALL = recalls.definition()
MOST_OVERFLOWS = 3
"""For one request. Each leads to a deeper prune."""

_REMEMBERED = 10_000


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around an adapter's imports of its framework."""
    try:
        yield
    except ImportError as error:
        remedy = f'pip install "jev-prune[{extra}]"'
        raise ImportError(f"{error}. This adapter needs: {remedy}", name=error.name) from error


class Options(TypedDict, total=False):
    """As for `Session`."""

    model: str | None
    store: str | Path | None
    scorer: Scorer | Literal["local", "jev"] | None
    fold: bool | None
    prune_early: bool | None
    keep_output: float | None
    pin_tools: Sequence[str]
    pin_paths: Sequence[str]


class Adapter:
    """Serves any number of conversations, each with a session of its own."""

    _framework: str
    _how_to_name: str
    """What a caller who gave no conversation id is asked to do."""

    def __init__(self, limit: int, *, namespace: str = "", **options: Unpack[Options]) -> None:
        """`namespace` keeps apart applications that share an archive and may reuse an id."""
        super().__init__()
        self._prefix = f"{self._framework}/{namespace.replace('%', '%25').replace('/', '%2F')}/"
        self._limit, self._options = limit, options
        # Only a limit learnt from an overflow, and `last_prune`, are lost with an entry.
        self._sessions: LRUCache[str, Session] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()
        Session(self._prefix, limit, **options)  # A bad argument is refused now, not mid-run.

    def session(self, conversation_id: object) -> Session:
        """That conversation's, for its `last_prune`, `forget` and recall."""
        if conversation_id is None or not str(conversation_id).strip():
            raise InputError(f"jev-prune needs a conversation id: {self._how_to_name}")
        name = f"{self._prefix}{conversation_id}"
        with self._lock:
            if name not in self._sessions:
                self._sessions[name] = Session(name, self._limit, **self._options)
            return self._sessions[name]


def held_by_provider(cause: str) -> InputError:
    return InputError(f"jev-prune cannot prune a history that the provider holds: drop {cause}")


def name_taken() -> InputError:
    return InputError("jev-prune needs the tool name `recall`: give your own tool another")


def require_recall(definitions: str) -> None:
    """`definitions` is any text that holds the descriptions of the tools in a request."""
    if way_to_recall((), definitions) is None:
        raise InputError(
            "the model does not have jev-prune's `recall` tool: "
            "give it the tool, filter it out nowhere, and name no other tool `recall`"
        )


@dataclass(slots=True)
class Request:
    """One request to the model, fitted again after each overflow."""

    session: Session
    body: Body
    format: str
    usage: Any = None
    _refusal: Exception | None = None
    _overflows: int = 0

    def fit(self) -> Body:
        return self.session.fit(
            self.body, usage=self.usage, error=self._refusal, format=self.format
        )

    async def afit(self) -> Body:
        return await self.session.afit(
            self.body, usage=self.usage, error=self._refusal, format=self.format
        )

    def recovers_from(self, error: Exception) -> bool:
        """Whether to fit and send again."""
        self._refusal = error
        self._overflows += 1
        return is_overflow(error) and self._overflows <= MOST_OVERFLOWS

    def send(self, call: Callable[[Body], T]) -> T:
        while True:
            fitted = self.fit()
            try:
                return call(fitted)
            except Exception as error:
                if not self.recovers_from(error):
                    raise

    async def asend(self, call: Callable[[Body], Awaitable[T]]) -> T:
        while True:
            fitted = await self.afit()
            try:
                return await call(fitted)
            except Exception as error:
                if not self.recovers_from(error):
                    raise

    async def stream(
        self, call: Callable[[Body], AsyncIterator[T]], is_content: Callable[[T], bool]
    ) -> AsyncGenerator[T, None]:
        """Events are held back until the reply has begun, so that a refusal leaves no trace."""
        while True:
            events, held, has_begun = call(await self.afit()), [], False
            try:
                async for event in events:
                    held.append(event)
                    has_begun = has_begun or is_content(event)
                    while has_begun and held:
                        yield held.pop(0)
            except Exception as error:
                if has_begun or not self.recovers_from(error):
                    raise
            else:
                for event in held:
                    yield event
                return
            finally:
                if isinstance(events, AsyncGenerator):
                    await events.aclose()

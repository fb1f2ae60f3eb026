"""The library's session: an agent's whole history in, what to send out."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from jev_prune import api, formats, settings
from jev_prune.errors import ContextFullError, InputError
from jev_prune.formats import overflow, parts
from jev_prune.formats import usage as counts
from jev_prune.live import answers, policy, wording
from jev_prune.live import session as live
from jev_prune.live.pruner import session_name
from jev_prune.live.snapshot import Snapshot, add_usage
from jev_prune.model.conversation import Usage
from jev_prune.pruning.report import Report, report_of
from jev_prune.scorers import Scorer
from jev_prune.store import Store, forget, recalls

History = TypeVar("History", bound=Sequence[Any] | Mapping[str, Any])

_LONGEST_NAME = 1000
_ANY_WINDOW = 10**12
"""The caller's limit is the only one. A window would add a margin for the estimate to it."""
_OVERFLOW_CLASS = re.compile(r"Context(Window)?(Overflow|Exceeded)")
"""The frameworks' own errors, which know providers whose wording we do not."""


class Session:
    """One conversation, kept under `limit` tokens with no summary.

    All that matters is in the archive under `name`, so a new object or process with that name
    carries on where this one stopped. One object may be used from many threads and tasks.
    """

    def __init__(
        self,
        name: str,
        limit: int,
        *,
        model: str | None = None,
        store: str | Path | None = None,
        scorer: Scorer | Literal["local", "jev"] | None = None,
        fold: bool | None = None,
        prune_early: bool | None = None,
        keep_output: float | None = None,
        pin_tools: Sequence[str] = (),
        pin_paths: Sequence[str] = (),
    ) -> None:
        """`store` is an SQLite file or a PostgreSQL URL. What is left out follows the settings."""
        if not isinstance(name, str) or not name.strip() or len(name) > _LONGEST_NAME:
            raise InputError(
                f"a session needs a name of its own, of 1 to {_LONGEST_NAME} characters"
            )
        if type(limit) is not int or limit <= 0:
            raise InputError(f"limit must be a whole number of tokens above 0, not {limit!r}")
        _require(isinstance(model, str | None), "model must be a model's name", model)
        _require(isinstance(store, str | Path | None), "store must be a path or a URL", store)
        is_scorer = isinstance(scorer, str | None) or hasattr(scorer, "score")
        _require(is_scorer, "scorer must be a name or a Scorer", scorer)
        self.name, self.limit = name, limit
        self.last_prune: Report | None = None
        """The report of the latest prune that this object made."""
        self._model, self._location = model, store
        self._scorer = None if isinstance(scorer, str) else scorer
        self._overrides = api.Overrides.of(
            scorer,
            pin_tools,
            pin_paths,
            fold=fold,
            prune_early=prune_early,
            keep_output=keep_output,
        )

    def fit(
        self,
        history: History,
        *,
        usage: Any = None,
        error: BaseException | None = None,
        overhead: int = 0,
        format: str | None = None,
    ) -> History:
        """What to send for this history, in the same shape. The history itself is left alone.

        usage: the provider's reply to the last request, its `usage`, or its count of input tokens.
        error: what the provider raised for this very history. An overflow leads to a deeper prune;
            anything else is raised again.
        overhead: tokens that are sent but are not in `history`, such as tool definitions.
        format: the history's format, if it should not be recognised by its content.
        """
        if error is not None:
            _require(isinstance(error, BaseException), "error must be an exception", error)
            if not is_overflow(error):
                raise error
            self._learn_limit(error)
        session = self._live(history, usage, overhead, format)
        reply = policy.step(session, "overflow" if error else None)
        if session.plan:
            self.last_prune = report_of(session.plan)
        if reply.failure:
            raise reply.failure
        is_stuck = not reply.pruned if error else session.tokens > self.limit
        if reply.action == "pause" and is_stuck:
            raise ContextFullError(
                f"{session.tokens:,} tokens are left after pruning, and the limit is "
                f"{self.limit:,}. They are filled by: {wording.filling(session)}",
                session.surveyed.survey.by_kind(),
            ) from error
        fitted: History = formats.write(history, session.snapshot.conversation.format, reply.edits)
        return fitted

    async def afit(
        self,
        history: History,
        *,
        usage: Any = None,
        error: BaseException | None = None,
        overhead: int = 0,
        format: str | None = None,
    ) -> History:
        """`fit` in a worker thread."""
        return await asyncio.to_thread(
            self.fit, history, usage=usage, error=error, overhead=overhead, format=format
        )

    def undo(
        self, history: Sequence[Any] | Mapping[str, Any], *, format: str | None = None
    ) -> bool:
        """Take back the last prune of this history, if there is one.

        The next `fit` prunes afresh if the history is then over the limit.
        """
        return policy.undo(self._live(history, None, 0, format)).pruned

    def recall_tool(self, format: str = "chat") -> dict[str, Any]:
        """The definition of the `recall` tool, ready for the `tools` list of that format's API."""
        return api.recall_tool(format)

    def run_recall_tool(self, arguments: str | Mapping[str, Any]) -> str:
        """Answer a model's call of that tool. Its searches cover this session alone."""
        return self.recall(arguments).as_text()

    def recall(self, arguments: str | Mapping[str, Any]) -> recalls.Answer:
        """The same answer with its images and documents, and whether it reports a mistake."""
        answer = recalls.answer(self._store(), parts.arguments_of(arguments), self._full_name)
        # Providers refuse an empty text part, which is what a lone image would have beside it.
        return answer if answer.text else replace(answer, text="[no text]")

    async def arun_recall_tool(self, arguments: str | Mapping[str, Any]) -> str:
        return await asyncio.to_thread(self.run_recall_tool, arguments)

    def answer_recalls(self, history: History, *, format: str | None = None) -> History:
        """The history with our answer as the result of every call of `recall`.

        For a server whose clients run the tools and cannot reach the archive.
        """
        conversation = formats.read(history, format)
        edits = answers.edits(self._store(), self._full_name, conversation.items)
        answered: History = formats.write(history, conversation.format, edits)
        return answered

    def forget(self) -> None:
        """Remove all that is archived for this session, and its prunes."""
        forget.session(self._store(), self._full_name)
        self.last_prune = None

    @property
    def _full_name(self) -> str:
        return session_name(api.HOST, self.name)

    def _store(self) -> Store:
        return Store.shared(self._location)

    def _live(self, history: Any, usage: Any, overhead: int, format: str | None) -> live.Session:
        if type(overhead) is not int or overhead < 0:
            raise InputError(f"overhead must be a whole number of tokens, not {overhead!r}")
        conversation = formats.read(history, format)
        conversation.model = self._model or conversation.model
        if usage is not None:
            add_usage(conversation.items, _usage_of(usage, conversation.format))
        snapshot = Snapshot(api.HOST, self.name, conversation, _ANY_WINDOW, self.limit)
        snapshot = replace(snapshot, overhead=overhead, fold="projected", may_inherit=False)
        loaded = settings.inspect()
        # The standing answer is for hosts. A caller of `fit` has asked for a prune.
        chosen = replace(self._overrides.applied_to(loaded.settings), when_full="prune")
        return live.Session(self._store(), chosen, snapshot, self._scorer, loaded.fault)

    def _learn_limit(self, error: BaseException) -> None:
        """So that the next prune comes before the next refusal."""
        if stated := overflow.limit_in(str(error)):
            self.limit = min(self.limit, stated - stated // 10)


def is_overflow(error: BaseException) -> bool:
    """Whether a provider's error says that the request was too long."""
    if any(_OVERFLOW_CLASS.search(kind.__name__) for kind in type(error).__mro__):
        return True
    return overflow.limit_in(f"{getattr(error, 'code', '')} {error}") is not None


def _require(holds: bool, rule: str, given: object) -> None:
    """Only the type is named, since a value may hold a key or a password."""
    if not holds:
        raise InputError(f"{rule}, not {type(given).__name__}")


def _usage_of(given: Any, format: str) -> Usage:
    if isinstance(given, Usage):
        return given
    if type(given) is int and given >= 0:
        return Usage(given)
    is_object = isinstance(given, dict) or hasattr(given, "model_dump")
    _require(is_object, "usage must be a reply, its usage or a whole number from 0 up", given)
    fields = parts.plain(given)
    read = formats.get(format).usage
    found = read(fields) or read({"usage": fields, "usageMetadata": fields})
    return found or counts.of_counts(fields) or Usage(0)

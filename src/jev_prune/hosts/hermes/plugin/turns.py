# mypy: disable-error-code="import-not-found"
"""One agent's turns: a step before each request, the question, the pause and the overflow.

Hermes's public interfaces cannot do this alone. None can stop a request, or sees the one that ends
a turn at its iteration limit, and 0.19.0 has no `select_context`. So three methods are wrapped on
each agent object; no class of Hermes's is changed.
"""

import contextlib
import importlib
import importlib.util
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, update_wrapper
from typing import Any

from agent import model_metadata
from agent.error_classifier import classify_api_error
from agent.runtime_cwd import resolve_agent_cwd

from . import asking, bridge
from .bridge import BridgeError, Json, failure_notice
from .session import CANNOT_PRUNE, Session
from .stack import is_called_by

NEEDS = ("run_conversation", "_drop_thinking_only_and_merge_users", "_build_api_kwargs")
_READ_TRACKERS = ("tools.file_tools_read_tracking", "tools.file_tools")

_running: ContextVar["Turns | None"] = ContextVar("jev_prune_turns", default=None)


class Turns:
    def __init__(self, agent: Any, engine: Any) -> None:
        self.agent, self._engine = agent, engine
        self._session: Session | None = None
        self._greeted = ""
        self._reset()
        wrappers: list[Callable[..., Any]] = [self._run, self._prepare, self._build]
        for name, wrapper in zip(NEEDS, wrappers, strict=True):
            inner = getattr(agent, name)
            setattr(agent, name, update_wrapper(partial(wrapper, inner), inner))

    def _reset(self) -> None:
        self.action = "continue"
        """The last step's. "compact" stands until Hermes has compacted or the turn is over."""
        self._notice = ""
        self._failed = False
        self._overflow: Exception | None = None
        self._whole: list[Json] = []
        self._sent: list[Json] = []
        self._continues = False
        """Whether the bridge has seen this turn's history."""
        self._is_selected = False
        """Whether `select` has taken this request's step."""
        self._tidy: Callable[[list[Json]], list[Json]] = list
        """What Hermes has yet to do to `_sent`."""
        self._is_retry = False
        """Whether `_sent` has changed since Hermes made its request from it."""

    @property
    def session(self) -> Session:
        """/new, /resume and /branch change an agent's session under it."""
        if self._session is None or self._session.id != self.agent.session_id:
            self._session = Session(self.agent.session_id, self._engine.database)
        return self._session

    @property
    def is_starting(self) -> bool:
        """Whether no request has been made ready since the last turn ended."""
        return not self._whole

    @property
    def _is_aside(self) -> bool:
        """Later versions let plugins ask side questions of a session, during a turn or not."""
        return _running.get() is not self

    def notify(self, text: str) -> None:
        asking.tell(self.agent, text)

    def counted(self, usage: Json) -> None:
        names = {"input": "prompt", "output": "completion", "cached": "cache_read"}
        counts = {ours: usage.get(f"{theirs}_tokens") for ours, theirs in names.items()}
        counts |= {"time": time.time(), "model": self.agent.model}
        self.session.counted(self._whole, self._facts() | {"usage": counts})
        # The background review borrows its session's id, and a sub-agent is never resumed.
        if self.agent._session_db and self.agent.platform != "subagent":
            self.session.save()

    def select(self, messages: list[Json]) -> list[Json]:
        """The step, where Hermes asks its engine for each request's messages."""
        if self._is_aside:
            return self._projected(messages)
        self._is_selected = True
        return self._begin(messages, decide=self.agent.compression_enabled)

    def compacted(self) -> None:
        self.session.forget_count()
        self._continues = False

    def _run(self, run: Callable[..., Json], *args: Any, **options: Any) -> Json:
        token = _running.set(self)
        try:
            result = run(*args, **options)
            paused = self.action == "pause" and result.get("interrupted")
            return result | asking.paused(self.agent, self._notice) if paused else result
        finally:
            _running.reset(token)
            self._reset()

    def _prepare(
        self, prepare: Callable[..., list[Json]], *args: Any, **options: Any
    ) -> list[Json]:
        messages = prepare(*args, **options)
        if self._is_aside:
            return self._projected(messages)
        if self._is_selected:
            self._is_selected = False
            self._tidy = lambda sent: prepare(self.agent._sanitize_api_messages(sent), **options)
            return messages
        self._tidy = list
        # At the iteration limit Hermes asks for a last word, which it neither compacts nor stops.
        is_last_word = is_called_by("handle_max_iterations")
        return self._begin(messages, self.agent.compression_enabled and not is_last_word)

    def _begin(self, messages: list[Json], decide: bool) -> list[Json]:
        self._whole, self._is_retry = messages, False
        self._step(None, decide)
        return self._sent

    def _projected(self, messages: list[Json]) -> list[Json]:
        """The committed edits, with no question and no trace in the turn's own state."""
        session = Session(self.agent.session_id, self._engine.database)
        with contextlib.suppress(BridgeError):  # The next turn reports it.
            session.exchange(messages, {"op": "project"} | self._facts())
        return session.view.apply(messages)

    def _build(
        self, build: Callable[..., Json], api_messages: list[Json], *args: Any, **options: Any
    ) -> Json:
        if self._is_aside:
            return build(api_messages, *args, **options)
        if self.action == "pause":
            raise InterruptedError(self._notice)
        if overflow := self._overflow:
            self._overflow = None
            raise overflow
        if self._is_retry:
            api_messages = self._tidy(self._sent)
        return build(api_messages, *args, **options)

    def stream_failed(self, error: Exception) -> None:
        """A Responses stream reports an overflow in its last event, and Hermes only retries.

        Middleware can no longer raise by then, so a choice of Compact is acted on at that retry.
        """
        self.refused(error)
        self._overflow = error if self.action == "compact" else None

    def refused(self, error: Exception) -> Exception | None:
        """What Hermes is to see in place of the provider's error, if that was an overflow."""
        if not self.agent.compression_enabled or self.action in ("compact", "native"):
            return None
        engine, said = self._engine, str(error).lower()
        verdict = classify_api_error(
            error,
            provider=self.agent.provider or "",
            model=self.agent.model,
            approx_tokens=model_metadata.estimate_messages_tokens_rough(self._sent),
            context_length=engine.context_length,
            num_messages=len(self._sent),
        )
        if not verdict.should_compress or _is_about_the_reply(said):
            return None
        self._step("overflow")
        self._is_retry = True
        if self.action == "pause":
            return InterruptedError(self._notice)
        if self.action != "continue":
            return None
        if window := model_metadata.get_context_length_from_provider_error(
            said, engine.context_length
        ):
            engine.shrink_window(window)
        # Middleware may send only once. An error that Hermes cannot place makes it try again.
        return RuntimeError("jev-prune has made room")

    def _step(self, trigger: str | None, decide: bool = True) -> None:
        view = self.session.view
        before = view.cuts()
        try:
            self._greet()
            if not decide or self.action == "compact":
                self._exchange({"op": "project"})
            elif not self._failed or trigger or self._looks_full():
                self._decide(trigger)
        except Exception as error:
            # Invariant "failure is never consent". A bridge that hangs is not waited for again in
            # this turn until the context is full.
            if decide and self.action != "compact" and (trigger or self._looks_full()):
                self.action, self._notice = "pause", failure_notice(error, full=True)
            elif not self._failed:
                self.action = "continue" if self.action == "ask" else self.action
                self.notify(failure_notice(error))
            self._failed = True
        self._sent = view.apply(self._whole)
        if view.cuts() - before:
            # Or a second read would be told "File unchanged" about text that is no longer there.
            read_tracker().reset_file_dedup(self.agent._current_task_id)

    def _greet(self) -> None:
        """Once for each session, say what stands in the way of a prune."""
        if self._greeted == self.session.id or not self.agent._session_db:
            return
        self._greeted = self.session.id
        hello = bridge.call({"op": "hello", "project": self._facts()["project"]})
        if hello["notice"]:
            self.notify(hello["notice"])
        if self.agent.tools and hello["when_full"] != "off" and not self._engine.can_recall():
            self.notify(CANNOT_PRUNE)

    def _decide(self, trigger: str | None) -> None:
        step = {"op": "step", "trigger": trigger}
        fields: Json = {"can_ask": asking.is_attended(self.agent)}
        while True:
            reply = self._exchange(step | fields)
            self.action, self._notice, self._failed = reply["action"], reply["notice"], False
            if self.action in ("ask", "pause") and not self._engine.can_recall():
                self._notice = f"{self._notice} {CANNOT_PRUNE}".strip()
            if self._notice and self.action != "pause":
                self.notify(self._notice)
            if self.action != "ask":
                return
            fields = asking.ask(self.agent, reply["episode"], **reply["question"])

    def _exchange(self, request: Json) -> Json:
        request |= self._facts() | {"tools": self.agent.tools}
        if steer := getattr(self.agent, "_pending_steer", None):
            request["pending"] = [steer]
        reply = self.session.exchange(self._whole, request, self._continues)
        self._continues = True
        return reply

    def _facts(self) -> Json:
        names = set(self.agent.valid_tool_names)
        if not self._engine.can_recall():
            names.discard(bridge.INSTALLED["tool"]["name"])  # It is another plugin's.
        return {
            "model": self.agent.model,
            "window": self._engine.context_length,
            "limit": self._engine.threshold_tokens,
            "project": str(resolve_agent_cwd()),
            "tool_names": sorted(names),
            "sends_reasoning": any(message.get("reasoning_content") for message in self._whole),
        }

    def _looks_full(self) -> bool:
        """By Hermes's own measures, for when the bridge cannot say."""
        shown = self.session.view.apply(self._whole)
        rough = model_metadata.estimate_request_tokens_rough(shown, tools=self.agent.tools)
        size = max(rough, self._engine.last_prompt_tokens)
        return self.action == "ask" or bool(size >= self._engine.threshold_tokens)


def read_tracker() -> Any:
    """The module that remembers which files the model has read. Later versions have moved it."""
    modules = map(importlib.import_module, filter(importlib.util.find_spec, _READ_TRACKERS))
    return next((module for module in modules if hasattr(module, "reset_file_dedup")), None)


def execute(request: Json, next_call: Callable[[Json], Any], **_: Any) -> Any:
    """The `llm_execution` middleware. Left alone, Hermes answers an overflow with a summary."""
    turns = _running.get()
    if turns is None:
        return next_call(request)
    try:
        response = next_call(request)
    except Exception as error:
        if not (instead := turns.refused(getattr(error, "original", error))):
            raise
    else:
        if getattr(response, "status", None) == "failed":
            turns.stream_failed(RuntimeError(str(response.error)))
        return response
    # Outside the handler, or Hermes would find the overflow in the chain of causes.
    raise instead


def _is_about_the_reply(said: str) -> bool:
    """Hermes cures these by asking for a shorter reply."""
    available = model_metadata.parse_available_output_tokens_from_error(said)
    return available is not None or bool(model_metadata.is_output_cap_error(said))

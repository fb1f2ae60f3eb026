"""The OpenAI Agents SDK: `JevPrune(limit=120_000).run(agent, input, session=session)`.

It stands in for `Runner` and wraps the model. The SDK's input filter would be simpler, but it sees
no conversation id, no usage and no overflow.
"""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from jev_prune.formats import media
from jev_prune.formats.parts import dig
from jev_prune.integrations import shared
from jev_prune.integrations.outcomes import Outcomes, key_of
from jev_prune.integrations.shared import RECALL, Adapter, Request
from jev_prune.model.conversation import Attachment, Usage
from jev_prune.session import Session

with shared.needs_extra("openai-agents"):
    import agents
    from agents import Agent, Model, ModelProvider, RunConfig, Runner

_HELD_BY_PROVIDER = ("previous_response_id", "auto_previous_response_id", "conversation_id")
_BEFORE_CONTENT = ("created", "queued", "in_progress", "failed", "error")
_POSITIONAL = tuple(inspect.signature(Model.get_response).parameters)[1:]

_SESSION: ContextVar[Session | None] = ContextVar("jev_prune_session", default=None)
"""That of the run in progress. Without one, an agent behaves as if we had never touched it."""
_OUTCOMES = Outcomes()
_EQUIPPING = threading.Lock()


class JevPrune(Adapter):
    """Its three methods take the arguments of `Runner`'s."""

    _framework = "openai-agents"
    _how_to_name = "pass session=, or run_config=RunConfig(group_id=...)"

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> agents.RunResult:
        with self._running(starting_agent, options) as options:
            return await Runner.run(starting_agent, input, **options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> agents.RunResult:
        with self._running(starting_agent, options) as options:
            return Runner.run_sync(starting_agent, input, **options)

    def run_streamed(
        self, starting_agent: Agent[Any], input: Any, **options: Any
    ) -> agents.RunResultStreaming:
        with self._running(starting_agent, options) as options:
            return Runner.run_streamed(starting_agent, input, **options)

    @contextmanager
    def _running(self, agent: Agent[Any], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if cause := next(filter(options.get, _HELD_BY_PROVIDER), None):
            raise shared.held_by_provider(cause)
        given = options.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        session = self.session(dig(options, "session", "session_id") or config.group_id)
        with _EQUIPPING:
            _equip(agent, set())
        provider = _Provider(config.model_provider)
        config = replace(config, model=_wrapped(config.model), model_provider=provider)
        token = _SESSION.set(session)
        try:
            yield options | {"run_config": config}
        finally:
            _SESSION.reset(token)


def _equip(agent: Any, seen: set[int]) -> None:
    """In place, since hooks, results and a paused run's state all know an agent by identity."""
    if not isinstance(agent, Agent) or id(agent) in seen:
        return
    seen.add(id(agent))
    if not any(tool is _RECALL for tool in agent.tools):
        if any(tool.name == _RECALL.name for tool in agent.tools):
            raise shared.name_taken()
        agent.tools = [*agent.tools, _RECALL]
    agent.model = _wrapped(agent.model)
    for handoff in agent.handoffs:
        target = getattr(handoff, "_agent_ref", None)
        _equip(target() if target else handoff, seen)
    for tool in agent.tools:
        _equip(getattr(tool, "_agent_instance", None), seen)


async def _recall(context: Any, arguments: str) -> Any:
    session = _SESSION.get()
    assert session, "the tool is enabled only in a run of ours"
    answer = await asyncio.to_thread(session.recall, arguments)
    if not answer.attachments:
        return answer.text
    return [agents.ToolOutputText(text=answer.text), *map(_part, answer.attachments)]


def _part(attachment: Attachment) -> agents.ToolOutputImage | agents.ToolOutputFileContent:
    is_image, url = media.kind_of(attachment) == "image", media.to_url(attachment)
    if name := media.file_id(attachment):
        return (agents.ToolOutputImage if is_image else agents.ToolOutputFileContent)(file_id=name)
    if is_image:
        return agents.ToolOutputImage(image_url=url)
    if attachment.is_link:
        return agents.ToolOutputFileContent(file_url=url)
    return agents.ToolOutputFileContent(file_data=url, filename="attachment")


_RECALL = agents.FunctionTool(
    RECALL["name"],
    RECALL["description"],
    RECALL["parameters"],
    _recall,
    strict_json_schema=False,
    is_enabled=lambda context, agent: _SESSION.get() is not None,
)


def _wrapped(model: Any) -> Any:
    return _Model(model) if isinstance(model, Model) and type(model) is not _Model else model


class _Provider(ModelProvider):
    def __init__(self, inner: ModelProvider) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def get_model(self, model_name: str | None) -> Model:
        model: Model = _wrapped(self._inner.get_model(model_name))
        return model

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Model(Model):
    def __init__(self, inner: Model) -> None:
        self._inner = inner
        # `__getattr__` would never be asked for what the base class has a default for.
        for name in vars(Model).keys() - vars(_Model).keys():
            if callable(getattr(Model, name)):
                setattr(self, name, getattr(inner, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The SDK makes some of its checks only for its own classes of model."""
        return type(self._inner)

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        call = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
        if not (request := self._request(call)):
            return await self._inner.get_response(**call)
        reply = await request.asend(
            lambda fitted: self._inner.get_response(**call | {"input": fitted["input"]})
        )
        _note(request, reply.usage)
        return reply

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
        request = self._request(call)
        return self._stream(request, call) if request else self._inner.stream_response(**call)

    async def _stream(self, request: Request, call: dict[str, Any]) -> AsyncIterator[Any]:
        events = request.stream(
            lambda fitted: self._inner.stream_response(**call | {"input": fitted["input"]}),
            lambda event: event.type.removeprefix("response.") not in _BEFORE_CONTENT,
        )
        async with aclosing(events):
            async for event in events:
                if event.type == "response.completed":
                    _note(request, event.response.usage)
                yield event

    def _request(self, call: dict[str, Any]) -> Request | None:
        """None outside our runs, and for an agent that we could not reach to give it recall."""
        session, tools = _SESSION.get(), call["tools"]
        descriptions = (dig(tool, "description") for tool in tools)
        if session is None or _RECALL.description not in descriptions:
            return None
        fields = ("name", "description", "params_json_schema")
        body = {
            "model": getattr(self._inner, "model", ""),
            "instructions": call["system_instructions"],
            "tools": [[getattr(tool, field, "") for field in fields] for tool in tools],
            "input": call["input"],
        }
        return _OUTCOMES.request(session, body, "responses")


def _note(request: Request, counts: Any) -> None:
    if counts:
        cached = dig(counts, "input_tokens_details", "cached_tokens") or 0
        _OUTCOMES.note(key_of(request), Usage(counts.input_tokens, counts.output_tokens, cached))

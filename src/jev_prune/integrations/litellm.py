"""LiteLLM: `JevPrune` in place of the SDK's `completion`, and `JevPruneProxy` as a callback."""

import asyncio
import json
import logging
from typing import Any, Unpack

from cachetools import LRUCache

from jev_prune import api, formats
from jev_prune.errors import ContextFullError, InputError, PruneError
from jev_prune.formats import usage
from jev_prune.formats.parts import dig, plain
from jev_prune.integrations import shared
from jev_prune.integrations.outcomes import Key, Outcomes, key_of
from jev_prune.integrations.shared import RECALL, Adapter, Body, Options, Request
from jev_prune.live import budget
from jev_prune.model.conversation import Call
from jev_prune.pruning.keys import digest
from jev_prune.session import is_overflow

with shared.needs_extra("litellm"):
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

_FORMATS = {
    "completion": "chat",
    "acompletion": "chat",
    "anthropic_messages": "anthropic",
    "responses": "responses",
    "aresponses": "responses",
}
_OUTCOMES = Outcomes()


class JevPrune(Adapter):
    """The caller's loop answers `recall`, with `session(litellm_session_id).run_recall_tool`."""

    _framework = "litellm"
    _how_to_name = "pass litellm_session_id="

    def __init__(
        self, limit: int, *, client: Any = litellm, namespace: str = "", **options: Unpack[Options]
    ) -> None:
        """`client` may be a `litellm.Router`."""
        super().__init__(limit, namespace=namespace, **options)
        self._client = client

    def completion(self, model: str, messages: list[Any], **options: Any) -> Any:
        request = self._request(options | {"model": model, "messages": messages})
        reply = request.send(lambda fitted: self._client.completion(**fitted))
        _note(key_of(request), reply)
        return reply

    async def acompletion(self, model: str, messages: list[Any], **options: Any) -> Any:
        request = self._request(options | {"model": model, "messages": messages})
        reply = await request.asend(lambda fitted: self._client.acompletion(**fitted))
        _note(key_of(request), reply)
        return reply

    def _request(self, body: Body) -> Request:
        session = self.session(body.get("litellm_session_id"))
        if _has_other_recall(body, "chat"):
            raise shared.name_taken()
        return _OUTCOMES.request(session, _with_recall(body, "chat"), "chat")


class JevPruneProxy(Adapter, CustomLogger):
    """Clients need not know `recall`: whatever they answer a call of it with is replaced."""

    _framework = "litellm-proxy"
    _how_to_name = "send the header x-litellm-session-id"

    def __init__(self, limit: int, *, namespace: str = "", **options: Unpack[Options]) -> None:
        super().__init__(limit, namespace=namespace, **options)
        self._under_way: LRUCache[str, Key] = LRUCache(10_000)
        """By LiteLLM's id for the call."""

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Body, call_type: str
    ) -> Body:
        format = _FORMATS.get(call_type)
        is_held = data.get("previous_response_id") or data.get("conversation")
        # A client with no tools has no loop in which a recall could be answered.
        if not format or is_held or not data.get("tools") or _has_other_recall(data, format):
            return data
        try:
            fitted, key = await asyncio.to_thread(self._fit, data, format, user_api_key_dict)
        except PruneError as error:
            raise _http_error(error) from error
        if key:
            self._under_way[data["litellm_call_id"]] = key
        return fitted

    def _fit(self, data: Body, format: str, caller: Any) -> tuple[Body, Key | None]:
        session_id = _session_id(data)
        if not session_id and budget.predict(formats.read(data, format)).tokens < self._limit:
            return data, None
        # Clients choose their ids, so one id from two callers is two conversations.
        who = [dig(caller, field) for field in ("api_key", "team_id", "user_id", "end_user_id")]
        session = self.session(session_id and f"{digest(json.dumps(who))[:16]}/{session_id}")
        body = session.answer_recalls(_with_recall(data, format), format=format)
        if format == "anthropic":
            body = _without_error_marks(body)
        request = _OUTCOMES.request(session, body, format)
        return request.fit(), key_of(request)

    async def async_log_success_event(
        self, kwargs: Body, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        if key := self._under_way.pop(kwargs.get("litellm_call_id", ""), None):
            _note(key, response_obj)

    async def async_post_call_failure_hook(
        self,
        request_data: Body,
        original_exception: Exception,
        user_api_key_dict: Any,
        traceback_str: str | None = None,
    ) -> None:
        """A callback cannot send again, so the deeper prune waits for the client's own retry."""
        key = self._under_way.pop(request_data.get("litellm_call_id", ""), None)
        if key and is_overflow(original_exception):
            # The exception itself would keep the whole request alive.
            _OUTCOMES.note(key, RuntimeError(f"context_length_exceeded: {original_exception}"))


def _http_error(error: PruneError) -> Exception:
    from fastapi import HTTPException  # Only the proxy has it.

    if isinstance(error, InputError | ContextFullError):
        return HTTPException(400, str(error))
    # Where the archive is, is no business of a client's.
    logging.getLogger("jev_prune").error("jev-prune: %s", error)
    return HTTPException(503, "jev-prune could not prune this request; see the proxy's log")


def _session_id(data: Body) -> Any:
    """None for one that the proxy made up, which is new at every request."""
    holders = (data.get("metadata"), data.get("litellm_metadata"))
    is_made_up = any(dig(holder, "litellm_session_id_generated") for holder in holders)
    return None if is_made_up else data.get("litellm_session_id")


def _has_other_recall(body: Body, format: str) -> bool:
    named = [tool for tool in formats.get(format).tools(body) if tool.get("name") == "recall"]
    return any(tool.get("description") != RECALL["description"] for tool in named)


def _with_recall(body: Body, format: str) -> Body:
    if "recall" in formats.tool_names(body, format):
        return body
    return body | {"tools": [*(body.get("tools") or ()), api.recall_tool(format)]}


def _without_error_marks(body: Body) -> Body:
    """A client of Anthropic's API marks its result for a tool that it does not know as an error."""
    calls = (item for item in formats.read(body, "anthropic").items if isinstance(item, Call))
    recalls = {call.id for call in calls if call.name == "recall"}

    def unmarked(block: Body) -> Body:
        return block | {"is_error": False} if block.get("tool_use_id") in recalls else block

    messages = [
        m | {"content": list(map(unmarked, m["content"]))} if isinstance(m["content"], list) else m
        for m in body["messages"]
    ]
    return body | {"messages": messages}


def _note(key: Key, reply: Any) -> None:
    """The SDK's stream has no usage yet, and leaves the next request to the estimate."""
    if counts := dig(reply, "usage"):
        _OUTCOMES.note(key, usage.of_counts(plain(counts)))

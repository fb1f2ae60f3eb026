"""Pydantic AI: `Agent(model, capabilities=[JevPrune(limit=120_000)])`."""

import asyncio
import copy
from dataclasses import replace
from typing import Any

from jev_prune.integrations import shared
from jev_prune.integrations.shared import RECALL, Adapter, Request

with shared.needs_extra("pydantic-ai"):
    from pydantic_ai import FunctionToolset, ModelResponse, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import RetryModelRequest
    from pydantic_ai.models import ModelRequestContext

    from jev_prune.formats.pydantic_ai import attach

_HELD_BY_PROVIDER = ("openai_previous_response_id", "openai_conversation_id")


class JevPrune(Adapter, AbstractCapability[Any]):
    _framework = "pydantic-ai"
    _how_to_name = "pass conversation_id= to the run"

    _request: Request | None = None
    """The run's latest."""
    _is_retry = False

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> "JevPrune":
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any]:
        name, description, schema = RECALL["name"], RECALL["description"], RECALL["parameters"]
        tool = Tool.from_schema(self._recall, name, description, schema, takes_ctx=True)
        return FunctionToolset([tool], id="jev-prune")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        settings: Any = request_context.model_settings or {}
        if cause := next(filter(settings.get, _HELD_BY_PROVIDER), None):
            raise shared.held_by_provider(cause)
        parameters = request_context.model_request_parameters
        tools = [*parameters.function_tools, *parameters.output_tools]
        shared.require_recall("".join(tool.description or "" for tool in tools))
        body = {
            "model": request_context.model.model_name,
            "system": [part.content for part in parameters.instruction_parts or ()],
            "tools": [(t.name, t.description, t.parameters_json_schema) for t in tools],
            "messages": request_context.messages,
        }
        if self._request and self._is_retry:
            self._request.body, self._is_retry = body, False
        else:
            self._request = Request(self.session(ctx.conversation_id), body, "pydantic_ai")
        return replace(request_context, messages=(await self._request.afit())["messages"])

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._is_retry = bool(self._request and self._request.recovers_from(error))
        if self._is_retry:
            raise RetryModelRequest from error
        raise error

    async def _recall(self, ctx: RunContext[Any], /, **arguments: Any) -> Any:
        answer = await asyncio.to_thread(self.session(ctx.conversation_id).recall, arguments)
        return (
            [answer.text, *map(attach, answer.attachments)] if answer.attachments else answer.text
        )

"""LangChain: `create_agent(model, tools, middleware=[JevPrune(limit=120_000)])`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Unpack

from jev_prune.formats.parts import as_text, dig
from jev_prune.integrations import shared
from jev_prune.integrations.shared import RECALL, Adapter, Options, Request

with shared.needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
    from langchain_core.tools import BaseTool, StructuredTool
    from langgraph.prebuilt import ToolRuntime

    from jev_prune.formats.langchain import attach

Model = Runnable[Any, AIMessage]


class JevPrune(Adapter, AgentMiddleware[Any, Any]):
    """Middleware for `create_agent`. A hand-built graph uses `invoke` and `tools` itself."""

    _framework = "langchain"
    _how_to_name = 'pass config={"configurable": {"thread_id": ...}}'

    def __init__(self, limit: int, *, namespace: str = "", **options: Unpack[Options]) -> None:
        super().__init__(limit, namespace=namespace, **options)
        self.tools = [
            StructuredTool(
                name=RECALL["name"],
                description=RECALL["description"],
                args_schema=RECALL["parameters"],
                func=self._recall,
            )
        ]

    def invoke(self, model: Model, messages: Sequence[Any]) -> AIMessage:
        """For a graph's model node. `model` must have been bound to tools that include `tools`."""
        return self._node_request(model, messages).send(lambda sent: model.invoke(sent["messages"]))

    async def ainvoke(self, model: Model, messages: Sequence[Any]) -> AIMessage:
        request = self._node_request(model, messages)
        return await request.asend(lambda sent: model.ainvoke(sent["messages"]))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return self._agent_request(request).send(
            lambda fitted: handler(request.override(messages=fitted["messages"]))
        )

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await self._agent_request(request).asend(
            lambda fitted: handler(request.override(messages=fitted["messages"]))
        )

    def _agent_request(self, request: ModelRequest[Any]) -> Request:
        tools = list(map(_definition, request.tools))
        return self._request(request.model, request.system_prompt, tools, request.messages)

    def _node_request(self, model: Model, messages: Sequence[Any]) -> Request:
        return self._request(model, None, dig(model, "kwargs", "tools"), messages)

    def _request(self, model: object, system: object, tools: object, messages: object) -> Request:
        if dig(model, "use_previous_response_id"):
            raise shared.held_by_provider("use_previous_response_id")
        definitions = as_text(tools)
        shared.require_recall(definitions)
        names = (dig(model, field) for field in ("model_name", "model_id", "model"))
        name = next((name for name in names if isinstance(name, str)), "")
        body = {"model": name, "system": system, "tools": definitions, "messages": messages}
        return Request(self.session(_thread_id()), body, "langchain")

    def _recall(self, /, runtime: ToolRuntime, **arguments: Any) -> Any:
        answer = self.session(_thread_id(runtime.config)).recall(arguments)
        if not (answer.attachments and _takes_images(runtime)):
            return answer.as_text()
        return [{"type": "text", "text": answer.text}, *map(attach, answer.attachments)]


def _thread_id(config: RunnableConfig | None = None) -> object:
    return ensure_config(config).get("configurable", {}).get("thread_id")


def _definition(tool: BaseTool | dict[str, Any]) -> object:
    return [tool.name, tool.description, tool.args] if isinstance(tool, BaseTool) else tool


def _takes_images(runtime: ToolRuntime) -> bool:
    """Some providers refuse one in a tool's result, so it goes only where one has gone before."""
    results = [m for m in dig(runtime.state, "messages") or () if isinstance(m, ToolMessage)]
    return any(block["type"] == "image" for result in results for block in result.content_blocks)

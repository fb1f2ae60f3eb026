"""Strands Agents: `Agent(model, context_manager=False, plugins=[JevPrune(limit=120_000)])`."""

import base64
import copy
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import usage
from jev_prune.formats.parts import dig
from jev_prune.integrations import shared
from jev_prune.integrations.shared import RECALL, Adapter, Request
from jev_prune.model.conversation import Attachment, Usage
from jev_prune.session import Session

with shared.needs_extra("strands"):
    from strands import Agent
    from strands.agent.conversation_manager import NullConversationManager
    from strands.middleware import InvokeModelContext, InvokeModelStage
    from strands.plugins import Plugin
    from strands.tools.tools import PythonAgentTool
    from strands.types.content import Messages
    from strands.types.tools import ToolResult, ToolResultStatus, ToolSpec, ToolUse

_DEFAULT_ID = "default-session"
"""Every session manager that was given no id has this one, whoever's storage it writes to."""


class JevPrune(Adapter, Plugin):
    name = "jev-prune"
    _framework = "strands"
    _how_to_name = 'give the agent a session manager with an id, or state={"conversation_id": ...}'

    def session_of(self, agent: Agent) -> Session:
        """By the session manager's id, else by `conversation_id` in the agent's state."""
        # Without a manager, `agent.session_id` is 32 random bits, which two users may share.
        managed = dig(agent, "_session_manager", "session_id")
        if managed == _DEFAULT_ID:
            managed = None
        return self.session(managed or agent.state.get("conversation_id"))

    def init_agent(self, agent: Agent) -> None:
        if agent.model.stateful:
            raise shared.held_by_provider("stateful=True")
        if agent.context_manager or type(agent.conversation_manager) is not NullConversationManager:
            raise InputError(
                "jev-prune needs Agent(context_manager=False): "
                "Strands' own manager would delete or summarise the stored history"
            )
        if RECALL["name"] in agent.tool_names:
            raise shared.name_taken()
        spec: ToolSpec = {
            "name": RECALL["name"],
            "description": RECALL["description"],
            "inputSchema": {"json": copy.deepcopy(RECALL["parameters"])},
        }
        agent.tool_registry.register_tool(PythonAgentTool(spec["name"], spec, self._recall))
        agent.add_middleware(InvokeModelStage, self._invoke)

    async def _invoke(self, context: InvokeModelContext, next_fn: Any) -> AsyncGenerator[Any, None]:
        body = {
            "model": dig(context.model.get_config(), "model_id"),
            "system": context.system_prompt,
            "toolConfig": context.tool_specs,
            "messages": context.messages,
        }
        agent: Any = context.agent
        request = Request(self.session_of(agent), body, "converse", _usage(context.messages))
        events = request.stream(
            lambda fitted: next_fn(context.replace(messages=fitted["messages"])), _is_content
        )
        async with aclosing(events):
            async for event in events:
                yield event

    def _recall(self, call: ToolUse, /, **state: Any) -> ToolResult:
        answer = self.session_of(state["agent"]).recall(call["input"])
        content: list[Any] = [{"text": answer.text}, *map(_block, answer.attachments)]
        status: ToolResultStatus = "error" if answer.is_error else "success"
        return {"toolUseId": call["toolUseId"], "status": status, "content": content}


def _block(attachment: Attachment) -> Any:
    if attachment.is_link:
        return {"text": f"[{attachment.media_type}: {attachment.data}]"}
    kind, _, format = attachment.media_type.partition("/")
    held = {"format": format, "source": {"bytes": base64.b64decode(attachment.data)}}
    if kind == "image":
        return {"image": held}
    if kind in ("audio", "video"):
        return {"text": f"[{attachment.media_type} cannot be shown in a tool's result]"}
    # Bedrock refuses two documents of one name.
    return {"document": held | {"name": f"recalled {uuid.uuid4().hex}"}}


def _is_content(event: Any) -> bool:
    return not (dig(event, "event") or {}).keys() & {"messageStart"}


def _usage(messages: Messages) -> Usage | None:
    reply = next((m for m in reversed(messages) if m["role"] == "assistant"), None)
    counts = dig(reply, "metadata", "usage")
    sent, written = usage.count(counts, "inputTokens"), usage.count(counts, "outputTokens")
    cached = usage.count(counts, "cacheReadInputTokens")
    # Some providers count the cache within the input, and some beside it. The total tells which.
    if sent + written != usage.count(counts, "totalTokens"):
        sent += cached + usage.count(counts, "cacheWriteInputTokens")
    return usage.counted(sent, written, cached)

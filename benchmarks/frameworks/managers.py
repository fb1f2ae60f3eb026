"""Each framework's real context manager, with its defaults and one threshold for all.

A manager keeps the framework's stored history. `add` appends to it, and `request` returns the
messages that the model would get, which `format` names. `summarise` stands in for a model.
"""

import asyncio
import json
import uuid
from dataclasses import dataclass, field
from types import SimpleNamespace

import litellm
import pydantic_ai as ai
import strands
from agents.extensions import ToolOutputTrimmer
from agents.run_config import CallModelData, ModelInputData
from langchain.agents import middleware
from langchain_core.language_models.fake_chat_models import SimpleChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from pydantic_ai.capabilities import CompactionThreshold
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import compaction
from strands.event_loop.event_loop import _estimate_input_tokens
from strands.hooks import BeforeModelCallEvent
from strands.models import Model

from jev_prune import formats
from jev_prune.integrations.langchain import JevPrune
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Output, Text, Usage

THRESHOLD = 100_000


@dataclass
class Reply:
    usage: Usage
    text: str = ""
    calls: list[Call] = field(default_factory=list)


class Manager:
    def __init__(self, model, summarise):
        self.model, self.summarise, self.history = model, summarise, []

    def add(self, messages):
        """Each is the user's `Text`, a `Reply` or an `Output`."""
        for message in messages:
            self.history += self.spelled(message)


class _LangChain(Manager):
    format = "langchain"

    def spelled(self, message):
        if isinstance(message, Text):
            return [HumanMessage(message.text)]
        if isinstance(message, Output):
            return [ToolMessage(message.text, tool_call_id=message.call_id)]
        calls = [{"id": c.id, "name": c.name, "args": c.arguments} for c in message.calls]
        sent, written = message.usage.input, message.usage.output
        usage = {"input_tokens": sent, "output_tokens": written, "total_tokens": sent + written}
        return [AIMessage(message.text, tool_calls=calls, usage_metadata=usage)]

    def through(self, hook):
        model = SimpleNamespace(model_name=self.model)
        tools = getattr(hook, "tools", [])
        request = middleware.ModelRequest(model=model, messages=self.history, tools=tools)
        return hook.wrap_model_call(request, lambda edited: edited.messages)


class Ours(_LangChain):
    """The adapters differ only in the messages that they read, so one stands for all."""

    def __init__(self, model, summarise, limit=THRESHOLD):
        super().__init__(model, summarise)
        self._hook = JevPrune(limit)
        self._config = {"configurable": {"thread_id": uuid.uuid4().hex}}

    def request(self):
        var_child_runnable_config.set(self._config)  # As a graph does for its nodes.
        return self.through(self._hook)


class LangChainEditing(_LangChain):
    def __init__(self, model, summarise, trigger=THRESHOLD):
        super().__init__(model, summarise)
        edits = [middleware.ClearToolUsesEdit(trigger=trigger)]
        self._hook = middleware.ContextEditingMiddleware(edits=edits)

    def request(self):
        return self.through(self._hook)


class LangChainSummary(_LangChain):
    def __init__(self, model, summarise):
        super().__init__(model, summarise)

        class Writer(SimpleChatModel):
            @property
            def _llm_type(self):
                return "writer"

            def _call(self, *_, **__):
                return summarise()

        self._hook = middleware.SummarizationMiddleware(Writer(), trigger=("tokens", THRESHOLD))

    def request(self):
        if update := self._hook.before_model({"messages": self.history}, None):
            self.history = [message for message in update["messages"] if message.type != "remove"]
        return self.history


class AgentsTrimmer(Manager):
    """It has no threshold."""

    format = "responses"

    def spelled(self, message):
        if isinstance(message, Text):
            return [{"role": "user", "content": message.text}]
        if isinstance(message, Output):
            result = {"call_id": message.call_id, "output": message.text}
            return [{"type": "function_call_output", **result}]
        said = [{"role": "assistant", "content": message.text}] if message.text else []
        calls = [{"type": "function_call", "call_id": c.id, **_function(c)} for c in message.calls]
        return said + calls

    def request(self):
        data = CallModelData(ModelInputData(list(self.history), None), None, None)
        return ToolOutputTrimmer()(data).input


def _function(call):
    return {"name": call.name, "arguments": json.dumps(call.arguments)}


class LiteLLMCompress(Manager):
    format = "chat"

    def spelled(self, message):
        if isinstance(message, Text):
            return [{"role": "user", "content": message.text}]
        if isinstance(message, Output):
            return [{"role": "tool", "tool_call_id": message.call_id, "content": message.text}]
        calls = [{"id": c.id, "type": "function", "function": _function(c)} for c in message.calls]
        said = {"role": "assistant", "content": message.text}
        return [said | {"tool_calls": calls} if calls else said]

    def request(self):
        return litellm.compress(self.history, self.model, compression_trigger=THRESHOLD)["messages"]


class PydanticTiers(Manager):
    """As its README sets it up: clear old results, and summarise if that leaves over 80%."""

    format = "pydantic_ai"

    def __init__(self, model, summarise):
        super().__init__(model, summarise)

        async def write(messages, info):
            return ai.ModelResponse([ai.TextPart(summarise())])

        async def receive(messages, info):
            self._sent = list(messages)
            return ai.ModelResponse([ai.TextPart(".")], usage=ai.RequestUsage(output_tokens=1))

        tiers = (
            compaction.ClearToolResults(),
            compaction.SummarizingCompaction(FunctionModel(write)),
        )
        tiered = compaction.TieredCompaction(tiers=tiers, target_tokens=THRESHOLD * 4 // 5)
        threshold = CompactionThreshold(tokens=THRESHOLD)
        self._agent = ai.Agent(FunctionModel(receive), capabilities=[threshold, tiered])

    def add(self, messages):
        for message in messages:
            if isinstance(message, Reply):
                self.history.append(self._response(message))
                continue
            if not self.history or self.history[-1].kind == "response":
                self.history.append(ai.ModelRequest([]))
            self.history[-1].parts = [*self.history[-1].parts, self._part(message)]

    def _response(self, reply):
        self._names = {call.id: call.name for call in reply.calls}
        said = [ai.TextPart(reply.text)] if reply.text else []
        calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in reply.calls]
        usage = ai.RequestUsage(input_tokens=reply.usage.input, output_tokens=reply.usage.output)
        return ai.ModelResponse(said + calls, usage=usage)

    def _part(self, message):
        if isinstance(message, Text):
            return ai.UserPromptPart(message.text)
        return ai.ToolReturnPart(self._names[message.call_id], message.text, message.call_id)

    def request(self):
        """Its managers run only inside an agent, so the time includes the agent's own."""
        self.history = self._agent.run_sync(message_history=self.history).all_messages()[:-1]
        return self._sent


class StrandsAuto(Manager):
    """It shortens each large result as it arrives, and summarises at 85% of the window."""

    format = "converse"

    def __init__(self, model, summarise):
        super().__init__(model, summarise)
        self._agent = strands.Agent(_Writer(model, summarise), context_manager="auto")

    def add(self, messages):
        """Only up to `request`, since the manager does part of its work as a message is added."""
        for message in messages:
            role = "assistant" if isinstance(message, Reply) else "user"
            if not self.history or self.history[-1]["role"] != role:
                self.history.append({"role": role, "content": []})
            self.history[-1]["content"] += self._blocks(message)
            if isinstance(message, Reply):
                sent, written = message.usage.input, message.usage.output
                usage = {
                    "inputTokens": sent,
                    "outputTokens": written,
                    "totalTokens": sent + written,
                }
                self.history[-1]["metadata"] = {"usage": usage}

    def _blocks(self, message):
        if isinstance(message, Text):
            return [{"text": message.text}]
        if isinstance(message, Output):
            result = {"toolUseId": message.call_id, "content": [{"text": message.text}]}
            return [{"toolResult": result | {"status": "success"}}]
        uses = [{"toolUseId": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
        said = [{"text": message.text}] if message.text else []
        return said + [{"toolUse": use} for use in uses]

    def request(self):
        return asyncio.run(self._request())

    async def _request(self):
        """What its event loop does before it calls the model."""
        agent, new, self.history = self._agent, self.history, []
        await agent._append_messages(*new)
        size = await _estimate_input_tokens(agent)
        event = BeforeModelCallEvent(agent=agent, projected_input_tokens=size)
        await agent.hooks.invoke_callbacks_async(event)
        return agent.messages


class _Writer(Model):
    def __init__(self, model, summarise):
        self._model, self._summarise = model, summarise

    def get_config(self):
        return {"context_window_limit": round(THRESHOLD / 0.85)}

    async def count_tokens(self, messages, *_, **__):
        """The provider's count. Its own guess can be so high that it truncates in an emergency."""
        return sum(tokens.of_items(formats.read(messages, "converse").items, self._model))

    async def stream(self, *_, **__):
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockDelta": {"delta": {"text": self._summarise()}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}

    update_config = structured_output = None

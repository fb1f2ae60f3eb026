"""LiteLLM's SDK has no agent, so this is the loop that its users write."""

import json

import litellm

from jev_prune.integrations.litellm import JevPrune
from tests.frameworks.driver import SYSTEM, Base, read, write

HANDLERS = {"read": read, "write": write}
DEFINITIONS = [
    {"name": name, "description": handler.__doc__, "parameters": {"type": "object"}}
    for name, handler in HANDLERS.items()
]
TOOLS = [{"type": "function", "function": definition} for definition in DEFINITIONS]


class Driver(Base):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.histories = {}
        self.restart()

    def restart(self):
        self.prune = JevPrune(self.limit)

    def _request(self, prompt, conversation):
        history = self.histories.setdefault(conversation, [{"role": "system", "content": SYSTEM}])
        history.append({"role": "user", "content": prompt})
        maker, path = ("anthropic", "") if self.wire == "messages" else ("openai", "/v1")
        return {
            "model": f"{maker}/{self.model}",
            "api_base": self.url + path,
            "messages": history,
            "tools": TOOLS,
            "litellm_session_id": conversation,
        }

    def _goes_on(self, reply, conversation):
        message, history = reply.choices[0].message, self.histories[conversation]
        history.append(message)
        for call in message.tool_calls or ():
            name, arguments = call.function.name, call.function.arguments
            if name == "recall":
                text = self.prune.session(conversation).run_recall_tool(arguments)
            else:
                text = HANDLERS[name](**json.loads(arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return bool(message.tool_calls)

    def run(self, prompt, conversation):
        request = self._request(prompt, conversation)
        while self._goes_on(self.prune.completion(**request), conversation):
            pass
        return request["messages"][-1].content

    async def arun(self, prompt, conversation):
        request = self._request(prompt, conversation)
        while self._goes_on(await self.prune.acompletion(**request), conversation):
            pass
        return request["messages"][-1].content

    async def stream(self, prompt, conversation):
        request = self._request(prompt, conversation)
        while True:
            chunks = [chunk async for chunk in await self.prune.acompletion(**request, stream=True)]
            if not self._goes_on(litellm.stream_chunk_builder(chunks), conversation):
                return request["messages"][-1].content

    def stored(self, conversation):
        return repr(self.histories[conversation])

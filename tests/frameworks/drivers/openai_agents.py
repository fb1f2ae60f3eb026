import asyncio

import agents
import openai

from jev_prune.integrations.openai_agents import JevPrune
from tests.frameworks.driver import PICTURE, SYSTEM, Base, read, write


def look() -> agents.ToolOutputImage:
    """Take a picture."""
    return agents.ToolOutputImage(image_url=f"data:image/png;base64,{PICTURE}")


class Driver(Base):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sessions = {}
        self.restart()

    def restart(self):
        client = openai.AsyncOpenAI(base_url=f"{self.url}/v1")
        tools = [agents.function_tool(tool) for tool in (read, write, look)]
        # One wire names its model and the other holds an object: the adapter must reach both.
        self.config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
        model = self.model
        if self.wire == "chat":
            model = agents.OpenAIChatCompletionsModel(model, client)
        self.agent = agents.Agent("reader", instructions=SYSTEM, model=model, tools=tools)
        self.prune = JevPrune(self.limit)

    def _options(self, conversation):
        if conversation and conversation not in self.sessions:
            self.sessions[conversation] = agents.SQLiteSession(conversation)
        session = self.sessions.get(conversation)
        return {"session": session, "run_config": self.config, "max_turns": 500}

    def run(self, prompt, conversation):
        return self.prune.run_sync(self.agent, prompt, **self._options(conversation)).final_output

    async def arun(self, prompt, conversation):
        result = await self.prune.run(self.agent, prompt, **self._options(conversation))
        return result.final_output

    async def stream(self, prompt, conversation):
        result = self.prune.run_streamed(self.agent, prompt, **self._options(conversation))
        async for _ in result.stream_events():
            pass
        return result.final_output

    def stored(self, conversation):
        return repr(asyncio.run(self.sessions[conversation].get_items()))

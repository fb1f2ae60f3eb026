import base64

from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.anthropic import AnthropicModel
from strands.models.openai import OpenAIModel

from jev_prune.integrations.strands import JevPrune
from tests.frameworks.driver import PICTURE, SYSTEM, Base, read, write


def look() -> dict:
    """Take a picture."""
    image = {"format": "png", "source": {"bytes": base64.b64decode(PICTURE)}}
    return {"status": "success", "content": [{"image": image}]}


class Driver(Base):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.histories = {}
        self.restart()

    def chat_model(self):
        if self.wire == "converse":
            return BedrockModel(model_id=self.model, endpoint_url=self.url, region_name="us-east-1")
        if self.wire == "messages":
            client = {"base_url": self.url}
            return AnthropicModel(client_args=client, model_id=self.model, max_tokens=1000)
        return OpenAIModel(client_args={"base_url": f"{self.url}/v1"}, model_id=self.model)

    def restart(self):
        self.prune = JevPrune(self.limit)

    def _agent(self, conversation):
        """A new one for each turn, as in a web service."""
        agent = Agent(
            self.chat_model(),
            messages=self.histories.get(conversation),
            system_prompt=SYSTEM,
            tools=[tool(one) for one in (read, write, look)],
            state={"conversation_id": conversation},
            context_manager=False,
            plugins=[self.prune],
            callback_handler=None,
        )
        self.histories[conversation] = agent.messages
        return agent

    def run(self, prompt, conversation):
        return str(self._agent(conversation)(prompt)).strip()

    async def arun(self, prompt, conversation):
        return str(await self._agent(conversation).invoke_async(prompt)).strip()

    async def stream(self, prompt, conversation):
        events = [event async for event in self._agent(conversation).stream_async(prompt)]
        return str(events[-1]["result"]).strip()

    def stored(self, conversation):
        return repr(self.histories[conversation])

import base64

from pydantic_ai import Agent, BinaryContent, UsageLimits
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from jev_prune.integrations.pydantic_ai import JevPrune
from tests.frameworks.driver import PICTURE, SYSTEM, Base, read, write


def look() -> BinaryContent:
    """Take a picture."""
    return BinaryContent(base64.b64decode(PICTURE), media_type="image/png")


class Driver(Base):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.histories = {}
        self.restart()

    def chat_model(self):
        if self.wire == "messages":
            return AnthropicModel(self.model, provider=AnthropicProvider(base_url=self.url))
        kind = OpenAIChatModel if self.wire == "chat" else OpenAIResponsesModel
        return kind(self.model, provider=OpenAIProvider(base_url=f"{self.url}/v1"))

    def restart(self):
        self.agent = Agent(
            self.chat_model(),
            instructions=SYSTEM,
            tools=[read, write, look],
            capabilities=[JevPrune(self.limit)],
        )

    def _options(self, conversation):
        """No id is given: the framework makes one, and carries it in the history."""
        history = self.histories.get(conversation)
        return {"message_history": history, "usage_limits": UsageLimits(request_limit=500)}

    def _keep(self, conversation, result):
        self.histories[conversation] = result.all_messages()
        return result.output

    def run(self, prompt, conversation):
        return self._keep(conversation, self.agent.run_sync(prompt, **self._options(conversation)))

    async def arun(self, prompt, conversation):
        return self._keep(conversation, await self.agent.run(prompt, **self._options(conversation)))

    async def stream(self, prompt, conversation):
        async def consume(context, events):
            async for _ in events:
                pass

        options = self._options(conversation) | {"event_stream_handler": consume}
        return self._keep(conversation, await self.agent.run(prompt, **options))

    def stored(self, conversation):
        return repr(self.histories[conversation])

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from jev_prune.integrations.langchain import JevPrune
from tests.frameworks.driver import PICTURE, SYSTEM, Base, read, write


def look() -> list:
    """Take a picture."""
    return [{"type": "image", "base64": PICTURE, "mime_type": "image/png"}]


class Driver(Base):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.saver = InMemorySaver()
        self.restart()

    def chat_model(self, **options):
        if self.wire == "messages":
            return ChatAnthropic(model=self.model, base_url=self.url, max_tokens=1000)
        return ChatOpenAI(
            model=self.model,
            base_url=f"{self.url}/v1",
            use_responses_api=self.wire == "responses",
            stream_usage=True,
            **options,
        )

    def restart(self):
        self.agent = create_agent(
            self.chat_model(),
            [read, write, look],
            system_prompt=SYSTEM,
            middleware=[JevPrune(self.limit)],
            checkpointer=self.saver if self.has_ids else None,
        )

    has_ids = True

    def _turn(self, prompt, conversation):
        if conversation is None:
            self.has_ids = False  # A checkpointer would ask for the id before we do.
            self.restart()
        return {"messages": [("user", prompt)]}, _config(conversation)

    def run(self, prompt, conversation):
        turn = self._turn(prompt, conversation)
        return self.agent.invoke(*turn)["messages"][-1].text

    async def arun(self, prompt, conversation):
        turn = self._turn(prompt, conversation)
        return (await self.agent.ainvoke(*turn))["messages"][-1].text

    async def stream(self, prompt, conversation):
        turn = self._turn(prompt, conversation)
        async for _ in self.agent.astream(*turn, stream_mode="messages"):
            pass
        return self._messages(conversation)[-1].text

    def _messages(self, conversation):
        return self.agent.get_state(_config(conversation)).values["messages"]

    def stored(self, conversation):
        return repr(self._messages(conversation))


def _config(conversation):
    return {"configurable": {"thread_id": conversation} if conversation else {}}

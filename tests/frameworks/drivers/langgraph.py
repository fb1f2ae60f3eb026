"""A graph built by hand, which has no middleware."""

from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from jev_prune.integrations.langchain import JevPrune
from tests.frameworks.driver import SYSTEM, read, write
from tests.frameworks.drivers import langchain


class Driver(langchain.Driver):
    def restart(self):
        prune = JevPrune(self.limit)
        tools = [read, write, langchain.look, *prune.tools]
        model = self.chat_model().bind_tools(tools)

        def think(state):
            return {"messages": prune.invoke(model, [SystemMessage(SYSTEM), *state["messages"]])}

        async def athink(state):
            return {
                "messages": await prune.ainvoke(model, [("system", SYSTEM), *state["messages"]])
            }

        graph = StateGraph(MessagesState)
        graph.add_node("model", RunnableLambda(think, athink)).add_node(ToolNode(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        self.agent = graph.compile(self.saver if self.has_ids else None)

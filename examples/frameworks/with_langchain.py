"""LangChain: the run is interrupted until the refund is approved."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import tracing_context

from examples.frameworks.ticket import ANSWER, MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.langchain import GateMiddleware, wake


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


script = [AIMessage("", tool_calls=[{"name": "refund", "args": REFUND, "id": "call_1"}]), ANSWER]

with open_ticket() as desk, tracing_context(enabled=False):
    agent = create_agent(
        MODEL or Scripted(messages=iter(script)),
        desk.gate.agent_tools(),
        middleware=[GateMiddleware(desk.gate, wait="pause")],
        checkpointer=InMemorySaver(),
    )
    thread = {"configurable": {"thread_id": "ticket-1"}}
    result = agent.invoke({"messages": [REQUEST]}, thread)
    while "__interrupt__" in result:
        finance_approves(desk)
        result = agent.invoke(wake(result["__interrupt__"]), thread)
    print("Agent:", result["messages"][-1].text)

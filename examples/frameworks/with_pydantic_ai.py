"""Pydantic AI: the run ends with deferred requests until the refund is approved."""

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from examples.frameworks.ticket import ANSWER, MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.pydantic_ai import GateCapability, wake


def script(messages, info):
    return ModelResponse([ToolCallPart("refund", REFUND) if len(messages) == 1 else TextPart(ANSWER)])


with open_ticket() as desk:
    agent = Agent(
        MODEL or FunctionModel(script),
        tools=desk.gate.agent_tools(),
        capabilities=[GateCapability(desk.gate, wait="pause")],
        output_type=[str, DeferredToolRequests],
    )
    result = agent.run_sync(REQUEST)
    while isinstance(result.output, DeferredToolRequests):
        finance_approves(desk)
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=wake(result.output))
    print("Agent:", result.output)

"""The OpenAI Agents SDK: the run stops with an interruption until the refund is approved."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from examples.frameworks.ticket import ANSWER, MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.openai_agents import guard, wake

set_tracing_disabled(True)
script = [[function_call("refund", REFUND, call_id="call_1")], [assistant_message(ANSWER)]]

with open_ticket() as desk:
    tools = [function_tool(tool) for tool in desk.gate.agent_tools()]
    agent = guard(Agent("Support", model=MODEL or ScriptedModel(script), tools=tools), desk.gate, wait="pause")
    result = Runner.run_sync(agent, REQUEST)
    while result.interruptions:
        finance_approves(desk)
        result = Runner.run_sync(agent, wake(result.to_state(), desk.gate))
    print("Agent:", result.final_output)

import asyncio

from agents import Agent, FunctionTool, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from stayhand.adapters.openai_agents import guard, wake
from tests.adapters.hosts.base import Host, next_turn

set_tracing_disabled(True)


def scripted(script, heard):
    def respond(call):
        items = [] if isinstance(call.input, str) else call.input
        now = {item["call_id"]: item["output"] for item in items if item.get("type") == "function_call_output"}
        heard.update(now)
        calls = [function_call(name, args, call_id=id) for name, args, id in next_turn(script, now)]
        return calls or [assistant_message("Done")]

    return ScriptedModel([ModelStep.respond(respond)] * 20)


class OpenAIAgents(Host):
    framework = "openai-agents"

    def agent(self):
        tools = [tool if isinstance(tool, FunctionTool) else function_tool(tool) for tool in self.tools]
        if self.child:
            child = Agent("child", model=scripted(self.child, self.heard), tools=tools)
            tools = [child.as_tool("delegate", "Ask a colleague.")]
        return guard(Agent("desk", model=scripted(self.script, self.heard), tools=tools), self.gate, wait=self.wait)

    def go(self, saved, decision):
        agent, given = self.agent(), "Go"
        if saved:
            given = asyncio.run(RunState.from_string(agent, saved))
            if decision == "wake":
                wake(given, self.gate)
            else:
                for item in given.get_interruptions():
                    getattr(given, decision)(item)

        async def stream():
            result = Runner.run_streamed(agent, given, max_turns=20)
            async for _ in result.stream_events():
                pass
            return result

        if self.mode == "sync":
            result = Runner.run_sync(agent, given, max_turns=20)
        else:
            result = asyncio.run(stream() if self.mode == "streaming" else Runner.run(agent, given, max_turns=20))
        return result.to_state().to_string() if result.interruptions else None


HOSTS = {"openai_agents": OpenAIAgents}

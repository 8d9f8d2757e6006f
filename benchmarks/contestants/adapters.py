"""One run of an agent whose scripted model calls one tool, with the gate and without. No model is contacted."""

import json

from benchmarks.contestant import Contestant, expect
from benchmarks.contestants.desk import actions, open_desk, open_gate, refund, refund_async

MESSAGES = {
    "OpenAIChatTools": lambda tool, key, arguments: {
        "tool_calls": [{"id": key, "function": {"name": tool, "arguments": json.dumps(arguments)}}]
    },
    "OpenAIResponsesTools": lambda tool, key, arguments: {
        "output": [{"type": "function_call", "call_id": key, "name": tool, "arguments": json.dumps(arguments)}]
    },
    "AnthropicTools": lambda tool, key, arguments: {
        "content": [{"type": "tool_use", "id": key, "name": tool, "input": arguments}]
    },
}


def langchain_model():
    """A model, and a function that has it make one call and then finish."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    script = []

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *arguments, **options):
            return ChatResult(generations=[ChatGeneration(message=script.pop(0))])

    def will_call(tool, key, arguments):
        script.extend([AIMessage("", tool_calls=[{"name": tool, "id": key, "args": arguments}]), AIMessage("Done")])

    return Model(), will_call


def pydantic_model():
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    script = []

    async def respond(messages, about):
        # With no usage given, it counts the words of every message, which takes longer than all the rest.
        return ModelResponse([script.pop(0)], usage=RequestUsage(input_tokens=1))

    def will_call(tool, key, arguments):
        script.extend([ToolCallPart(tool, arguments, key), TextPart("Done")])

    return FunctionModel(respond), will_call


def openai_script(tool, key, arguments):
    from agents import RunConfig
    from agents.testing import ScriptedModel, assistant_message, function_call

    model = ScriptedModel([[function_call(tool, arguments, call_id=key)], [assistant_message("Done")]])
    return RunConfig(model=model, tracing_disabled=True)


def tool_loop(store, api):
    from stayhand.adapters import loops

    gate, tool = open_desk(store)
    tools = getattr(loops, api)(gate, [tool])

    def call(key, text):
        tools.dispatch(MESSAGES[api]("refund", key, {"order": key, "note": text}))

    return Contestant(call, recorded=actions())


def langchain(store, guarded=True):
    from langchain.agents import create_agent

    from stayhand.adapters.langchain import GateMiddleware

    (gate, tool), (model, will_call) = open_desk(store), langchain_model()
    agent = create_agent(model, [tool if guarded else refund], middleware=[GateMiddleware(gate)] if guarded else [])

    def call(key, text):
        will_call("refund", key, {"order": key, "note": text})
        agent.invoke({"messages": ["Go"]})

    return Contestant(call, recorded=actions() if guarded else None)


def openai_agents(store, guarded=True):
    from agents import Agent, Runner, function_tool

    from stayhand.adapters.openai_agents import guard

    gate, tool = open_desk(store, refund_async)
    agent = Agent("desk", tools=[function_tool(tool if guarded else refund_async)])
    if guarded:
        guard(agent, gate)

    async def call(key, text):
        await Runner.run(agent, "Go", run_config=openai_script("refund_async", key, {"order": key, "note": text}))

    return Contestant(call_async=call, recorded=actions() if guarded else None)


def pydantic_ai(store, guarded=True):
    from pydantic_ai import Agent

    from stayhand.adapters.pydantic_ai import GateCapability

    (gate, tool), (model, will_call) = open_desk(store, refund_async), pydantic_model()
    tools, capabilities = ([tool], [GateCapability(gate)]) if guarded else ([refund_async], [])
    agent = Agent(model, tools=tools, capabilities=capabilities)

    async def call(key, text):
        will_call("refund_async", key, {"order": key, "note": text})
        await agent.run("Go")

    return Contestant(call_async=call, recorded=actions() if guarded else None)


def claude_hooks(store):
    """The two hooks that the SDK calls around a tool that Claude runs itself. Claude is not started."""
    from claude_agent_sdk import ClaudeAgentOptions

    from stayhand.adapters.claude_agent import guard

    gate = open_gate(store, {"budget": {"per_run": 10**9}, "tools": {"Write": {"kind": "final", "route": "run"}}})
    hooks = guard(ClaudeAgentOptions(), gate, []).hooks
    session = {"session_id": "bench", "transcript_path": f"{store}.jsonl"}

    async def call(key, text):
        use = {"tool_name": "Write", "tool_use_id": key, "tool_input": {"file_path": key, "content": text}}
        for name, more in (("PreToolUse", {}), ("PostToolUse", {"tool_response": "ok"})):
            expect(await hooks[name][0].hooks[0]({"hook_event_name": name, **session, **use, **more}, key, None), {})

    return Contestant(call_async=call, recorded=actions(), has_effect=False)

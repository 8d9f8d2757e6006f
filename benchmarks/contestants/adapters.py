"""One run of an agent whose scripted model calls one tool, with the gate and without. No model is contacted."""

import json

from benchmarks.contestant import Contestant, expect
from benchmarks.contestants.desk import actions, open_desk, open_gate, refund, refund_async


def tool_loop(store, api):
    from stayhand.adapters import loops

    gate, tool = open_desk(store)

    def chat(key, arguments):
        return {"tool_calls": [{"id": key, "function": {"name": "refund", "arguments": json.dumps(arguments)}}]}

    def responses(key, arguments):
        call = {"type": "function_call", "call_id": key, "name": "refund", "arguments": json.dumps(arguments)}
        return {"output": [call]}

    def messages(key, arguments):
        return {"content": [{"type": "tool_use", "id": key, "name": "refund", "input": arguments}]}

    message = {"OpenAIChatTools": chat, "OpenAIResponsesTools": responses, "AnthropicTools": messages}[api]
    tools = getattr(loops, api)(gate, [tool])
    return Contestant(lambda key, text: tools.dispatch(message(key, {"order": key, "note": text})), recorded=actions())


def langchain(store, guarded=True):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    from stayhand.adapters.langchain import GateMiddleware

    script = []

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *arguments, **options):
            return ChatResult(generations=[ChatGeneration(message=script.pop(0))])

    gate, tool = open_desk(store)
    agent = create_agent(Model(), [tool if guarded else refund], middleware=[GateMiddleware(gate)] if guarded else [])

    def call(key, text):
        wanted = {"name": "refund", "id": key, "args": {"order": key, "note": text}}
        script.extend([AIMessage("", tool_calls=[wanted]), AIMessage("Done")])
        agent.invoke({"messages": ["Go"]})

    return Contestant(call, recorded=actions() if guarded else None)


def openai_agents(store, guarded=True):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from stayhand.adapters.openai_agents import guard

    gate, tool = open_desk(store, refund_async)
    agent = Agent("desk", tools=[function_tool(tool if guarded else refund_async)])
    if guarded:
        guard(agent, gate)

    async def call(key, text):
        wanted = function_call("refund_async", {"order": key, "note": text}, call_id=key)
        model = ScriptedModel([[wanted], [assistant_message("Done")]])
        await Runner.run(agent, "Go", run_config=RunConfig(model=model, tracing_disabled=True))

    return Contestant(call_async=call, recorded=actions() if guarded else None)


def pydantic_ai(store, guarded=True):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from stayhand.adapters.pydantic_ai import GateCapability

    script = []

    async def respond(messages, about):
        return ModelResponse([script.pop(0)])

    gate, tool = open_desk(store, refund_async)
    tools, capabilities = ([tool], [GateCapability(gate)]) if guarded else ([refund_async], [])
    agent = Agent(FunctionModel(respond), tools=tools, capabilities=capabilities)

    async def call(key, text):
        script.extend([ToolCallPart("refund_async", {"order": key, "note": text}, key), TextPart("Done")])
        await agent.run("Go")

    return Contestant(call_async=call, recorded=actions() if guarded else None)


def claude_hooks(store):
    """The two hooks that the SDK calls around a tool that Claude runs itself. Claude is not started."""
    from claude_agent_sdk import ClaudeAgentOptions

    from stayhand.adapters.claude_agent import guard

    gate = open_gate(store, {"budget": {"per_run": 10**9}, "tools": {"Write": {"kind": "final", "route": "run"}}})
    hooks = guard(ClaudeAgentOptions(), gate, []).hooks

    async def call(key, text):
        use = {"tool_name": "Write", "tool_use_id": key, "tool_input": {"file_path": key, "content": text}}
        for name, more in (("PreToolUse", {}), ("PostToolUse", {"tool_response": "ok"})):
            expect(await hooks[name][0].hooks[0]({"hook_event_name": name, **use, **more}, key, None), {})

    return Contestant(call_async=call, recorded=actions(), has_effect=False)

"""Each way in for an agent, as `call(tool, arguments, approve)`, which gives what the model is told.

With `pause`, the door waits for an approval in its own way: it calls `approve()`, and then wakes. A framework runs a
whole agent, whose model is scripted.
"""

import json
import socket
import subprocess
import sys
import uuid
from pathlib import Path

from benchmarks.contestants import adapters, shop
from benchmarks.contestants.shop import finish

_SERVER = """
from mcp.server import MCPServer

server = MCPServer("shop", log_level="ERROR")

def declare(name, verb):
    async def tool(key: str, note: str = ""):
        with open("world.txt", "a") as world:
            world.write(f"{verb} {key}\\n")
        return key

    server.tool(name)(tool)

for name in %r:
    declare(name, "did")
declare("change_back", "undid")
server.run()
"""


def python(gate, pause, asynchronous=False):
    def call(tool, arguments, approve):
        outcome = gate.call(tool, arguments)
        if pause:
            approve()
        return str(outcome.wait(60) if pause else outcome)

    async def call_async(tool, arguments, approve):
        outcome = await gate.call_async(tool, arguments)
        if pause:
            approve()
        return str(await outcome.wait_async(60) if pause else outcome)

    return call_async if asynchronous else call


def tool_loop(gate, pause, api, asynchronous=False):
    from stayhand.adapters import loops

    tools = getattr(loops, api)(gate, wait=_wait(pause))

    def call(tool, arguments, approve):
        message = adapters.MESSAGES[api](tool, uuid.uuid4().hex, arguments)
        try:
            return str(tools.dispatch(message))
        except loops.Paused:
            approve()
            return str(tools.dispatch(message))

    async def call_async(tool, arguments, approve):
        message = adapters.MESSAGES[api](tool, uuid.uuid4().hex, arguments)
        try:
            return str(await tools.dispatch_async(message))
        except loops.Paused:
            approve()
            return str(await tools.dispatch_async(message))

    return call_async if asynchronous else call


def langchain(gate, pause, asynchronous=False):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from stayhand.adapters.langchain import GateMiddleware, wake

    model, will_call = adapters.langchain_model()
    middleware, saver = GateMiddleware(gate, wait=_wait(pause)), InMemorySaver() if pause else None
    agent = create_agent(model, gate.agent_tools(), middleware=[middleware], checkpointer=saver)

    def begin(tool, arguments):
        will_call(tool, key := uuid.uuid4().hex, arguments)
        return {"configurable": {"thread_id": key}}

    def call(tool, arguments, approve):
        result = agent.invoke({"messages": ["Go"]}, thread := begin(tool, arguments))
        if pause:
            approve()
            result = agent.invoke(wake(result["__interrupt__"]), thread)
        return result["messages"][-2].text

    async def call_async(tool, arguments, approve):
        result = await agent.ainvoke({"messages": ["Go"]}, thread := begin(tool, arguments))
        if pause:
            approve()
            result = await agent.ainvoke(wake(result["__interrupt__"]), thread)
        return result["messages"][-2].text

    return call_async if asynchronous else call


def openai_agents(gate, pause, asynchronous):
    from agents import Agent, Runner, function_tool

    from stayhand.adapters.openai_agents import guard, wake

    agent = guard(Agent("shop", tools=[function_tool(tool) for tool in gate.agent_tools()]), gate, wait=_wait(pause))

    async def call(tool, arguments, approve):
        config = adapters.openai_script(tool, uuid.uuid4().hex, arguments)
        result = await Runner.run(agent, "Go", run_config=config)
        if pause:
            approve()
            result = await Runner.run(agent, wake(result.to_state(), gate), run_config=config)
        return str(result.new_items[-2].output)

    return call


def pydantic_ai(gate, pause, asynchronous):
    from pydantic_ai import Agent, DeferredToolRequests

    from stayhand.adapters.pydantic_ai import GateCapability, wake

    model, will_call = adapters.pydantic_model()
    capabilities, outputs = [GateCapability(gate, wait=_wait(pause))], [str, DeferredToolRequests]
    agent = Agent(model, tools=gate.agent_tools(), capabilities=capabilities, output_type=outputs)

    async def call(tool, arguments, approve):
        will_call(tool, uuid.uuid4().hex, arguments)
        result = await agent.run("Go")
        if pause:
            approve()
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=wake(result.output))
        return str(result.all_messages()[-2].parts[0].content)

    return call


def claude(gate, pause, asynchronous):
    """The hook and the served tool that the SDK would call. Claude is not started."""
    from claude_agent_sdk import ClaudeAgentOptions

    from benchmarks.contestants.proxies import connect
    from stayhand.adapters.claude_agent import guard

    options = guard(ClaudeAgentOptions(), gate, wait=_wait(pause))
    before = options.hooks["PreToolUse"][0].hooks[0]
    client = finish(connect(options.mcp_servers["stayhand"]["instance"]))

    async def call(tool, arguments, approve):
        event = {"tool_name": f"mcp__stayhand__{tool}", "tool_input": arguments, "tool_use_id": uuid.uuid4().hex}
        if await before(event, None, None):
            approve()
            await before(event, None, None)
        return str((await client.call_tool(tool, arguments)).content)

    return call


def mcp(gate, pause, http=False):
    """A proxy with a gate of its own on the same ledger. To pause, the client's user answers an elicitation."""
    from mcp.types import ElicitResult

    from benchmarks.contestants.proxies import connect, proxy_command
    from tests.postgres_server import free_port
    from tests.waiting import eventually

    undo = {"undo": {"tool": "change_back", "args": {"key": "args.key"}}, "undo_if": "true"}
    rules = {name: {"effect": {"targets": "args.key"}} for name in shop.TOOLS if name != "look"}
    Path("policy.yaml").write_text(json.dumps(shop.policy(**rules | {"change": rules["change"] | undo})))
    proxy = proxy_command("--policy", "policy.yaml", "--name", "proxy", "--account", "a")
    server = ["--", sys.executable, "-c", _SERVER % [*gate.declared]]
    if http:
        port = str(free_port())
        subprocess.Popen([*proxy, "--port", port, "--no-auth", *server])
        eventually(lambda: _is_listening(port))

    async def accept(context, parameters):
        return ElicitResult(action="accept", content={"approve": True})

    target = f"http://127.0.0.1:{port}/mcp" if http else [*proxy, *server]
    client = finish(connect(target, elicitation_callback=accept if pause else None))

    async def call(tool, arguments, approve):
        return str((await client.call_tool(tool, arguments)).content)

    return call


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def _wait(pause):
    return "pause" if pause else "return"


_ASYNC = {"asynchronous": True}
DOORS = {
    "Python": (python, {}),
    "Python, async": (python, _ASYNC),
    "MCP, stdio": (mcp, {}),
    "MCP, HTTP": (mcp, {"http": True}),
    "LangChain": (langchain, {}),
    "LangChain, async": (langchain, _ASYNC),
    "OpenAI Agents": (openai_agents, _ASYNC),
    "Pydantic AI": (pydantic_ai, _ASYNC),
    "Claude Agent": (claude, _ASYNC),
    "own loop": (tool_loop, {"api": "AnthropicTools"}),
    "own loop, async": (tool_loop, {"api": "OpenAIChatTools"} | _ASYNC),
}

import asyncio
import json
import sys

import pytest
from agents import (
    Agent,
    Runner,
    ToolGuardrailFunctionOutput,
    WebSearchTool,
    function_tool,
    handoff,
    tool_input_guardrail,
)
from agents.mcp import MCPServerStdio
from pydantic import BaseModel

from stayhand import BadInput, Effect
from stayhand.adapters.openai_agents import guard
from tests.adapters.hosts.openai_agents import OpenAIAgents, scripted
from tests.adapters.shop import tag, wipe

WIPE = [[("wipe", {"disk": "a"}, "c1")]]


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_an_agent_that_is_handed_off_to_is_guarded_and_so_is_a_clone(shop, wrap):
    second = Agent("second", model=scripted(WIPE, {}), tools=[function_tool(wipe)])
    first = Agent("first", model=scripted([[("transfer_to_second", {}, "h1")]], {}), handoffs=[wrap(second)])
    second.handoffs.append(first)
    asyncio.run(Runner.run(guard(guard(first, shop.gate), shop.gate).clone(), "Go"))
    assert (list(shop.waiting), shop.effects) == (["wipe"], [])


def test_a_tool_that_cannot_be_guarded_must_be_named(shop):
    agent = Agent("desk", tools=[WebSearchTool()])
    with pytest.raises(BadInput, match=r"unguarded=\['web_search'\]"):
        guard(agent, shop.gate)
    guard(agent, shop.gate, unguarded=["web_search"])


def test_a_call_that_a_guardrail_rejects_is_never_put_to_an_approver(shop):
    never = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.reject_content("Not that disk."))
    host = OpenAIAgents(shop, WIPE, wait="pause", tools=[function_tool(wipe, tool_input_guardrails=[never])])
    assert host.start() is None
    assert (host.heard["c1"], shop.maria.actions()) == ("Not that disk.", [])


def test_waking_does_not_answer_a_tools_own_question(shop):
    tools = [function_tool(tag, needs_approval=True)]
    host = OpenAIAgents(shop, [[("tag", {"order": "o1"}, "c1")]], wait="pause", tools=tools)
    saved = host.resume(host.start())
    assert saved and shop.effects == []
    assert host.resume(saved, "approve") is None
    assert shop.effects == ["tag o1"]


SERVER = """
import pathlib, sys
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("disks")

@server.tool()
def wipe(disk: str) -> str:
    with open(sys.argv[1], "a") as effects:
        print("wipe", disk, file=effects)
    return "wiped"

@server.tool()
def tag(order: str) -> str:
    raise ToolError("the line went dead")

server.run()
"""


def disks(shop, **options):
    command = {"command": sys.executable, "args": ["-c", SERVER, str(shop.folder / "effects")]}
    return MCPServerStdio(command, client_session_timeout_seconds=60, **options)


def run_on(server, shop, script):
    async def go():
        async with server:
            await Runner.run(guard(Agent("desk", model=scripted(script, heard), mcp_servers=[server]), shop.gate), "Go")

    heard = {}
    asyncio.run(go())
    return heard


def test_an_mcp_servers_tools_are_guarded(shop):
    heard = {}

    async def go():
        async with disks(shop) as server:
            agent = guard(Agent("desk", model=scripted(WIPE, heard), mcp_servers=[server]), shop.gate)
            await Runner.run(agent, "Go")
            assert shop.effects == []
            shop.maria.approve(json.loads(heard["c1"])["id"])
            await asyncio.to_thread(shop.gate.work)

    asyncio.run(go())
    assert ([card.status for card in shop.maria.actions()], shop.effects) == (["done"], ["wipe a"])


def test_an_mcp_servers_error_is_not_recorded_as_done(shop):
    extracted = []
    server = disks(shop, custom_data_extractor=lambda answer: extracted.append(answer.tool_name))
    told = json.loads(run_on(server, shop, [[("tag", {"order": "o1"}, "c1")]])["c1"])
    assert (told["status"], extracted) == ("unknown", ["tag"])


def test_an_mcp_server_that_retries_writes_is_refused(shop):
    with pytest.raises(BadInput, match="could happen twice"):
        run_on(disks(shop, max_retry_attempts=2), shop, WIPE)


def test_an_outcome_need_not_fit_a_tools_output_schema(shop):
    class Receipt(BaseModel):
        number: int

    @shop.gate.tool("read", preview=lambda order: Effect(tenant="other" if order == "theirs" else None))
    def receipt(order: str) -> Receipt:
        return Receipt(number=7)

    def tag(order: str) -> Receipt:
        return Receipt(number=8)

    calls = [
        ("receipt", {"order": "o1"}, "read"),
        ("receipt", {"order": "theirs"}, "blocked"),
        ("tag", {"order": "o1"}, "write"),
    ]
    host = OpenAIAgents(shop, [calls], tools=[function_tool(each, output_type=Receipt) for each in (receipt, tag)])
    assert host.start() is None
    assert (host.told("read"), host.told("blocked")["code"]) == ({"number": 7}, "out_of_scope")
    assert (host.told("write")["status"], host.told("write")["result"]) == ("done", {"number": 8})


def test_waking_lets_unreadable_arguments_go_on_to_be_refused(shop):
    host = OpenAIAgents(shop, [[("refund", '{"order": "o1", "amount": 1', "c1")]], wait="pause")
    assert host.resume(host.start()) is None
    assert "c1" in host.heard and shop.effects == []

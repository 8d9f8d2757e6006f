"""Tools that Claude runs itself, and calls that are cut short."""

import asyncio
import os
import threading
from dataclasses import replace
from unittest import mock

import pytest
from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, ClaudeSDKClient

from examples.frameworks.scripted_claude import MockModel
from stayhand.adapters import claude_agent
from stayhand.adapters.claude_agent import guard
from tests.adapters.hosts.claude_agent import ClaudeAgent
from tests.adapters.shop import Shop
from tests.waiting import PATIENCE, eventually

BASH = [[("Bash", {"command": "echo ran >> effects"}, "c1")]]


@pytest.fixture
def lenient(tmp_path):
    shop = Shop(tmp_path, {"tools": {name: {"kind": "final", "route": "run"} for name in ("Bash", "Write")}})
    with shop.gate:
        yield shop


def test_a_built_in_tool_waits_and_runs_once_when_the_session_is_woken(shop):
    host, woken = ClaudeAgent(shop, BASH, wait="pause"), []
    saved = host.start()
    shop.gate.on_settled(lambda outcome: woken.append(outcome.status))
    shop.maria.approve(shop.waiting["Bash"].id)
    shop.gate.work()
    assert (woken, shop.effects) == (["ready"], [])
    assert host.resume(saved) is None and host.resume(saved) is None
    assert ([card.status for card in shop.maria.actions()], shop.effects) == (["done"], ["ran"])


def test_an_edited_command_is_the_one_that_runs(shop):
    host = ClaudeAgent(shop, BASH, wait="pause")
    saved = host.start()
    shop.maria.edit(shop.waiting["Bash"].id, arguments={"command": "echo edited >> effects"})
    shop.gate.work()
    shop.maria.approve(shop.waiting["Bash"].id)
    assert host.resume(saved) is None
    assert shop.effects == ["edited"]
    assert "changed your call" in str(host.requests[-1]["messages"])


def test_each_ending_is_recorded_and_claudes_own_permissions_still_apply(lenient):
    write = ("Write", {"file_path": str(lenient.folder / "note"), "content": "x"}, "c3")
    ClaudeAgent(lenient, [*BASH, [("Bash", {"command": "exit 3"}, "c2")], [write]]).start()
    assert [card.status for card in reversed(lenient.maria.actions())] == ["done", "unknown", "failed"]
    assert lenient.effects == ["ran"] and not (lenient.folder / "note").exists()


def test_a_hook_that_raises_blocks_the_tool(lenient, monkeypatch):
    def broken(*arguments):
        raise RuntimeError("broken")

    monkeypatch.setattr(claude_agent, "adopt_handled", broken)
    host = ClaudeAgent(lenient, BASH)
    host.start()
    assert "c1" in host.heard and lenient.effects == []


def test_giving_a_structured_answer_needs_no_approval(shop):
    host = ClaudeAgent(shop, [[("StructuredOutput", {"total": 1}, "c1")]])
    schema = {"type": "object", "properties": {"total": {"type": "integer"}}}
    host.options = replace(host.options, output_format={"type": "json_schema", "schema": schema})
    assert host.start() is None
    assert shop.maria.actions() == []


def test_a_served_tool_whose_name_claude_would_change_is_still_known(shop):
    look = shop.gate.tool("read", name="orders.look")(lambda: "paid")
    host = ClaudeAgent(shop, [[("orders_look", {}, "c1")]], tools=[look])
    host.start()
    assert host.heard["c1"].startswith("paid")


@pytest.fixture
def cut_short(tmp_path):
    """Runs `cut(client)` in the middle of `call`, closes the client, and gives the outcomes."""
    writes = {name: {"kind": "final", "route": "run"} for name in ("Bash", "slow", "stubborn")}
    shop = Shop(tmp_path, {"tools": writes | {"Agent": {"kind": "read"}}})
    started, cut_off = tmp_path / "started", threading.Event()

    @shop.gate.tool("final")
    async def slow():
        started.touch()
        await asyncio.sleep(PATIENCE)

    @shop.gate.tool("final")
    def stubborn():
        started.touch()
        cut_off.wait(PATIENCE)
        return "real"

    def run(call, cut, *, by_child=False, linger=True, **options):
        host = ClaudeAgent(shop, [[("delegate", {}, "c0")] if by_child else [call]], child=[[call]])
        settings = {"cwd": tmp_path, "setting_sources": [], "permission_mode": "default"}
        agents = {"child": AgentDefinition("A colleague", "Help.")}
        guarded = guard(replace(host.options, **settings, agents=agents, **options), shop.gate, [slow, stubborn])

        async def ended():
            cut_off.set()
            await asyncio.to_thread(eventually, lambda: all(card.status != "running" for card in shop.maria.actions()))

        async def go():
            async with ClaudeSDKClient(guarded) as client:
                await client.query("Go")
                await asyncio.to_thread(eventually, started.exists)
                await cut(client)
                if cut is interrupt:  # it must not take closing the client
                    await ended()
            if linger:  # the end of the loop would cancel whatever is left
                await ended()

        home = tmp_path / "home"
        with MockModel(host.turn) as model, mock.patch.dict(os.environ, model.environment(home), clear=True):
            asyncio.run(go())
        return [shop.gate.outcome(card.id) for card in shop.maria.actions()]

    with shop.gate:
        yield run


def command(seconds):
    return "Bash", {"command": f"touch started; sleep {seconds}; echo real"}, "c1"


async def interrupt(client):
    await client.interrupt()
    async for _ in client.receive_response():
        pass


async def disconnect(client):
    await client.disconnect()


@pytest.mark.parametrize("cut", [interrupt, disconnect])
@pytest.mark.parametrize("call", [command(30), ("slow", {}, "c1")], ids=["Claude's", "served"])
def test_a_tool_that_is_cut_off_is_unknown(cut_short, call, cut):
    assert [outcome.status for outcome in cut_short(call, cut)] == ["unknown"]


def test_so_is_a_sub_agents(cut_short):
    assert [outcome.status for outcome in cut_short(command(30), interrupt, by_child=True)] == ["unknown"]


@pytest.mark.parametrize("cut", [interrupt, disconnect])
def test_a_served_tool_that_goes_on_has_its_real_result(cut_short, cut):
    [outcome] = cut_short(("stubborn", {}, "c1"), cut)
    assert (outcome.status, outcome.result) == ("done", "real")


@pytest.mark.parametrize("linger", [True, False], ids=["the loop lives on", "the loop ends"])
def test_a_command_that_finishes_as_the_client_closes_has_its_real_result(cut_short, linger):
    [outcome] = cut_short(command(1), disconnect, linger=linger)
    assert (outcome.status, outcome.result["stdout"]) == ("done", "real")


@pytest.mark.filterwarnings("ignore:can_use_tool will not be invoked")
def test_a_command_that_is_interrupted_before_it_is_permitted_has_failed(cut_short, tmp_path):
    async def never_answer(*request):
        (tmp_path / "started").touch()
        await asyncio.sleep(PATIENCE)

    [outcome] = cut_short(BASH[0][0], interrupt, allowed_tools=[], can_use_tool=never_answer)
    assert outcome.status == "failed"


def test_a_command_is_unknown_if_claude_dies(cut_short, monkeypatch):
    async def kill(client):
        client._transport._process.kill()

    monkeypatch.setattr(claude_agent, "_EXIT_SECONDS", 0.5)
    assert [outcome.status for outcome in cut_short(command(2), kill)] == ["unknown"]


def test_a_hook_that_is_cancelled_as_the_gate_decides_leaves_nothing_running(lenient):
    [before] = guard(ClaudeAgentOptions(), lenient.gate).hooks["PreToolUse"][0].hooks
    event = {"tool_name": "Bash", "tool_input": {}, "tool_use_id": "c1", "transcript_path": str(lenient.folder / "t")}
    event["session_id"] = "s1"

    async def cancel():
        hook = asyncio.create_task(before(event, "c1", None))
        await asyncio.sleep(0)
        hook.cancel()
        _, left = await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=PATIENCE)
        assert not left

    asyncio.run(cancel())
    eventually(lambda: all(card.status != "running" for card in lenient.maria.actions()))

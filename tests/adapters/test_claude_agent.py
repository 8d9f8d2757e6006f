"""Tools that Claude runs itself."""

from dataclasses import replace

import pytest

from stayhand.adapters import claude_agent
from tests.adapters.hosts.claude_agent import ClaudeAgent
from tests.adapters.shop import Shop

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

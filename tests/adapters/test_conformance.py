"""Every adapter, on its real framework with a scripted model. Effects happen exactly as decided."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from stayhand import BadInput
from stayhand.adapters import same_run
from tests.adapters.hosts.base import NAMES, load
from tests.adapters.shop import POLICY, Shop

REFUND = ("refund", {"order": "o1", "amount": 100}, "c1")
EMAIL = ("send_email", {"to": "sam@example.com"}, "c0")
WITH_NATIVE_APPROVAL = NAMES[:3]


def on(names):
    return pytest.mark.parametrize("name", names)


@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name in NAMES for mode in load(name).modes])
def test_nothing_happens_before_approval_and_one_thing_after(shop, name, mode):
    host = load(name)(shop, [[EMAIL], [REFUND]], wait="pause", mode=mode)
    saved = host.start()
    assert saved and shop.effects == ["email sam@example.com"]
    card = shop.waiting["o1"]
    shop.maria.approve(card.id)
    assert host.resume(saved) is None
    assert shop.effects == ["email sam@example.com", "refund o1 100"]
    told = host.told("c1")
    assert (told["id"], told["status"], told["result"]) == (card.id, "done", "re_o1") and "repeat" not in told
    assert len(shop.maria.actions()) == 2  # each was gated once


@on(NAMES)
def test_the_model_is_given_each_outcome_and_no_facts(shop, name):
    calls = [
        REFUND,
        ("look_up", {"order": "o1"}, "read"),
        ("look_up", {"order": "theirs"}, "blocked"),
        ("wipe", {"disk": "a"}, "undeclared"),
        ("tag", {"order": "o1"}, "by_policy"),
        ("tag", {"order": "broken"}, "raises"),
        ("action_status", {"action_id": "act_none"}, "own"),
    ]
    host = load(name)(shop, [[call] for call in calls])
    assert host.start() is None
    assert host.told("c1") == json.loads(str(shop.gate.outcome(shop.waiting["o1"].id)))
    assert host.heard["read"].startswith("o1 is paid")
    assert host.told("blocked")["code"] == host.told("own")["code"] == "out_of_scope"
    assert (host.told("undeclared")["status"], host.told("undeclared")["code"]) == ("awaiting_approval", "unclassified")
    assert (host.told("by_policy")["status"], host.told("by_policy")["result"]) == ("done", "tagged")
    assert host.told("raises")["status"] == "unknown"
    assert "private fact" not in str(host.heard)
    assert shop.effects == ["tag o1", "tag broken"]

    worker = Shop(shop.folder)  # holds nothing of the first gate's
    worker.gate.tool()(next(tool for tool in worker.tools if tool.__name__ == "wipe"))
    shop.maria.approve(shop.waiting["wipe"].id)
    with worker.gate:
        worker.gate.work()
    assert shop.effects[2:] == ["wipe a False"]


@on(NAMES)
def test_parallel_calls_decided_out_of_order(shop, name):
    refunds = [("refund", {"order": f"o{n}", "amount": 100 + n}, f"c{n}") for n in (1, 2, 3)]
    host = load(name)(shop, [[*refunds, EMAIL]], wait="pause")
    saved, cards = host.start(), shop.waiting
    shop.maria.reject(cards["o3"].id)
    shop.maria.approve(cards["o2"].id)
    saved = host.resume(saved)
    assert saved, "the first is still undecided"
    shop.gate.work()
    shop.maria.reject(cards["o1"].id)
    assert host.resume(saved) is None
    assert sorted(shop.effects) == ["email sam@example.com", "refund o2 102"]
    statuses = {"c1": "rejected", "c2": "done", "c3": "rejected"}
    if name == "claude_agent":  # it resumes only the first deferred call of a turn
        statuses = {"c1": "rejected"}
    assert {call_id: host.told(call_id)["status"] for call_id in statuses} == statuses


@on(NAMES)
def test_a_sub_agents_call_joins_the_same_run_and_queue(shop, name):
    host = load(name)(shop, [[("delegate", {"input": "Refund it"}, "d1")]], child=[[REFUND]])
    assert host.start() is None
    [card] = shop.maria.actions()
    assert (card.run.id, host.told("c1")["status"], shop.effects) == ("ticket-1", "awaiting_approval", [])
    shop.maria.approve(card.id)
    shop.gate.work()
    assert shop.effects == ["refund o1 100"]


@on(["langchain", "openai_agents"])
def test_a_sub_agents_pause_pauses_its_parent(shop, name):
    host = load(name)(shop, [[("delegate", {"input": "Refund it"}, "d1")]], child=[[REFUND]], wait="pause")
    saved = host.start()
    shop.maria.approve(shop.waiting["o1"].id)
    assert host.resume(saved) is None
    assert (host.told("c1")["status"], shop.effects) == ("done", ["refund o1 100"])


@on(NAMES)
def test_woken_by_on_settled_and_resumed_twice(shop, name):
    host, woken = load(name)(shop, [[REFUND, EMAIL]], wait="pause"), []
    saved = host.start()

    @shop.gate.on_settled
    def wake_twice(outcome):
        for _ in range(2):
            with same_run(shop.gate, outcome):
                woken.append((outcome.run_id, host.go(saved, "wake"), host.told("c1")["status"]))

    shop.maria.approve(shop.waiting["o1"].id)
    shop.gate.work()
    assert woken == [("ticket-1", None, "done")] * 2
    assert sorted(shop.effects) == ["email sam@example.com", "refund o1 100"]


@on(NAMES)
def test_resumed_in_a_new_process(shop, name):
    script = [[("wipe", {"disk": "a"}, "c1")]]
    saved = load(name)(shop, script, wait="pause").start()
    shop.maria.approve(shop.waiting["wipe"].id)
    ran = subprocess.run(
        [sys.executable, "-m", "tests.adapters.hosts.resume"],
        input=json.dumps([name, str(shop.folder), script, saved]),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert '"status":"done"' in json.loads(ran.stdout)["c1"]
    assert shop.effects == ["wipe a False"]


@on(NAMES)
def test_a_rejected_call_repeated_ten_times_asks_nobody_again(shop, name):
    host = load(name)(shop, [[(*REFUND[:2], f"c{n}")] for n in range(1, 12)], wait="pause")
    saved = host.start()
    shop.maria.reject(shop.waiting["o1"].id, reason="outside the returns window")
    assert host.resume(saved) is None
    assert all("outside the returns window" in host.told(f"c{n}")["message"] for n in range(1, 12))
    assert (len(shop.maria.actions()), shop.effects) == (1, [])


@on(NAMES)
def test_an_edit_runs_instead_and_the_original_does_not_come_back(shop, name):
    host = load(name)(shop, [[REFUND], [(*REFUND[:2], "c2")]], wait="pause")
    saved = host.start()
    shop.maria.edit(shop.waiting["o1"].id, arguments={"amount": 40})
    shop.gate.work()
    shop.maria.approve(shop.waiting["o1"].id)
    assert host.resume(saved) is None
    assert all("changed your call: amount 100 → 40" in host.told(call_id)["message"] for call_id in ("c1", "c2"))
    assert shop.effects == ["refund o1 40"]


@on(NAMES)
def test_a_tool_that_pauses_itself_resumes_the_same_action(shop, name):
    host = load(name)(shop, [[("sign", {"order": "o1"}, "c1")], [("sign", {"order": "o1"}, "c2")]])
    host.start()
    assert host.told("c1")["status"] == "ready" and "same call again" in host.told("c2")["message"]
    (shop.folder / "pen").touch()
    again = load(name)(shop, [[("sign", {"order": "o1"}, "c3")]])
    again.start()
    assert (again.told("c3")["id"], shop.effects) == (host.told("c1")["id"], ["sign o1"])


@on(WITH_NATIVE_APPROVAL)
def test_the_frameworks_own_approval_is_recorded(shop, name):
    host = load(name)(shop, [[REFUND]], wait="pause")
    assert host.resume(host.start(), "approve") is None
    [card] = shop.maria.actions()
    assert [(given.by, given.via) for given in card.record.approvals] == [(host.framework, host.framework)]
    assert shop.effects == ["refund o1 100"]


@on(WITH_NATIVE_APPROVAL)
def test_the_frameworks_own_approval_is_not_a_groups(tmp_path, name):
    shop = Shop(tmp_path, POLICY | {"approvals": {"groups": {"finance": ["maria"]}}})
    host = load(name)(shop, [[REFUND]], wait="pause")
    with shop.gate:
        paused_again = host.resume(host.start(), "approve")
        assert paused_again or host.told("c1")["status"] == "awaiting_approval"
        assert (list(shop.waiting), shop.effects) == (["o1"], [])


@on(WITH_NATIVE_APPROVAL)
@pytest.mark.parametrize("decision", ["wake", "approve"])
def test_a_resume_does_not_approve_an_action_that_took_the_paused_ones_place(shop, name, decision):
    host = load(name)(shop, [[REFUND]], wait="pause")
    saved = host.start()
    shop.maria.edit(shop.waiting["o1"].id, arguments={"amount": 400})
    shop.gate.work()
    host.resume(saved, decision)
    assert (shop.waiting["o1"].arguments["amount"], shop.effects) == (400, [])


@on(WITH_NATIVE_APPROVAL)
def test_the_frameworks_own_rejection_ends_a_held_action(tmp_path, name):
    shop = Shop(tmp_path, {"tools": {"refund": {"route": "hold", "hold": "1h"}}})
    host = load(name)(shop, [[REFUND]], wait="pause")
    with shop.gate:
        assert host.resume(host.start(), "reject") is None
        assert [card.status for card in shop.maria.actions()] == ["rejected"]


@on(NAMES[:5])
def test_each_customers_closure_runs_for_that_customer(shop, name):
    def tools_for(customer):
        def close_account(reason: str) -> None:
            """Close the account."""
            closed.append((customer, reason))

        return [close_account]

    closed = []
    for customer in ("sam", "priya"):
        script = [[("close_account", {"reason": f"{customer} asked"}, customer)]]
        load(name)(shop, script, tools=tools_for(customer)).start()
    for card in shop.maria.actions():
        shop.maria.approve(card.id)
    shop.gate.work()
    assert sorted(closed) == [("priya", "priya asked"), ("sam", "sam asked")]


@on(NAMES[:5])
def test_an_unguarded_function_under_a_declared_name_does_not_run(shop, name):
    host = load(name)(shop, [[REFUND]], tools=[shop.gate.declared["refund"].function])
    with pytest.raises(BadInput, match="Give the agent the guarded function"):
        host.start()
    assert shop.effects == []

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from stayhand import Error, Grant, current
from stayhand.mcp.callers import Caller, Runs
from tests.gate.desk import Desk, fate, rules, sqlite_only

TWO_A_RUN = rules("refund", limits=[{"calls": 2, "per": "run"}])


def test_a_script_with_no_run_gets_one_whose_counts_and_repeats_roll_over_thirty_minutes(make_gate, clock):
    desk = Desk(make_gate, TWO_A_RUN)
    assert [fate(desk.refund(order)) for order in "abc"] == ["done", "done", "limit"]
    clock.advance(minutes=29, seconds=59)
    assert (desk.refund("a").repeat, fate(desk.refund("c"))) == (True, "limit")
    clock.advance(seconds=2)
    again = desk.refund("a")
    assert (again.status, again.repeat) == ("done", False)


@sqlite_only
def test_the_run_that_the_mcp_proxy_makes_up_rolls_too(make_gate, clock):
    desk = Desk(make_gate, {"budget": {"per_run": 10}})
    runs = Runs(desk.gate, Caller())
    run = runs.choose()
    first = runs.within(run, lambda: desk.send("a"))
    assert fate(runs.within(run, lambda: desk.gate.call("send", {"to": "b"}, dry_run=True))) == "budget"
    clock.advance(minutes=31)
    again = runs.within(run, lambda: desk.send("a"))
    assert (again.status, again.repeat, again.run_id) == ("done", False, first.run_id)


@sqlite_only
def test_the_agents_own_tools_are_refused_outside_a_run_once_one_was_opened(make_gate):
    desk = Desk(make_gate)
    done = desk.tool("undoable")()
    with desk.gate.run():
        pass
    assert (fate(desk.gate.call(**done.undo)), len(desk.did)) == ("no_run", 1)


@sqlite_only
def test_a_thread_that_lost_its_context_does_not_lose_its_scope(make_gate):
    desk = Desk(make_gate)
    lost = contextvars.Context()
    with desk.gate.run(account="ann"), ThreadPoolExecutor(1) as pool:
        assert fate(pool.submit(lost.run, desk.refund, "o1").result()) == "no_run"
        assert fate(pool.submit(contextvars.copy_context().run, desk.refund, "o1").result()) == "done"
    assert [fate(desk.gate.call(name, {"order": "o2"})) for name in ("refund", "look")] == ["no_run"] * 2


@sqlite_only
def test_a_policy_with_surfaces_refuses_calls_outside_a_run(make_gate):
    assert fate(Desk(make_gate, {"surfaces": {"chat": {"reach": "account"}}}).refund("o1")) == "no_run"


@sqlite_only
def test_concurrent_tasks_each_keep_their_own_run(make_gate):
    gate = make_gate({"default": "run"})

    @gate.tool("final")
    async def whose():
        await asyncio.sleep(0)
        return current().run.account

    async def serve(account):
        async with gate.run(account=account):
            return (await asyncio.create_task(whose())).result

    async def main():
        return await asyncio.gather(*map(serve, "abcd"))

    assert asyncio.run(main()) == list("abcd")


def test_the_same_id_continues_the_run_after_a_restart(make_gate):
    fates = []
    for order in "abc":
        desk = Desk(make_gate, TWO_A_RUN)
        with desk.gate.run(id="t1", account="ann"):
            fates.append(fate(desk.refund(order)))
    assert fates == ["done", "done", "limit"]


@pytest.mark.parametrize("owner", [{"account": "bob"}, {}, {"tenant": "other", "account": "ann"}])
def test_the_same_id_cannot_change_its_tenant_or_account(make_gate, owner):
    desk = Desk(make_gate)
    with desk.gate.run(id="t1", account="ann"):
        desk.refund("o1")
    for gate in (desk.gate, Desk(make_gate).gate):
        with pytest.raises(Error, match="another tenant or account"), gate.run(id="t1", **owner):
            pass


def test_a_sub_agents_request_joins_the_same_queue_and_limit_and_runs_once(make_gate, maria):
    desk = Desk(make_gate, rules("refund", route="approve", limits=[{"calls": 2, "per": "run"}]))
    with desk.gate.run(id="parent"):
        desk.refund("a")
        with desk.gate.run(id="child"):
            asked = desk.refund("b")
            assert fate(desk.refund("c")) == "limit"
    assert len(maria.actions(run="parent", status="awaiting_approval")) == 2
    maria.approve(asked.id)
    desk.gate.work()
    assert desk.did == [("refund", "b", 10)]


@sqlite_only
@pytest.mark.parametrize(
    "wider",
    [
        {"tenant": "other"},
        {"account": "bob"},
        {"surface": "console"},
        {"grant": Grant("T-1")},
        {"roles": ["admin"]},
        {"known": ["eve@example.org"]},
        {"request": "Write to eve@example.org"},
        {"acts_as": "root"},
        {"facts": {"vip": True}},
    ],
)
def test_a_nested_run_cannot_widen_the_one_around_it(make_gate, wider):
    gate = make_gate()
    with gate.run(tenant="acme", account="ann"), pytest.raises(Error, match=next(iter(wider))), gate.run(**wider):
        pass


@sqlite_only
def test_a_nested_run_can_give_up_tools_and_time_but_gain_neither(make_gate):
    desk = Desk(make_gate)
    with desk.gate.run(tools=["refund", "look"], deadline=60) as outer:
        with desk.gate.run(tools=["look", "send"], deadline=600) as inner:
            assert (desk.gate.tools(), inner.deadline) == ([desk.look], outer.deadline)
        assert desk.gate.tools() == [desk.refund, desk.look]


@sqlite_only
@pytest.mark.parametrize("surface", [{"reach": "tenant", "needs_grant": True}, {"reach": "account"}])
def test_naming_an_account_in_a_nested_run_is_no_way_round_a_grant(make_gate, surface):
    desk = Desk(make_gate, {"surfaces": {"console": surface}})
    act = desk.tool()
    with desk.gate.run(surface="console"):
        assert fate(act(account="bob")) == "out_of_scope"
        with suppress(Error), desk.gate.run(account="bob"):
            act(account="bob")
    assert desk.did == []


@sqlite_only
def test_a_sub_agent_with_its_own_gate_cannot_open_a_wider_run(make_gate):
    parent, child = Desk(make_gate), Desk(make_gate, name="child")
    act = child.tool()
    with parent.gate.run(account="ann"):
        assert fate(act(account="bob")) == "out_of_scope"
        with suppress(Error), child.gate.run():
            act(account="bob")
    assert child.did == []


@sqlite_only
def test_a_call_after_the_runs_deadline_is_refused(make_gate, clock):
    desk = Desk(make_gate)
    with desk.gate.run(deadline=timedelta(hours=1)):
        clock.advance(hours=1)
        assert (fate(desk.refund("o1")), desk.did) == ("deadline", [])


@sqlite_only
@pytest.mark.parametrize(("timeout", "deadline"), [(600, 900), (900, 600), (None, 600), (600, None)])
def test_a_calls_time_is_the_smaller_of_its_timeout_and_what_is_left_of_the_run(make_gate, clock, timeout, deadline):
    gate = make_gate({"default": "run"})
    act = gate.tool("final", name="act", timeout=timeout)(lambda: current().deadline)
    with gate.run(deadline=deadline):
        assert act().result == clock.now + timedelta(seconds=600)


@sqlite_only
def test_a_tool_that_outlasts_its_timeout_is_unknown_not_failed(make_gate):
    finish = threading.Event()
    act = make_gate({"default": "run"}).tool("final", name="act", timeout=0.05)(lambda: finish.wait(60))
    outcome = act()
    finish.set()
    assert outcome.status == "unknown"


@pytest.mark.parametrize("rolling", [False, True])
def test_only_a_rolling_run_forgets_its_limits_budget_and_repeats(make_gate, clock, rolling):
    desk = Desk(make_gate, {"budget": {"per_run": 25}} | rules("refund", limits=[{"calls": 1, "per": "run"}]))
    with desk.gate.run(id="session", rolling=rolling):
        assert [fate(desk.refund("a")), fate(desk.send("ann@example.org"))] == ["done", "done"]

        def spent():
            refund, send = desk.refund.dry_run, desk.send.dry_run
            return [refund("b").code == "limit", send("bo@example.org").code == "budget", refund("a").repeat]

        clock.advance(minutes=29)
        assert spent() == [True] * 3
        clock.advance(minutes=2)
        assert spent() == [not rolling] * 3


def test_a_sub_agent_for_one_account_cannot_see_or_undo_what_the_run_did_for_another(make_gate):
    desk = Desk(make_gate)
    act = desk.tool("undoable")
    with desk.gate.run():
        anns, bobs = act(account="ann"), act(account="bob")
        with desk.gate.run(account="ann"):
            assert fate(desk.gate.call("action_status", {"action_id": bobs.id})) == "out_of_scope"
            assert [fate(desk.gate.call(**each.undo)) for each in (bobs, anns)] == ["out_of_scope", "undone"]

import asyncio

import pytest

from tests.gate.desk import Desk, fate, pages, rules, sqlite_only


@pytest.mark.parametrize("route", ["run", "hold", "approve", "refuse"])
def test_a_dry_run_decides_as_the_call_would_and_leaves_no_trace(make_gate, maria, clock, route):
    desk = Desk(make_gate, rules("refund", route=route, limits=[{"calls": 1, "per": "all"}]))
    dry = desk.refund.dry_run("o1")
    clock.advance(minutes=2)
    desk.gate.work()
    assert (desk.did, maria.actions(), dry.id, dry.cancel, dry.undo) == ([], [], "", None, None)
    real = desk.refund("o1")
    assert (dry.route, dry.tier, dry.code, dry.effect) == (real.route, real.tier, real.code, real.effect)
    assert dry.status == ("previewed" if route == "run" else real.status)
    assert not real.repeat


def test_a_dry_run_sees_a_full_limit_but_trips_no_halt(make_gate, maria):
    desk = Desk(make_gate, rules("refund", limits=[{"calls": 1, "per": "all", "then": "halt"}]))
    desk.refund("o1")
    assert (fate(desk.refund.dry_run("o2")), maria.switches(), pages(desk.gate)) == ("halted", [], [])


def test_a_dry_run_sees_a_repeat_and_does_not_carry_out_what_is_due(make_gate, maria):
    desk = Desk(make_gate, {"default": "approve"})
    first = desk.refund("o1")
    maria.approve(first.id)
    dry = desk.refund.dry_run("o1")
    assert (dry.repeat, dry.id, desk.did) == (True, first.id, [])


@sqlite_only
def test_a_dry_run_records_no_refusal(make_gate, maria):
    desk = Desk(make_gate)
    maria.stop(reason="freeze")
    outcomes = [desk.refund.dry_run(), desk.refund.dry_run("o1"), desk.gate.call("absent", {}, dry_run=True)]
    assert ([fate(each) for each in outcomes], maria.actions()) == (
        ["invalid_arguments", "stopped", "out_of_scope"],
        [],
    )


@sqlite_only
@pytest.mark.parametrize("kind", ["read", "final"])
def test_an_async_tools_dry_run_is_awaited_and_says_that_nothing_was_done(make_gate, kind):
    @make_gate({"default": "run"}).tool(kind)
    async def act():
        pytest.fail("it ran")

    assert "nothing was done" in asyncio.run(act.dry_run()).message


@sqlite_only
def test_a_dry_run_of_an_undo_undoes_nothing(make_gate):
    desk = Desk(make_gate)
    done = desk.tool("undoable")()
    desk.gate.call(**done.undo, dry_run=True)
    assert desk.gate.outcome(done.id).status == "done"

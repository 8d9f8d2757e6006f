import asyncio
import threading
from datetime import timedelta

import pytest

from stayhand import Blocked, Effect, current
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, Turnstile, policy
from tests.waiting import PATIENCE, eventually

RUN = policy("run")


@pytest.fixture
def slow():
    turnstile = Turnstile()
    yield turnstile
    turnstile.open()


def test_a_slow_sync_tool_is_unknown_until_its_late_result(make_gate, slow):
    gate = make_gate(RUN)

    @gate.tool("final", timeout=0.02, check=lambda action: False)
    def refund():
        slow()
        return "late"

    outcome = refund()
    gate.work()  # its check's "no" does not count while the attempt is still running
    assert outcome.status == gate.outcome(outcome.id).status == refund().status == "unknown"
    slow.open()
    assert (outcome.wait(PATIENCE).result, len(slow.arrivals)) == ("late", 1)


def test_a_slow_async_tool_is_not_torn_off_half_way(make_gate):
    gate = make_gate(RUN)

    @gate.tool("final", timeout=timedelta(milliseconds=10))
    async def refund():
        await go.wait()
        return "late"

    async def main():
        outcome = await refund()
        go.set()
        return outcome.status, (await outcome.wait_async(PATIENCE)).result

    go = asyncio.Event()
    assert asyncio.run(main()) == ("unknown", "late")


@sqlite_only
@pytest.mark.parametrize(("timeout", "deadline"), [(600, 900), (900, 600), (None, 600), (600, None)])
def test_a_calls_time_is_the_smaller_of_its_timeout_and_the_runs(make_gate, clock, timeout, deadline):
    shop, seen = Shop(make_gate(RUN), timeout=timeout), []
    shop.before = lambda: seen.append(current().deadline)
    with shop.gate.run(deadline=deadline):
        shop.refund("a")
    assert seen == [clock.now + timedelta(seconds=600)]


@sqlite_only
def test_with_neither_a_sync_tool_runs_on_its_callers_thread(make_gate, slow):
    shop = Shop(make_gate(RUN))
    shop.before = slow
    slow.open()
    shop.refund("a")
    assert slow.arrivals == [threading.current_thread()]


@sqlite_only
def test_a_call_after_the_deadline_is_refused(make_gate, clock):
    shop = Shop(make_gate(RUN))
    with shop.gate.run(deadline=60):
        clock.advance(seconds=60)
        assert (shop.refund("a").code, shop.paid) == ("deadline", [])


@sqlite_only
def test_the_runs_deadline_does_not_bind_what_a_person_approves_later(make_gate, clock, maria):
    shop = Shop(make_gate(policy("approve")))
    with shop.gate.run(deadline=600):
        asked = shop.refund("a")
    clock.advance(hours=1)
    maria.approve(asked.id)
    assert shop.worked(asked).status == "done"


@sqlite_only
def test_a_slow_preview_refuses_since_nothing_has_happened(make_gate, slow):
    @make_gate(RUN).tool("final", timeout=0.01, preview=lambda: slow() or Effect())
    def refund():
        pytest.fail("it ran")

    outcome = refund()
    assert (outcome.status, outcome.code) == ("refused", "deadline")


@sqlite_only
def test_a_slow_read_is_blocked_and_not_unknown(make_gate, maria, slow):
    @make_gate().tool("read", timeout=0.01)
    def look():
        slow()

    with pytest.raises(Blocked, match="ran out of time"):
        look()
    assert maria.actions(status="unknown") == []


@sqlite_only
def test_running_out_of_time_is_never_taken_for_a_clean_failure(make_gate, slow):
    @make_gate(RUN).tool("final", timeout=0.01, fails_cleanly=(Exception,))
    def refund():
        slow()

    assert refund().status == "unknown"


def slow_and_quick(gate, slow):
    """Two tools that write to one target. The first outlasts its timeout."""
    did, preview = [], lambda: Effect(targets=["order:1"])
    ship = gate.tool("final", name="ship", preview=preview, timeout=0.02)(lambda: slow())
    return ship, gate.tool("final", name="refund", preview=preview)(lambda: did.append("refund")), did


def test_a_write_to_a_target_whose_timed_out_attempt_still_runs_asks(make_gate, maria, slow):
    gate = make_gate({"default": "run"})
    ship, refund, did = slow_and_quick(gate, slow)
    shipping = ship()
    asked = refund()
    assert (asked.status, asked.code, did) == ("awaiting_approval", "conflict", [])
    assert shipping.id in asked.why[0]
    maria.approve(asked.id)
    gate.work()
    assert did == ["refund"]


@sqlite_only
@pytest.mark.parametrize("route", ["hold", "approve"])
def test_a_delayed_write_waits_for_an_attempt_that_has_since_timed_out_on_its_target(
    make_gate, maria, clock, slow, route
):
    gate = make_gate({"default": "run", "tools": {"refund": {"route": route, "hold": "5s"}}})
    ship, refund, did = slow_and_quick(gate, slow)
    waiting = refund()
    if route == "approve":
        maria.approve(waiting.id)
    clock.advance(seconds=6)
    shipping = ship()
    gate.work()
    assert (shipping.status, did) == ("unknown", [])
    slow.open()
    shipping.wait(PATIENCE)
    eventually(lambda: (gate.work(), did)[1])
    assert did == ["refund"]

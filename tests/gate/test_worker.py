import asyncio
import threading
from contextvars import Context

import pytest

from stayhand import Pause
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, Turnstile, in_thread, pages, policy, raising, together
from tests.waiting import PATIENCE, eventually

ASK = policy("approve", top={"default": "approve"})
ASK["tools"]["set_plan"] = {"route": "approve"}


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(ASK))


@pytest.fixture
def stuck(shop):
    shop.before = turnstile = Turnstile()
    yield turnstile
    turnstile.open()


def approve(maria, *outcomes):
    for outcome in outcomes:
        maria.approve(outcome.id)
    return outcomes


def test_the_first_call_starts_the_worker_and_close_ends_its_threads(make_gate, maria):
    before = set(threading.enumerate())
    shop = Shop(make_gate(ASK, worker=True))
    assert set(threading.enumerate()) <= before
    (asked,) = approve(maria, shop.refund("a"))
    assert (asked.wait(PATIENCE).result, shop.gate.close()) == ("refunded 10", True)
    eventually(lambda: not [t for t in set(threading.enumerate()) - before if t.name.startswith("stayhand")])


@sqlite_only
@pytest.mark.parametrize("already_started", [False, True])
def test_concurrency_is_bounded(make_gate, maria, already_started):
    shop, turnstile = Shop(make_gate(ASK, worker=already_started)), Turnstile()
    shop.before = turnstile
    asked = [*(shop.refund(order) for order in "abc"), *(shop.set_plan(customer, "pro") for customer in "xyz")]
    shop.gate.start(concurrency=2)
    approve(maria, *asked)
    turnstile.reached(2)
    assert (shop.gate.drain(0.3), len(turnstile.arrivals)) == (False, 2)
    turnstile.open()
    assert shop.gate.drain(PATIENCE)
    assert {shop.status(each) for each in asked} == {"done"}


def test_a_tool_that_hangs_blocks_no_other(shop, stuck, maria):
    @shop.gate.tool("final")
    def send(): ...

    approve(maria, *(shop.refund(f"o{n}") for n in range(9)))
    shop.gate.start()
    stuck.reached()
    (asked,) = approve(maria, send())
    assert asked.wait(PATIENCE).status == "done"


@sqlite_only
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("poison", [RuntimeError, SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_a_poisoned_action_blocks_no_other(shop, maria, poison):
    @shop.gate.tool("final")
    async def send(bad: bool):
        if bad:
            raise poison

    shop.before = raising(poison())
    shop.gate.start()
    bad = approve(maria, shop.gate.call("send", {"bad": True}), shop.refund("a"))
    assert [each.wait(PATIENCE).status for each in bad] == ["unknown", "unknown"]
    (good,) = approve(maria, shop.gate.call("send", {"bad": False}))
    assert good.wait(PATIENCE).status == "done"


@sqlite_only
def test_a_pause_in_the_worker_is_not_logged_as_a_failure(shop, maria, caplog):
    shop.before = raising(Pause())
    (asked,) = approve(maria, shop.refund("a"))
    assert (shop.worked(asked).status, pages(caplog, "failed")) == ("ready", [])


def test_a_worker_leaves_alone_what_it_has_no_tool_for(shop, make_gate, maria):
    (asked,) = approve(maria, shop.refund("a"))
    assert (make_gate(ASK).work(), Shop(make_gate(ASK, name="other")).gate.work()) == (0, 0)
    assert shop.worked(asked).status == "done"


def test_close_waits_for_what_is_in_hand_and_takes_nothing_more(shop, stuck, maria):
    first, second = shop.refund("a"), shop.refund("b")
    shop.gate.start()
    approve(maria, first)
    stuck.reached()
    assert shop.gate.close(timeout=0) is False
    approve(maria, second)
    closing = in_thread(shop.gate.close)
    stuck.open()
    assert closing.result(PATIENCE)
    assert [maria.show(each.id).status for each in (first, second)] == ["done", "ready"]


@pytest.mark.parametrize(("answer", "status"), [("approve", "done"), ("reject", "rejected"), (None, "expired")])
def test_on_settled_hears_how_a_delayed_action_ended_on_one_host(shop, make_gate, maria, clock, answer, status):
    other, heard = Shop(make_gate(ASK)), []
    for each in (shop, other):
        each.gate.on_settled(lambda outcome: heard.append((outcome.id, outcome.status)))
    asked = shop.refund("a")
    getattr(maria, answer)(asked.id) if answer else clock.advance(hours=4)
    for each in (shop, other, shop):
        each.gate.work()
    assert heard == [(asked.id, status)]


def test_on_settled_is_called_again_until_it_returns_even_after_a_restart(shop, make_gate, maria, clock):
    shop.gate.on_settled(raising(OSError("queue down")))
    (asked,) = approve(maria, shop.refund("a"))
    shop.gate.work()
    restarted, heard = make_gate(ASK), []

    @restarted.on_settled
    async def wake(outcome):
        heard.append(outcome.id)

    clock.advance(minutes=1)
    restarted.work()
    assert (heard, shop.paid) == ([asked.id], [("a", 10)])


@sqlite_only
def test_an_async_callback_may_ask_for_more_work(shop, maria):
    finished = threading.Event()

    @shop.gate.on_settled
    async def wake(outcome):
        shop.gate.work()
        finished.set()

    approve(maria, shop.refund("a"))
    shop.gate.start()
    assert finished.wait(PATIENCE)


def test_drain_waits_for_this_processes_actions_only(shop, make_gate, maria):
    Shop(make_gate(ASK)).refund("theirs")
    asked = shop.refund("a")
    assert shop.gate.drain(0) is False
    approve(maria, asked)
    assert (shop.gate.drain(PATIENCE), shop.paid) == (True, [("a", 10)])


def test_drain_follows_an_action_that_another_worker_superseded(shop, make_gate, maria):
    approve(maria, shop.refund("a"))
    other = Shop(make_gate(ASK))
    other.effect = {"count": 2}
    other.gate.work()
    assert shop.gate.drain(0) is False


@sqlite_only
def test_wait_gives_the_outcome_as_it_stands_when_time_runs_out(shop):
    asked = shop.refund("a")
    assert asked.wait(0.01).status == asyncio.run(asked.wait_async(0.01)).status == "awaiting_approval"


@sqlite_only
def test_a_delayed_async_tool_runs_on_its_callers_loop(make_gate, maria):
    @make_gate(ASK, worker=True).tool("final")
    async def send():
        return id(asyncio.get_running_loop())

    async def main():
        (asked,) = approve(maria, await send())
        return (await asked.wait_async(PATIENCE)).result, id(asyncio.get_running_loop())

    ran_on, called_on = asyncio.run(main())
    assert ran_on == called_on


@sqlite_only
def test_what_another_process_asked_for_runs_on_the_loop_that_started_the_gate(make_gate, maria):
    loops, other, gate = [], make_gate(ASK), make_gate(ASK)

    async def send(outcome=None):
        loops.append(asyncio.get_running_loop())

    gate.tool("final")(gate.on_settled(send))
    approve(maria, asyncio.run(other.tool("final")(send)()))

    async def main():
        gate.start()
        await asyncio.to_thread(eventually, lambda: len(loops) == 2)
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] * 2 == loops


@sqlite_only
def test_an_action_whose_loop_is_closed_under_it_does_not_stay_running(make_gate, maria):
    inside, loop = asyncio.Event(), asyncio.new_event_loop()
    loop.set_exception_handler(lambda loop, report: None)  # it would report its orphaned task

    @make_gate(ASK, worker=True).tool("final")
    async def send():
        inside.set()
        await asyncio.Event().wait()

    async def main():
        (asked,) = approve(maria, await send())
        await inside.wait()
        return asked

    asked = loop.run_until_complete(main())
    loop.close()
    assert asked.wait(PATIENCE).status == "unknown"


@sqlite_only
def test_several_threads_may_close_a_gate_at_once(shop):
    for _ in range(5):
        shop.gate.start()
        assert together(*[shop.gate.close] * 4) == [True] * 4


@sqlite_only
def test_work_looks_again_if_a_job_ended_while_it_looked(make_gate, maria, monkeypatch):
    """Undoing a run is a chain, in which each undo makes the next one due."""
    shop = Shop(make_gate(policy("run", top={"default": "run"})))
    with shop.gate.run(id="r"):
        done = [shop.set_plan(customer, "pro") for customer in "xy"]
    maria.undo_run("r")
    worker = shop.gate._life.worker
    (first,), due = worker._due([], [], 10), worker._due
    worker._take(first)  # as the background would

    def end_it_meanwhile(*arguments):
        monkeypatch.setattr(worker, "_due", due)
        found = due(*arguments)
        Context().run(worker._do, first)
        return found

    monkeypatch.setattr(worker, "_due", end_it_meanwhile)
    shop.gate.work()
    assert [maria.peek(outcome.id).status for outcome in done] == ["undone"] * 2


@sqlite_only
def test_work_on_an_event_loop_does_not_wait_for_a_job_that_needs_that_loop(make_gate, maria):
    gate, began, may_end = make_gate(ASK), asyncio.Event(), asyncio.Event()

    @gate.tool("final")
    async def send():
        began.set()
        await may_end.wait()

    async def main():
        gate.start()
        approve(maria, asked := await send())
        await began.wait()
        assert gate.work() == 0
        may_end.set()
        return await asked.wait_async(30)

    assert asyncio.run(main()).status == "done"

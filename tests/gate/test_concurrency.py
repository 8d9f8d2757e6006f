import asyncio
import threading
from contextvars import ContextVar

from stayhand import Effect, current
from stayhand.ledger.store import Rollback
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, Turnstile, in_thread, policy, together
from tests.waiting import PATIENCE, eventually

RUN = policy("run")


def test_identical_calls_from_many_threads_and_loops_have_one_effect(make_gate):
    shop = Shop(make_gate(RUN))
    calls = [lambda: shop.refund("a"), lambda: asyncio.run(shop.gate.call_async("refund", {"order": "a"}))]
    assert len({outcome.id for outcome in together(*calls * 4)}) == len(shop.paid) == 1


def test_writes_to_one_target_take_turns_from_preview_to_result(make_gate):
    balance, previewed = [0], []

    def deposit_at(gate):
        @gate.tool("undoable", preview=lambda: Effect(targets=["till"], restore=balance[0]), undo=lambda action: None)
        def deposit(n: int):
            previewed.append(current().effect.restore)
            balance[0] = previewed[-1] + 1

        return deposit

    deposits = [deposit_at(make_gate()) for _ in range(2)]
    outcomes = together(*(lambda n=n: deposits[n % 2](n) for n in range(8)))
    assert ({each.status for each in outcomes}, previewed) == ({"done"}, list(range(8)))


def test_a_delayed_write_waits_for_one_that_is_running_on_its_target(make_gate, clock):
    shop, turnstile = Shop(make_gate(policy("hold"))), Turnstile()
    held = shop.refund("a")
    clock.advance(seconds=90)
    shop.before = turnstile
    slow = in_thread(shop.set_plan, "a", "pro")
    turnstile.reached()
    shop.before = lambda: None
    meanwhile = shop.worked(held).status
    turnstile.open()
    assert (meanwhile, slow.result(PATIENCE).status, shop.worked(held).status) == ("held", "done", "done")


def test_a_slow_write_does_not_hold_up_another_target(make_gate):
    shop, turnstile = Shop(make_gate(RUN)), Turnstile()
    shop.after = turnstile
    slow = in_thread(shop.refund, "a")
    turnstile.reached()
    assert shop.set_plan("b", "pro").status == "done"
    turnstile.open()
    assert slow.result(PATIENCE).status == "done"


def test_a_guarded_tool_may_call_a_guarded_tool_on_its_own_target(make_gate, maria):
    shop, inner = Shop(make_gate(policy("approve")), timeout=600), []
    shop.after = lambda: inner.append(shop.set_plan("a", "pro"))
    with shop.gate.run(id="ticket"):
        asked = shop.refund("a")
    maria.approve(asked.id)
    assert (shop.worked(asked).status, inner[0].status, inner[0].run_id) == ("done", "done", "ticket")


def test_an_approval_does_not_cover_what_its_tool_calls(make_gate, maria):
    shop, inner = Shop(make_gate(policy("approve"))), []
    shop.after = lambda: inner.append(shop.refund("b").status)
    maria.approve(shop.refund("a").id)
    shop.gate.work()
    assert (inner, shop.paid) == (["awaiting_approval"], [("a", 10)])


@sqlite_only
def test_each_task_keeps_its_own_run_action_and_context(make_gate):
    gate, mine = make_gate(RUN), ContextVar("mine")

    @gate.tool("final", preview=lambda: Effect(targets=[mine.get()]))
    async def refund():
        await asyncio.sleep(0)
        return [current().run.id, mine.get(), *current().effect.targets]

    async def agent(name):
        mine.set(name)
        async with gate.run(id=name):
            return (await refund()).result

    async def main():
        return await asyncio.gather(*(agent(f"r{n}") for n in range(20)))

    assert asyncio.run(main()) == [[f"r{n}"] * 3 for n in range(20)]


@sqlite_only
def test_an_async_call_uses_neither_the_ledger_nor_sync_hooks_on_the_loop(make_gate, monkeypatch):
    gate, used_on = make_gate(RUN), set()

    def noting(function):
        return lambda *args, **kwargs: used_on.add(threading.current_thread()) or function(*args, **kwargs)

    for name in ("read", "transact"):
        monkeypatch.setattr(gate.ledger, name, noting(getattr(gate.ledger, name)))

    @gate.tool("final", preview=lambda: noting(Effect)())
    async def refund(): ...

    async def main():
        async with gate.run(id="ticket"):
            return await (await refund()).wait_async()

    assert asyncio.run(main()).status == "done"
    assert used_on and threading.current_thread() not in used_on


@sqlite_only
def test_many_slow_sync_tools_do_not_starve_other_async_calls(make_gate):
    gate, turnstile = make_gate(), Turnstile()

    @gate.tool("read")
    def slow():
        turnstile()

    @gate.tool("read")
    async def quick():
        return "answered"

    async def main():
        waiting = asyncio.gather(*(gate.call_async("slow", {}) for _ in range(80)))
        await asyncio.to_thread(turnstile.reached, 80)
        answer = await quick()
        turnstile.open()
        return answer, {outcome.status for outcome in await waiting}

    assert asyncio.run(main()) == ("answered", {"done"})
    eventually(lambda: not any(thread.is_alive() for thread in turnstile.arrivals))


@sqlite_only
def test_a_sync_tool_with_an_async_preview_can_be_called_from_a_loop(make_gate):
    async def preview():
        return Effect(summary="resolved")

    @make_gate(RUN).tool("final", preview=preview)
    def refund(): ...

    async def main():
        return refund()

    assert asyncio.run(main()).effect.summary == "resolved"


def test_an_overlapped_preview_is_made_again_though_its_admission_was_run_twice(make_gate, monkeypatch):
    gate, balance, between = make_gate(), [0], []

    def describe():
        effect = Effect(targets=["till"], restore=balance[0])
        while between:
            between.pop()()
        return effect

    @gate.tool("undoable", preview=describe, undo=lambda action: None)
    def deposit(amount: int):
        balance[0] = current().effect.restore + amount

    def twice(lock, work, transact=gate.ledger.transact):  # as when a call that shares its commit is a dry run
        def rolled_back(session):
            raise Rollback(work(session))

        transact(lock, rolled_back)
        return transact(lock, work)

    gate.work()
    monkeypatch.setattr(gate.ledger, "transact", twice)
    between.append(lambda: in_thread(deposit, 1).result(PATIENCE))
    assert (deposit(10).status, balance) == ("done", [11])

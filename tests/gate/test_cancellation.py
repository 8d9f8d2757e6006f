import asyncio
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from stayhand import Effect, Operator
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, Turnstile, policy, write_script
from tests.waiting import PATIENCE, eventually

RUN = policy("run")


async def cancel_at(reached, call):
    task = asyncio.ensure_future(call)
    await reached
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def statuses(operator):
    return [card.status for card in operator.actions()]


@pytest.mark.parametrize("timeout", [None, 600])
def test_cancelling_a_running_tool_leaves_it_unknown_and_it_is_not_run_again(make_gate, maria, timeout):
    inside, calls = asyncio.Event(), []

    @make_gate(RUN).tool("final", timeout=timeout)
    async def refund():
        calls.append(1)
        inside.set()
        await asyncio.Event().wait()

    asyncio.run(cancel_at(inside.wait(), refund()))
    assert (statuses(maria), asyncio.run(refund()).status, calls) == (["unknown"], "unknown", [1])


@sqlite_only
def test_cancelling_during_the_preview_leaves_nothing(make_gate, maria):
    inside = asyncio.Event()

    async def preview():
        inside.set()
        await asyncio.Event().wait()

    @make_gate(RUN).tool("final", preview=preview)
    async def refund(): ...

    asyncio.run(cancel_at(inside.wait(), refund()))
    assert statuses(maria) == []


def test_a_call_cancelled_before_its_tool_starts_never_starts_it(make_gate, maria):
    turnstile, calls = Turnstile(), []

    @make_gate(RUN).tool("final", preview=lambda: turnstile() or Effect())
    async def refund():
        calls.append(1)

    asyncio.run(cancel_at(asyncio.to_thread(turnstile.reached), refund()))
    turnstile.open()
    eventually(lambda: statuses(maria) == ["failed"])
    assert calls == []
    assert asyncio.run(refund()).status == "done"


def test_a_sync_tool_outlives_its_cancelled_caller_whose_reworded_retry_asks(make_gate, maria):
    shop, turnstile = Shop(make_gate(RUN)), Turnstile()
    shop.before = turnstile
    asyncio.run(cancel_at(asyncio.to_thread(turnstile.reached), shop.gate.call_async("refund", {"order": "a"})))
    turnstile.open()
    eventually(lambda: statuses(maria) == ["done"] and shop.refund.dry_run("a", 11).code == "possible_duplicate")
    assert shop.paid == [("a", 10)]


@sqlite_only
def test_a_function_that_acted_before_returning_an_awaitable_is_not_called_failed(make_gate, maria):
    gate, turnstile = make_gate(RUN), Turnstile()

    @gate.tool("final")
    def refund():
        turnstile()
        return asyncio.sleep(0)

    asyncio.run(cancel_at(asyncio.to_thread(turnstile.reached), gate.call_async("refund", {})))
    turnstile.open()
    eventually(lambda: statuses(maria) != ["running"])
    assert statuses(maria) == ["unknown"]


@pytest.mark.parametrize("timeout", [None, 600])
def test_wherever_a_cancellation_lands_the_record_is_true(make_gate, maria, timeout):
    paid = []

    async def preview(order):
        await asyncio.sleep(0)
        return Effect(targets=[order])

    @make_gate(RUN).tool("final", preview=preview, timeout=timeout)
    async def refund(order: str):
        await asyncio.sleep(0)
        paid.append(order)
        await asyncio.sleep(0)

    class Counting:
        """Runs a call, and cancels its own task when the call suspends for the nth time."""

        def __init__(self, nth):
            self.nth = nth

        def __await__(self):
            call, count = refund(f"o{self.nth}").__await__(), 0
            resume, value = call.send, None
            while True:
                try:
                    waiting = resume(value)
                except StopIteration:
                    return True
                if count == self.nth:
                    asyncio.current_task().cancel()
                count += 1
                try:
                    resume, value = call.send, (yield waiting)
                except asyncio.CancelledError as cancelled:
                    resume, value = call.throw, cancelled

    async def main():
        for nth in range(100):
            with suppress(asyncio.CancelledError):
                if await asyncio.ensure_future(Counting(nth)):
                    return nth
        return None

    assert asyncio.run(main()) >= 4
    eventually(lambda: "running" not in statuses(maria))
    record = {card.arguments["order"]: card.status for card in maria.actions()}
    assert len(paid) == len(set(paid))
    assert all(record[order] in ("done", "unknown") for order in paid)
    assert all(order in paid for order, status in record.items() if status == "done")


@pytest.mark.parametrize(
    ("options", "define", "sleep", "call"),
    [
        ("", "def", "time.sleep", "refund()"),
        ("timeout=600", "def", "time.sleep", "refund()"),
        ("", "async def", "await asyncio.sleep", "asyncio.run(refund())"),
        ("", "def", "time.sleep", "asyncio.run(gate.call_async('refund', {}))"),
    ],
    ids=["sync", "sync with a timeout", "async", "sync from a loop"],
)
def test_ctrl_c_ends_the_program_and_leaves_the_action_unknown(tmp_path, options, define, sleep, call):
    source = f"""
        import asyncio, signal, time
        from stayhand import Gate
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gate = Gate("desk", policy={{"tools": {{"refund": {{"route": "run"}}}}}})

        @gate.tool("final", {options})
        {define} refund():
            print("paying", flush=True)
            for _ in range(6000):
                {sleep}(0.1)

        {call}
    """
    command = [sys.executable, write_script(tmp_path, source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as app:
        try:
            assert app.stdout.readline() == "paying\n"
            app.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in app.communicate(timeout=PATIENCE)[1]
        finally:
            app.kill()
    with Operator("maria") as maria:
        assert statuses(maria) == ["unknown"]


@sqlite_only
def test_a_cancellation_is_never_taken_for_a_clean_failure(make_gate, maria):
    inside = asyncio.Event()

    @make_gate(RUN).tool("final", timeout=600, fails_cleanly=(OSError,), check=lambda action: None)
    async def refund():
        inside.set()
        await asyncio.Event().wait()

    asyncio.run(cancel_at(inside.wait(), refund()))
    eventually(lambda: "CancelledError" in (maria.actions()[0].error or "") or statuses(maria) == ["failed"])
    assert statuses(maria) == ["unknown"]

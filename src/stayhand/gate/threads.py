"""The process-wide threads that drivers borrow. A forked child starts its own."""

import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from stayhand.gate.pool import fulfil

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


def spawn(function: Callable[[], T], name: str = "stayhand tool") -> Future[T]:
    """On a thread of its own, which does not keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=copy_context().run, args=(fulfil, function, future), name=name, daemon=True).start()
    return future


def running_loop() -> "AbstractEventLoop | None":
    """This thread's. If asyncio was never imported there is none, and importing it is slow."""
    asyncio = sys.modules.get("asyncio")
    return asyncio._get_running_loop() if asyncio else None


def on_a_loop(coroutine: Coroutine[Any, Any, T], home: "AbstractEventLoop | None") -> Future[T]:
    """Prefer the tool's own loop, since its clients and pools may be bound to it."""
    import asyncio

    here = running_loop()
    loop = home if home is not None and home is not here and _responds(home) else _own_loop(os.getpid())
    if loop is here:
        return spawn(lambda: asyncio.run(coroutine))
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    if loop is home:
        spawn(lambda: _end_with(loop, future), "stayhand loop watch")
    return future


def cancellation() -> BaseException:
    """No `Exception`, so that no tool's `fails_cleanly` can take it for proof that nothing happened."""
    import asyncio

    return asyncio.CancelledError()


def _end_with(loop: "AbstractEventLoop", future: Future[Any]) -> None:
    """A loop that is closed drops its unfinished tasks without a word."""
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    while not ended.wait(0.25):
        if loop.is_closed() and not future.done():
            future.set_exception(cancellation())


def _responds(loop: "AbstractEventLoop") -> bool:
    """Not if it has ended, or is itself blocked waiting for this very action."""
    answered = threading.Event()
    try:
        return loop.is_running() and bool(loop.call_soon_threadsafe(answered.set)) and answered.wait(1)
    except RuntimeError:
        return False


@cache
def _own_loop(pid: int) -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of a task, to end its loop
                loop.run_forever()

    threading.Thread(target=run, name="stayhand loop", daemon=True).start()
    return loop

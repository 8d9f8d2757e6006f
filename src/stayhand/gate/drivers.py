"""The sync and async drivers of the pipeline's steps."""

import inspect
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar

from stayhand.gate import threads
from stayhand.gate.pool import pool
from stayhand.gate.steps import Abandoned, Invoke, Sleep, Steps, StillRunning
from stayhand.model.effect import Effect

T = TypeVar("T")
_USUAL_RESULTS = frozenset([type(None), str, dict, Effect])


def drive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Invoke | Sleep] = steps.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, _perform(step)
        except BaseException as error:
            resume, value = steps.throw, error


def _perform(step: Invoke | Sleep) -> Any:
    if isinstance(step, Sleep):
        return time.sleep(step.seconds)
    if step.is_async:
        return _wait_for(threads.on_a_loop(step.call_async(), step.home), step)
    value = step.call() if step.timeout is None else _wait_for(threads.spawn(step.call), step)
    return _perform(step.awaiting(value, step.timeout)) if _is_awaitable(value) else value


def _is_awaitable(value: Any) -> bool:
    return type(value) not in _USUAL_RESULTS and inspect.isawaitable(value)


def _wait_for(future: Future[Any], step: Invoke) -> Any:
    interruption = None
    try:
        future.exception(step.timeout)
    except TimeoutError:
        pass
    except BaseException as error:  # Ctrl-C, or the loop that ran it was shut down
        interruption = error
    if interruption is None and future.done():
        if (raised := future.exception()) is not None:  # `result` would overlook one that is falsy
            raise raised
        return future.result()
    _leave_running(future, step)
    raise StillRunning(None if future.cancelled() else interruption)


def _leave_running(future: Any, step: Invoke) -> None:
    """A write is never torn off half-way because it is slow: its late result is worth having."""

    def report(_: object) -> None:
        error = threads.cancellation() if future.cancelled() else future.exception()
        if late := step.late:
            threads.spawn(lambda: late(future.result() if error is None else None, error))

    _left_running.add(future)  # a loop holds its tasks only weakly
    future.add_done_callback(_left_running.discard)
    future.add_done_callback(report)
    if step.late is None:
        future.cancel()


_left_running: set[Any] = set()


class _Finished(Generic[T]):
    def __init__(self, value: T) -> None:
        self.value = value


class _OffLoop(Generic[T]):
    """Advances the steps on a thread, until one of them needs the event loop."""

    def __init__(self, steps: Steps[T]) -> None:
        self.steps, self.context, self.abandoned = steps, copy_context(), False

    def resume(self, value: Any, error: BaseException | None) -> Future[Invoke | Sleep | _Finished[T]]:
        return pool().submit(partial(self.context.run, self._run, value, error))

    def _run(self, value: Any, error: BaseException | None) -> Invoke | Sleep | _Finished[T]:
        step, ours = self._advance(value, error), pool()
        while isinstance(step, Invoke) and not step.is_async:
            ours.leave_place()
            try:
                value, error = step.call() if step.timeout is None else _perform(step), None
            except BaseException as raised:
                value, error = None, raised
            ours.retake_place()
            step = step.awaiting(value, step.timeout) if _is_awaitable(value) else self._advance(value, error)
        return step

    def _advance(self, value: Any, error: BaseException | None) -> Invoke | Sleep | _Finished[T]:
        try:
            step = self.steps.send(value) if error is None else self.steps.throw(error)
            while self.abandoned:
                step = self.steps.throw(Abandoned())
        except StopIteration as finished:
            return _Finished(finished.value)
        return step

    def wind_up(self, pending: Future[Invoke | Sleep | _Finished[T]], unheard: Callable[[T], None] | None) -> None:
        """The caller has gone. Let the pipeline record what it must, and start nothing more."""
        with suppress(BaseException):
            step = pending.result()
            if isinstance(step, Invoke) and step.begun:
                if inspect.iscoroutine(rest := step.function()):
                    rest.close()
                step = self.context.run(self._advance, None, threads.cancellation())
            elif not isinstance(step, _Finished):
                step = self.context.run(self._advance, None, Abandoned())
            if isinstance(step, _Finished) and unheard:
                unheard(step.value)


async def drive_async(steps: Steps[T], unheard: Callable[[T], None] | None = None) -> T:
    """Never blocks the event loop. `unheard` gets a result whose caller was cancelled before it came."""
    import asyncio

    off_loop, loop = _OffLoop(steps), asyncio.get_running_loop()
    pending = off_loop.resume(None, None)
    while True:
        waiter = loop.create_future()  # cancelling this leaves the thread's work alone
        pending.add_done_callback(partial(_wake, loop, waiter))
        try:
            await waiter
        except BaseException:
            off_loop.abandoned = True
            pending.add_done_callback(lambda done: pool().submit(partial(off_loop.wind_up, done, unheard)))
            raise
        step = pending.result()
        if isinstance(step, _Finished):
            return step.value
        try:
            work = partial(asyncio.sleep, step.seconds) if isinstance(step, Sleep) else partial(_await, step)
            value, error = await work(), None
        except BaseException as raised:
            value, error = None, raised
        pending = off_loop.resume(value, error)


def _wake(loop: Any, waiter: Any, _: object) -> None:
    with suppress(RuntimeError):  # the loop has been closed
        loop.call_soon_threadsafe(lambda: waiter.done() or waiter.set_result(None))


async def _await(step: Invoke) -> Any:
    import asyncio

    if step.timeout is None:
        return await step.call_async()
    task = asyncio.ensure_future(step.call_async())
    try:
        await asyncio.wait([task], timeout=step.timeout)
    except asyncio.CancelledError as cancelled:
        task.cancel()
        _leave_running(task, step)
        raise StillRunning(cancelled) from None
    if task.done():
        return task.result()
    _leave_running(task, step)
    raise StillRunning

"""The threads on which async calls do their blocking work."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Job = tuple[Callable[[], Any], Future[Any]]

_PLACES = 64
_IDLE_FOR = 2.0
_EXIT_GRACE = 10.0


class Pool:
    """A thread gives up its place while it runs the application's code, so slow tools starve no other call.

    The threads do not keep the process alive, but at exit the ledger work in hand is waited for.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._jobs: deque[Job] = deque()
        self._idle: list[SimpleQueue[Job]] = []
        self._taken = 0

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            self._jobs.append((function, future))
            self._dispatch()
        return future

    def leave_place(self) -> None:
        with self._changed:
            self._vacate()

    def retake_place(self) -> None:
        with self._changed:
            self._taken += 1

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken, _EXIT_GRACE)

    def _vacate(self) -> None:
        self._taken -= 1
        self._dispatch()
        if not self._taken:
            self._changed.notify_all()

    def _dispatch(self) -> None:
        if self._jobs and self._taken < _PLACES:
            if self._idle:
                inbox = self._idle.pop()
            else:
                inbox = SimpleQueue()
                threading.Thread(target=self._serve, args=(inbox,), name="stayhand call", daemon=True).start()
            self._taken += 1
            inbox.put(self._jobs.popleft())

    def _serve(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            try:
                fulfil(*inbox.get(timeout=_IDLE_FOR))
            except Empty:
                with self._changed:
                    if inbox.empty() and inbox in self._idle:
                        return self._idle.remove(inbox)
            else:
                with self._changed:
                    self._idle.append(inbox)
                    self._vacate()


def fulfil(function: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def pool() -> Pool:
    """Not the loop's default executor, which an application can fill. A forked child starts its own."""
    return _pool(os.getpid())


@cache
def _pool(pid: int) -> Pool:
    made = Pool()
    atexit.register(lambda: made.finish() if pid == os.getpid() else None)
    return made

"""Threads that would queue for the same lock share one transaction, and so one sync."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from stayhand.ledger.session import Session
from stayhand.model.errors import LedgerUnavailable

T = TypeVar("T")
Work = Callable[[Session], Any]
Transact = Callable[[str | None, Work], Any]

_MOST_AT_ONCE = 32


class _Waiter:
    __slots__ = ("error", "finished", "leads", "lock", "result", "woken", "work")

    def __init__(self, lock: str | None, work: Work) -> None:
        self.lock, self.work, self.leads, self.finished = lock, work, False, False
        self.result: Any = None
        self.error: LedgerUnavailable | None = None

    def queue(self) -> "_Waiter":
        self.woken = threading.Lock()
        self.woken.acquire()
        return self


class _NotTogether(Exception):
    """One of them raised or rolled back, so each must go alone."""


class SharedCommits:
    """The first thread in a queue leads: it runs the work of all who are waiting, then hands the lead on."""

    def __init__(self, transact: Transact) -> None:
        self._transact = transact
        self._guard = threading.Lock()
        self._queues: dict[str, list[_Waiter]] = {}  # a queue exists while it has a leader

    def run(self, queue: str, lock: str | None, work: Callable[[Session], T]) -> T:
        me = _Waiter(lock, work)
        try:
            with self._guard:
                if queue in self._queues:
                    self._queues[queue].append(me.queue())
                else:
                    me.leads, self._queues[queue] = True, []
            if not me.leads:
                me.woken.acquire()
            if me.leads and self._queues[queue]:
                self._lead(queue, me)
            if me.error is not None:
                raise LedgerUnavailable(str(me.error), in_doubt=me.error.in_doubt) from me.error
            return cast(T, me.result if me.finished else self._transact(lock, work))
        finally:
            self._leave(queue, me)

    def _lead(self, queue: str, me: _Waiter) -> None:
        with self._guard:
            waiting = self._queues[queue]
            batch, waiting[:] = [me, *waiting[:_MOST_AT_ONCE]], waiting[_MOST_AT_ONCE:]

        def together(session: Session) -> None:
            try:
                for waiter in batch:
                    waiter.result = waiter.work(session)
            except Exception as error:
                raise _NotTogether from error

        try:
            self._transact(me.lock, together)
            for waiter in batch:
                waiter.finished = True
        except _NotTogether:
            pass
        except BaseException as error:
            # An interruption may have come after the commit, so the others cannot just go again.
            failure = error if isinstance(error, LedgerUnavailable) else LedgerUnavailable("interrupted", in_doubt=True)
            for waiter in batch:
                waiter.error = failure
            raise
        finally:
            for waiter in batch[1:]:
                waiter.woken.release()

    def _leave(self, queue: str, me: _Waiter) -> None:
        with self._guard:
            waiting = self._queues.get(queue, [])
            if not me.leads:
                if me in waiting:  # it was interrupted
                    waiting.remove(me)
            elif waiting:
                successor = waiting.pop(0)
                successor.leads = True
                successor.woken.release()
            else:
                self._queues.pop(queue, None)

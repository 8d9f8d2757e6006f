"""Finding what is due and doing it: once, or in the background with bounded concurrency."""

import logging
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from typing import NamedTuple

from stayhand.gate.attempts import is_pause
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive
from stayhand.gate.duties import announce, carry_out
from stayhand.gate.steps import Steps
from stayhand.gate.threads import running_loop
from stayhand.ledger import agenda, outbox, registry
from stayhand.ledger.session import Session
from stayhand.model.errors import Error, LedgerUnavailable
from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL
from stayhand.oversight import signals
from stayhand.oversight.lapses import current, lapsed
from stayhand.oversight.polling import background

CONCURRENCY = 8
_LAPSE_EVERY = 0.5
_ANNOUNCING = "on_settled"
# A job must not wait for itself, and its code may be on another thread or loop.
_inside: "ContextVar[Worker | None]" = ContextVar("stayhand worker", default=None)
_log = logging.getLogger("stayhand")


class Job(NamedTuple):
    key: str
    group: str  # its tool
    version: int
    steps: Callable[[], Steps[None]]


class Worker:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._changed = threading.Condition()
        self._running: dict[str, Job] = {}
        self._tried = OrderedDict[str, tuple[int, int, float]]()  # its version, the tries at that, and the last's time
        self._resting: dict[str, float] = {}  # until when
        self._nudge, self._stopping = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._concurrency = CONCURRENCY
        self._ended = 0  # jobs

    @property
    def in_background(self) -> bool:
        return self._thread is not None

    def start(self, concurrency: int) -> None:
        self._concurrency = concurrency
        if self._thread is None:
            self._stopping = threading.Event()
            self._beat()
            self._core.chores.append(self._beat)
            self._thread = background("worker", partial(self._poll, self._stopping))

    def stop(self, timeout: float | None) -> bool:
        """Take nothing more, and wait for what is in hand. False if some of it is still running."""
        with self._changed:
            thread, self._thread = self._thread, None
        if thread is not None:
            self._stopping.set()
            self._nudge.set()
            thread.join()
            self._core.chores.remove(self._beat)
            with suppress(LedgerUnavailable):
                self._core.ledger.transact(None, lambda session: registry.sign_out(session, self._core.holder))
        return self._wait_for(set(self._running), timeout)

    def work(self, until: Callable[[], object] = bool) -> int:
        """Do all that is due, on this thread, and wait for what the background is already doing."""
        count, tried = 0, set[tuple[str, int]]()
        while not until():
            self._lapse()
            ended, skip = self._ended, [*self._running, *self._core.driving]
            jobs = [job for job in self._due(skip, [], 10_000) if (job.key, job.version) not in tried]
            for job in jobs:
                tried.add((job.key, job.version))
                if not until() and self._take(job):
                    count += Context().run(self._do, job)
            if not jobs:
                # One that ended since the look may have made another due.
                if not (self._running or self._ended != ended) or _inside.get() is self or self._on_a_jobs_loop():
                    break
                self._wait_for(set(self._running), None)
        return count

    def _on_a_jobs_loop(self) -> bool:
        """Then a job in the background may need this very thread, and waiting for it would never end."""
        core, loop = self._core, running_loop()
        return loop is not None and loop in (core.home, *(tool.home for tool in list(core.tools.values())))

    def _poll(self, stopping: threading.Event) -> None:
        with signals.listening(self._core.ledger.driver.name, self._nudge):
            self._poll_until(stopping)

    def _poll_until(self, stopping: threading.Event) -> None:
        pause, lapsed_at = self._core.ledger.driver.poll_seconds, 0.0
        while not stopping.is_set():
            self._nudge.clear()
            try:
                if time.monotonic() - lapsed_at >= _LAPSE_EVERY:
                    lapsed_at = time.monotonic()
                    self._lapse()
                self._fill()
            except LedgerUnavailable as error:
                self._core.warn_unavailable(error)
                stopping.wait(0.5)
            except Exception:
                _log.exception("stayhand: the worker could not read what is due")
                stopping.wait(5)
            self._nudge.wait(pause)

    def _fill(self) -> None:
        concurrency = self._concurrency
        # No one tool may take every place, so that one which hangs cannot block the others.
        share = max(concurrency - max(concurrency // 4, 1), 1)
        now = time.monotonic()
        with self._changed:
            places = concurrency - len(self._running)
            in_hand = Counter(job.group for job in self._running.values())
            self._resting = {key: until for key, until in self._resting.items() if until > now}
            skip = [*self._running, *self._core.driving, *self._resting]
        full = [group for group, count in in_hand.items() if count >= share]
        for job in self._due(skip, full, places) if places > 0 else ():
            if in_hand.total() < concurrency and in_hand[job.group] < share and self._take(job):
                in_hand[job.group] += 1
                background(job.group, partial(self._do, job, in_background=True))

    def _note_try(self, job: Job, tries: int, succeeded: bool) -> None:
        """One that comes round again unchanged is put off for ever longer, and so blocks nothing."""
        now = time.monotonic()
        self._tried[job.key] = (job.version, tries, now)
        self._tried.move_to_end(job.key)
        while next(iter(self._tried.values()))[2] < now - 120:
            self._tried.popitem(last=False)
        if self.in_background and (tries or not succeeded):
            self._resting[job.key] = now + min(0.05 * 2 ** min(tries, 20), 30)

    def _due(self, skip: list[str], full: list[str], limit: int) -> list[Job]:
        core = self._core

        def look(session: Session) -> list[Job]:
            jobs = []
            if agenda.anything_due(session, core.name):
                tools = [tool for tool in (*core.tools, PLAN_TOOL, UNDO_TOOL) if tool not in full]
                for item in agenda.due(session, core.name, core.holder, tools, skip, limit):
                    jobs.append(Job(item.id, item.tool, item.version, partial(carry_out, core, item.id)))
            if core.settled_callbacks and _ANNOUNCING not in full:
                for message in outbox.due(session, outbox.SETTLED, core.name, limit):
                    jobs.append(
                        Job(
                            f"on_settled, message {message.seq}",
                            _ANNOUNCING,
                            message.attempts,
                            partial(announce, core, message),
                        )
                    )
            return jobs

        return core.ledger.read(look)

    def _take(self, job: Job) -> bool:
        with self._changed:
            return job.key not in self._core.driving and self._running.setdefault(job.key, job) is job

    def _do(self, job: Job, in_background: bool = False) -> bool:
        version, tries, _ = self._tried.get(job.key, (None, 0, 0))
        tries = tries + 1 if version == job.version else 0
        succeeded = False
        _inside.set(self)  # each job has a context of its own
        try:
            drive(job.steps())
            succeeded = True
        except LedgerUnavailable as error:
            self._core.warn_unavailable(error)
        except Error as error:
            _log.warning("stayhand: %s cannot be carried out here: %s", job.key, error)
        except BaseException as error:
            from asyncio import CancelledError

            if succeeded := is_pause(error):
                return True  # it waits for its caller

            if not (in_background or isinstance(error, Exception | SystemExit | CancelledError)):
                raise  # Ctrl-C is for whoever called `work`
            _log.exception("stayhand: %s failed in the worker", job.key)
        finally:
            with self._changed:
                self._note_try(job, tries, succeeded)
                self._ended += 1
                del self._running[job.key]
                self._changed.notify_all()
            signals.announce(job.key)
            self._nudge.set()
        return succeeded

    def _wait_for(self, keys: set[str], timeout: float | None) -> bool:
        if _inside.get() is self:
            return False
        with self._changed:
            return self._changed.wait_for(lambda: keys.isdisjoint(self._running), timeout)

    def _lapse(self) -> None:
        core = self._core
        for item in core.ledger.read(lambda session: lapsed(session, core.name)):
            try:
                current(core.ledger, item.id)
            except LedgerUnavailable:
                raise
            except Exception as error:
                core.warn_unavailable(Error(f"{item.id} cannot be read: {error}"))

    def _beat(self) -> None:
        core = self._core

        def write(session: Session) -> None:
            registry.heartbeat(session, core.holder, core.name, list(core.tools))
            outbox.renew(session, sorted(core.announcing))
            for topic in (outbox.PAGE, outbox.SETTLED, outbox.NEWS):
                outbox.drop_old(session, topic, core.name)

        core.ledger.transact(None, write)

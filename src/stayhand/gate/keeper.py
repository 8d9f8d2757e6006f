"""A gate's upkeep thread: it renews leases, finishes records that the ledger missed, and seals the history."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from stayhand.ledger import actions, chain
from stayhand.ledger.store import Ledger
from stayhand.model.action import LEASE
from stayhand.model.errors import LedgerUnavailable, NotFound
from stayhand.model.instants import SECOND

TICK = 0.5
RENEW_EVERY = LEASE / SECOND / 6
_MOST_OFFERED = 100
_log = logging.getLogger("stayhand")


class Keeper:
    def __init__(self, ledger: Ledger, holder: str, chores: list[Callable[[], None]]) -> None:
        self._ledger, self._holder, self._chores = ledger, holder, chores
        self._lock = threading.Lock()
        self._in_hand: dict[str, int] = {}
        self._backlog: list[Callable[[], object]] = []
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def hold(self, action_id: str) -> None:
        with self._lock:
            self._in_hand[action_id] = self._in_hand.get(action_id, 0) + 1

    def release(self, action_id: str) -> None:
        with self._lock:
            if (attempts := self._in_hand.pop(action_id, 0)) > 1:
                self._in_hand[action_id] = attempts - 1

    def defer(self, write: Callable[[], object]) -> None:
        """Keep trying `write` until the ledger is back."""
        with self._lock:
            self._backlog.append(write)

    def offer(self, write: Callable[[], object]) -> bool:
        """`defer`, unless no thread would write it, or so much waits that leases would go unrenewed meanwhile."""
        with self._lock:
            if taken := self._thread is not None and len(self._backlog) < _MOST_OFFERED:
                self._backlog.append(write)
        return taken

    def flush(self) -> None:
        with self._lock:
            backlog, self._backlog = self._backlog, []
        for index, write in enumerate(backlog):
            try:
                write()
            except LedgerUnavailable:
                with self._lock:
                    self._backlog[:0] = backlog[index:]
                raise
            except NotFound:
                continue  # the commit that was in doubt never landed
            except Exception:
                _log.exception("stayhand: a late record could not be written")

    def start(self) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(self._stopping,), name="stayhand keeper", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if (thread := self._thread) is not None:
            thread.join()
            self._thread = None
            with suppress(LedgerUnavailable):
                self.flush()
                chain.seal_all(self._ledger)

    def _run(self, stopping: threading.Event) -> None:
        renewed = time.monotonic()
        while not stopping.wait(TICK):
            try:
                self.flush()
                if time.monotonic() - renewed >= RENEW_EVERY:
                    self._renew()
                    renewed = time.monotonic()
                chain.seal_all(self._ledger, seconds=1)
                self._ledger.driver.tidy()
            except LedgerUnavailable:
                continue
            except Exception:
                _log.exception("stayhand: upkeep failed")

    def _renew(self) -> None:
        with self._lock:
            ids = sorted(self._in_hand)
        for action_id in ids:  # one row to a transaction, so that this can be no part of a deadlock
            self._ledger.transact(None, lambda s: actions.renew_lease(s, self._holder, action_id))  # noqa: B023
        for chore in self._chores:
            chore()

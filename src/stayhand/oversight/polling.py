"""A background thread that looks at the ledger again and again, through outages."""

import logging
import threading
from collections.abc import Callable
from contextvars import Context

from stayhand.model.errors import LedgerUnavailable

_log = logging.getLogger("stayhand")


class Poller:
    def __init__(self, name: str, look: Callable[[], object], every: float) -> None:
        self._name, self._look, self._every = name, look, every
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is None:
            self._stopping = threading.Event()
            self._thread = background(self._name, self._run)

    def stop(self) -> None:
        self._stopping.set()
        thread, self._thread = self._thread, None
        if thread is not None:
            thread.join()

    def _run(self) -> None:
        stopping = self._stopping
        while not stopping.wait(self._every):
            try:
                self._look()
            except LedgerUnavailable:
                stopping.wait(1)
            except Exception:
                _log.exception("stayhand: the %s could not read the ledger", self._name)
                stopping.wait(5)


def background(name: str, target: Callable[[], object]) -> threading.Thread:
    """It inherits no run from its starter, and does not keep the process alive."""
    thread = threading.Thread(target=Context().run, args=(target,), name=f"stayhand {name}", daemon=True)
    thread.start()
    return thread

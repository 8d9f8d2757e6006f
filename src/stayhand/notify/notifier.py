"""Emptying the outbox: once, or in the background. Each destination has a thread of its own while it has work."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial

from stayhand.ledger import deliveries, outbox, refusals, registry
from stayhand.ledger.outbox import Message
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.errors import LedgerUnavailable
from stayhand.notify.routing import audience, route, summarise_refusals
from stayhand.notify.sending import Sender
from stayhand.oversight.polling import Poller, background
from stayhand.settings import Settings

_POLL_SECONDS = 0.25
_TIDY_SECONDS = 3600
_BATCH = 50  # routing shares SQLite's one write lock with calls
_log = logging.getLogger("stayhand")


class Notifier:
    """Delivers for the gate named, or for every gate. Any number may share a ledger."""

    def __init__(self, ledger: Ledger, settings: Settings, gate: str | None = None) -> None:
        self._ledger, self._settings, self._gate = ledger, settings, gate
        self._sender = Sender(ledger, settings)
        self._topics = [outbox.PAGE, deliveries.UNROUTED, outbox.NEWS] if settings.notify.everywhere else [outbox.NEWS]
        self._counts_refusals = bool(settings.notify.refusal)
        self._poller = Poller("notifier", self._catch_up, _POLL_SECONDS)
        self._changed = threading.Condition()
        self._busy: dict[str, float] = {}  # by destination, when its present try began
        self._tries = 0
        self._stopped = False
        self._tidy_at = 0.0

    def start(self) -> None:
        self._stopped = False
        if self._settings.sends_anything:
            self._poller.start()

    def stop(self, timeout: float = 5) -> None:
        """Send what is due, for up to `timeout` seconds. The rest stays in the ledger."""
        self._poller.stop()
        with suppress(LedgerUnavailable):
            self.deliver(timeout)
        self._stopped = True

    def deliver(self, timeout: float = 30) -> int:
        """Try all that is due, and give the number of tries. One that outlasts `timeout` goes on in the background."""
        self._stopped = False
        before, end = self._tries, time.monotonic() + timeout
        # What fails now is not due again in this pass, however long the pass takes.
        began, more = self._ledger.read(lambda session: session.now), self._settings.sends_anything
        while more:
            tries, more = self._tries, self._dispatch(began)
            with self._changed:
                # A try that has already hung for that long is not waited for again.
                while self._busy and (left := min(end, max(self._busy.values()) + timeout) - time.monotonic()) > 0:
                    self._changed.wait(left)
            more = (more or self._tries > tries) and time.monotonic() < end  # a try can make news of its own
        return self._tries - before

    def _catch_up(self) -> None:
        for _ in range(20):
            if not self._dispatch():
                return

    def _dispatch(self, retries_due_by: int | None = None) -> bool:
        """True if there may be more to route."""
        gates, messages = self._ledger.read(self._unrouted)
        if messages or (self._counts_refusals and self._ledger.read(partial(refusals.any_ended, gates=gates))):
            self._route(gates, messages)
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
            self._ledger.transact(None, lambda session: deliveries.drop_old(session, gates))
        for destination in self._ledger.read(lambda session: deliveries.destinations_due(session, gates)):
            with self._changed:
                if destination in self._busy or not self._sender.reaches(destination):
                    continue
                self._busy[destination] = time.monotonic()
            send = partial(self._send_all, gates, destination, retries_due_by)
            try:
                background("delivery", send)
            except RuntimeError:  # Python 3.12 starts no thread once it is exiting
                send()
        return len(messages) >= _BATCH

    def _unrouted(self, session: Session) -> tuple[list[str], list[tuple[str, Message]]]:
        gates = [self._gate] if self._gate else list(registry.gates(session))
        return gates, [(topic, m) for topic in self._topics for m in deliveries.unrouted(session, topic, gates, _BATCH)]

    def _route(self, gates: list[str], messages: list[tuple[str, Message]]) -> None:
        members = audience(self._ledger, self._settings)

        def route_all(session: Session) -> None:
            if self._counts_refusals:
                summarise_refusals(session, self._settings, members, gates)
            # In one order on every host, so that two cannot deadlock.
            for topic, message in sorted(messages, key=lambda pair: pair[1].seq):
                route(session, self._settings, members, topic, message)

        self._ledger.transact(refusals.LOCK if self._counts_refusals else None, route_all)

    def _send_all(self, gates: list[str], destination: str, retries_due_by: int | None) -> None:
        claim = partial(deliveries.claim, gates=gates, destination=destination, retries_due_by=retries_due_by)
        try:
            while not self._stopped and (delivery := self._ledger.transact(None, claim)):
                with self._changed:
                    self._busy[destination] = time.monotonic()
                    self._tries += 1
                self._sender.attempt(delivery, gates)
        except LedgerUnavailable:
            pass  # the claim lapses, and it is tried again
        except Exception:
            _log.exception("stayhand: a message to %s could not be prepared", destination)
        finally:
            with self._changed:
                del self._busy[destination]
                self._changed.notify_all()

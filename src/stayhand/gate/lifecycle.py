"""When a gate's threads start and stop: at its first call, at `close`, at exit, and across a fork."""

import atexit
import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from stayhand.gate.activation import activate
from stayhand.gate.core import Core
from stayhand.gate.worker import CONCURRENCY, Worker
from stayhand.ledger import actions
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.switch import Switch
from stayhand.model.text import listed, visible
from stayhand.oversight.polling import Poller
from stayhand.oversight.witness import Witness
from stayhand.oversight.workers import live_workers, worker_command
from stayhand.policy.rules import matches_any

if TYPE_CHECKING:
    from stayhand.notify import Notifier

_EXIT_GRACE = 10.0
_DELIVERY_GRACE = 5.0
_WITNESS_EVERY = 0.2
_SIGNATURES_EVERY = 1.0
_log = logging.getLogger("stayhand")


class Lifecycle:
    _put_off: int | None  # the concurrency of a worker that waits for the policy to take effect

    def __init__(self, core: Core, *, worker: bool, threads: bool, import_path: Callable[[], str | None]) -> None:
        self._core, self._wants_worker, self._threads, self._import_path = core, worker, threads, import_path
        self._activated = self._started = False
        self._found_at: str | None = None  # at exit a script no longer knows its own file
        self._reset()
        _all.add(self)

    def ensure_started(self) -> None:
        if not self._started:
            self.start(self._wants_worker, CONCURRENCY)
        else:
            self._try_policy_again()

    def start(self, worker: bool, concurrency: int) -> None:
        core = self._core
        with self._lock:
            if not self._activated:
                self._activate()
            if worker and not self._activated:
                self._put_off = concurrency
                self._retrying.start()
            elif worker:
                self._put_off = None
                self.worker.start(concurrency)
                self._witness.start()
                if self._notifier:
                    self._notifier.start()
            if not self._started and self._threads:
                core.keeper.start()
            self._started = True

    def work(self, until: Callable[[], object]) -> int:
        jobs = 0 if self._core.not_in_force else self.worker.work(until)
        if self._notifier:
            self._notifier.deliver(_DELIVERY_GRACE)
        return jobs

    def stop(self, timeout: float | None) -> bool:
        self._retrying.stop()
        with self._lock:
            started, self._started = self._started, True  # so that work in hand does not start it again
            self._put_off = None
        finished = self.worker.stop(timeout)
        self._witness.stop()
        if started:
            self._core.keeper.stop()
            if self._notifier:  # or a short script's request would wait with nobody told
                self._notifier.stop(_DELIVERY_GRACE if timeout is None else min(timeout, _DELIVERY_GRACE))
        self._started = False
        self._core.ledger.close()
        return finished

    def at_exit(self) -> None:
        if self._started and self._threads:
            self.stop(_EXIT_GRACE)
            with suppress(LedgerUnavailable):
                self._say_what_waits()

    def after_fork(self) -> None:
        self._core.become_new_process()
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._started = False
        self.worker: Worker = Worker(self._core)
        core = self._core
        self._witness = Poller("drill witness", Witness(core.ledger, core.name, core.holder).look, _WITNESS_EVERY)
        self._notifier = _notifier_for(core) if self._threads else None
        self._put_off = None
        self._retrying = Poller("wait for signatures", self._try_policy_again, _SIGNATURES_EVERY)

    def _activate(self) -> None:
        core = self._core
        self._found_at = self._import_path()
        why = activate(core.ledger, core.name, core.policy, self._found_at, live=self._threads)
        if why is None:
            core.not_in_force, self._activated = None, True
            self._warn_about_policy()
        elif core.not_in_force is None or core.not_in_force.reason != why:
            core.not_in_force = Switch(kind="stop", reason=why)
            _log.warning("stayhand: %s refuses every call: %s", core.name, visible(why))

    def _try_policy_again(self) -> None:
        if not self._activated:
            self.start(self._put_off is not None, self._put_off or CONCURRENCY)

    def _warn_about_policy(self) -> None:
        core = self._core
        unmatched = [rule for rule in core.policy.rules if not any(matches_any(tool, [rule]) for tool in core.tools)]
        if unmatched and self._threads:
            _log.warning(
                "stayhand: the policy has rules that match no tool of %s so far: %s. Check the spelling, unless they "
                "are for tools that an adapter has yet to meet",
                core.name,
                listed(unmatched, 20),
            )

    def _say_what_waits(self) -> None:
        core = self._core
        ids = core.waiting_here()
        if not ids:
            return
        found, workers = core.ledger.read(lambda s: (list(actions.get_many(s, ids).values()), live_workers(s)))
        found = [action for action in found if not action.plan and not action.is_draft and action.status != "previewed"]
        store = "" if core.ledger.is_default else f" --store {core.ledger.driver.name}"
        lines = []
        if asking := [action.id for action in found if action.status == "awaiting_approval"]:
            lines.append(f"{len(asking)} waiting for approval. To see them: stayhand list{store}")
        if tied := [action.id for action in found if action.live or action.needs_caller]:
            lines.append(f"{listed(tied)} can run only when the same call is made again, in the same run.")
        if len(tied) < len(found) and not any(worker.gate == core.name for worker in workers):
            command = worker_command(self._found_at)
            lines.append(f"{len(found) - len(tied)} waiting, with no worker to carry them out. Run: {command}")
        for line in lines:
            print(f"stayhand: {line}", file=sys.stderr)


def _notifier_for(core: Core) -> "Notifier | None":
    if core.settings is None or not core.settings.sends_anything:
        return None
    from stayhand.notify import Notifier

    return Notifier(core.ledger, core.settings, core.name)


_all: "weakref.WeakSet[Lifecycle]" = weakref.WeakSet()


@atexit.register
def _at_exit() -> None:
    for lifecycle in list(_all):
        lifecycle.at_exit()


def _after_fork() -> None:
    for lifecycle in list(_all):
        lifecycle.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

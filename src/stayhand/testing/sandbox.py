"""An application's own gate on a throw-away ledger, and the people and the time that it waits for."""

import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stayhand.gate.core import Core
from stayhand.gate.gate import Gate
from stayhand.gate.lifecycle import Lifecycle
from stayhand.gate.steps import pauses
from stayhand.ledger import actions
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.errors import Error
from stayhand.model.instants import to_datetime
from stayhand.model.outcome import Outcome
from stayhand.model.vocabulary import ANY_APPROVER
from stayhand.oversight import confirming
from stayhand.oversight.lapses import current, fresh, lock_for
from stayhand.oversight.operator import Operator
from stayhand.oversight.waiting import cannot
from stayhand.testing.clock import ManualClock

_STRAGGLER_PATIENCE = 30.0


class Sandbox:
    """What `isolated` gives. Nothing happens in the background: each method does what then falls due."""

    def __init__(self, gate: Gate, clock: ManualClock) -> None:
        self.gate, self.clock, self._ledger = gate, clock, gate.ledger

    def operator(self, name: str = "tester") -> Operator:
        """A person with access to the throw-away ledger. Call `gate.work()` to carry out what they decide."""
        return Operator(name, store=self._ledger)

    def advance(self, **length: float) -> None:
        """Let time pass as with a worker running: each hold is released at its moment, not found overdue."""
        end = self.clock.now + timedelta(**length)
        self._work()
        while releases := [at for at in self._release_times() if self.clock.now < at <= end]:
            self.clock.now = min(releases)
            self._work()
        self.clock.now = end
        self._work()

    def approve(self, outcome: Outcome[Any]) -> Outcome[Any]:
        """Approve it as everyone whom the policy requires. Gives the outcome after that."""
        self._give_approvals(outcome.id)
        return self._after_work(outcome)

    def confirm(self, outcome: Outcome[Any]) -> Outcome[Any]:
        """Agree to it as the affected party, by their link or their phrase."""
        action = current(self._ledger, outcome.id)
        if action.status != "awaiting_confirmation":
            raise cannot("confirm", action)
        way = action.decision.confirm[0]
        self._ledger.transact(lock_for(action), lambda s: confirming.confirm(s, fresh(s, action.id), way))
        return self._after_work(outcome)

    def settle(self, outcome: Outcome[Any]) -> Outcome[Any]:
        """Confirm it, approve it and sit out its hold, as it needs. A successor is left to wait."""
        if outcome.status == "awaiting_confirmation":
            outcome = self.confirm(outcome)
        if outcome.status == "awaiting_approval":
            outcome = self.approve(outcome)
        if outcome.release_at:
            self.advance(seconds=max((outcome.release_at - self.clock.now).total_seconds(), 0))
            outcome = self.gate.outcome(outcome.id)
        return outcome

    def _give_approvals(self, action_id: str) -> None:
        policy, action = self.gate.policy, current(self._ledger, action_id)
        if action.status != "awaiting_approval":
            raise cannot("approve", action)
        named = dict.fromkeys(itertools.chain(*policy.document.approvals.groups.values()))
        actor, needs = action.call.run.actor, action.decision.needs or {ANY_APPROVER: 1}
        for person in named or [f"tester {number + 1}" for number in range(sum(needs.values()))]:
            given = [approval.by for approval in action.approvals]
            if policy.still_needed(needs, [*given, person], actor) != policy.still_needed(needs, given, actor):
                self.operator(person).approve(action_id)
                action = current(self._ledger, action_id)
        if action.status == "awaiting_approval":
            raise Error(f"the policy names too few people, other than the run's actor, to approve {action_id}")

    def _recorded(self) -> list[Action]:
        """Oldest first."""
        return self._ledger.read(lambda session: list(actions.scan(session)))

    def _release_times(self) -> list[datetime]:
        return [to_datetime(a.release_at) for a in self._recorded() if a.status == "held" and a.release_at]

    def _after_work(self, outcome: Outcome[Any]) -> Outcome[Any]:
        self._work()
        return self.gate.outcome(outcome.id)

    def _work(self) -> None:
        if self.gate.ledger is not self._ledger:  # or it would carry out real actions
            raise Error(f"the gate {self.gate.name} is no longer in this sandbox")
        self.gate._core.keeper.flush()  # its thread would have
        self.gate.work()


@contextmanager
def isolated(gate: Gate, clock: ManualClock | None = None) -> Iterator[Sandbox]:
    """Put `gate`, with its tools and policy, on an empty ledger and a manual clock until the block ends.

    It has no worker, notifies nobody and asks nothing at the terminal. The tools still act on whatever they act on.
    """
    clock, core, life = clock or ManualClock(datetime.now(UTC)), gate._core, gate._life
    with ExitStack() as restore:
        # Running threads share the core, and would carry real actions over to the wrong ledger.
        if life.worker.in_background:
            restore.callback(gate.start, concurrency=life.worker._concurrency)
        if life._started and not gate.close():
            raise Error(f"the gate {gate.name} is still carrying out real actions, so it cannot be isolated")
        folder = restore.enter_context(TemporaryDirectory(prefix="stayhand-test-"))
        before, tools, callbacks = dict(vars(core)), core.tools, core.settled_callbacks
        restore.callback(vars(core).update, before)
        restore.callback(vars(gate).update, dict(vars(gate)))

        # In place, because every guarded function holds this very object.
        ledger = Ledger(Path(folder, "ledger.db"), clock)
        Core.__init__(core, gate.name, core.policy, ledger, core.settings, core.reviewers, ask_terminal=False)
        core.tools, core.settled_callbacks = tools, list(callbacks)
        gate._life = Lifecycle(core, worker=False, threads=False, import_path=lambda: None)
        core.start = gate._life.ensure_started
        # They drop whatever the ledger does not refer to, and this one refers to none of the real undo data.
        gate._purge_callbacks = []
        restore.callback(gate.close)
        restore.callback(_wait_for_stragglers, core)
        yield Sandbox(gate, clock)


def _wait_for_stragglers(core: Core) -> None:
    """A tool that timed out runs on, and would look for its record in the real ledger when it ended."""
    for pause in pauses(_STRAGGLER_PATIENCE):
        if not core.keeper._in_hand:
            return
        time.sleep(pause.seconds)
    raise Error(f"a tool of {core.name} that timed out is still running; let it end before the test does")

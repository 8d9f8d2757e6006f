"""An application's own gate on a throw-away ledger, and the people and the time that it waits for."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stayhand.gate import inside
from stayhand.gate.gate import Gate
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


class Sandbox:
    """What `isolated` gives. Nothing happens in the background: each method does what then falls due."""

    def __init__(self, gate: Gate, clock: ManualClock) -> None:
        self.gate, self.clock, self.ledger = gate, clock, gate.ledger

    def operator(self, name: str = "tester") -> Operator:
        """A person with access to the throw-away ledger. Call `gate.work()` to carry out what they decide."""
        return Operator(name, store=self.ledger)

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
        give_approvals(self, outcome.id)
        return self._after_work(outcome)

    def confirm(self, outcome: Outcome[Any]) -> Outcome[Any]:
        """Agree to it as the affected party, by their link or their phrase."""
        action = current(self.ledger, outcome.id)
        if action.status != "awaiting_confirmation":
            raise cannot("confirm", action)
        way = action.decision.confirm[0]
        self.ledger.transact(lock_for(action), lambda s: confirming.confirm(s, fresh(s, action.id), way))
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

    def _release_times(self) -> list[datetime]:
        return [to_datetime(a.release_at) for a in all_actions(self) if a.status == "held" and a.release_at]

    def _after_work(self, outcome: Outcome[Any]) -> Outcome[Any]:
        self._work()
        return self.gate.outcome(outcome.id)

    def _work(self) -> None:
        if self.gate.ledger is not self.ledger:  # or it would carry out real actions
            raise Error(f"the gate {self.gate.name} is no longer in this sandbox")
        inside.write_late_records(self.gate)
        self.gate.work()


@contextmanager
def isolated(gate: Gate, clock: ManualClock | None = None) -> Iterator[Sandbox]:
    """Put `gate`, with its tools and policy, on an empty ledger and a manual clock until the block ends.

    It has no worker, notifies nobody and asks nothing at the terminal. The tools still act on whatever they act on.
    """
    clock = clock or ManualClock(datetime.now(UTC))
    with (
        TemporaryDirectory(prefix="stayhand-test-") as folder,
        inside.diverted(gate, Ledger(Path(folder, "ledger.db"), clock)),
    ):
        yield Sandbox(gate, clock)


def give_approvals(sandbox: Sandbox, action_id: str) -> None:
    policy, action = sandbox.gate.policy, current(sandbox.ledger, action_id)
    if action.status != "awaiting_approval":
        raise cannot("approve", action)
    named = dict.fromkeys(itertools.chain(*policy.document.approvals.groups.values()))
    actor, needs = action.call.run.actor, action.decision.needs or {ANY_APPROVER: 1}
    for person in named or [f"tester {number + 1}" for number in range(sum(needs.values()))]:
        given = [approval.by for approval in action.approvals]
        if policy.still_needed(needs, [*given, person], actor) != policy.still_needed(needs, given, actor):
            sandbox.operator(person).approve(action_id)
            action = current(sandbox.ledger, action_id)
    if action.status == "awaiting_approval":
        raise Error(f"the policy names too few people, other than the run's actor, to approve {action_id}")


def all_actions(sandbox: Sandbox) -> list[Action]:
    """Oldest first."""
    return sandbox.ledger.read(lambda session: list(actions.scan(session)))

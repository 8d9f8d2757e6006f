"""Making a policy's new limits count what came before, in short transactions, while other processes go on calling.

Nothing is cleared, and counting an action again changes nothing. So a recount may be killed at any point, and several
may run at once. The policy is recorded only in the transaction that finds nothing left to count.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from stayhand.ledger import actions, health, meters, recounts, registry
from stayhand.ledger.session import EVERYTHING, Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, Charge
from stayhand.model.shares import shares
from stayhand.model.status import RAN, WAITING
from stayhand.policy.loading import stored_policy
from stayhand.policy.recounting import charges_under, windows
from stayhand.policy.rules import Policy

BATCH = 200
_PAUSE = 0.003  # longer than a writer that waits for SQLite sleeps between its tries
_UNSETTLED = WAITING | {"running", "unknown"}

_Owed = list[tuple[Action, list[Charge]]]


def _may_change(action: Action) -> bool:
    """It may yet give its share back, or take it, so it has to know its charges."""
    return (action.status in _UNSETTLED or action.was_unknown) and not action.is_draft


@dataclass(frozen=True)
class Recount:
    """How far one has come. `catch_up` gives the next, since a transaction may be run again."""

    gate: str
    policy: Policy
    counts: dict[str, int | None] = field(default_factory=dict)  # their prefixes and windows
    seen: int = 0  # what changed after this row of the history has to be looked at again
    steps: int = 0

    def prepare(self, ledger: Ledger) -> None:
        """What comes before each `catch_up`, with no lock held: first the long part, and after that a pause."""
        if self.steps:
            time.sleep(_PAUSE)
        elif self.counts:
            for batch in self._batches(ledger):
                if not ledger.transact(EVERYTHING, partial(self._count_if_needed, batch)):
                    return
                time.sleep(_PAUSE)

    def catch_up(self, session: Session) -> "Recount | None":
        """None once every count that the policy keeps is exact. The session excludes every other writer."""
        if not (new := self._new_counts(session)):
            return None
        if not new.keys() <= self.counts.keys():  # at the start, or another policy has dropped a limit since
            return Recount(self.gate, self.policy, new | self.counts, health.last_event(session))
        most = BATCH + self.steps * BATCH // 20  # so that it overtakes the other writers, however busy they are
        changes = recounts.changes(session, self.gate, self.seen, most)
        self._count(session, self._owed(actions.get_many(session, filter(None, changes.values())).values()))
        return replace(self, seen=max(changes), steps=self.steps + 1) if len(changes) == most else None

    def _new_counts(self, session: Session) -> dict[str, int | None]:
        if (in_force := registry.current_policy(session, self.gate)) is None:
            return {}
        kept = windows(stored_policy(in_force), self.gate)
        return {prefix: length for prefix, length in windows(self.policy, self.gate).items() if prefix not in kept}

    def _batches(self, ledger: Ledger) -> Iterator[_Owed]:
        batch: _Owed = []
        size = 0
        for page in self._pages(ledger):
            for action, charges in self._owed(page):
                batch.append((action, charges))
                size += len(charges)  # a limit per recipient can give one action thousands
                if size >= BATCH:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def _pages(self, ledger: Ledger) -> Iterator[list[Action]]:
        lengths = [length for length in self.counts.values() if length is not None]
        since = ledger.read(lambda session: session.now) - max(lengths) if len(lengths) == len(self.counts) else None
        find = partial(actions.find, equal={"gate": self.gate}, oldest_first=True, limit=BATCH)
        for statuses, changed_since in (((RAN | {"failed"}) - _UNSETTLED, since), (_UNSETTLED, None)):
            after = None
            while page := ledger.read(partial(find, statuses=statuses, changed_since=changed_since, after=after)):
                yield page
                after = page[-1].id

    def _owed(self, found: Iterable[Action]) -> _Owed:
        """The charges that each lacks. It has some already if a policy with the same limit was in force before."""
        owed = []
        for action in found:
            if action.status in RAN or _may_change(action):
                lacking = [p for p in self.counts if not any(c.meter.startswith(p) for c in action.charges)]
                if charges := charges_under(self.policy, action.call, action.decision, lacking):
                    owed.append((action, charges))
        return owed

    def _count_if_needed(self, batch: _Owed, session: Session) -> bool:
        """False if another process has finished first."""
        if not self._new_counts(session):
            return False
        # The batch was read with no lock, so what was unsettled may have moved on.
        again = actions.get_many(session, [action.id for action, _ in batch if _may_change(action)])
        self._count(session, [each for each in batch if each[0].id not in again] + self._owed(again.values()))
        return True

    def _count(self, session: Session, owed: _Owed) -> None:
        settled = {a.id: shares(a.but(charges=tuple(charges))) for a, charges in owed if not _may_change(a)}
        recounts.count_once(session, settled)
        unsettled = [(action, charges) for action, charges in owed if action.id not in settled]
        meters.usage(session, {charge.meter for _, charges in unsettled for charge in charges})  # in one round trip
        for action, charges in unsettled:
            actions.save(session, action, action.but(charges=(*action.charges, *charges)), event=recounts.RECOUNTED)

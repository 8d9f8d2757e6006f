"""Timing a real stop, from pressing it until every live gate has read it."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stayhand.ledger import actions, health, history, holders, switches
from stayhand.ledger.session import EVERYTHING, Session
from stayhand.model.action import new_id
from stayhand.model.errors import Error
from stayhand.model.status import ACTIVE
from stayhand.model.switch import Switch
from stayhand.model.text import listed
from stayhand.oversight import stopping
from stayhand.oversight.operator import Operator
from stayhand.oversight.witness import SEEN
from stayhand.oversight.workers import live_workers

LIMIT = 30.0
"""Seconds."""
DRILLED = "drilled"
_WATCH_FOR = 0.3  # once all have seen it, to catch anything that starts all the same
_LOOK_EVERY = 0.02


class Drilled(NamedTuple):
    covers: str
    seconds: float | None  # until the last gate had seen it; none if not all did
    limit: float
    seen_by: list[str]
    refused: int  # calls that the stop turned away
    running: list[str]  # begun before the stop, and still going at its end
    failure: str | None


def drill(
    operator: Operator,
    *,
    gate: str | None = None,
    tool: str | None = None,
    tenant: str | None = None,
    limit: float = LIMIT,
    interrupted: Callable[[], bool] = lambda: False,
) -> Drilled:
    """Calls are really refused while it lasts. What falls due meanwhile runs afterwards, as if nothing had happened."""
    switch = replace(operator._switch(gate, tool, tenant, None, "a drill, which lifts itself"), drill=new_id("drill"))
    return _Drill(operator, switch, limit, interrupted).run()


class _Drill:
    def __init__(self, operator: Operator, switch: Switch, limit: float, interrupted: Callable[[], bool]) -> None:
        self._ledger, self._by, self._via = operator.ledger, operator.name, operator._via
        self._switch, self._limit, self._interrupted = switch, limit, interrupted
        self._expected: dict[str, str] = {}  # by holder, in words
        self._seen: set[str] = set()
        self._pressed_at = self._mark = 0  # the stop's time, and its place in the history
        self._seconds: float | None = None
        self._failure: str | None = "it was interrupted"

    def run(self) -> Drilled:
        began = time.monotonic()
        try:
            self._ledger.transact(EVERYTHING, self._press)
            self._failure = self._watch(began)
        finally:
            if self._mark:  # even if the commit's answer was lost
                result = self._ledger.transact(EVERYTHING, self._finish)
        return result

    def _press(self, session: Session) -> None:
        for other in switches.engaged(session):
            if other.kind == "stop" and stopping.within(self._switch, other):
                raise Error(f"{other.reach} is stopped already, so a drill would show nothing")
        workers = [worker for worker in live_workers(session) if self._switch.gate in (None, worker.gate)]
        if not workers:
            raise Error("no gate is alive to see a stop, so there is nothing to time; drill while your agents run")
        self._expected = {worker.holder: f"{worker.gate}, {holders.describe(worker.holder)}" for worker in workers}
        switches.engage(session, self._switch, self._via)
        self._pressed_at, self._mark = session.now, health.last_event(session)

    def _watch(self, began: float) -> str | None:
        while True:
            engaged, silent = self._ledger.read(lambda session: (self._engaged(session), self._silent(session)))
            seconds = time.monotonic() - began
            if not silent and not self._seen:
                return "every gate exited before it saw the stop"
            if not silent:
                self._seconds = round(seconds, 3)
                time.sleep(_WATCH_FOR)
                return f"it took longer than {self._limit:g} s" if seconds > self._limit else None
            if not engaged:
                return "someone resumed before it had ended"
            if seconds > self._limit:
                return f"not seen within {self._limit:g} s by {listed(silent)}"
            if self._interrupted():
                return "it was interrupted"
            time.sleep(_LOOK_EVERY)

    def _silent(self, session: Session) -> list[str]:
        """One that has exited is excused. One that has only gone quiet is not."""
        notes = [event for event in history.between(session, self._mark, 2**62) if event.event == SEEN]
        told = [msgspec.json.decode(note.detail or "{}") for note in notes]
        self._seen = {seen["holder"] for seen in told if seen["drill"] == self._switch.drill} & self._expected.keys()
        unseen = health.signed_in(session) & (self._expected.keys() - self._seen)
        return sorted(self._expected[holder] for holder in unseen if holders.is_alive(holder) is not False)

    def _engaged(self, session: Session) -> bool:
        return any(switch.drill == self._switch.drill for switch in health.drill_stops(session))

    def _finish(self, session: Session) -> Drilled:
        switch, failure = self._switch, self._failure
        started, refused = (
            [a for a in actions.get_many(session, ids).values() if switch.covers_call(a.call)]
            for ids in (health.actions_with(session, event, self._mark) for event in ("running", "refused"))
        )
        if not self._engaged(session):
            failure = failure or "someone resumed before it had ended"
        else:
            self._lift(session)
            if late := [action.id for action in started if not action.is_composite]:
                failure = f"{listed(late)} started after the stop"
        result = Drilled(
            covers=switch.reach,
            seconds=self._seconds,
            limit=self._limit,
            seen_by=sorted(self._expected[holder] for holder in self._seen),
            refused=sum(action.decision.code == "stopped" for action in refused),
            running=[a.id for a in actions.leased(session, ACTIVE) if switch.covers_call(a.call)],
            failure=failure,
        )
        history.note(session, DRILLED, result._asdict(), by=self._by, via=self._via)
        return result

    def _lift(self, session: Session) -> None:
        switches.lift(session, self._switch, self._by, self._via)
        remaining = switches.engaged(session)
        for action in list(actions.scan(session, statuses=["held", "ready"])):
            ours = action.stalled and stopping.blocked(session, action, [self._switch])
            if not ours or stopping.blocked(session, action, remaining):
                continue
            if action.changed_at >= self._pressed_at:
                actions.save(session, action, action.but(stalled=False), event="released", by=self._by, via=self._via)
            else:  # an earlier stop stalled it, and was lifted under this one
                stopping.settle(session, action, "ask", self._by, self._via)

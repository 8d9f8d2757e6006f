"""Lifting stops and halts, and deciding what becomes of whatever fell due meanwhile."""

from typing import Literal, NamedTuple

from stayhand.ledger import actions, meters, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.errors import Error
from stayhand.model.switch import Switch
from stayhand.model.text import listed
from stayhand.oversight.lapses import lapse
from stayhand.oversight.waiting import asking, cleared, drop

Due = Literal["ask", "release", "cancel"]


class Resumed(NamedTuple):
    lifted: list[Switch]
    fell_due: list[Action]
    remaining: list[Switch]


def resume(session: Session, wanted: Switch, due: Due, reset_limits: bool, by: str, via: str) -> Resumed:
    """Lift the stop that is exactly `wanted`. With no such stop, lift every switch that lies within it."""
    engaged = switches.engaged(session)
    lifted = [switch for switch in engaged if within(switch, wanted)]
    # Ending a wide stop must not also lift the narrower ones, and the halts, that others rely on.
    lifted = [switch for switch in lifted if switch.kind == "stop" and within(wanted, switch)] or lifted
    remaining = [switch for switch in engaged if switch not in lifted]
    if not lifted:
        related = [s.reach for s in engaged if wanted.tenant is None or s.tenant in (None, wanted.tenant)]
        others = f"; stopped or halted now: {listed(related)}" if related else ""
        raise Error(f"there is nothing to resume for {wanted.reach}{others}")
    for switch in lifted:
        switches.lift(session, switch, by, via)
        if reset_limits and switch.meter:
            meters.reset(session, switch.meter)
    fell_due = []
    for waiting in list(actions.scan(session, statuses=["held", "ready"])):
        is_due = waiting.status == "ready" or (waiting.release_at or 0) <= session.now
        if is_due and blocked(session, waiting, lifted) and not blocked(session, waiting, remaining):
            # Being overdue is the stop's doing, but an approval that has expired stays expired.
            action = lapse(session, waiting) if waiting.status == "ready" else waiting
            if action.status != "expired":
                fell_due.append(settle(session, action, due, by, via))
    return Resumed(lifted, fell_due, remaining)


def within(switch: Switch, wanted: Switch) -> bool:
    fields = ("gate", "tool", "tenant", "run")
    return all(getattr(wanted, field) in (None, getattr(switch, field)) for field in fields)


def blocked(session: Session, action: Action, engaged: list[Switch]) -> bool:
    # A plan or an undo request is held up by a switch on the tools that it would run.
    parts = actions.get_many(session, action.call.steps).values()
    return any(switch.covers_call(part.call) for part in (action, *parts) for switch in engaged)


def settle(session: Session, action: Action, due: Due, by: str, via: str) -> Action:
    if due == "cancel":
        return drop(session, action, "cancelled", Verdict(by, True, "it fell due during a stop"), via)
    if due == "release":
        return actions.save(session, action, cleared(action, session.now), event="released", by=by, via=via)
    decision = action.decision.revised("approve", "stopped", "it fell due during a stop")
    return actions.save(session, action, asking(action, decision, session.now), by=by, via=via)

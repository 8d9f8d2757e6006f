"""The one transaction that admits a call: the stop check, the repeat check, the limits and the record."""

from typing import NamedTuple

from msgspec import Struct, field

from stayhand.gate.attempts import Perform, attempt
from stayhand.gate.cases import Case
from stayhand.gate.core import Core
from stayhand.gate.recording import draft, record, refuse, stopped
from stayhand.gate.repeats import Earlier, Objection, Repeat, Turn, all_marks, in_run_marks
from stayhand.gate.sameness import same_run
from stayhand.ledger import actions, history, marks, meters, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Call, new_id
from stayhand.model.marks import Marks
from stayhand.model.status import WAITING
from stayhand.oversight.watching import answer
from stayhand.policy.limits import halted


class Admitted(NamedTuple):
    action: Action
    repeat: bool = False
    note: str = ""


class Manner(Struct):
    """How a call was made."""

    turn: Turn
    dry_run: bool = False
    planning: bool = False
    deliberate: bool = False  # the agent asked for a second time
    perform: Perform = attempt  # what carries it out once it may run
    out_of_patience: bool = False
    action_id: str = field(default_factory=new_id)


def admit(session: Session, core: Core, case: Case, manner: Manner) -> Admitted | None:
    """None if the call must wait its turn, and then preview again."""
    call, decision = case.call, case.ruling.decision
    own, writes = Marks(call), case.resolved and decision.kind != "read"
    drafts = writes and (manner.planning or case.ruling.drafts)
    wanted = all_marks(own) + (own.drafted() if drafts else []) if writes else in_run_marks(own)
    marks.expect(session, wanted)
    meters.expect(session, (charge.meter for charge, _ in case.ruling.draws if charge.meter))

    stop, halt, policy_hash = switches.conditions(session, call.gate, call.tool, call.run)
    if stop or case.ruling.out_of_scope:
        decision = stopped(core, call, stop) if stop else decision
        return Admitted(refuse(session, call, decision, manner.action_id, blind=case.ruling.out_of_scope))
    if earlier := Earlier(session, own, wanted):
        found: Repeat | Objection | None
        found = earlier.repeat_in_run(resolved=case.resolved, deliberate=manner.deliberate)
        found = found or earlier.repeat_anywhere(deliberate=manner.deliberate)
        if isinstance(found, Repeat):
            return rejoin(session, core, call, found)
        if found:
            decision = decision.tightened("refuse", *found)
        elif drafts and earlier.bearing(own.drafted()):
            why = "the plan already has a step on this target, so this one's preview would be a guess"
            decision = decision.tightened("refuse", "conflict", why)
        elif not (manner.dry_run or drafts) and manner.turn.must_wait(earlier):
            if not manner.out_of_patience:
                return None
            decision = decision.tightened("refuse", "conflict", "another action on the same target is still running")
        decision = earlier.with_objections(decision)
    if manner.deliberate:
        decision = decision.tightened("approve", "possible_duplicate", "the agent asks to do it a second time")
    if halt:
        decision = halted(decision, halt)
    if drafts and decision.confirm:
        decision = decision.unconfirmable("it is a step of a plan")
    if drafts and not decision.refused and decision.arm != "shadow":
        return Admitted(draft(session, case, decision))
    latest = core.policy_with(session, policy_hash)
    return Admitted(record(session, core, case, decision, latest, action_id=manner.action_id, own=own))


def answer_before_preview(session: Session, core: Core, call: Call, manner: Manner) -> Admitted | None:
    """A repeat within one run needs no preview, which may no longer work."""
    own = Marks(call)
    found = Earlier(session, own, in_run_marks(own)).repeat_in_run(deliberate=manner.deliberate)
    return found and rejoin(session, core, call, found)


def rejoin(session: Session, core: Core, call: Call, repeat: Repeat) -> Admitted:
    action = answer(session, repeat.action)
    history.note(session, "repeated", {"run": call.run.id}, action_id=action.id)
    if call.call_id not in (None, action.call.call_id):
        by_call_id = Marks(call).call_id()
        if action.id not in marks.newest(session, by_call_id).values():
            marks.add(session, by_call_id, action.id)
    # Its caller has come back with live objects, so this process can now carry it out.
    if action.live and action.status in WAITING and action.holder != core.holder and same_run(action.call, call):
        action = actions.save(session, action, action.but(holder=core.holder), event="adopted")
    return Admitted(action, True, repeat.note)

"""Carrying out an undo, and an agent's approved request for one."""

from typing import Any

from stayhand.gate.attempts import attempt, claim
from stayhand.gate.core import Core
from stayhand.gate.releasing import TURN_PATIENCE, approvals_hold, is_due, stall
from stayhand.gate.runs import delayed_frame
from stayhand.gate.steps import Steps, pauses
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.outcome import Outcome
from stayhand.model.status import DO, UNDO, Status
from stayhand.oversight.endings import failed, save_ending, succeeded
from stayhand.oversight.lapses import current, fresh, lock_for
from stayhand.oversight.undoing import later_action, obstacle, request_undo
from stayhand.oversight.waiting import asking, drop

AGENT = Verdict("the agent", person=False)


def carry_out_undo(core: Core, action: Action) -> Steps[Outcome[Any]]:
    def take(session: Session) -> Action | None:
        now = fresh(session, action.id)
        if now.status != "undoing" or now.holder:
            return None
        call, by_person = now.call, now.verdict is not None and now.verdict.person
        if not by_person and (core.process_stop() or switches.conditions(session, call.gate, call.tool, call.run).stop):
            return None  # during a stop, only people undo
        if later := later_action(session, now):
            why = f"A later action on the same target, {later}, still stands"
            save_ending(session, now, failed(now, UNDO, session.now, why))
            return None
        claimed = now.but(holder=core.holder, attempt=now.attempt + 1, queued=False)
        return actions.save(session, now, claimed, event="undo_started")

    request, tool = core.recall(action, whole=False), core.tools[action.call.tool]
    if claimed := claim(core, action, UNDO, take):
        return (yield from attempt(core, tool, delayed_frame(core, action.call.run), request, claimed, UNDO))
    return Outcome(current(core.ledger, action.id), core.watch)


def until_at_rest(core: Core, action_id: str) -> Steps[Action]:
    """Another worker has taken what this caller was about to do, so wait a while for its result."""
    for pause in pauses(TURN_PATIENCE):
        action = current(core.ledger, action_id)
        if action.status not in ("running", "undoing"):
            break
        yield pause
    return action


def advance_undo_request(core: Core, request: Action) -> Steps[Action]:
    """Start the undo once it is approved, and end as the undo ends."""
    (target_id,) = request.call.steps

    def start(session: Session) -> Action:
        asked, target = fresh(session, request.id), fresh(session, target_id)
        if not is_due(asked, session.now) or core.process_stop():
            return asked
        conditions = switches.conditions(session, target.call.gate, target.call.tool, target.call.run)
        if conditions.stop:
            return stall(session, asked)
        if not approvals_hold(asked, asked.decision, core.policy_with(session, conditions.policy_hash), asked.digest):
            return actions.save(session, asked, asking(asked, asked.decision, session.now))
        if because := obstacle(session, target):
            why = f"{target.id} is {target.status}, and {because}"
            return drop(session, asked, "refused", decision=asked.decision.tightened("refuse", "conflict", why))
        request_undo(session, target, AGENT, "agent", wakes=asked.id)
        return actions.save(session, asked, asked.to("running", ran_at=session.now))

    def follow(session: Session) -> Action:
        asked, target = fresh(session, request.id), fresh(session, target_id)
        if asked.status not in ("running", "unknown"):
            return asked
        if target.status == "undone":
            return actions.save(session, asked, succeeded(asked, DO, session.now))
        if target.status in ("undoing", "undo_unknown"):
            status: Status = "running" if target.status == "undoing" else "unknown"
            return actions.save(session, asked, asked.to(status, error=target.error), event="waiting_on_undo")
        return actions.save(session, asked, failed(asked, DO, session.now, target.error))

    if request.status == "ready":
        request = core.ledger.transact(lock_for(request), start)
        target = current(core.ledger, target_id)
        if request.status == "running" and target.call.tool in core.tools:
            yield from carry_out_undo(core, target)
    return core.ledger.transact(lock_for(request), follow)

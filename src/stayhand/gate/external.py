"""Calls that another program, the host, carries out: admitted in one process, and concluded in another.

A call that is handed over is `running` with no holder. That is so even while the host's own prompt is up, since
from then on only the host knows whether it has started.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from stayhand.gate.attempts import Ending, conclude
from stayhand.gate.context import ActionView
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive
from stayhand.gate.external_records import PERSON, overlapped
from stayhand.gate.gate import Gate
from stayhand.gate.pipeline import guarded_call
from stayhand.gate.runs import Frame
from stayhand.gate.steps import Steps
from stayhand.gate.tool import Request, Tool
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Approval
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.instants import DAY
from stayhand.model.outcome import STORED, Outcome
from stayhand.model.status import DO, WAITING, Phase
from stayhand.oversight.lapses import fresh, lock_for
from stayhand.oversight.waiting import drop

REPORT_WITHIN = DAY
"""After this long with no word from the host, the outcome is unknown."""


class Answer(NamedTuple):
    host_should: Literal["run", "ask", "refuse"]
    outcome: Outcome[Any]


def left_to_the_host(**arguments: Any) -> None:
    """The function to declare for a tool that the host runs. Only an unrecorded read ever reaches it."""


def admit(gate: Gate, name: str, arguments: Mapping[str, Any], call_id: str) -> Answer:
    """Whatever the host is told to run or to ask about is on disk by then."""
    core, tool = gate._core, gate.declared[name]
    if tool.blank.repeatable and not _needs_outsiders(core, tool):
        # Each is a call of its own, whatever became of an identical one: the person at the host decides afresh.
        arguments = {**arguments, "host call id": call_id}
    outcome = drive(guarded_call(core, tool, lambda: arguments, call_id=call_id, perform=partial(_perform, call_id)))
    action = outcome.record
    if action.status in WAITING and not outcome.repeat and action.call.call_id == call_id:
        action = core.ledger.transact(lock_for(action), partial(_put_to_the_person, core, action.id, call_id))
        outcome = Outcome(action)
    if action.status == "running" and action.handed_until and action.request_id == call_id:
        return Answer("ask" if _was_put_to_the_person(action) else "run", outcome)
    return Answer("run" if action.status == "done" and not action.id else "refuse", outcome)


def doubt(gate: Gate, tool: str, meant_rule: str) -> None:
    """Its calls ask, because that rule was probably meant for it."""
    gate._core.meant_rules[tool] = meant_rule


def report(gate: Gate, action: Action, ending: Ending, via: str, took: int = 0) -> None:
    """The host has run it. So if the host was told to ask first, the person agreed."""
    core = gate._core

    def note_approval(session: Session) -> Action:
        now = actions.get(session, action.id)
        if now.approvals or not _was_put_to_the_person(now):
            return now
        approval = Approval(PERSON, via, max(session.now - took, now.created_at), now.digest)
        return actions.save(session, now, now.but(approvals=(approval,)), event="approved", by=PERSON, via=via)

    action = core.ledger.transact(lock_for(action), note_approval)
    if ending.how == "succeeded" and core.ledger.read(lambda session: overlapped(session, action)):
        ending = past_undoing()
    conclude(core, action, DO, ending, STORED, ())
    core.keeper.flush()  # nothing will be left of this process to try again, so let a failure show


def past_undoing() -> Ending:
    """A success whose `restore` is out of date, so that an undo would take someone else's work with it."""
    return Ending("succeeded", stored={"restore": None, "spared": True})


def view(action: Action) -> ActionView:
    return ActionView(action, dict)


def _needs_outsiders(core: Core, tool: Tool) -> bool:
    """Whether a call may have to wait for other people, and so be found again when it is next made."""
    return bool(core.policy.document.approvals.groups) or any(tier.quorum > 1 for tier, _ in tool.rule.tiers)


def _was_put_to_the_person(action: Action) -> bool:
    return action.decision.route != "run" and not action.delayed


def _perform(
    call_id: str, core: Core, tool: Tool, frame: Frame, request: Request, action: Action, phase: Phase
) -> Steps[Outcome[Any]]:
    """In place of an attempt."""
    yield from ()

    def hand_over(session: Session) -> Action:
        now = fresh(session, action.id)
        if now.status != "running":
            raise LedgerUnavailable(f"the ledger was too slow, and {now.id} is now {now.status}")
        return actions.save(session, now, _handed_over(now, call_id, session.now), event="handed_over")

    return Outcome(core.ledger.transact(lock_for(action), hand_over))


def _put_to_the_person(core: Core, action_id: str, call_id: str, session: Session) -> Action:
    """The host's prompt names nobody, so it cannot stand in for a group, a quorum or the affected party."""
    action = fresh(session, action_id)
    call, decision = action.call, action.decision
    if action.status not in WAITING:
        return action
    if action.is_draft:
        return drop(session, action, "refused", decision=decision.tightened("refuse", "policy", "it needs a plan"))
    conditions = switches.conditions(session, call.gate, call.tool, call.run)
    for_others = decision.confirm or (decision.asks and core.policy.still_needed(decision.needs, [PERSON], PERSON))
    if for_others or conditions.stop or conditions.halt:
        # No worker can run it: once cleared, it waits for the same call to be made again.
        return actions.save(session, action, action.but(paused=True), event="left_waiting")
    ready = actions.save(session, action, action.to("ready", delayed=False, release_at=None), event="put_to_host")
    running = ready.to("running", attempt=1, ran_at=session.now, expires_at=None)
    return actions.save(session, ready, _handed_over(running, call_id, session.now), event="handed_over")


def _handed_over(action: Action, call_id: str, now: int) -> Action:
    return action.but(holder=None, handed_until=now + REPORT_WITHIN, request_id=call_id)

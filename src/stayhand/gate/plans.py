"""Running a plan's steps in order. All its progress is in the ledger, so any worker can take over."""

from collections.abc import Sequence
from typing import NamedTuple

from stayhand.gate.core import Core
from stayhand.gate.releasing import is_due, release
from stayhand.gate.reversing import carry_out_undo
from stayhand.gate.steps import Steps
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.messages import describe
from stayhand.model.status import ACTIVE, DO, RAN, STANDING, Status
from stayhand.model.text import listed
from stayhand.oversight.endings import failed, succeeded
from stayhand.oversight.lapses import fresh, lapse, lock_for, send_overdue
from stayhand.oversight.undoing import obstacle, request_undo
from stayhand.oversight.waiting import drop_steps

_STOPPED_SHORT = Verdict("its plan", person=False, reason="an earlier step was not done")
_UNWINDING = Verdict("its plan", person=False, reason="a later step was not done")
_TOOK_EFFECT = ("done", "purging", "purged", "purge_unknown")


class _Move(NamedTuple):
    plan: Action
    step: Action | None = None  # to run or undo next


def advance_plan(core: Core, plan: Action) -> Steps[Action]:
    """Go as far as this process can, and give the plan as it then stands."""
    progress, blocked = _Progress(core, plan.id), None
    while not core.process_stop():
        plan, step = core.ledger.transact(lock_for(plan), progress.next_move)
        if step is None or not _can_carry_out(core, step):
            break
        undoing = step.status == "undoing"
        outcome = yield from (carry_out_undo(core, step) if undoing else release(core, step, plan=plan))
        if outcome.status == step.status:
            if blocked == step.id:
                break
            blocked = step.id  # it gets one more look, which finds a stop if there is one
    return plan


def _can_carry_out(core: Core, step: Action) -> bool:
    return step.call.tool in core.tools and not _lacks_objects(core, step)


def _lacks_objects(core: Core, step: Action) -> bool:
    return step.status == "planned" and step.live and step.id not in core.parked


class _Progress:
    def __init__(self, core: Core, plan_id: str) -> None:
        self._core, self._plan_id = core, plan_id
        self._read: Action | None = None  # a long plan's record is too large to decode at every step
        self._finished = 0  # leading steps known to have run, which need not be read again

    def next_move(self, session: Session) -> _Move:
        self._read = actions.get_again(session, self._read) if self._read else actions.get(session, self._plan_id)
        plan = lapse(session, self._read)
        if is_due(plan, session.now):
            plan = self._start(session, plan)
        if plan.status not in ("running", "unknown"):
            return _Move(plan)
        for index in range(self._finished, len(plan.call.steps)):
            step = fresh(session, plan.call.steps[index])
            if step.status not in _TOOK_EFFECT and not (step.verdict == _UNWINDING and step.status in RAN):
                return _go_on(session, plan, step)
            self._finished = index + 1
        return _Move(actions.save(session, plan, succeeded(plan, DO, session.now)))

    def _start(self, session: Session, plan: Action) -> Action:
        if plan.release_at and session.now > plan.release_at + plan.decision.overdue_after:
            return send_overdue(session, plan)
        core, to_run = self._core, [step for step in _steps(session, plan) if step.status == "planned"]
        # Left to a process that can take its first step, and will not be stranded at a later one.
        if to_run and (not _can_carry_out(core, to_run[0]) or any(_lacks_objects(core, step) for step in to_run)):
            return plan
        for step in to_run:
            if step.approvals != plan.approvals:
                actions.save(session, step, step.but(approvals=plan.approvals), event="approved_with_plan")
        return actions.save(session, plan, plan.to("running", ran_at=plan.ran_at or session.now, error=None))


def _go_on(session: Session, plan: Action, step: Action) -> _Move:
    """`step` is the first that is not done."""
    if step.status in ("running", "unknown"):
        return _wait_for(session, plan, step)
    if step.status == "planned" and session.now < (plan.expires_at or 0):
        if any(_switches(session, step)):
            return _stall(session, plan)
        return _Move(plan if plan.status == "running" else _wait(session, plan, "running"), step)
    drop_steps(session, plan, "expired" if step.status == "planned" else "cancelled", _STOPPED_SHORT)
    return _stop_short(session, plan, actions.get(session, step.id))


def _stop_short(session: Session, plan: Action, step: Action) -> _Move:
    steps = _steps(session, plan)
    # A person may have undone an early step while a later one was still under way.
    if under_way := [other for other in steps if other.status in ("running", "unknown")]:
        return _wait_for(session, plan, under_way[0])
    if plan.call.unwind and step.status not in RAN and (move := _unwind(session, plan, steps)):
        return move
    reason = step.error or (step.decision.say if step.status == "refused" else "")
    error = f"{_where(plan, step)}{reason and f' ({reason})'}. {_in_effect(steps)}"
    return _Move(actions.save(session, plan, failed(plan, DO, session.now, error)))


def _unwind(session: Session, plan: Action, steps: Sequence[Action]) -> _Move | None:
    """None once there is no more that it can take back."""
    for step in reversed(steps):
        if step.status == "undoing":
            return _Move(_wait(session, plan, "running"), None if step.holder else step)
        if step.status == "undo_unknown":
            break
        if step.status == "done" and not obstacle(session, step):
            stop, _ = _switches(session, step)
            if stop:  # no person asked for this undo, and a compensation is an action too
                return _stall(session, plan)
            return _Move(plan, request_undo(session, step, _UNWINDING, "plan"))
    return None


def _stall(session: Session, plan: Action) -> _Move:
    """Whoever resumes decides what becomes of the rest."""
    plan, steps = _wait(session, plan, "running"), _steps(session, plan)
    error = _in_effect(steps) if any(step.status in STANDING for step in steps) else None
    stalled = plan.to("ready", stalled=True, delayed=True, release_at=None, error=error)
    return _Move(actions.save(session, plan, stalled, event="stalled"))


def _wait_for(session: Session, plan: Action, step: Action) -> _Move:
    error = f"{_where(plan, step)}; the plan goes on or stops once that is settled"
    return _Move(_wait(session, plan, step.status, error if step.status == "unknown" else None))


def _wait(session: Session, plan: Action, status: Status, error: str | None = None) -> Action:
    """Saving it sets its timer afresh. The step that it waits on will wake it sooner."""
    if plan.status == status and (plan.due_at is None or plan.due_at > session.now):
        return plan
    waiting = plan.to(status, error=error, delayed=plan.delayed or status not in ACTIVE)
    return actions.save(session, plan, waiting, event="waiting_on_step" if plan.status == status else None)


def _steps(session: Session, plan: Action) -> list[Action]:
    found = actions.get_many(session, plan.call.steps)
    return [lapse(session, found[step_id]) for step_id in plan.call.steps]


def _switches(session: Session, step: Action) -> tuple[bool, bool]:
    """Whether it is stopped, and whether it is halted."""
    conditions = switches.conditions(session, step.call.gate, step.call.tool, step.call.run)
    return conditions.stop is not None, conditions.halt is not None


def _where(plan: Action, step: Action) -> str:
    return f"Step {plan.call.steps.index(step.id) + 1} of {len(plan.call.steps)}, {describe(step)}, is {step.status}"


def _in_effect(steps: Sequence[Action]) -> str:
    sentences = []
    for words, statuses in (("Still in effect", STANDING - {"undo_unknown"}), ("Perhaps in effect", {"undo_unknown"})):
        if numbers := [str(number) for number, step in enumerate(steps, 1) if step.status in statuses]:
            sentences.append(f"{words}: step{'s' * (len(numbers) > 1)} {listed(numbers, 20)}")
    return ". ".join(sentences) or "Nothing is in effect"

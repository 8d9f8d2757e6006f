"""Running a plan's steps in order. All its progress is in the ledger, so any worker can take over."""

from stayhand.gate.core import Core
from stayhand.gate.releasing import is_due, release
from stayhand.gate.reversing import carry_out_undo
from stayhand.gate.steps import Steps
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.messages import describe
from stayhand.model.status import ACTIVE, DO, RAN, Status
from stayhand.model.text import listed
from stayhand.oversight.endings import failed, succeeded
from stayhand.oversight.lapses import fresh, lapse, lock_for, send_overdue
from stayhand.oversight.undoing import obstacle, request_undo
from stayhand.oversight.waiting import drop_steps

_STOPPED_SHORT = Verdict("its plan", person=False, reason="an earlier step was not done")
_UNWINDING = Verdict("its plan", person=False, reason="a later step was not done")
_TOOK_EFFECT = ("done", "purging", "purged", "purge_unknown")


def advance_plan(core: Core, plan: Action) -> Steps[Action]:
    """Go as far as this process can, and give the plan as it then stands."""
    progress = _Progress(core, plan.id)
    while not core.process_stop():
        plan, step = core.ledger.transact(lock_for(plan), progress.next_move)
        if step is None or step.call.tool not in core.tools:
            break
        outcome = yield from (carry_out_undo(core, step) if step.status == "undoing" else release(core, step))
        if outcome.status == step.status and not progress.blocked_once(step):
            break
    return plan


class _Progress:
    def __init__(self, core: Core, plan_id: str) -> None:
        self._core, self._plan_id = core, plan_id
        self._finished = 0  # leading steps known to have run, which need not be read again
        self._blocked: set[str] = set()

    def blocked_once(self, step: Action) -> bool:
        """A step that would not start gets one more look, which finds a stop if there is one."""
        first = step.id not in self._blocked
        self._blocked.add(step.id)
        return first

    def next_move(self, session: Session) -> tuple[Action, Action | None]:
        """The plan, and the step to run or undo next, if there is one."""
        plan, now = fresh(session, self._plan_id), session.now
        if is_due(plan, now):
            if plan.release_at and now > plan.release_at + plan.decision.overdue_after:
                return send_overdue(session, plan), None
            plan = self._start(session, plan)
        if plan.status not in ("running", "unknown"):
            return plan, None
        for number in range(self._finished, len(plan.call.steps)):
            step = fresh(session, plan.call.steps[number])
            if step.status not in _TOOK_EFFECT and not (step.verdict == _UNWINDING and step.status in RAN):
                return self._at(session, plan, step, number)
            self._finished = number + 1
        return actions.save(session, plan, succeeded(plan, DO, now)), None

    def _start(self, session: Session, plan: Action) -> Action:
        for step in actions.get_many(session, plan.call.steps).values():
            if step.status == "planned" and step.approvals != plan.approvals:
                actions.save(session, step, step.but(approvals=plan.approvals), event="approved_with_plan")
        return actions.save(session, plan, plan.to("running", ran_at=plan.ran_at or session.now, holder=None))

    def _at(self, session: Session, plan: Action, step: Action, number: int) -> tuple[Action, Action | None]:
        where = f"Step {number + 1} of {len(plan.call.steps)}, {describe(step)}, is {step.status}"
        if step.status == "running":
            return self._wait(session, plan, "running"), None
        if step.status == "unknown":
            return self._wait(
                session, plan, "unknown", f"{where}; the plan goes on or stops once that is settled"
            ), None
        if step.status == "planned" and session.now < (plan.expires_at or 0):
            call = step.call
            stop, halt, _ = switches.conditions(session, call.gate, call.tool, call.run)
            if stop or halt:
                plan = self._wait(session, plan, "running")
                return actions.save(
                    session, plan, plan.to("ready", stalled=True, delayed=True, release_at=None), event="stalled"
                ), None
            if step.live and step.id not in self._core.parked:
                return self._wait(session, plan, "running"), None
            return (plan if plan.status == "running" else self._wait(session, plan, "running")), step
        drop_steps(session, plan, "expired" if step.status == "planned" else "cancelled", _STOPPED_SHORT)
        return self._stop(session, plan, step, number, where)

    def _stop(
        self, session: Session, plan: Action, step: Action, number: int, where: str
    ) -> tuple[Action, Action | None]:
        found = actions.get_many(session, plan.call.steps[:number])
        before = [lapse(session, found[step_id]) for step_id in plan.call.steps[:number]]
        if plan.call.unwind and step.status not in RAN:
            for earlier in reversed(before):
                if earlier.status == "undoing":
                    return self._wait(session, plan, "running"), None if earlier.holder else earlier
                if earlier.status == "undo_unknown":
                    break
                if earlier.status == "done" and not obstacle(session, earlier):
                    return plan, request_undo(session, earlier, _UNWINDING, "plan")
        reason = step.error or (step.decision.say if step.status == "refused" else "")
        standing = [str(n) for n, earlier in enumerate(before, 1) if earlier.status != "undone"]
        left = (
            f"Still in effect: step{'s' * (len(standing) > 1)} {listed(standing, 20)}"
            if standing
            else "Nothing is in effect"
        )
        error = f"{where}{reason and f' ({reason})'}. {left}"
        return actions.save(session, plan, failed(plan, DO, session.now, error)), None

    def _wait(self, session: Session, plan: Action, status: Status, error: str | None = None) -> Action:
        """Saving it sets its timer afresh. The step that it waits on will wake it sooner."""
        if plan.status == status and (plan.due_at is None or plan.due_at > session.now):
            return plan
        event = "waiting_on_step" if plan.status == status else None
        return actions.save(
            session, plan, plan.to(status, error=error, delayed=plan.delayed or status not in ACTIVE), event=event
        )

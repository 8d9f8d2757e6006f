"""Judging a plan as a whole, and reserving all of it or none."""

from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from stayhand.gate.cases import refusal
from stayhand.gate.core import Core
from stayhand.gate.recording import entering, latch, stopped, weigh_attention, weigh_now, with_latest
from stayhand.gate.repeats import against_history
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session, tenant_lock
from stayhand.ledger.store import Rollback
from stayhand.model.action import Action, Call, Verdict, new_id
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect, distinct
from stayhand.model.errors import Error
from stayhand.model.messages import describe
from stayhand.model.money import EXACT, Money
from stayhand.model.run import IMPLICIT_RUN_WINDOW, Run
from stayhand.model.switch import Switch
from stayhand.model.text import listed
from stayhand.model.vocabulary import KINDS, PLAN_TOOL
from stayhand.oversight.lapses import lapse
from stayhand.oversight.waiting import drop
from stayhand.policy.budget import budget_draws
from stayhand.policy.judging import judge
from stayhand.policy.limits import Draw, Weighed, halted

MAX_STEPS = 10_000
DISCARDED = Verdict("the application", person=False, reason="its plan was discarded")


class PlanRefused(Rollback):
    """Gives back whatever the plan had reserved."""

    def __init__(self, decision: Decision, halt: Switch | None = None) -> None:
        super().__init__(self)
        self.decision, self.halt = decision, halt


def drafts(session: Session, gate: str, run: Run) -> list[Action]:
    """The steps of the run's plan so far, in order."""
    found = actions.scan(session, statuses=["planned"], equal=_of_run(gate, run))
    return [step for step in found if _is_open_draft(step, session.now)]


class Submitted(NamedTuple):
    plan: Action
    repeat: bool = False


def submit(core: Core, run: Run, unwind: bool, plan_id: str) -> Submitted:
    """With no new steps this gives the run's last plan, so that submitting again after a crash is safe."""

    def reserve(session: Session) -> Submitted:
        if steps := drafts(session, core.name, run):
            return Submitted(_reserve(session, core, run, steps, unwind, plan_id))
        return Submitted(_submitted_before(session, core, run), repeat=True)

    lock = tenant_lock(core.name, run.tenant)
    found: Submitted | PlanRefused = core.ledger.transact(lock, reserve)
    if isinstance(found, PlanRefused):
        return Submitted(core.ledger.transact(lock, lambda session: _record_refusal(session, core, run, found)))
    return found


def _reserve(session: Session, core: Core, run: Run, steps: Sequence[Action], unwind: bool, plan_id: str) -> Action:
    """Raises `PlanRefused` if any part of it cannot be allowed."""
    plan = _plan_of(session, core, run, steps, unwind).but(id=plan_id)
    if len(steps) > MAX_STEPS:
        raise PlanRefused(refusal(core.policy, plan.call, "limit", f"a plan may have at most {MAX_STEPS:,} steps"))
    points = reduce(EXACT.add, (step.decision.radius for step in steps), Decimal(0))
    budget = weigh_now(session, plan.call, Decision(), budget_draws(core.policy.document.budget, plan.call, points))
    reserved = [_reserve_step(session, core, plan, step, number) for number, step in enumerate(steps, 1)]
    decision = replace(_together(core, [*(step.decision for step in reserved), budget.decision]), radius=points)
    decision = replace(decision, kind=max((step.decision.kind for step in steps), key=KINDS.index))
    if missing := _lost_while_drafting(session, core, run, steps[0]):
        why = f"it lacks a step that was refused or lost while it was drawn up: {listed(map(describe, missing), 3)}"
        decision = decision.tightened("approve", "policy", why)
    decision, charges, _ = weigh_attention(session, core, plan.call, Weighed(decision))
    if decision.refused:
        raise PlanRefused(decision)
    if decision.asks:  # approved actions draw nothing from the budget
        for step in reserved:
            needing = replace(step.decision, route="approve", needs=step.decision.needs or decision.needs)
            actions.save(session, step, step.but(decision=needing), event="awaits_plan")
    # It has no holder: whichever process has its steps' live objects may run it.
    return actions.add(session, entering(plan.but(decision=decision, charges=charges), core).but(holder=None))


def _record_refusal(session: Session, core: Core, run: Run, refused: PlanRefused) -> Action:
    steps = drafts(session, core.name, run)
    plan = _plan_of(session, core, run, steps, unwind=False)
    latch(session, refused.halt)
    for step in steps:
        drop(session, step, "refused", decision=step.decision.at_least(refused.decision), plan=plan.id)
    return actions.add(session, plan.to("refused", decision=refused.decision))


def _plan_of(session: Session, core: Core, run: Run, steps: Sequence[Action], unwind: bool) -> Action:
    amounts = [step.effect.amount for step in steps if step.effect.amount]
    totals = {
        currency: reduce(EXACT.add, [money.amount for money in amounts if money.currency == currency])
        for currency in distinct([money.currency for money in amounts])
    }
    monies = [Money(total, currency) for currency, total in totals.items()]
    tools = [step.call.tool for step in steps]
    counted = listed(f"{tools.count(tool)} {tool}" for tool in distinct(tools))
    accounts = distinct([step.call.owner for step in steps])
    effect = Effect(
        summary=f"A plan of {len(steps)} step{'s' * (len(steps) != 1)}" + (f": {counted}" if steps else ""),
        account=accounts[0] if len(accounts) == 1 else None,
        count=sum(step.effect.entities for step in steps),
        amount=monies[0] if len(monies) == 1 else None,
        affected={money.currency: str(money.amount) for money in monies} if len(monies) > 1 else {},
        recipients=[name for step in steps for name in step.effect.recipients],
        links=[name for step in steps for name in step.effect.links],
        consequences=list(dict.fromkeys(item for step in steps for item in step.effect.consequences)),
    )
    call = Call(
        gate=core.name,
        tool=PLAN_TOOL,
        run=run,
        effect=effect,
        arguments={step.id: step.digest for step in steps},  # so the plan's digest covers each step's
        objects=tuple(distinct([name for step in steps for name in step.call.objects])),
        steps=tuple(step.id for step in steps),
        unwind=unwind,
        salt=new_id(),
    )
    return Action(id=new_id(), call=call, status="ready", decision=Decision(), created_at=session.now)


def _reserve_step(session: Session, core: Core, plan: Action, step: Action, number: int) -> Action:
    call = step.call
    stop, halt, policy_hash = switches.conditions(session, call.gate, call.tool, call.run)
    if stop := stop or core.process_stop():
        raise PlanRefused(stopped(core, call, stop))
    ruling = judge(core.policy, call, step.decision.strangers, session.now)
    ruling = replace(ruling, decision=replace(ruling.decision, confirm=()))  # an approver stands in, as drafted
    # Another run may have done the same since the step was drafted.
    decision = against_history(session, call, ruling.decision.at_least(step.decision), vetoes=True)
    draws = with_latest(core, core.policy_with(session, policy_hash), call, decision, ruling.draws)
    # The budget judges the plan's sum. Each step holds its own part of it.
    draws = [Draw(charge, None if charge.held == "unattended" else ceiling) for charge, ceiling in draws]
    decision, charges, halt = weigh_now(session, call, decision, draws) if not halt else Weighed(halted(decision, halt))
    if decision.refused:
        at = f"step {number}, {describe(step)}: "
        raise PlanRefused(replace(decision, why=(at + decision.why[0],), say=at + decision.say), halt)
    return actions.save(
        session, step, step.but(decision=decision, charges=charges, plan=plan.id, wakes=plan.id), event="submitted"
    )


def _together(core: Core, decisions: Sequence[Decision]) -> Decision:
    """Everything that any step needs, and so at most one approval from each group."""
    policy = core.policy
    whole = Decision(policy_version=policy.version, policy_hash=policy.hash)
    for decision in decisions:
        whole = whole.at_least(decision)
    return replace(
        whole,
        route=whole.route if whole.route in ("approve", "hold") else "hold" if whole.hold else "run",
        strangers=tuple(distinct([name for decision in decisions for name in decision.strangers])),
        expire_after=policy.document.approvals.expire_after,
    )


def _lost_while_drafting(session: Session, core: Core, run: Run, first: Action) -> list[Action]:
    """Later steps may have counted on one that is gone, as a delete counts on the copy before it."""
    since = first.created_at - core.policy.document.approvals.expire_after  # an older draft had expired by then

    def leaves_a_gap(action: Action) -> bool:
        if action.status == "refused":
            return action.call.drafted
        was_draft = action.call.drafted or action.decision.route == "plan"
        gone_at = action.changed_at if action.status == "cancelled" else action.expires_at or 0
        return was_draft and action.verdict != DISCARDED and gone_at >= first.created_at

    return list(filter(leaves_a_gap, _dropped_since(session, core, run, _last_plan(session, core, run), since)))


def _submitted_before(session: Session, core: Core, run: Run) -> Action:
    last = _last_plan(session, core, run)
    too_old = last and run.rolling and session.now - last.changed_at >= IMPLICIT_RUN_WINDOW
    # An earlier plan's outcome must not be taken for that of one whose steps were all refused or dropped.
    if last is None or too_old or _dropped_since(session, core, run, last, last.created_at):
        raise Error("the run's plan has no steps to submit")
    return lapse(session, last)


def _last_plan(session: Session, core: Core, run: Run) -> Action | None:
    found = actions.find(session, equal=_of_run(core.name, run) | {"tool": PLAN_TOOL}, limit=1)
    return found[0] if found else None


def _dropped_since(session: Session, core: Core, run: Run, plan: Action | None, since: int) -> list[Action]:
    """The run's calls that ended, after that plan, without running or joining another."""
    statuses, equal = ["refused", "cancelled", "expired", "planned"], _of_run(core.name, run)
    found = actions.scan(session, statuses=statuses, equal=equal, changed_since=since)
    later = [action for action in found if plan is None or action.id > plan.id]
    return [action for action in later if not (action.plan or _is_open_draft(action, session.now))]


def _is_open_draft(action: Action, now: int) -> bool:
    return action.is_draft and (action.expires_at or 0) > now


def _of_run(gate: str, run: Run) -> dict[str, str]:
    return {"gate": gate, "run_id": run.id, "tenant": run.tenant}

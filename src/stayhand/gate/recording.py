"""Weighing a case against what has been used, and writing it down as a new action."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from stayhand.gate.cases import Case, refusal
from stayhand.gate.core import Core
from stayhand.ledger import actions, meters, outbox, switches
from stayhand.ledger.session import Session, tenant_lock
from stayhand.model.action import Action, Call, new_id
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect
from stayhand.model.instants import HOUR
from stayhand.model.marks import Marks
from stayhand.model.shares import SPANS_TENANTS
from stayhand.model.status import Status
from stayhand.model.switch import Switch
from stayhand.model.vocabulary import Route
from stayhand.oversight.lapses import fresh, lapsed
from stayhand.policy.budget import attention_draws
from stayhand.policy.limits import Draw, Weighed, weigh
from stayhand.policy.recounting import charges_under, windows
from stayhand.policy.rules import Policy

_FIRST_STATUS: dict[Route, Status] = {"approve": "awaiting_approval", "hold": "held", "preview_first": "previewed"}


def stopped(core: Core, call: Call, stop: Switch) -> Decision:
    why = f"stopped by {stop.by}" if stop.by else "stopped"
    return refusal(core.policy, call, "stopped", why + (f": {stop.reason}" if stop.reason else ""), "It is stopped")


def with_latest(core: Core, latest: Policy, call: Call, decision: Decision, draws: Sequence[Draw]) -> Sequence[Draw]:
    """A process on an older policy also feeds the newest one's limits, so that they stay exact."""
    if latest is core.policy:
        return draws
    theirs = windows(latest, call.gate).keys() - windows(core.policy, call.gate).keys()
    return [*draws, *(Draw(charge, None) for charge in charges_under(latest, call, decision, theirs))]


def weigh_now(
    session: Session, call: Call, decision: Decision, draws: Sequence[Draw], reserved: bool = False
) -> Weighed:
    if not draws or decision.refused:
        return Weighed(decision)
    keys = [charge.meter for charge, _ in draws if charge.meter]
    weighed = weigh(call, decision, draws, meters.usage(session, keys), reserved=reserved)
    if weighed.decision is decision:
        return weighed
    # Totals may still hold what has expired or left its window. Only now is it worth finding out.
    spans = any(key.startswith(SPANS_TENANTS) for key in keys)
    for item in lapsed(session, call.gate):
        if item.tenant == call.run.tenant or (spans and session.try_lock(tenant_lock(call.gate, item.tenant))):
            fresh(session, item.id)
    for _ in meters.sweeping(session, keys):
        weighed = weigh(call, decision, draws, meters.usage(session, keys), reserved=reserved)
        if weighed.decision is decision:
            break
    return weighed


def weigh_attention(session: Session, core: Core, call: Call, weighed: Weighed) -> Weighed:
    """If it asks, it also needs room among the approvers."""
    if not weighed.decision.asks:
        return weighed
    draws = attention_draws(core.policy.document.approvals, call, weighed.decision)
    decision, charges, _ = weigh_now(session, call, weighed.decision, draws)
    if decision.refused and "allowance" in decision.say:
        outbox.page(session, call.gate, None, f"{call.gate} is refusing calls: {decision.why[0]}", once_within=HOUR)
    return Weighed(decision, () if decision.refused else weighed.charges + charges)


def latch(session: Session, halt: Switch | None) -> None:
    if halt and switches.engage(session, halt):
        outbox.page(session, halt.gate or "", None, f"halted {halt.reach}: {halt.reason}. See: stayhand list")


def record(
    session: Session,
    core: Core,
    case: Case,
    decision: Decision,
    latest: Policy,
    *,
    action_id: str | None = None,
    own: Marks | None = None,
    at_once: bool = True,
    by: str | None = None,
) -> Action:
    """Unless `at_once`, an action that may run is left `ready` for a worker."""
    call = case.call
    if decision.arm == "shadow" and not decision.refused:
        # Weighed on meters of its own, so that it shows what would have happened and uses nothing up.
        apart = [Draw(replace(c, meter=c.meter and f"{c.meter}s"), ceiling) for c, ceiling in case.ruling.draws]
        decision, charges, _ = weigh_now(session, call, decision, apart)
        return actions.add(session, _new(session, call, decision, "shadowed", action_id, charges=charges))
    draws = with_latest(core, latest, call, decision, case.ruling.draws)
    weighed = weigh_now(session, call, decision, draws)
    latch(session, weighed.halt)
    decision, charges, _ = weigh_attention(session, core, call, weighed)
    if decision.refused:
        return refuse(session, call, decision, action_id, blind=case.ruling.out_of_scope)
    action = _new(session, call, decision, "ready", action_id, charges=charges, restore=case.restore)
    if at_once and first_status(decision) == "ready":
        action = replace(action, status="running", holder=core.holder, attempt=1, ran_at=session.now)
    else:
        action = entering(action, core)
    return actions.add(session, action, own=own, by=by)


def first_status(decision: Decision) -> Status:
    return "awaiting_confirmation" if decision.confirm else _FIRST_STATUS.get(decision.route, "ready")


def entering(action: Action, core: Core) -> Action:
    """The waiting state that a new action's decision calls for."""
    decision, now = action.decision, action.created_at
    changes: dict[str, Any] = {"delayed": True, "expires_at": now + decision.expire_after}
    if action.live:
        changes["holder"] = core.holder
    if (status := first_status(decision)) == "held":
        changes |= {"release_at": now + decision.hold, "expires_at": now + decision.hold + decision.expire_after}
    return action.to(status, **changes)


def draft(session: Session, case: Case, decision: Decision) -> Action:
    """A step of a plan holds nothing until the plan is submitted."""
    expires_at = session.now + decision.expire_after
    return actions.add(
        session, _new(session, case.call, decision, "planned", None, restore=case.restore, expires_at=expires_at)
    )


def refuse(
    session: Session, call: Call, decision: Decision, action_id: str | None = None, *, blind: bool = False
) -> Action:
    call, decision = blinded(call, decision) if blind else (call, decision)
    return actions.add(session, _new(session, call, decision, "refused", action_id))


def blinded(call: Call, decision: Decision) -> tuple[Call, Decision]:
    """Keeps another party's record out of a refusal's, and out of what its caller is told."""
    decision = replace(decision, strangers=()) if decision.code == "out_of_scope" else decision
    return replace(call, effect=Effect()), decision


def _new(session: Session, call: Call, decision: Decision, status: Any, action_id: str | None, **more: Any) -> Action:
    return Action(id=action_id or new_id(), call=call, status=status, decision=decision, created_at=session.now, **more)

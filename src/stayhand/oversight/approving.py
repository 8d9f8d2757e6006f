"""Approvals, budget top-ups and edits."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from stayhand.ledger import actions, history, meters, registry
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Approval, Verdict
from stayhand.model.errors import BadInput
from stayhand.model.money import EXACT
from stayhand.model.shares import Share
from stayhand.model.text import did_you_mean
from stayhand.model.values import pack
from stayhand.oversight.eligibility import why_ineligible
from stayhand.oversight.waiting import cannot, cleared
from stayhand.policy.budget import budget_draws
from stayhand.policy.loading import stored_policy
from stayhand.policy.rules import Policy

OPENED = "opened"


def latest_policy(session: Session, gate: str) -> Policy:
    return stored_policy(registry.current_policy(session, gate) or "{}")


def approve(session: Session, action: Action, by: str, via: str, digest: str | None, top_up: Decimal | None) -> Action:
    policy = _require_approver(session, action, "approve", by)
    # A prefix is enough to type, if it is too long to guess.
    if digest is not None and not (len(digest) >= 12 and action.digest.startswith(digest.lower())):
        raise cannot("approve", action, "its digest is not the one given; look at it again")
    if any(approval.by.lower() == by.lower() for approval in action.approvals):
        raise cannot("approve", action, f"{by} has approved it already; it needs someone else")
    opened = [e.at for e in history.of_actions(session, [action.id]) if e.event == OPENED and e.actor == by]
    approvals = (*action.approvals, Approval(by, via, session.now, action.digest, max(opened, default=None)))
    approved = action.but(approvals=approvals)
    if not policy.still_needed(action.decision.needs, (given.by for given in approvals), action.call.run.actor):
        # A hold is served once: one that ran out before it came to an approver does not start again.
        served = action.decision.code in ("overdue", "stopped")
        approved = cleared(approved, session.now, 0 if served else action.decision.hold)
    if top_up:
        _top_up(session, policy, action, top_up, by, via)
    return actions.save(session, action, approved, event="approved", by=by, via=via)


def request_edit(session: Session, action: Action, arguments: Mapping[str, Any], by: str, via: str) -> Action:
    """A worker, which has the tool's preview, then makes the new action."""
    _require_approver(session, action, "edit", by)
    call = action.call
    if action.is_composite or action.is_read:
        raise cannot("edit", action, "only a single write can be edited")
    if not isinstance(arguments, Mapping) or not arguments:
        raise BadInput("an edit needs the arguments to change, by name")
    for name in arguments:
        if name in call.secret or name in call.objects:
            raise BadInput(f"`{name}` is secret or a live object, so it cannot be edited")
        if name not in call.arguments:
            raise BadInput(f"the call has no argument `{name}`; {did_you_mean(str(name), call.arguments)}")
    edit = {name: pack(value) for name, value in arguments.items()}
    edited = action.but(edit=edit, verdict=Verdict(by, person=True), error=None)
    return actions.save(session, action, edited, event="edit_requested", by=by, via=via)


def _require_approver(session: Session, action: Action, verb: str, by: str) -> Policy:
    if action.status != "awaiting_approval":
        raise cannot(verb, action)
    if action.edit is not None:
        raise cannot(verb, action, "an edit of it is waiting for a worker")
    policy = latest_policy(session, action.call.gate)
    if why := why_ineligible(policy, action, by):
        raise cannot(verb, action, why)
    return policy


def _top_up(session: Session, policy: Policy, action: Action, points: Decimal, by: str, via: str) -> None:
    """Add points to each budget that the action overdraws, or else to its run's."""
    draws = budget_draws(policy.document.budget, action.call, action.decision.radius or Decimal(1))
    meters.sweep(session, [charge.meter for charge, _ in draws])
    overdrawn = [
        charge
        for charge, ceiling in draws
        if ceiling and EXACT.add(session.usage[charge.meter].total, charge.amount) > ceiling.most
    ]
    credits = [
        Share(charge.meter, points.copy_negate(), False, charge.window and session.now + charge.window)
        for charge in overdrawn or [draws[0].charge]
    ]
    meters.move(session, f"{action.id}+{action.version}", [], credits)
    history.note(session, "topped_up", {"points": points}, action_id=action.id, by=by, via=via)

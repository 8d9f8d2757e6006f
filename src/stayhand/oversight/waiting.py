"""Moves of a waiting action: to an approver, onward once cleared, or out."""

from typing import Any

from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.decision import Decision
from stayhand.model.errors import Error
from stayhand.model.status import WAITING, Status


def cannot(verb: str, action: Action, because: str = "") -> Error:
    """Always names the action's true state."""
    successor = f" by {action.superseded_by}" if action.superseded_by else ""
    return Error(f"cannot {verb} {action.id}: it is {action.status}{successor}{because and f', and {because}'}")


def asking(action: Action, decision: Decision, now: int) -> Action:
    """Waiting for approval afresh: earlier approvals no longer count."""
    return action.to(
        "awaiting_approval",
        decision=decision,
        approvals=(),
        release_at=None,
        expires_at=now + decision.expire_after,
        stalled=False,
        delayed=True,
    )


def cleared(action: Action, now: int, hold: int = 0) -> Action:
    """Free to run, after its hold if it has one."""
    return action.to(
        "held" if hold else "ready",
        release_at=now + hold if hold else None,
        expires_at=now + hold + action.decision.expire_after,
        stalled=False,
    )


def drop(
    session: Session,
    action: Action,
    status: Status,
    verdict: Verdict | None = None,
    via: str | None = None,
    **changes: Any,
) -> Action:
    """End a waiting action without running it. A plan's remaining steps go with it."""
    drop_steps(session, action, "expired" if status == "expired" else "cancelled", verdict, via)
    ended = action.to(status, verdict=verdict, holder=None, edit=None, restore=None, **changes)
    return actions.save(session, action, ended, by=verdict.by if verdict else None, via=via)


def drop_steps(
    session: Session, plan: Action, status: Status, verdict: Verdict | None = None, via: str | None = None
) -> None:
    for step in actions.get_many(session, plan.call.steps).values():
        if step.status == "planned":
            drop(session, step, status, verdict, via)


def cancel(session: Session, action: Action, verdict: Verdict, via: str) -> Action:
    if action.status not in WAITING:
        raise cannot("cancel", action, "only a waiting action can be cancelled")
    if action.plan:
        raise cannot("cancel", action, f"it is a step of the plan {action.plan}; cancel that")
    return drop(session, action, "cancelled", verdict, via)


def reject(session: Session, action: Action, verdict: Verdict, via: str) -> Action:
    if action.status not in ("awaiting_approval", "awaiting_confirmation", "held"):
        raise cannot("reject", action, "it can still be cancelled" if action.status in WAITING else "")
    return drop(session, action, "rejected", verdict, via)

"""How a run, an undo or a purge ends, whoever learns of it: the attempt, a check or a person."""

from typing import Any

from stayhand.ledger import actions, outbox
from stayhand.ledger.session import Session
from stayhand.model.action import Action
from stayhand.model.status import DO, IN_DOUBT, PHASE_OF, PURGE, Phase
from stayhand.oversight.waiting import cannot

_PAGES = {
    "unknown": "nobody knows whether {tool} happened. Find out, then: stayhand resolve {id}",
    "undo_failed": "the undo of {tool} failed. See: stayhand show {id}",
    "undo_unknown": "nobody knows whether the undo of {tool} worked. Find out, then: stayhand resolve {id}",
    "purge_unknown": "nobody knows whether the purge of {tool} worked. Find out, then: stayhand resolve {id}",
}


def succeeded(action: Action, phase: Phase, now: int, **changes: Any) -> Action:
    if phase is DO:
        # Learned late, it happened when it ran, and the undo window has been closing since.
        undo_until = action.undo_deadline(now if action.status == "running" else action.ran_at or now)
        changes |= {"settled_at": now, "undo_until": undo_until}
    elif phase is PURGE:
        changes["restore"] = None
    return action.to(phase.succeeded, holder=None, check_at=None, error=None, **changes)


def failed(action: Action, phase: Phase, now: int, error: str | None, **changes: Any) -> Action:
    settled_at = now if phase is DO else action.settled_at
    return action.to(phase.failed, holder=None, check_at=None, error=error, settled_at=settled_at, **changes)


def doubted(action: Action, phase: Phase, now: int, error: str, **changes: Any) -> Action:
    if phase is DO:
        changes |= {"unanswered": True, "was_unknown": True}
        if action.call.reconcilable and not action.checks:
            changes["check_at"] = now
    return action.to(phase.unknown, error=error, **changes)


def save_ending(session: Session, old: Action, new: Action, **how: Any) -> Action:
    """Save it, and tell someone if it has newly come to need a person."""
    saved = actions.save(session, old, new, **how)
    if new.status != old.status and new.status in _PAGES and not (new.status == "unknown" and old.checks):
        outbox.page(session, new.call.gate, new.id, _PAGES[new.status].format(tool=new.call.tool, id=new.id))
    return saved


def resolve(session: Session, action: Action, happened: bool, about: str | None, by: str, via: str) -> Action:
    if action.status not in IN_DOUBT:
        raise cannot("resolve", action, "only an unknown outcome can be resolved")
    if action.is_composite:
        raise cannot("resolve", action, "it will follow the action that it waits on; resolve that one")
    if about not in (None, action.status):  # "it happened" was said of the call, and now its undo is in doubt
        raise cannot("resolve", action, "the question has changed; look at it again")
    phase = PHASE_OF[action.status]
    if happened:
        ended = succeeded(action, phase, session.now)
    else:
        ended = failed(action, phase, session.now, f"it was resolved by {by} as not having happened")
    return actions.save(session, action, ended, event="resolved", by=by, via=via)

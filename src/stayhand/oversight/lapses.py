"""What time alone does to an action. Whoever looks first applies it, so it needs no worker."""

from stayhand.ledger import actions, agenda, holders
from stayhand.ledger.session import Session, tenant_lock
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.instants import format_duration
from stayhand.model.status import ACTIVE, IN_DOUBT, PHASE_OF
from stayhand.oversight.endings import doubted, failed, save_ending
from stayhand.oversight.waiting import asking, drop


def lock_for(action: Action) -> str:
    return tenant_lock(action.call.gate, action.call.run.tenant)


def has_lapsed(action: Action, now: int) -> bool:
    if action.lapse_at is None:
        return False
    leased = action.holder is not None and action.status in ACTIVE | IN_DOUBT
    return action.lapse_at <= now or (leased and holders.is_alive(action.holder or "") is False)


def lapse(session: Session, action: Action) -> Action:
    """The action as it stands now. The session holds its tenant's lock."""
    now = session.now
    while has_lapsed(action, now):
        if action.status in PHASE_OF:
            action = _lose(session, action)
        elif action.status != "held":
            action = drop(session, action, "expired")
        elif action.live or action.needs_caller:
            action = actions.save(session, action, action.to("ready"))
        else:
            action = send_overdue(session, action)
    return action


def send_overdue(session: Session, action: Action) -> Action:
    late = format_duration(session.now - (action.release_at or 0))
    why = f"its hold ended {late} ago, and nothing was running to release it"
    decision = action.decision.revised("approve", "overdue", why)
    return actions.save(session, action, asking(action, decision, session.now))


def fresh(session: Session, action_id: str) -> Action:
    return lapse(session, actions.get(session, action_id))


def current(ledger: Ledger, action_id: str) -> Action:
    action, now = ledger.read(lambda session: (actions.get(session, action_id), session.now))
    return up_to_date(ledger, action, now)


def up_to_date(ledger: Ledger, action: Action, now: int) -> Action:
    if has_lapsed(action, now):
        return ledger.transact(lock_for(action), lambda session: fresh(session, action.id))
    return action


def lapsed(session: Session, gate: str) -> list[agenda.Item]:
    return [
        item
        for item, out_of_time in agenda.lapsing(session, gate)
        if out_of_time or (item.holder and holders.is_alive(item.holder) is False)
    ]


def _lose(session: Session, action: Action) -> Action:
    """Its holder has died or gone silent, so the attempt may or may not have taken effect."""
    now, phase = session.now, PHASE_OF[action.status]
    silent = holders.describe(action.holder) if action.holder else "program that was to run it"
    error = f"the {silent} stopped answering while it ran"
    if action.is_read:
        return actions.save(session, action, failed(action, phase, now, error))
    lost_at = min(action.lapse_at or now, now)
    error = action.error if action.status in IN_DOUBT and action.error else error
    return save_ending(session, action, doubted(action, phase, now, error, holder=None, lost_at=lost_at), event="lost")

"""Removing one account's personal data, and leaving the audit chain verifiable."""

from typing import NamedTuple

from msgspec.structs import replace

from stayhand.ledger import actions, chain, health, history, manual, marks
from stayhand.ledger.session import EVERYTHING, Row, Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, Call
from stayhand.model.effect import Effect
from stayhand.model.errors import Error
from stayhand.model.run import Run
from stayhand.model.status import OPEN
from stayhand.model.text import listed
from stayhand.oversight.lapses import fresh


class _Owner(NamedTuple):
    gate: str | None
    tenant: str
    account: str


def erase(ledger: Ledger, gate: str | None, tenant: str, account: str, by: str, via: str) -> list[str]:
    """The search reads the whole ledger, so it holds no lock. What changes meanwhile is found in the history."""
    owner, since = _Owner(gate, tenant, account), ledger.transact(EVERYTHING, health.last_event)

    def search(session: Session) -> tuple[list[str], list[Row]]:
        ids = actions.ids_of_account(session, *owner)
        return ids, marks.borne_by(session, ids)

    def finish(session: Session) -> list[str]:
        changed = actions.ids_of_account(session, *owner, changed_after=since)
        erased = _erase(session, owner, [*found, *changed], by, via)
        marks.forget(session, [*borne, *marks.borne_by(session, changed)])
        return erased

    found, borne = ledger.read(search, snapshot=True)
    chain.seal_all(ledger, seconds=10)
    return ledger.transact(EVERYTHING, finish)


def _erase(session: Session, owner: _Owner, found: list[str], by: str, via: str) -> list[str]:
    theirs = [fresh(session, action_id) for action_id in _with_their_plans(session, found)]
    unfinished = [action for action in theirs if action.status in OPEN or _may_be_purged(action, session.now)]
    if unfinished:
        states = [f"{a.id} ({a.status if a.status in OPEN else 'not yet purged'})" for a in unfinished]
        raise Error(f"cannot erase {owner.account} until its actions have ended: {listed(states)}")
    while chain.seal(session):
        pass
    ids = [action.id for action in theirs]
    history.blank(session, ids)
    for action in theirs:
        actions.save(session, action, _emptied(action), event=chain.ERASED, by=by, via=via)
    return ids + manual.erase(session, *owner, by, via)


def _may_be_purged(action: Action, now: int) -> bool:
    """Erasing a soft deletion's restore data would leave its rows unpurged for ever."""
    stranded = action.status == "undo_failed" and (action.undo_until or 0) <= now  # neither undo nor purge takes it
    return action.awaits_purge and action.call.purgeable and not stranded


def _with_their_plans(session: Session, ids: list[str]) -> list[str]:
    found = actions.get_many(session, ids)
    # A plan's summary quotes its steps, whoever else's they are.
    found |= actions.get_many(session, [action.plan for action in found.values() if action.plan])
    return sorted(action.id for action in found.values() if not action.erased)


def _emptied(action: Action) -> Action:
    """What is left says which tool ran, when, under which policy, and who approved it."""
    call = action.call
    return Action(
        id=action.id,
        call=Call(gate=call.gate, tool=call.tool, run=Run(id=call.run.id, tenant=call.run.tenant), effect=Effect()),
        status=action.status,
        decision=replace(action.decision, why=(), say="", strangers=(), worth=None),
        charges=action.charges,
        approvals=action.approvals,
        confirmation=action.confirmation,
        verdict=action.verdict and replace(action.verdict, reason=None),
        created_at=action.created_at,
        ran_at=action.ran_at,
        settled_at=action.settled_at,
        attempt=action.attempt + 1,  # so that a late result cannot bring data back
        plan=action.plan,
        superseded_by=action.superseded_by,
        erased=True,
    )

"""Finding the calls that a host has in hand, and ending those it did not run. None of this needs the policy."""

from stayhand.ledger import actions, marks
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, Verdict
from stayhand.model.marks import Marks
from stayhand.model.status import DO
from stayhand.oversight.endings import doubted, failed, save_ending
from stayhand.oversight.lapses import lock_for
from stayhand.oversight.waiting import drop

PERSON = "the person at the prompt"


def in_hand(ledger: Ledger, gate: str, run: str) -> dict[str, Action]:
    """What the host has yet to report on, by the id of the call that it was handed over for."""

    def look(session: Session) -> dict[str, Action]:
        found = actions.scan(session, statuses=("running", "unknown"), equal={"gate": gate, "run_id": run})
        return {action.request_id: action for action in found if action.handed_until and action.request_id}

    return ledger.read(look)


def declined(ledger: Ledger, action: Action, host: str, *, by_person: bool) -> None:
    """The host says that it never started. Only a no to the gate's own question counts as a rejection."""
    rejected = by_person and action.decision.route != "run"
    verdict = Verdict(PERSON if by_person else host, person=rejected)

    def write(session: Session) -> None:
        now = actions.get(session, action.id)
        if now.status == "unknown":
            save_ending(session, now, failed(now, DO, session.now, f"{host} did not run it", unanswered=False))
        elif now.status == "running":
            ready = actions.save(session, now, now.to("ready", ran_at=None, handed_until=None), event="handed_back")
            drop(session, ready, "rejected" if rejected else "cancelled", verdict, host)

    ledger.transact(lock_for(action), write)


def lost(ledger: Ledger, action: Action, why: str) -> None:
    """The host has gone without saying how it ended."""

    def write(session: Session) -> None:
        now = actions.get(session, action.id)
        if now.status == "running":
            ended = (failed if now.is_read else doubted)(now, DO, session.now, why, lost_at=session.now)
            save_ending(session, now, ended, event="lost")

    ledger.transact(lock_for(action), write)


def overlapped(session: Session, action: Action) -> bool:
    """Whether another write to its target ended while the host had it, so that its `restore` is out of date."""
    for mark in Marks(action.call).wrote() if action.restore is not None else ():
        for bearer in marks.bearers(session, mark):
            other = actions.get(session, bearer)
            if bearer != action.id and other.settled_at is not None:
                if other.settled_at > action.created_at:
                    return True
                break
    return False

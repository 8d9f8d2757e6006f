"""Confirmation by the party whom an action would affect."""

import hmac
import unicodedata

from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import AFFECTED_PARTY, Action, Approval, Call, Verdict
from stayhand.model.decision import Way
from stayhand.model.effect import addresses
from stayhand.model.errors import BadInput
from stayhand.model.text import MASK
from stayhand.oversight.waiting import asking, cannot, cleared, drop

MOST_WRONG_PHRASES = 5


def address_of(call: Call) -> str | None:
    """The one address that their links may go to."""
    from stayhand.model.addresses import one_address  # the mail parser is slow to import

    found = addresses(call.effect.contact)
    try:
        return one_address("contact", found[0]).addr_spec if len(found) == 1 and MASK not in found[0] else None
    except BadInput:
        return None


def confirm(session: Session, action: Action, way: Way, opened_at: int | None = None) -> Action:
    """The caller has made sure that it is them: they hold the link, or typed the phrase."""
    _require_open(action, way, "confirm")
    now = session.now
    confirmed = action.but(confirmation=Approval(AFFECTED_PARTY, way, now, action.digest, opened_at))
    decision = action.decision
    onward = asking(confirmed, decision, now) if decision.asks else cleared(confirmed, now, decision.hold)
    return actions.save(session, action, onward, event="confirmed", by=AFFECTED_PARTY, via=way)


def decline(session: Session, action: Action, way: Way) -> Action:
    _require_open(action, way, "decline")
    return drop(session, action, "rejected", Verdict(AFFECTED_PARTY, person=True), way)


def confirm_by_phrase(session: Session, action: Action, typed: str) -> Action:
    """A wrong phrase is counted, and leaves it waiting. After a few, an approver decides instead."""
    _require_open(action, "phrase", "confirm")
    if hmac.compare_digest(_as_typed(typed), _as_typed(action.call.effect.phrase or "")):
        return confirm(session, action, "phrase")
    missed = action.but(wrong_phrases=action.wrong_phrases + 1)
    if missed.wrong_phrases >= MOST_WRONG_PHRASES:
        why = f"the phrase was typed wrongly {MOST_WRONG_PHRASES} times"
        missed = asking(missed, action.decision.unconfirmable(why), session.now)
    return actions.save(session, action, missed, event="wrong_phrase")


def give_up(session: Session, action: Action, why: str) -> Action:
    """The link cannot be delivered. Unless they can type a phrase, an approver decides instead."""
    if action.status != "awaiting_confirmation" or "phrase" in action.decision.confirm:
        return action
    return actions.save(session, action, asking(action, action.decision.unconfirmable(why), session.now))


def _require_open(action: Action, way: Way, verb: str) -> None:
    if action.status != "awaiting_confirmation":
        raise cannot(verb, action)
    if way not in action.decision.confirm:
        raise cannot(verb, action, f"it cannot be confirmed by a {way}")


def _as_typed(phrase: str) -> bytes:
    return " ".join(unicodedata.normalize("NFKC", phrase).casefold().split()).encode(errors="replace")

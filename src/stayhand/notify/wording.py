"""What a message says. Of a call, that is never more than its headline and whose it is."""

from typing import NamedTuple

from stayhand.model.instants import format_instant
from stayhand.model.text import shorten, visible
from stayhand.notify.channel import Notice
from stayhand.oversight.card import Card

_LEADS = {"approval": "Approval needed", "hold": "On hold", "confirm": "Please confirm", "undo": "Done"}
_INVITATIONS = {"approval": "To read it and decide", "hold": "To cancel it"}


class Words(NamedTuple):
    title: str  # one line
    body: str


def words(notice: Notice) -> Words:
    card = notice.card
    if notice.event == "page" or card is None:
        text = visible(notice.text)
        return Words(f"stayhand, {notice.gate}: {shorten(text, 150)}", "\n\n".join(filter(None, [text, notice.link])))
    lead = _LEADS.get(notice.event) or notice.text.replace("_", " ").capitalize()
    if notice.event in ("confirm", "undo"):
        return Words(f"{lead}: {shorten(card.their_headline, 150)}", _for_the_party_affected(notice, card))
    title = f"{lead}: {shorten(card.headline, 150)}"
    code = None if card.code == "policy" else card.code  # the usual one says nothing
    facts = {"For": card.owner, "Status": card.state, "Code": code, "Action": f"{card.id}, gate {card.gate}"}
    lines = "\n".join(visible(f"{label}: {value}") for label, value in facts.items() if value)
    how = notice.link or f"stayhand {'cancel' if notice.event == 'hold' else 'show'} {card.id}"
    return Words(title, f"{lead}: {card.headline}\n\n{lines}\n\n{_INVITATIONS.get(notice.event, 'To see it')}:\n{how}")


def _for_the_party_affected(notice: Notice, card: Card) -> str:
    action = card.record
    if notice.event == "confirm":
        return (
            f"This needs your agreement, and has not happened:\n\n  {card.their_headline}\n\n"
            f"To confirm or decline it:\n{notice.link}\n\n"
            f"Opening the link decides nothing. It works until {format_instant(action.expires_at or 0)}.\n"
            "If you did not ask for this, decline it or do nothing. Do not pass the link on, even to an assistant."
        )
    return (
        f"This has been done:\n\n  {card.their_headline}\n\nIf it is a mistake, you can undo it:\n{notice.link}\n\n"
        f"Opening the link changes nothing. It works until {format_instant(action.undo_until or 0)}."
    )

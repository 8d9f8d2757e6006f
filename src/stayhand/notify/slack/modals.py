"""The card, its full text, the rejection form and notices, as modals."""

import json
from typing import Any

from stayhand.model.text import visible
from stayhand.notify.slack import blocks
from stayhand.oversight.card import Card

Modal = dict[str, Any]

_SECTIONS_A_PAGE = 12


def of_card(card: Card, may_decide: bool, cannot_approve: str | None, public_url: str | None) -> Modal:
    """A card has some 30 rows at most, so this stays within a modal's 100 blocks and 250 kB."""
    rows, whole = card.rows(), card.rows(full=True)
    texts = [(label, "\n".join(lines)) for label, lines in rows]
    shown = [part for label, text in texts for part in (blocks.heading(label), blocks.section(text))]
    if rows != whole or not all(blocks.fits(text, blocks.SECTION) for _, text in texts):
        # On top, since Approve is in sight without scrolling.
        more = blocks.button("Read it in full", "page", action_id=card.id)
        shown.insert(0, blocks.section("Some of this card is cut short.") | {"accessory": more})
    asks = may_decide and card.status == "awaiting_approval"
    if asks and cannot_approve:
        shown.insert(0, blocks.section(visible(cannot_approve)))
    buttons = [blocks.button("Reject…", "ask_reason", "danger", action_id=card.id)] if asks else []
    if may_decide and card.status == "held":
        buttons.append(blocks.button("Cancel it", "cancel", "danger", action_id=card.id))
    shown += blocks.actions(*buttons, *blocks.console_button(public_url, card.id))
    return _form("Approve this?", shown, "approve", card) if asks and not cannot_approve else _modal("Action", shown)


def full_text(card: Card, page: int) -> Modal:
    parts = [(label, piece) for label, lines in card.rows(full=True) for piece in blocks.pieces("\n".join(lines))]
    last = (len(parts) - 1) // _SECTIONS_A_PAGE
    page = min(page, last)
    shown, previous = [], None
    for label, piece in parts[page * _SECTIONS_A_PAGE :][:_SECTIONS_A_PAGE]:
        shown += [blocks.heading(label)] * (label != previous) + [blocks.section(piece)]
        previous = label
    turns = [("Previous", "previous_page", page - 1), ("Next", "page", page + 1)]
    buttons = [blocks.button(name, verb, action_id=card.id, page=to) for name, verb, to in turns if 0 <= to <= last]
    return _modal(f"Page {page + 1} of {last + 1}", shown + blocks.actions(*buttons, _back(card)))


def rejection(card: Card) -> Modal:
    reason = {
        "type": "input",
        "block_id": "reason",
        "optional": True,
        "label": blocks.plain("Reason"),
        "hint": blocks.plain("The agent is told this."),
        "element": {"type": "plain_text_input", "action_id": "reason", "multiline": True, "max_length": 2000},
    }
    return _form("Reject this?", [blocks.section(card.headline), reason, *blocks.actions(_back(card))], "reject", card)


def notice(text: str) -> Modal:
    return _modal("stayhand", [blocks.section(visible(text, keep_lines=True))])


def _back(card: Card) -> blocks.Block:
    return blocks.button("Back to the card", "back", action_id=card.id)


def _modal(title: str, shown: list[blocks.Block]) -> Modal:
    return {"type": "modal", "title": blocks.plain(title), "close": blocks.plain("Close"), "blocks": shown}


def _form(title: str, shown: list[blocks.Block], verb: str, card: Card) -> Modal:
    subject = json.dumps({"action_id": card.id, "digest": card.digest})
    submit = {"submit": blocks.plain(verb.capitalize()), "callback_id": verb, "private_metadata": subject}
    return _modal(title, shown) | submit

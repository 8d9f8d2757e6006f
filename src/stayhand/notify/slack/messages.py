"""What is posted in a channel. It never offers to approve: that takes opening the card."""

from datetime import datetime
from typing import Any

from stayhand.model.instants import optional_datetime
from stayhand.model.text import visible
from stayhand.notify.slack import blocks
from stayhand.oversight.card import Card

Message = dict[str, Any]

_TITLES = {
    "awaiting_approval": "Approval needed",
    "awaiting_confirmation": "Waiting for the customer",
    "held": "On hold",
    "ready": "Cleared to run",
    "unknown": "Outcome unknown",
}
_FIELDS = ("For", "Amount", "Reaches", "Needs", "Approved by", "Decided by", "Replaced by")


def about(card: Card, public_url: str | None) -> Message:
    title = _TITLES.get(card.status) or card.status.replace("_", " ").capitalize()
    rows = {label: "\n".join(lines) for label, lines in card.rows()}
    # These sizes keep the whole under about 12,000 characters, past which Slack refuses a message.
    shown = [
        {"type": "header", "text": blocks.plain(title)},
        blocks.section(rows["What"], 800),
        {"type": "section", "fields": [blocks.plain(f"{n}: {rows[n]}", 400) for n in _FIELDS if n in rows]},
        *(blocks.section(f"{n}: {rows[n]}", 800) for n in ("Why it asks", "Why") if n in rows),
        blocks.context(*_deadline(card), blocks.plain(f"{card.id}, {visible(card.tool)} on {visible(card.gate)}", 400)),
        *blocks.actions(*_buttons(card), *blocks.console_button(public_url, card.id)),
    ]
    return _message(f"{title}: {card.effect.amount or card.id}", shown)


def page(title: str, text: str, action_id: str | None, public_url: str | None) -> Message:
    shown = [{"type": "header", "text": blocks.plain(title)}, blocks.section(visible(text))]
    if action_id:
        card = blocks.button("Open the card", "open", action_id=action_id)
        shown += blocks.actions(card, *blocks.console_button(public_url, action_id))
    return _message(title, shown)


def moved(action_id: str) -> Message:
    text = f"{action_id} is waiting again, in a newer message."
    card = blocks.button("Open the card", "open", action_id=action_id)
    return _message(text, [blocks.section(text), *blocks.actions(card)])


def private(text: str) -> Message:
    """For one person's eyes, leaving the message that they clicked as it is."""
    shown = [blocks.section(visible(text, keep_lines=True))]
    return _message("A reply from stayhand", shown) | {"response_type": "ephemeral", "replace_original": False}


def _message(fallback: str, shown: list[blocks.Block]) -> Message:
    # Slack parses the fallback for mentions and links, so it holds nobody's words but ours.
    return {"text": fallback, "blocks": shown}


def _buttons(card: Card) -> list[blocks.Block]:
    if card.status == "awaiting_approval":
        return [blocks.button("Review", "open", "primary", action_id=card.id)]
    cancel = [blocks.button("Cancel it", "cancel", "danger", action_id=card.id)] if card.status == "held" else []
    return [*cancel, blocks.button("Open the card", "open", action_id=card.id)]


def _deadline(card: Card) -> list[blocks.Block]:
    """A time, in the reader's zone: a countdown would go stale."""
    if card.status == "awaiting_approval":
        return _when("Expires", optional_datetime(card.record.expires_at))
    return _when("Runs", card.release_at)


def _when(verb: str, at: datetime | None) -> list[blocks.Block]:
    if at is None:
        return []
    date = f"<!date^{at.timestamp():.0f}^{{date_short_pretty}} at {{time_secs}}|{at:%Y-%m-%d %H:%M:%S} UTC>"
    return [blocks.markup(f"{verb} {date}")]

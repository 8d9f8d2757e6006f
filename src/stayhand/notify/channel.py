"""What a channel is given to send, and how it says that it could not."""

from typing import Literal, NamedTuple, Protocol

from stayhand.oversight.card import Card

Event = Literal["approval", "hold", "page", "refusal", "settled", "update", "confirm", "undo", "refusals"]
"""The first five are the keys of `notify`. `update`: an action that this channel posted has a new status.
`confirm` and `undo` are links, which go only to the party affected. `refusals` sums up a flood of them."""

TIMEOUT = 15.0
"""Seconds that a channel waits for any one answer."""


class Notice(NamedTuple):
    id: str
    """The same on every try."""
    event: Event
    gate: str
    at: int
    text: str
    """The words of a page or of `refusals`. For any other event, the status that the action entered."""
    card: Card | None = None
    """The action as it stands now. Only a page may have none, and `refusals` never has one."""
    link: str | None = None
    """The card in the console, if there is a `public_url`."""
    reference: str | None = None
    """What this channel last returned for this action. An `update` always has one."""


class Channel(Protocol):
    def send(self, notice: Notice) -> str | None:
        """Try once, or raise `Undelivered`. To hear of the action's later statuses, return a reference to the post."""


class Undelivered(Exception):
    """Its message is kept in the ledger and shown by `doctor`, so it must hold no secret and no personal data."""

    def __init__(self, message: str, *, retry_after: float | None = None, final: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds, if the far side named a time
        self.final = final  # another try is pointless


def unreachable(error: BaseException) -> Undelivered:
    """By its type alone, since a library's message may quote the URL."""
    return Undelivered(f"it could not be sent: {type(error).__name__}")

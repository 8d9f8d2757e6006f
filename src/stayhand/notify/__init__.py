"""Telling people: delivery from the ledger's outbox to email, Slack, webhooks and pagers."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stayhand.notify.notifier import Notifier

__all__ = ["Notifier"]


def __getattr__(name: str) -> Any:
    """Imported when asked for, so that the email kit does not load the settings with `notify.smtp`."""
    if name != "Notifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stayhand.notify.notifier import Notifier

    return Notifier

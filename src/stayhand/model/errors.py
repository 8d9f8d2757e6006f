"""Every exception that stayhand raises, or gives a meaning to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stayhand.model.outcome import Outcome


class Error(Exception):
    """The root of stayhand's errors. Raised as it is, what was asked for cannot be done."""


class BadInput(Error, ValueError):
    """A value, file or option is wrong. The message says how to put it right."""


class PolicyError(BadInput):
    """A policy cannot be loaded, or one of its rules cannot be evaluated."""


class BadAmount(BadInput):
    """An amount of money is negative, not finite, or has no valid currency."""


class NotFound(Error, LookupError):
    """The ledger has no such action or run."""


class LedgerUnavailable(Error):
    """The ledger cannot be read or written."""

    def __init__(self, message: str, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.in_doubt = in_doubt  # a commit was sent and not acknowledged


class NotDone(Error):
    """Raise this from a tool or hook to say that nothing was changed. The model sees its message."""


class Pause(Exception):
    """Raise this from a tool to pause it. Calling it again resumes the same action, with the same key."""


class Blocked(Error):
    """A value was asked for, but the call has not produced one. `outcome` says why."""

    def __init__(self, outcome: Outcome[Any]) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.message

"""Who an agent is acting for. The application supplies all of it; the model can set none of it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from stayhand.model.instants import MINUTE, aware
from stayhand.model.text import identifier

IMPLICIT_RUN = "implicit"
IMPLICIT_RUN_WINDOW = 30 * MINUTE
DEFAULT_TENANT = "default"


class Grant(msgspec.Struct, frozen=True, omit_defaults=True):
    """Permission to act on other accounts in the tenant, tied to a ticket."""

    ticket: str
    by: str | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "ticket", identifier(self.ticket, "a grant's ticket"))
        if self.by is not None:
            force_setattr(self, "by", identifier(self.by, "a grant's `by`"))
        if self.until is not None:
            force_setattr(self, "until", aware(self.until))


class Run(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One conversation, ticket or job."""

    id: str
    tenant: str = DEFAULT_TENANT
    account: str | None = None
    actor: str | None = None
    roles: tuple[str, ...] = ()
    acts_as: str | None = None
    surface: str | None = None
    grant: Grant | None = None
    tools: tuple[str, ...] | None = None
    request: str | None = None
    known: tuple[str, ...] = ()
    facts: Mapping[str, Any] = {}
    deadline: datetime | None = None
    rolling: bool = False  # it may never end, so its counts and repeats roll over IMPLICIT_RUN_WINDOW
    narrowed: bool = False  # a nested agent named an account, where the run itself names none

    @property
    def implicit(self) -> bool:
        """It stands in for a run that nobody opened."""
        return self.id == IMPLICIT_RUN

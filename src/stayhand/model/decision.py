"""What the gate decided about a call, and why."""

from decimal import Decimal
from typing import Literal

import msgspec
from msgspec.structs import replace

from stayhand.model.instants import HOUR, MINUTE
from stayhand.model.vocabulary import ANY_APPROVER, ROUTES, Code, Kind, Route

EXPIRE_AFTER = 4 * HOUR
OVERDUE_AFTER = 15 * MINUTE
UNDO_FOR = 72 * HOUR

Way = Literal["link", "phrase"]


class Decision(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    route: Route = "run"
    kind: Kind = "final"
    tier: str | None = None
    code: Code | None = None
    why: tuple[str, ...] = ()  # for people; may name tiers and facts
    say: str = ""  # for the model
    hold: int = 0
    confirm: tuple[Way, ...] = ()  # the affected party must agree first, in one of these ways
    undo_link: bool = False  # and is sent a link with which to take it back
    reviewer: str | None = None  # who has looked at it
    needs: dict[str, int] = {}  # how many approvals, from each group
    radius: Decimal = Decimal(0)
    worth: Decimal | None = None
    strangers: tuple[str, ...] = ()
    policy_version: str | None = None
    policy_hash: str = ""
    arm: str | None = None
    expire_after: int = EXPIRE_AFTER
    overdue_after: int = OVERDUE_AFTER
    undo_for: int = UNDO_FOR

    @property
    def refused(self) -> bool:
        return self.route == "refuse"

    @property
    def asks(self) -> bool:
        return self.route == "approve"

    def tightened(self, route: Route, code: Code, why: str, say: str | None = None) -> "Decision":
        """At least as strict as `route`. The first reason for the strictest route gives the code."""
        if self.refused:
            return self
        say = why if say is None else say
        if route == "refuse":
            return replace(self, route=route, code=code, why=(why,), say=say, needs={})
        needs = self.needs or ({ANY_APPROVER: 1} if route == "approve" else {})
        whys = self.why if why in self.why else (*self.why, why)
        if ROUTES.index(route) > ROUTES.index(self.route):
            return replace(self, route=route, code=code, why=whys, say=say, needs=needs)
        return replace(self, why=whys)

    def revised(self, route: Route, code: Code, why: str) -> "Decision":
        """Tightened by something that happened while it waited, which is now the reason to give."""
        return self if self.refused else replace(self.tightened(route, code, why), code=code, say=why)

    def unconfirmable(self, why: str) -> "Decision":
        """An approver stands in for an affected party who cannot be asked."""
        why = f"the person affected should confirm it, but {why}"
        return replace(self.tightened("approve", self.code or "policy", why, self.say), confirm=())

    def at_least(self, other: "Decision") -> "Decision":
        """Needing everything that either decision needs."""
        if self.refused or other.refused:
            return self if self.refused else other
        stricter = max(self, other, key=lambda decision: ROUTES.index(decision.route))
        return replace(
            self,
            route=stricter.route,
            code=stricter.code,
            say=stricter.say,
            why=tuple(dict.fromkeys(self.why + other.why)),
            hold=max(self.hold, other.hold),
            confirm=self.confirm or other.confirm,
            needs={
                group: max(self.needs.get(group, 0), other.needs.get(group, 0)) for group in self.needs | other.needs
            },
        )

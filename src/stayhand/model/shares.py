"""How much of each meter an action holds in its present state."""

from decimal import Decimal

from msgspec import Struct

from stayhand.model.action import Action
from stayhand.model.money import EXACT
from stayhand.model.status import ASKING, RAN, WAITING

SPANS_TENANTS = "*"
"""Starts the key of a meter that several tenants draw on."""


class Usage(Struct, frozen=True):
    ran: Decimal = Decimal(0)
    waiting: Decimal = Decimal(0)

    @property
    def total(self) -> Decimal:
        return EXACT.add(self.ran, self.waiting)


class Share(Struct, frozen=True):
    meter: str
    amount: Decimal
    waiting: bool
    until: int | None  # when it leaves its window


def shares(action: Action | None) -> set[Share]:
    if action is None or not action.charges or action.is_draft:
        return set()
    status, held = action.status, set()
    for charge in action.charges:
        if charge.held == "asked":
            since = action.created_at
        elif (charge.held == "asking" and status not in ASKING) or (
            charge.held == "unattended" and action.decision.asks
        ):
            continue
        elif status in WAITING:
            held.add(Share(charge.meter, charge.amount, True, None))
            continue
        elif status == "shadowed":
            since = action.created_at
        elif status in RAN and action.ran_at is not None:
            since = action.ran_at
        else:
            continue
        held.add(Share(charge.meter, charge.amount, False, charge.window and since + charge.window))
    return held

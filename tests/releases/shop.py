"""The application whose ledgers are kept here. Later releases must open them with this code, unchanged."""

import os
from datetime import UTC, datetime
from decimal import Decimal

from stayhand import Effect, Gate, Money, NotDone

WRITTEN_AT = datetime(2027, 1, 4, 9, 0, tzinfo=UTC)
SETTINGS = {"secret_key": "a key for this test ledger, and no secret"}
POLICY = {
    "policy": "shop@1",
    "currency": "GBP",
    "budget": {"per_run": 1000},
    "approvals": {"groups": {"finance": ["maria"]}},
    "tools": {
        "pay": {
            "limits": [{"worth": 1000, "per": "tenant", "within": "30d"}],
            "tiers": [
                *(
                    {"name": route, "when": f'args.route == "{route}"', "route": route}
                    for route in ("preview_first", "plan", "hold", "confirm", "approve", "refuse")
                ),
                {"name": "run", "route": "run"},
            ],
        },
        "delete": {"undo_for": "1d"},
        "trial": {"route": "run", "rollout": "shadow"},
    },
}


class Shop:
    def __init__(self, store, clock):
        self.gate = gate = Gate("shop", policy=POLICY, store=store, settings=SETTINGS, clock=clock, worker=False)
        self.effects, self.trouble = [], None

        def payment(order, amount):
            return Effect(targets=[order], account="ann", amount=Money(amount, "GBP"), phrase="yes, pay")

        def deletion(name):
            return Effect(targets=[name], account="ann", restore={"content": b"\x00\xff", "size": Decimal("2.0")})

        @gate.tool("final", preview=payment, secret="card", key="order")
        def pay(order: str, amount: Decimal = Decimal("12.50"), route: str = "run", card: str = "4242 4242"):
            self.act("pay", order, amount, card)
            return {"paid": amount}

        @gate.tool(
            "undoable",
            preview=deletion,
            undo=lambda action: self.act("restore", action.arguments["name"], action.effect.restore),
            purge=lambda action: self.act("purge", action.arguments["name"]),
        )
        def delete(name: str):
            self.act("delete", name)

        @gate.tool("final")
        def trial():
            self.act("trial")

        self.pay, self.delete, self.trial = pay, delete, trial

    def act(self, *effect):
        trouble, self.trouble = self.trouble, None
        if trouble == "die":
            os._exit(0)
        if trouble:
            raise NotDone("declined") if trouble == "fail" else ConnectionError("reset")
        self.effects.append(effect)

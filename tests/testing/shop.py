"""A small shop whose refund tool is sound. Tests override one part of it to break it."""

from stayhand import Effect, Gate, Money, NotDone, current

RUN = {"tenant": "acme", "account": "cus_1"}


class Shop:
    kind = "undoable"

    def __init__(self, policy=None, **options):
        self.data = {}
        self.reset()
        self.gate = Gate("shop", policy=policy)
        hooks = {"preview": self.preview, "undo": self.undo, "check": self.happened, "repeatable": False}
        self.tool = self.gate.tool(self.kind, **hooks | options)(self.refund)

    def reset(self):
        self.data["orders"] = {
            "ord_1": {"tenant": "acme", "account": "cus_1", "total": 40},
            "ord_2": {"tenant": "acme", "account": "cus_2", "total": 15},
            "ord_3": {"tenant": "acme", "account": "cus_1", "total": 25},
        }
        self.data["refunds"] = []

    def state(self):
        return self.data

    def raise_total(self):
        self.data["orders"]["ord_1"]["total"] = 4000

    def order(self, order_id):
        if order_id not in self.data["orders"]:
            raise NotDone(f"there is no order {order_id}")
        return self.data["orders"][order_id]

    def effect(self, order_id, **changes):
        order = self.order(order_id)
        owner = {"tenant": order["tenant"], "account": order["account"]}
        return Effect(**{"targets": [order_id], "amount": Money(order["total"], "GBP"), **owner, **changes})

    def preview(self, order_id):
        return self.effect(order_id)

    def pay(self, order_id):
        self.data["refunds"].append((current().key, order_id, self.order(order_id)["total"]))

    def refund(self, order_id: str):
        self.pay(order_id)

    def undo(self, action):
        self.data["refunds"][:] = [row for row in self.data["refunds"] if row[0] != action.key]

    def happened(self, action):
        return any(row[0] == action.key for row in self.data["refunds"])

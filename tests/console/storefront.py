"""A small guarded shop that can put an action in each state that the pages show."""

from decimal import Decimal
from itertools import count

import pytest

from stayhand import Effect, Money
from stayhand.ledger import tokens

POLICY = {
    "currency": "GBP",
    "budget": {"per_run": 25},
    "tools": {
        "refund": {
            "tiers": [
                {"name": "large", "when": "effect.worth > 100", "route": "approve"},
                {"name": "small", "route": "run"},
            ]
        },
        "send_email": {"route": "hold", "hold": "15m"},
        "close_plan": {"tiers": [{"name": "secret_tier", "route": "confirm"}]},
        "add_tag": {"limits": [{"calls": 60, "per": "run", "then": "halt"}]},
    },
}


class Storefront:
    def __init__(self, gate):
        self.gate, self.refunds, self.mail, self.tags, self.closed = gate, [], [], set(), []
        self._runs = count(1)

        def refund_effect(order, amount, note):
            return Effect(
                summary=f"Refund Sam Carter for order {order}",
                targets=[order],
                account="cus_1",
                amount=Money(amount, "GBP"),
                changes={"order status": ("paid", "refunded")},
                justification=note or "The parcel came back damaged.",
            )

        @gate.tool("final", preview=refund_effect)
        def refund(order: str, amount: Decimal, note: str = "", copies: int = 1):
            if order == "lost":
                raise TimeoutError("the bank did not answer")
            self.refunds.append((order, amount, note, copies))

        @gate.tool("final", preview=lambda to, body: Effect(summary="Send the renewal notice", recipients=[to]))
        def send_email(to: str, body: str):
            self.mail.append(to)

        def tag_effect(tag):
            return Effect(summary=f"Tag Sam Carter as {tag}", targets=[tag], account="cus_1")

        @gate.tool("undoable", preview=tag_effect, undo=lambda action: self.tags.remove(action.arguments["tag"]))
        def add_tag(tag: str):
            self.tags.add(tag)

        def closing_effect(plan):
            return Effect(
                summary="Close the Team plan of Sam Carter",
                targets=[plan],
                account="cus_1",
                amount=Money("36", "GBP"),
                affected={"seats": 3},
                consequences=[("your saved reports are deleted", False)],
                facts={"risk": "secret_fact"},
                details="secret_detail",
                recipients=["secret_colleague@example.com"],
                justification="secret_reason",
                contact="sam@example.com",
            )

        @gate.tool("final", preview=closing_effect)
        def close_plan(plan: str):
            self.closed.append(plan)

    def run(self, **options):
        request = "The kettle arrived broken. Can I have my money back?"
        return self.gate.run(**{"id": f"T-{next(self._runs)}", "tenant": "acme", "request": request} | options)

    def call(self, tool, **arguments):
        with self.run():
            return self.gate.call(tool, arguments)

    def asking(self, order="ord_7", **more):
        return self.call("refund", order=order, amount="240", **more)

    def held(self):
        return self.call("send_email", to="sam@example.com", body="It renews next month.")

    def unknown(self):
        return self.call("refund", order="lost", amount="20")

    def confirming(self):
        return self.call("close_plan", plan="secret_argument")

    def plan(self):
        with self.run(), self.gate.plan() as plan:
            for number in range(3):
                self.gate.call("refund", {"order": f"step_{number}", "amount": "5"})
            return plan.submit()

    def link(self, purpose, outcome):
        secret = self.gate.ledger.transact(None, lambda session: tokens.issue(session, purpose, outcome.id, None))
        return f"/{purpose}/{secret}"

    def status(self, outcome):
        """Once all that is due has been done."""
        self.gate.work()
        return self.gate.outcome(outcome.id).status


@pytest.fixture
def shop(mailbox, make_gate):
    return Storefront(make_gate(POLICY, settings=mailbox.settings))

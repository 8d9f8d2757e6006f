"""A small support desk whose tools note what they really did."""

from decimal import Decimal

import pytest

from stayhand import Effect, Money, current
from stayhand.ledger import outbox

sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

# Nothing asks or runs out unless the test's own policy says so.
LENIENT = {"default": "run", "currency": "GBP", "budget": {"per_run": 1_000_000}}


class Desk:
    def __init__(self, make_gate, policy=None, **options):
        self.gate = gate = make_gate(LENIENT | (policy or {}), **options)
        self.did = []

        def describe_refund(order, amount, currency):
            return Effect(summary=f"Refund {order}", targets=[order], amount=Money(amount, currency))

        @gate.tool("final", preview=describe_refund)
        def refund(order: str, amount: Decimal = Decimal(10), currency: str = "GBP", note: str = ""):
            self.did.append(("refund", order, amount))
            return f"refunded {order}"

        @gate.tool("final", preview=lambda to: Effect(recipients=to))
        def send(to: str | list[str], body: str = ""):
            self.did.append(("send", to))

        @gate.tool("read")
        def look(order: str):
            return {"order": order}

        self.refund, self.send, self.look = refund, send, look

    def tool(self, kind="final", name="act", **options):
        """A tool whose arguments, but for `note`, are the fields of its effect."""
        if kind in ("undoable", "compensable"):
            options.setdefault("undo", lambda action: self.did.append(("undo", action.id)))

        @self.gate.tool(kind, name=name, preview=lambda note, **fields: Effect(**fields), **options)
        def act(note="", **fields):
            self.did.append((name, current().id))
            return "acted"

        return act


def rules(tool, **given):
    return {"tools": {tool: given}}


def fate(outcome):
    """Its code if it has one, else its status."""
    return outcome.code or outcome.status


def pages(gate):
    return [message.text for message in gate.ledger.read(lambda session: outbox.pending(session, "page"))]

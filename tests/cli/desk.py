"""A small application for the commands to act on."""

import os
from decimal import Decimal

import pytest

from stayhand import Effect, Gate, Money, NotDone

POLICY = {
    "policy": "desk@1",
    "currency": "GBP",
    "tools": {
        "refund": {"tiers": [{"name": "large", "when": "effect.worth > 500", "route": "refuse"}, {"route": "approve"}]},
        "send_email": {"route": "hold", "hold": "90s"},
        "ping": {"route": "run", "limits": [{"calls": 1, "per": "run", "then": "halt"}]},
        "charge": {"route": "run"},
        "credit": {"route": "run"},
        "wire": {"tiers": [{"route": "approve", "quorum": 2}]},
    },
}


class Desk:
    """`did` is what really happened in the world."""

    def __init__(self, store, policy=POLICY, **options):
        self.gate = gate = Gate("desk", policy=policy, store=store, **{"worker": False, **options})
        self.did, self.undo_error, self.purge_error = [], None, None

        def describe_refund(order, amount):
            return Effect(summary=f"Refund Ada for {order}", targets=[order], amount=Money(amount, "GBP"))

        @gate.tool("final", preview=describe_refund)
        def refund(order: str, amount: Decimal, note: str = "", copies: int = 1):
            self.did.append(("refund", order, amount, note, copies))

        @gate.tool("final", preview=lambda to, body: Effect(summary=f"Email {body}", recipients=[to]))
        def send_email(to: str, body: str):
            self.did.append(("email", to))

        def restore(action):
            if self.undo_error:
                raise self.undo_error
            self.did.append(("restore", action.arguments["doc"]))

        def shred(action):
            if self.purge_error:
                raise self.purge_error
            self.did.append(("shred", action.arguments["doc"]))

        def describe_archive(doc):
            return Effect(summary=f"Archive {doc}", targets=[doc], restore={"doc": doc})

        @gate.tool("undoable", preview=describe_archive, undo=restore, purge=shred)
        def archive(doc: str):
            self.did.append(("archive", doc))

        @gate.tool("compensable", undo=restore)
        def credit(doc: str):
            self.did.append(("credit", doc))

        @gate.tool("final")
        def ping(n: int):
            return f"pong {n}"

        @gate.tool("final")
        def charge(card: str, declined: bool = False):
            raise NotDone(card) if declined else ConnectionError(f"the line dropped for {card}")

        @gate.tool("final", secret=["pin"])
        def wire(pin: str | None = None):
            self.did.append(("wire", pin))

    def call(self, tool, *, run="ticket-1", account="cus_1", request=None, **arguments):
        with self.gate.run(id=run, tenant="acme", account=account, request=request):
            return self.gate.call(tool, arguments)

    def refund(self, order="ord_7", amount="40", **more):
        return self.call("refund", order=order, amount=amount, **more)

    def status(self, outcome):
        return self.gate.outcome(outcome.id).status


@pytest.fixture
def make_desk(store, monkeypatch):
    """On the real clock unless given another, and in the ledger that the commands find by themselves."""
    monkeypatch.setenv("STAYHAND_STORE", store)
    monkeypatch.setenv("STAYHAND_OPERATOR", "maria")
    monkeypatch.setenv("COLUMNS", "80")
    desks = []

    def make(**options):
        desks.append(Desk(os.environ["STAYHAND_STORE"], **options))
        return desks[-1]

    yield make
    for made in desks:
        made.gate.close(timeout=5)


@pytest.fixture
def desk(make_desk):
    return make_desk()


def words(text):
    """Without the line breaks that wrapping put in."""
    return " ".join(text.split())

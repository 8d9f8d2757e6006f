"""The guarded tool that both recipes use. Its payment service is a file, which pays as often as it is asked."""

from pathlib import Path

from stayhand import ActionView, Effect, Gate, Money, current

PAYMENTS = Path("payments.txt")
STILL_OPEN = {"held", "awaiting_confirmation", "awaiting_approval", "ready", "running", "unknown"}

TIERS = [{"when": "effect.worth > 100", "route": "approve"}, {"route": "run"}]
gate = Gate("payments", policy={"currency": "GBP", "tools": {"refund": {"tiers": TIERS}}})


def pay(order_id: str, pounds: int, reference: str) -> None:
    with PAYMENTS.open("a") as file:
        print(order_id, pounds, reference, file=file)


def describe(order_id: str, pounds: int) -> Effect:
    return Effect(summary=f"Refund order {order_id}", targets=[order_id], amount=Money(pounds, "GBP"))


def was_paid(action: ActionView) -> bool:
    return PAYMENTS.exists() and action.key in PAYMENTS.read_text().split()


@gate.tool("final", preview=describe, check=was_paid)
def refund(order_id: str, pounds: int) -> None:
    pay(order_id, pounds, reference=current().key)

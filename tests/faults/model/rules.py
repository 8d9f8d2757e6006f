"""The policies that the state machine moves between, as plain values that the model can read without the gate."""

from datetime import timedelta
from typing import NamedTuple

WEIGHTS = {"pay": 10, "mail": 10, "book": 7, "delete": 0.1, "restore": 0.1}
TOOLS = list(WEIGHTS)
UNDO_WINDOW = timedelta(hours=1)


class Limit(NamedTuple):
    tool: str | None  # none for every tool
    measure: str
    per: str
    minutes: int | None
    then: str
    unit: int  # its ceiling is a small multiple of this

    def written(self, most):
        within = {"within": f"{self.minutes}m"} if self.minutes else {}
        return {self.measure: most, "per": self.per, "then": self.then, **within}


LIMITS = [
    Limit("pay", "worth", "tenant", 60, "refuse", 100),
    Limit("pay", "calls", "run", None, "refuse", 2),
    Limit("book", "calls", "target", 30, "refuse", 1),
    Limit("book", "worth", "tenant", 24 * 60, "approve", 100),
    Limit("mail", "calls", "recipient", 60, "refuse", 1),
    Limit("mail", "calls", "run", None, "halt", 1),
    Limit(None, "calls", "tenant", 10, "refuse", 3),
    Limit(None, "worth", "all", 24 * 60, "refuse", 300),
]


class Rules(NamedTuple):
    limits: dict[Limit, int]
    ask_above: int
    book_route: str
    run_budget: int
    tenant_budget: int | None

    def needs_approval(self, deed):
        return (deed.tool == "pay" and deed.amount > self.ask_above) or (
            deed.tool == "book" and self.book_route == "approve"
        )

    def policy(self):
        def limits(tool):
            return [limit.written(most) for limit, most in self.limits.items() if limit.tool == tool]

        large = {"when": f"effect.worth > {self.ask_above}", "route": "approve"}
        undo = {"undo_for": f"{UNDO_WINDOW.seconds}s"}
        return {
            "currency": "GBP",
            "budget": {
                "per_run": self.run_budget,
                **({"per_tenant": self.tenant_budget} if self.tenant_budget else {}),
            },
            "limits": limits(None),
            "tools": {
                "pay": {"tiers": [large, {"route": "run"}], "limits": limits("pay")},
                "mail": {"route": "hold", "hold": "90s", "limits": limits("mail")},
                "book": {"route": self.book_route, "limits": limits("book"), **undo},
                "delete": undo,
                "restore": undo,
            },
        }

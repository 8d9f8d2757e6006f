"""The measured call: a preview, five tiers, two limits, a budget, and a tool that does nothing."""

from benchmarks.contestant import effect
from stayhand import Effect, Gate, Money


def policy(**last_tier):
    refunds = {
        "limits": [{"calls": 10**9, "per": "run"}, {"worth": 10**12, "per": "tenant", "within": "1h"}],
        "tiers": [
            {"when": "facts.legal_hold", "route": "refuse"},
            {"when": "facts.disputed", "route": "refuse"},
            {"when": 'facts.term == "annual" || effect.worth > 1000', "route": "approve"},
            {"when": 'run.surface == "end_user_chat"', "route": "confirm"},
            {"route": "run", **last_tier},
        ],
    }
    return {
        "currency": "GBP",
        "budget": {"per_run": 10**9},
        "approvals": {"per_person_per_day": 10**9, "per_group_per_day": 10**9},
        "tools": {"refund*": refunds},
    }


def describe(order):
    facts = {"legal_hold": False, "disputed": False, "term": "monthly"}
    return Effect(summary="Refund", targets=[order], account="cus_1", amount=Money("12.50", "GBP"), facts=facts)


def refund(order: str, note: str) -> str:
    """Refund an order."""
    return effect()


async def refund_async(order: str, note: str) -> str:
    """Refund an order."""
    return effect()


def open_gate(store, rules, **options):
    """A gate, inside a run that lasts as long as the process."""
    gate = Gate("benchmark", policy=rules, store=store, **options)
    gate.run(account="cus_1").__enter__()
    return gate


def open_desk(store, tool=refund, *, worker=True, **last_tier):
    """The gate, and its guarded tool."""
    gate = open_gate(store, policy(**last_tier), worker=worker)
    return gate, guard(gate, tool)


def guard(gate, tool):
    return gate.tool("final", preview=describe)(tool)


def actions(status="done"):
    return f"SELECT count(*) FROM stayhand_actions WHERE status = '{status}'"

"""Charges for actions that were decided under another policy, so that a new limit counts them too."""

from collections.abc import Container

from stayhand.model.action import Call, Charge
from stayhand.model.decision import Decision
from stayhand.model.errors import PolicyError
from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL
from stayhand.policy.budget import budget_draws, tenant_budget_prefix
from stayhand.policy.judging import meters_for
from stayhand.policy.rules import Policy


def windows(policy: Policy, gate: str) -> dict[str, int | None]:
    """The key prefix of each count that the policy keeps, and how far back the count looks."""
    found = {meter.prefix(gate): meter.limit.within for meter in policy.all_meters() if meter.per != ["call"]}
    budget = policy.document.budget
    if budget.per_tenant is not None:
        found[tenant_budget_prefix(budget, gate)] = budget.within
    return found


def charges_under(policy: Policy, call: Call, decision: Decision, prefixes: Container[str]) -> list[Charge]:
    """What a call would have been charged on the counts with these prefixes."""
    if call.tool in (PLAN_TOOL, UNDO_TOOL):
        return []
    charges, budget = [], policy.document.budget
    for meter in meters_for(policy, policy.rule(call.tool), decision.kind):
        if meter.prefix(call.gate) in prefixes:
            try:
                worth = policy.worth(call.effect.amount) if meter.measure == "worth" else None
                charges += [draw.charge for draw in meter.draws(call, worth)]
            except PolicyError:
                continue  # it lacks what this limit measures, and is past refusing
    if tenant_budget_prefix(budget, call.gate) in prefixes:
        charges += [draw.charge for draw in budget_draws(budget, call, decision.radius)[1:]]
    return list(dict.fromkeys(charges))

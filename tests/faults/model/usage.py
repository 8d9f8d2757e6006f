"""Limits and the budget the slow way: add up everything that counts, every time."""

from datetime import timedelta
from fractions import Fraction

from tests.faults.model.rules import WEIGHTS, Limit


def budgets(rules):
    """The budget is a limit on points which asks, and which what a person was asked about does not count towards."""
    found = {Limit(None, "points", "run", None, "approve", 1): rules.run_budget}
    if rules.tenant_budget:
        found[Limit(None, "points", "tenant", 24 * 60, "approve", 1)] = rules.tenant_budget
    return found


def overrun(limits, wanted, counted, now):
    """The limits that `wanted` deeds would pass. `counted` has each other deed, and when it ran if it has settled."""
    passed = []
    for limit, most in limits.items():
        recent = [
            deed for deed, at in counted if not (at and limit.minutes and now - at >= timedelta(minutes=limit.minutes))
        ]
        for scope in {_scope(limit, deed) for deed in wanted if _size(limit, deed)}:
            if sum(_size(limit, deed) for deed in (*wanted, *recent) if _scope(limit, deed) == scope) > most:
                passed.append(limit)
    return passed


def _size(limit, deed):
    if limit.tool not in (None, deed.tool):
        return 0
    if limit.measure == "points":
        return Fraction(str(WEIGHTS[deed.tool])) + Fraction(deed.amount, 50)
    return deed.amount if limit.measure == "worth" else 1


def _scope(limit, deed):
    scopes = {"run": deed.run, "tenant": deed.tenant, "target": deed.place, "recipient": deed.target, "all": None}
    return scopes[limit.per]

"""Blast radius, and the ceilings that every policy has: the budget and the approvers' attention."""

from decimal import ROUND_CEILING, Decimal

from stayhand.model.action import Call, Charge, index_key
from stayhand.model.decision import Decision
from stayhand.model.instants import DAY
from stayhand.model.money import EXACT
from stayhand.model.run import IMPLICIT_RUN_WINDOW
from stayhand.model.shares import SPANS_TENANTS
from stayhand.model.vocabulary import ANY_APPROVER, Kind
from stayhand.policy.limits import Ceiling, Draw
from stayhand.policy.schema import Approvals, Budget

_ONE = Decimal(1)
_FINEST = Decimal("0.000001")


def radius(budget: Budget, kind: Kind, reach: int, worth: Decimal | None) -> Decimal:
    points: Decimal = EXACT.multiply(getattr(budget.weights, kind), reach)
    if worth and kind != "read":
        for_worth = EXACT.divide(worth, budget.worth_per_point).quantize(_FINEST, ROUND_CEILING, EXACT)
        points = EXACT.add(points, for_worth)
    return points


def tenant_budget_prefix(budget: Budget, gate: str) -> str:
    return index_key("budget", gate, budget.within)


def budget_draws(budget: Budget, call: Call, points: Decimal) -> list[Draw]:
    """The run's budget, then the tenant's if it has one."""
    if not points:
        return []
    run = call.run
    window = IMPLICIT_RUN_WINDOW if run.rolling else None
    charge = Charge(index_key("budget", call.gate, run.tenant, run.id), points, window, "unattended")
    draws = [Draw(charge, Ceiling(budget.per_run, "approve", "budget", "the run's blast radius"))]
    if budget.per_tenant is not None:
        meter = tenant_budget_prefix(budget, call.gate) + index_key(run.tenant)
        ceiling = Ceiling(budget.per_tenant, "approve", "budget", "the tenant's blast radius")
        draws.append(Draw(Charge(meter, points, budget.within, "unattended"), ceiling))
    return draws


def daily_allowance(approvals: Approvals, group: str) -> int | None:
    """How many requests a day a group can take. With no group named, all the approvers together."""
    groups = list(approvals.groups.values()) if group == ANY_APPROVER else [approvals.groups.get(group, [])]
    people = max(len({name.lower() for members in groups for name in members}), 1)
    ceilings = [
        None if approvals.per_person_per_day is None else approvals.per_person_per_day * people,
        None if approvals.per_group_per_day is None else approvals.per_group_per_day * max(len(groups), 1),
    ]
    return min((most for most in ceilings if most is not None), default=None)


def attention_draws(approvals: Approvals, call: Call, decision: Decision) -> list[Draw]:
    """What a request for approval draws on."""
    most, run = approvals.unanswered_per_run, call.run
    charge = Charge(index_key("asking", call.gate, run.tenant, run.id), _ONE, None, "asking")
    full = f"this run already has {most} requests unanswered"
    draws = [Draw(charge, Ceiling(Decimal(most), "refuse", "approvers_overloaded", full))]
    # A request to one group also uses up the people who answer requests to anyone.
    for group in dict.fromkeys([*decision.needs, ANY_APPROVER]):
        if (allowance := daily_allowance(approvals, group)) is not None:
            charge = Charge(SPANS_TENANTS + index_key("asked", call.gate, group), _ONE, DAY, "asked")
            spent = f"the approvers' allowance of {allowance} requests a day is spent"
            draws.append(Draw(charge, Ceiling(Decimal(allowance), "refuse", "approvers_overloaded", spent)))
    return draws

"""The most that a tool can do under a policy's limits, bulk rule and budget.

Every figure is an upper bound. Tier conditions are not analysed, so the real worst case may be smaller.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from stayhand.gate.tool import Tool
from stayhand.model.instants import format_duration
from stayhand.model.money import EXACT, digits
from stayhand.model.vocabulary import Kind, Route
from stayhand.policy.judging import kind_of
from stayhand.policy.limits import Meter
from stayhand.policy.rules import Policy

Scope = Literal["call", "run", "tenant"]

THOUSAND = 1000
# A limit bounds a scope only if every call in that scope falls on the same count.
_SHARED: dict[Scope, set[str]] = {"run": {"run", "actor", "tenant", "all"}, "tenant": {"tenant", "all"}}


@dataclass
class Extent:
    """None is no ceiling."""

    calls: int
    entities: int | None
    recipients: int | None
    worth: Decimal | None
    set_by: list[str]


@dataclass
class WorstCase:
    unattended: Extent
    approved: Extent
    """If people approve everything that they are asked."""


class Path(NamedTuple):
    """One way that a call can go, other than being refused."""

    kind: Kind | None
    route: Route

    @property
    def unattended(self) -> bool:
        return self.kind is not None and self.route not in ("approve", "confirm")


class _Bound(NamedTuple):
    measure: str
    most: Decimal
    source: str


def paths_of(policy: Policy, tool: Tool) -> list[Path]:
    rule = tool.rule
    lenient = tool.kind in ("read", "undoable")
    found = [Path(kind_of(tool.blank, rule, tier), tier.route) for tier, _ in rule.tiers]
    found = found or [Path(tool.kind, "run" if lenient else policy.document.default if tool.kind else "approve")]
    return [path for path in found if path.route != "refuse"]


def limits_on(policy: Policy, tool: Tool, paths: list[Path]) -> list[Meter]:
    """Those that count every call that can take one of these paths."""
    return [
        meter
        for meter in (*tool.rule.meters, *policy.meters)
        if all(meter.counts(path.kind or "final") for path in paths)
        # A limit across tools lets by a call that names no recipient or target.
        and (meter.rule or not {"recipient", "target"} & set(meter.per))
    ]


def worst_case(policy: Policy, tool: Tool, scope: Scope) -> WorstCase:
    """For one call, or for a thousand in one run, or for a thousand over many runs of one tenant."""
    paths = paths_of(policy, tool)
    writes = [path for path in paths if path.kind != "read"] or paths
    alone = [path for path in writes if path.unattended]
    return WorstCase(_extent(policy, tool, alone, scope, True), _extent(policy, tool, writes, scope, False))


def _extent(policy: Policy, tool: Tool, paths: list[Path], scope: Scope, unattended: bool) -> Extent:
    each = _tightest(_bounds(policy, tool, paths, "call", unattended))
    if not paths or any(each[measure].most < 1 for measure in ("calls", "entities") if measure in each):
        return Extent(0, 0, 0, Decimal(0), [])
    total = {} if scope == "call" else _tightest(_bounds(policy, tool, paths, scope, unattended))
    # Every call counts as at least one entity.
    on_calls = [total[measure] for measure in ("calls", "entities") if measure in total]
    fewest = min(on_calls, key=lambda bound: bound.most, default=None)
    calls = min(1 if scope == "call" else THOUSAND, int(fewest.most) if fewest else THOUSAND)
    used = [fewest] if fewest and fewest.most <= THOUSAND else []
    repeated = [bound._replace(most=EXACT.multiply(bound.most, calls)) for bound in each.values()]
    most = _tightest(iter([*repeated, *total.values()]))
    most.pop("calls", None)
    used += most.values()
    entities, recipients = (int(most[name].most) if name in most else None for name in ("entities", "recipients"))
    worth = most["worth"].most if "worth" in most else None
    return Extent(calls, entities, recipients, worth, list(dict.fromkeys(bound.source for bound in used)))


def _tightest(bounds: Iterator[_Bound]) -> dict[str, _Bound]:
    found: dict[str, _Bound] = {}
    for bound in sorted(bounds, key=lambda bound: bound.most):
        found.setdefault(bound.measure, bound)
    return found


def _bounds(policy: Policy, tool: Tool, paths: list[Path], scope: Scope, unattended: bool) -> Iterator[_Bound]:
    for meter in limits_on(policy, tool, paths):
        applies = unattended or meter.limit.then != "approve"
        # Such a limit counts visits to each one, however many a call names.
        each_once = {"entities": "target", "recipients": "recipient"}.get(meter.measure) in meter.per
        if applies and not each_once and (scope == "call" or set(meter.per) <= _SHARED[scope]):
            yield _Bound(meter.measure, meter.most, meter.ceiling.name)
    if unattended and paths and all(path.kind != "read" for path in paths):
        if scope == "call":
            bulk = tool.rule.given.bulk
            yield from (_Bound(name, Decimal(bulk), f"bulk {bulk}") for name in ("entities", "recipients"))
        yield from _budget_bounds(policy, paths, scope)


def _budget_bounds(policy: Policy, paths: list[Path], scope: Scope) -> Iterator[_Bound]:
    budget = policy.document.budget
    weight: Decimal = min(getattr(budget.weights, path.kind or "final") for path in paths)
    purses = [] if scope == "tenant" else [(budget.per_run, "per run")]
    if budget.per_tenant is not None:
        purses.append((budget.per_tenant, f"per tenant within {format_duration(budget.within)}"))
    for points, per in purses:
        source = f"a budget of {digits(points)} points {per}"
        if weight:
            yield from (_Bound(name, EXACT.divide_int(points, weight), source) for name in ("entities", "recipients"))
        left = max(EXACT.subtract(points, weight), Decimal(0))
        yield _Bound("worth", EXACT.multiply(left, budget.worth_per_point), source)

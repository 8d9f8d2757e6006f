"""The share of calls that each tier gets, against the share that the policy declares."""

from collections import Counter

from stayhand.evidence.intervals import wilson
from stayhand.evidence.report.shape import Cell, Chart, Column, Finding, Section, percent, table, too_little
from stayhand.evidence.report.source import TIER_COLUMNS, Source, Tool, subject
from stayhand.model.text import listed
from stayhand.policy.rules import Rule

FEWEST = 100
_FALSE_ALARMS = 0.01  # for one tool, over all its tiers
_CHARTED = 3
_COLUMNS = [
    *TIER_COLUMNS,
    Column("calls", "Calls"),
    Column("declared", "Declared", "share"),
    Column("observed", "Observed", "share"),
    Column("low", "From", "share"),
    Column("high", "To", "share"),
    Column("verdict", "Verdict", "text"),
]


def section(source: Source) -> Section | None:
    if source.scope.tenants is not None:
        return None  # the shares are declared for the whole gate, and a tier's name may tell of another tenant
    rows: list[list[Cell]] = []
    findings, charts, few = [], [], []
    for tool in source.tools:
        rule = source.rule(tool)
        shares = {rule.tier_name(i): float(t.share) / 100 for i, (t, _) in enumerate(rule.tiers) if t.share is not None}
        if not shares or not (counts := _counts(source, tool, rule)):
            continue
        total = counts.total()
        if total < FEWEST:
            few.append(f"{source.name(*tool)} has {total}")
        for tier, declared in shares.items():
            observed = counts[tier] / total
            low, high = wilson(counts[tier], total, 1 - _FALSE_ALARMS / len(shares))
            # Declared shares are round numbers, so enough calls would set every one of them beyond chance.
            matters = abs(observed - declared) >= max(0.01, min(declared, 1 - declared) / 10)
            drifted = total >= FEWEST and matters and not low <= declared <= high
            verdict = "drifted" if drifted else "too few" if total < FEWEST else "no drift seen"
            rows.append([*tool, tier, counts[tier], declared, observed, low, high, verdict])
            if drifted:
                findings.append(
                    Finding(
                        "drift",
                        "problem",
                        f"{source.name(*tool, tier)} gets {percent(observed)} of calls, not the declared "
                        f"{percent(declared)}.",
                        f"That is {counts[tier]:,} of {total:,}; chance would explain a true share from "
                        f"{percent(low)} to {percent(high)}. The work has changed, or the condition is wrong.",
                        subject(tool) | {"tier": tier, "declared": declared, "observed": observed},
                    )
                )
        series: dict[str, list[float | None]] = {
            "Declared": [*shares.values()],
            "Observed": [counts[tier] / total for tier in shares],
        }
        charts.append(Chart(f"Tiers of {source.name(*tool)}", "bars", "share", list(shares), series))
    if few:
        findings.append(too_little("Too few calls to judge the tiers' shares.", f"It takes {FEWEST}: {listed(few)}."))
    note = "Only calls judged by the period's latest tiers count. A tool's intervals hold together 99 times in 100."
    tables = [table("shares", "Declared and observed shares", _COLUMNS, rows, note)]
    return Section("drift", "Tier shares", "Description, tested against chance.", findings, tables, charts[:_CHARTED])


def _counts(source: Source, tool: Tool, rule: Rule) -> Counter[str]:
    """A superseded call is left out, since its successor stands for it."""
    places = [place for place in source.tools[tool] if place.tier]
    policies = {fate.policy_hash for place in places for fate in source.fates[place]}
    same = {policy for policy in policies if _conditions(source.rule(tool, policy)) == _conditions(rule)}
    return +Counter(
        {
            str(place.tier): source.count([place], lambda f: f.policy_hash in same and f.status != "superseded")
            for place in places
        }
    )


def _conditions(rule: Rule) -> list[tuple[str, str | None]]:
    return [(rule.tier_name(index), tier.when) for index, (tier, _) in enumerate(rule.tiers)]

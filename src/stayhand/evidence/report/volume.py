"""How many calls there were, which way they went, and why some were refused."""

import math
from collections import Counter

from stayhand.evidence.report.people import Place
from stayhand.evidence.report.shape import Cell, Chart, Column, Finding, Section, number, percent, ratio, table
from stayhand.evidence.report.source import TIER_COLUMNS, TOOL_COLUMNS, Fate, Source, Tool, day_name, subject
from stayhand.model.status import IN_DOUBT, RAN

_FEWEST = 20
_MOST_COLUMNS = 92
_SERIES = {
    "Ran at once": ("run", "preview_first", "plan"),
    "Held": ("hold",),
    "Confirmed": ("confirm",),
    "Approver": ("approve",),
    "Refused": ("refuse",),
    "Shadow": ("shadow",),
}
_COLUMNS = [
    Column("calls", "Calls"),
    Column("per_day", "A day", "number"),
    Column("no_approver", "No approver", "share"),
    Column("approvals_per_day", "Approvals a day", "number"),
    Column("refused", "Refused"),
    Column("ran", "Ran"),
    Column("failed", "Failed"),
    Column("unknown", "Unknown"),
    Column("expired", "Expired"),
]


def section(source: Source) -> Section | None:
    if not source.actions:
        return None
    refusals: Counter[tuple[str, str, str | None]] = Counter()
    for place, fates in source.fates.items():
        for fate, count in fates.items():
            if fate.status == "refused":
                refusals[place.gate, place.tool, fate.code] += count
    by_tool = {tool: _cells(source, places) for tool, places in source.tools.items()}
    tables = [
        table("tools", "By tool", [*TOOL_COLUMNS, *_COLUMNS], ([*tool, *row] for tool, row in by_tool.items())),
        table(
            "tiers",
            "By tier",
            [*TIER_COLUMNS, *_COLUMNS],
            ([*place, *_cells(source, [place])] for place in source.places),
            '"No approver" is the share of calls that were neither refused nor sent to an approver. '
            "It leaves out shadow and holdout calls.",
        ),
        table(
            "refusals",
            "Refusals by code",
            [
                *TOOL_COLUMNS,
                Column("code", "Code", "text"),
                Column("calls", "Calls"),
                Column("per_day", "A day", "number"),
            ],
            ([*key, count, count / source.days] for key, count in sorted(refusals.items(), key=_commonest)),
        ),
    ]
    findings = [finding for tool in list(source.tools)[:3] if (finding := _attention(source, tool))]
    return Section("volume", "Volume", "Description: counts from the ledger.", findings, tables, [_by_day(source)])


def _commonest(item: tuple[object, int]) -> tuple[int, str]:
    return -item[1], str(item[0])


def _live(fate: Fate) -> bool:
    """In shadow or in the holdout, the work was never the agent's to do."""
    return fate.arm not in ("shadow", "holdout")


def _unattended(fate: Fate) -> bool:
    return _live(fate) and fate.route not in ("approve", "refuse")


def _requested(fate: Fate) -> bool:
    return fate.asked and not fate.drafted


def _cells(source: Source, places: list[Place]) -> list[Cell]:
    calls = source.count(places)
    return [
        calls,
        calls / source.days,
        ratio(source.count(places, _unattended), source.count(places, _live)),
        source.count(places, _requested) / source.days,
        source.count(places, lambda fate: fate.status == "refused"),
        source.count(places, lambda fate: fate.status in RAN - {"unknown"}),
        source.count(places, lambda fate: fate.status == "failed"),
        source.count(places, lambda fate: fate.status in IN_DOUBT),
        source.count(places, lambda fate: fate.status == "expired"),
    ]


def _attention(source: Source, tool: Tool) -> Finding | None:
    places = source.tools[tool]
    if (calls := source.count(places, _live)) < _FEWEST:
        return None
    alone, asked = source.count(places, _unattended) / calls, source.count(places, _requested) / source.days
    refused = source.count(places, lambda fate: _live(fate) and fate.route == "refuse") / calls
    return Finding(
        "attention",
        "note",
        f"{source.name(*tool)}: {percent(alone)} of calls needed no approver.",
        f"Of {number(calls / source.days)} calls a day, {number(asked)} went to an approver; "
        f"{percent(refused)} were refused.",
        subject(tool) | {"no_approver": alone, "approvals_per_day": asked, "per_day": calls / source.days},
    )


def _by_day(source: Source) -> Chart:
    first, last = min(source.daily)[0], max(source.daily)[0]
    span = last - first + 1
    step = 1 if span <= _MOST_COLUMNS else 7 * math.ceil(span / 7 / _MOST_COLUMNS)
    starts = range(first, last + 1, step)
    totals: Counter[tuple[int, str]] = Counter()
    for (day, route), count in source.daily.items():
        totals[day - (day - first) % step, route] += count
    series: dict[str, list[float | None]] = {
        name: [sum(totals[start, route] for route in routes) for start in starts] for name, routes in _SERIES.items()
    }
    title = "Calls a day, by route" if step == 1 else f"Calls every {step} days, by route"
    return Chart(title, "columns", "count", list(map(day_name, starts)), series)

"""Volume by reason code, and rises that chance does not explain. The agent's work and people's count together."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from statistics import NormalDist, fmean, median
from typing import NamedTuple

from stayhand.evidence.report.shape import Cell, Chart, Column, Finding, Section, number, table, too_little
from stayhand.evidence.report.source import NO_CODE, TOOL_COLUMNS, Source, Tool, day_name, subject
from stayhand.model.instants import DAY
from stayhand.model.text import listed

_WEEK = 7
_FALSE_ALARMS = 0.05  # for one tool, over all its codes and every day that a rise could begin on
_SHARE_Z = 2.5
_CHARTED_DAYS, _CHARTED_CODES, _CHARTED_TOOLS = 92, 5, 3
_COLUMNS = [
    *TOOL_COLUMNS,
    Column("reason_code", "Reason code", "text"),
    Column("done", "Done"),
    Column("share", "Share", "share"),
    Column("split", "Split at", "text"),
    Column("before", "A day before", "number"),
    Column("after", "A day after", "number"),
    Column("change", "Change", "number"),
]
_BASIS = "Reason codes are what the agent or a person claimed. They show where a change is, and not what caused it."


class Rise(NamedTuple):
    z: float
    code: str
    split: int  # the index of its first day


def section(source: Source) -> Section:
    rows: list[list[Cell]] = []
    findings, charts, few = [], [], []
    for tool, codes in sorted(source.reasons.items()):
        if set(codes) == {NO_CODE}:
            continue
        ranked = sorted(codes, key=lambda code: (-codes[code].total(), code))
        days = _whole_days(sum(codes.values(), Counter[int]()), source.session.now // DAY)
        series = {code: [codes[code][day] for day in days] for code in ranked}
        rises = sorted(_rises(series, len(days)), reverse=True)
        traced = [rise for rise in rises if _gained_share(series, rise)]
        findings += [_finding(source, tool, rise, series, days) for rise in traced]
        if rises and not traced:
            findings.append(_untraced(source, tool, rises[0].split, series, days))
        if len(days) < 2 * _WEEK:
            few.append(f"{source.name(*tool)} has {len(days)}")
        total, split = sum(code.total() for code in codes.values()), rises[0].split if rises else len(days) // 2
        for code in ranked:
            change: list[Cell] = [None] * 4
            if len(days) >= 2 * _WEEK:
                before, after = _rates(series[code], split)
                change = [day_name(days[split]), before, after, after - before]
            rows.append([*tool, code, codes[code].total(), codes[code].total() / total, *change])
        if len(days) > 1:
            charts.append(_chart(source.name(*tool), series, days))
    if few:
        findings.append(too_little("Too few days to look for growth.", f"It takes 14 whole days: {listed(few)}."))
    note = "What took effect and still stands, by the agent or by hand. Before and after are whole weeks."
    tables = [table("reasons", "By reason code", _COLUMNS, rows, note)]
    return Section("growth", "Reason codes", _BASIS, findings, tables, charts[:_CHARTED_TOOLS])


def _whole_days(totals: Counter[int], today: int) -> range:
    """A period or a ledger can begin or end in the middle of a day, and that must not pass for a change."""
    first, last, usual = min(totals), max(totals), median(totals.values())
    return range(first + (totals[first] < usual * 0.75), last + (totals[last] >= usual * 0.75 and last != today))


def _weeks(length: int, split: int) -> tuple[int, int]:
    """How many days to compare on each side: whole weeks, so that weekends fall alike."""
    return split // _WEEK * _WEEK, (length - split) // _WEEK * _WEEK


def _rates(counts: list[int], split: int) -> tuple[float, float]:
    before, after = _weeks(len(counts), split)
    return fmean(counts[split - before : split]), fmean(counts[split : split + after])


def _rises(series: dict[str, list[int]], length: int) -> Iterator[Rise]:
    if not (splits := range(_WEEK, length - _WEEK + 1)):
        return
    needed = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (len(series) * len(splits)))
    for code, counts in series.items():
        running = [0, *accumulate(counts)]
        z, split = max((_z(running, split), split) for split in splits)
        if (z := z / math.sqrt(_dispersion(counts, split))) > needed:
            yield Rise(z, code, split)


def _z(running: list[int], split: int) -> float:
    """The signed root of the likelihood ratio for two Poisson rates, which holds for small counts too."""
    days = _weeks(len(running) - 1, split)
    counts = running[split] - running[split - days[0]], running[split + days[1]] - running[split]
    rate = sum(counts) / sum(days)
    deviance = 2 * sum(count * math.log(count / (rate * d)) for count, d in zip(counts, days, strict=True) if count)
    return math.copysign(math.sqrt(max(deviance, 0)), counts[1] - rate * days[1])


def _dispersion(counts: list[int], split: int) -> float:
    """How much more than Poisson the days vary, from the same weekdays a week apart and on one side of the split."""
    pairs = [pair for side in (counts[:split], counts[split:]) for pair in zip(side, side[_WEEK:], strict=False)]
    spreads = [(one - other) ** 2 / (one + other) for one, other in pairs if one + other]
    return max(fmean(spreads), 1) if spreads else 1


def _totals(series: dict[str, list[int]]) -> list[int]:
    return [sum(day) for day in zip(*series.values(), strict=True)]


def _gained_share(series: dict[str, list[int]], rise: Rise) -> bool:
    """When all the work grows, every code rises, and none of them explains it."""
    before, after = _weeks(len(series[rise.code]), rise.split)
    sides = slice(rise.split - before, rise.split), slice(rise.split, rise.split + after)
    (had, of_all), (has, of_all_now) = ((sum(series[rise.code][s]), sum(_totals(series)[s])) for s in sides)
    if not (of_all and of_all_now):
        return False
    share = (had + has) / (of_all + of_all_now)
    return has / of_all_now - had / of_all > _SHARE_Z * math.sqrt(share * (1 - share) * (1 / of_all + 1 / of_all_now))


def _untraced(source: Source, tool: Tool, split: int, series: dict[str, list[int]], days: range) -> Finding:
    (before, after), since = _rates(_totals(series), split), day_name(days[split])
    return Finding(
        "untraced_growth",
        "note",
        f"{source.name(*tool)} went from {number(before)} to {number(after)} a day around {since}.",
        "No reason code clearly gained share, so the rise is not traced to one.",
        subject(tool) | {"since": since, "before": before, "after": after},
    )


def _finding(source: Source, tool: Tool, rise: Rise, series: dict[str, list[int]], days: range) -> Finding:
    before, after = _rates(series[rise.code], rise.split)
    all_before, all_after = _rates(_totals(series), rise.split)
    since = day_name(days[rise.split])
    which = "with no reason code" if rise.code == NO_CODE else f"for the reason {rise.code}"
    return Finding(
        "growth",
        "problem",
        f"{source.name(*tool)}: {number(after - before)} more a day {which}.",
        f"It went from {number(before)} to {number(after)} a day around {since}, which is more than chance explains. "
        f"All reasons together went from {number(all_before)} to {number(all_after)}.",
        subject(tool)
        | {"reason_code": rise.code, "since": since, "before": before, "after": after}
        | {"more_per_day": after - before, "all_reasons_more_per_day": all_after - all_before},
    )


def _chart(name: str, series: dict[str, list[int]], days: range) -> Chart:
    recent = [(code, counts[-_CHARTED_DAYS:]) for code, counts in series.items()]
    shown: dict[str, list[float | None]] = {code: [*counts] for code, counts in recent[:_CHARTED_CODES]}
    if rest := [counts for _, counts in recent[_CHARTED_CODES:]]:
        shown["(the rest)"] = [sum(day) for day in zip(*rest, strict=True)]
    labels = [day_name(day) for day in days[-_CHARTED_DAYS:]]
    return Chart(f"{name} a day, by reason code", "columns", "count", labels, shown)

"""How long a call takes to its result, how much of that is waiting, and how people compare."""

from stayhand.evidence.report.shape import Cell, Chart, Column, Finding, Section, percent, seconds, table, too_little
from stayhand.evidence.report.source import TIER_COLUMNS, TOOL_COLUMNS, Source, Tool, subject
from stayhand.evidence.report.spread import Spread
from stayhand.model.text import listed

FEWEST = 20
_WORTH_SAYING = 1  # seconds
_CHARTED = 6
_COLUMNS = [
    Column("ran", "Ran"),
    Column("median", "Median", "seconds"),
    Column("median_waiting", "Median waiting", "seconds"),
    Column("slowest_tenth", "Slowest tenth", "seconds"),
]


def section(source: Source) -> Section:
    rows: list[list[Cell]] = []
    findings, few, medians = [], [], {}
    for tool, places in source.tools.items():
        took, waited = (Spread(times[place] for place in places) for times in (source.took, source.waited))
        if not took:
            continue
        by_hand = source.manual_took[tool]
        rows.append([*tool, *_cells(took, waited), by_hand.median(), len(by_hand)])
        total, waiting = took.median() or 0, waited.median() or 0
        if waiting < _WORTH_SAYING and not by_hand:
            continue
        if len(took) < FEWEST:
            few.append(f"{source.name(*tool)} has {len(took)}")
        else:
            findings.append(_finding(source, tool, total, waiting, by_hand))
        medians[source.name(*tool)] = (total, waiting, by_hand.median())
    if few:
        findings.append(too_little("Too few finished calls to judge the delay.", f"It takes {FEWEST}: {listed(few)}."))
    tables = [
        table(
            "delay",
            "By tool",
            [
                *TOOL_COLUMNS,
                *_COLUMNS,
                Column("manual_median", "By hand", "seconds"),
                Column("manual", "Timed by hand"),
            ],
            rows,
            "From the call to its result. The model's time before the call is not in the ledger. Waiting is the part "
            "before the tool started. The time by hand is the median of all timed manual work, of any date.",
        ),
        table(
            "delay_by_tier",
            "By tier",
            [*TIER_COLUMNS, *_COLUMNS],
            (
                [*place, *_cells(source.took[place], source.waited[place])]
                for place in source.places
                if source.took[place]
            ),
        ),
    ]
    names = list(medians)[:_CHARTED]
    series = {title: [medians[n][i] for n in names] for i, title in enumerate(["Agent", "Of which waiting", "By hand"])}
    charts = [Chart("Median time from call to result", "bars", "seconds", names, series)] if names else []
    return Section("delay", "Time", "Description: the work done by hand may differ in kind.", findings, tables, charts)


def _cells(took: Spread, waited: Spread) -> list[Cell]:
    return [len(took), took.median(), waited.median(), took.quantile(0.9)]


def _finding(source: Source, tool: Tool, total: float, waiting: float, by_hand: Spread) -> Finding:
    name, manual = source.name(*tool), by_hand.median()
    if waiting >= _WORTH_SAYING:
        headline = f"{name}: {seconds(waiting)} of the median {seconds(total)} is waiting."
        detail = f"That is {percent(waiting / max(total, waiting))} of the time from call to result. "
    else:
        headline, detail = f"{name} takes a median {seconds(total)}, and most calls do not wait.", ""
    if manual is None:
        detail += "No manual work has been timed to compare it with."
    else:
        detail += f"By hand it takes {seconds(manual)} (the median of {len(by_hand):,})."
    slower = manual is not None and len(by_hand) >= FEWEST and total > manual
    if slower and total - waiting < (manual or 0):
        detail += " Without the wait, the agent would be the quicker."
    figures = {"median": total, "median_waiting": waiting, "manual_median": manual}
    return Finding("waiting", "problem" if slower else "note", headline, detail, subject(tool) | figures)

"""What was taken back, how long that took to be noticed, and whether the windows are long enough."""

from collections.abc import Iterable

from stayhand.evidence.report.people import Place, Undo
from stayhand.evidence.report.shape import Cell, Column, Finding, Section, ratio, seconds, table
from stayhand.evidence.report.source import TIER_COLUMNS, Source, Tool, subject
from stayhand.evidence.report.spread import Spread

_UNDO_COLUMNS = [
    Column("undone", "Undone"),
    Column("after_approval", "After approval"),
    Column("undo_failed", "Undo failed"),
    Column("by_agent", "Asked by agent"),
    Column("too_late", "Too late"),
    Column("median_lag", "Median lag", "seconds"),
    Column("longest_lag", "Longest lag", "seconds"),
    Column("window", "Window", "seconds"),
]
_HOLD_COLUMNS = [
    Column("held", "Held"),
    Column("by_agent", "Cancelled by agent"),
    Column("by_person", "Cancelled by person"),
    Column("cancelled", "Cancelled", "share"),
    Column("median_until_cancelled", "Median time to cancel", "seconds"),
]


def section(source: Source) -> Section:
    people = source.people
    undos = ([*place, *_undo_cells(source, place)] for place in source.places if people.undos.get(place))
    holds: list[list[Cell]] = []
    for place in source.places:
        if held := source.count([place], lambda fate: fate.route == "hold" and fate.status != "shadowed"):
            by_agent, by_person = (people.cancelled[place, "hold", agent] for agent in (True, False))
            share = ratio(by_agent + by_person, held)
            holds.append([*place, held, by_agent, by_person, share, people.until_cancelled[place].median()])
    note = "The lag runs from when an action took effect to when someone asked to undo it, in time or too late."
    tables = [
        table("undos", "Undos", [*TIER_COLUMNS, *_UNDO_COLUMNS], undos, note),
        table("holds", "Holds", [*TIER_COLUMNS, *_HOLD_COLUMNS], holds),
    ]
    findings = [finding for tool in source.tools if (finding := _short_window(source, tool))]
    return Section("mistakes", "Mistakes caught", "Description: only mistakes that someone noticed.", findings, tables)


def _spread(lengths: Iterable[int | None]) -> Spread:
    spread = Spread()
    for length in lengths:
        if length is not None:
            spread.add(length)
    return spread


def _undo_cells(source: Source, place: Place) -> list[Cell]:
    undos = source.people.undos[place].values()
    lags = _spread(undo.lag for undo in undos)
    return [
        source.count([place], lambda fate: fate.status == "undone"),
        source.count([place], lambda fate: fate.status == "undone" and fate.asked),
        source.count([place], lambda fate: fate.status == "undo_failed"),
        sum(undo.by_agent for undo in undos),
        sum(undo.late for undo in undos),
        lags.median(),
        lags.quantile(1),
        _spread(undo.window for undo in undos).median(),
    ]


def _short_window(source: Source, tool: Tool) -> Finding | None:
    undos: list[Undo] = [undo for place in source.tools[tool] for undo in source.people.undos.get(place, {}).values()]
    if not (late := [undo for undo in undos if undo.late]):
        return None
    lags, window = _spread(undo.lag for undo in late), _spread(undo.window for undo in late).median()
    name, often = source.name(*tool), len(late) > 1 and len(late) * 20 >= len(undos)
    length = f" of {seconds(window)}" if window else ""
    return Finding(
        "undo_window",
        "problem" if often else "note",
        f"The undo window of {name} is shorter than mistakes take to be noticed."
        if often
        else f"An undo of {name} came too late.",
        f"{len(late):,} of {len(undos):,} undos were asked for after the window{length} had closed: a median "
        f"{seconds(lags.median())} after the action, and at most {seconds(lags.quantile(1))}. `undo_for` sets it.",
        subject(tool) | {"too_late": len(late), "undos": len(undos), "window": window, "longest_lag": lags.quantile(1)},
    )

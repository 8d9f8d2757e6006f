"""What a report is made of. Builders make these and renderers show them, so neither knows the other."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

from stayhand.model.instants import format_duration, to_duration

Unit = Literal["text", "count", "number", "share", "seconds"]
"""A share is a fraction of 1, shown as a percentage."""
Cell = str | int | float | None
"""None is "not known", and is never shown as zero."""
Level = Literal["problem", "opening", "note", "too_little"]
LEVELS: dict[Level, str] = {"problem": "Problem", "opening": "Suggestion", "note": "Note", "too_little": "Too early"}


class Finding(Struct, frozen=True):
    kind: str  # for programs, as in `rubber_stamp`
    level: Level
    headline: str
    detail: str = ""
    figures: dict[str, Any] = {}  # its subject and the numbers in its words


class Column(Struct, frozen=True):
    key: str
    title: str
    unit: Unit = "count"


class Table(Struct, frozen=True):
    name: str  # unique in the report
    title: str
    columns: list[Column]
    rows: list[dict[str, Cell]]  # by the columns' keys
    note: str = ""


class Chart(Struct, frozen=True):
    """`columns` stacks the series over labels in order, such as days. `bars` lays them side by side for each label."""

    title: str
    kind: Literal["columns", "bars"]
    unit: Unit
    labels: list[str]
    series: dict[str, list[float | None]]  # at most six, each with a value for every label


class Section(Struct, frozen=True):
    name: str
    title: str
    basis: str = ""  # what kind of evidence this is
    findings: list[Finding] = []  # the report moves these to its top
    tables: list[Table] = []
    charts: list[Chart] = []


class Report(Struct, frozen=True):
    covers: str  # the period and the filters, in words
    since: str | None
    until: str | None
    actions: int
    days: int
    findings: list[Finding]
    sections: list[Section]

    def table(self, name: str) -> Table | None:
        return next((table for section in self.sections for table in section.tables if table.name == name), None)


def table(name: str, title: str, columns: Sequence[Column], rows: Iterable[Sequence[Cell]], note: str = "") -> Table:
    """From rows whose cells are in the columns' order."""
    keys = [column.key for column in columns]
    return Table(name, title, list(columns), [dict(zip(keys, row, strict=True)) for row in rows], note)


def too_little(headline: str, detail: str = "") -> Finding:
    return Finding("too_little_data", "too_little", headline, detail)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def percent(share: float | None) -> str:
    return shown(share, "share")


def seconds(length: float | None) -> str:
    return shown(length, "seconds")


def number(value: float | None) -> str:
    return shown(value, "number")


def shown(value: Cell, unit: Unit) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    if unit == "seconds":
        return f"{round(value, 1):g}s" if value == 0 or 1 <= value < 60 else format_duration(to_duration(value))
    if unit == "share":
        points = value * 100
        # Neither "some" nor "nearly all" may be rounded to none or all.
        if 0 < points < 0.01 or 99.95 <= points < 100:
            return "<0.01%" if points < 1 else ">99.9%"
        return f"{round(points, 2 if abs(points) < 1 else 1):g}%"
    if unit == "number" and abs(value) < 100:
        return f"{value:.2g}" if 0.001 < abs(value) < 1 else f"{round(value, 1):g}"
    return f"{value:,.0f}"

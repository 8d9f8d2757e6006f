"""A report as CSV in which no cell can run as a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from stayhand.evidence.report.shape import LEVELS, Cell, Report, Table
from stayhand.model.text import visible

# Where the list separator is a semicolon, a spreadsheet begins a new cell after one, even within our quotes.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def as_csv(report: Report, only: Table | None = None) -> bytes:
    """Every table under its name, or `only` one with nothing around it. Times are seconds, and shares fractions."""
    out = io.StringIO()
    csv.writer(out).writerows([_inert(cell) for cell in row] for row in (_rows(only) if only else _everything(report)))
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses another encoding


def _everything(report: Report) -> Iterator[Sequence[Cell]]:
    yield from (["stayhand report", report.covers], [], ["findings"], ["level", "kind", "headline", "detail"])
    yield from ([LEVELS[f.level], f.kind, f.headline, f.detail] for f in report.findings)
    for section in report.sections:
        for table in section.tables:
            yield from ([], [table.name, f"{section.title}: {table.title}"], *_rows(table))


def _rows(table: Table) -> Iterable[Sequence[Cell]]:
    keys = [column.key for column in table.columns]
    return [keys, *([row[key] for key in keys] for row in table.rows)]


def _inert(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return round(cell, 6) if isinstance(cell, float) else cell
    text = visible(cell)
    plain = unicodedata.normalize("NFKC", text)  # some spreadsheets take a full-width sign for the plain one
    return _FORMULA.sub(r"\1'", plain) if _FORMULA.search(plain) else text

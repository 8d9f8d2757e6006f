"""A report as text. Charts are left to the page: every figure in them is in a table or the JSON."""

from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from stayhand.evidence.report.layout import laid_out
from stayhand.evidence.report.shape import LEVELS, Column, Report, Table
from stayhand.model.text import visible

_STYLES = {"problem": "bold red", "opening": "bold green", "note": "bold", "too_little": "bold yellow"}


def findings(report: Report) -> RenderableType:
    lines: list[RenderableType] = [Text(visible(report.covers), "dim")]
    for finding in report.findings:
        lead = (f"{LEVELS[finding.level]}: ", _STYLES[finding.level])
        lines += ["", Text.assemble(lead, (visible(finding.headline), "bold"), overflow="fold")]
        lines += [Text(visible(finding.detail), overflow="fold")] if finding.detail else []
    return Group(*lines, *([] if report.findings else ["", "Nothing stands out."]))


def sections(report: Report, width: int) -> Iterator[RenderableType]:
    for section in report.sections:
        yield Text.assemble("\n", (visible(section.title), "bold underline"), "\n", (visible(section.basis), "dim"))
        for table in section.tables:
            yield from tabulated(report, table, width)


def tabulated(report: Report, table: Table, width: int) -> Iterator[RenderableType]:
    """One too wide for the screen comes in parts, each with the columns that name its rows. No figure is cut."""
    columns, rows, note = laid_out(report, table)
    cells = {column: [row[index] for row in rows] for index, column in enumerate(columns)}
    widths = {c: max(Text(word).cell_len for word in [*c.title.split(), *cells[c]]) for c in columns}
    naming = next((index for index, column in enumerate(columns) if column.unit != "text"), 0)
    parts: list[list[Column]] = [columns[: naming + 1]]
    for column in columns[naming + 1 :]:
        if sum(widths[c] + 2 for c in [*parts[-1], column]) > width:
            parts.append(columns[:naming])
        parts[-1].append(column)
    for index, part in enumerate(parts):
        yield Text(f"\n{visible(table.title)}{', continued' if index else ''}", "bold")
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False, header_style="dim")
        for column in part:
            words = column.unit == "text"
            title, side = Text(visible(column.title)), "left" if words else "right"
            grid.add_column(title, justify=side, max_width=widths[column], overflow="fold")  # type: ignore[arg-type]
        for row in zip(*(cells[column] for column in part), strict=True):
            grid.add_row(*map(Text, row))
        yield grid
    if note:
        yield Text(visible(note), "dim")

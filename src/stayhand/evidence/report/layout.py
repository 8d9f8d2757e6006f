"""What the terminal and the page both decide about a table."""

from stayhand.evidence.report.shape import Column, Report, Table, shown
from stayhand.model.text import shorten, visible

MOST_ROWS = 50


def laid_out(report: Report, table: Table) -> tuple[list[Column], list[list[str]], str]:
    """Its columns, its cells as safe text, and its note. A report's only gate or tool is not named in every row."""
    every_row = [row for section in report.sections for each in section.tables for row in each.rows]
    repeated = ("gate", "tool") if any(column.key == "tier" for column in table.columns) else ("gate",)
    needless = [key for key in repeated if len({row[key] for row in every_row if key in row}) == 1]
    columns = [column for column in table.columns if column.key not in needless]
    rows = [[visible(shorten(shown(row[c.key], c.unit), 80)) for c in columns] for row in table.rows[:MOST_ROWS]]
    more = len(table.rows) - MOST_ROWS
    return (
        columns,
        rows,
        f"{table.note} {f'{more:,} more rows are in the JSON and the CSV.' if more > 0 else ''}".strip(),
    )

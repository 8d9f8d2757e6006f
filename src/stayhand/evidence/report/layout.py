"""What the terminal and the page both decide about a table."""

from stayhand.evidence.report.shape import Column, Report, Table, shown
from stayhand.model.text import shorten, visible

MOST_ROWS = 50


def laid_out(report: Report, table: Table) -> tuple[list[Column], list[list[str]], str]:
    """Its columns, its cells as safe text, and its note. A report on one gate does not name it in every row."""
    gates = {row["gate"] for section in report.sections for t in section.tables for row in t.rows if "gate" in row}
    columns = [column for column in table.columns if column.key != "gate" or len(gates) > 1]
    rows = [[visible(shorten(shown(row[c.key], c.unit), 80)) for c in columns] for row in table.rows[:MOST_ROWS]]
    more = len(table.rows) - MOST_ROWS
    return (
        columns,
        rows,
        f"{table.note} {f'{more:,} more rows are in the JSON and the CSV.' if more > 0 else ''}".strip(),
    )

"""`stayhand report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from stayhand.cli.common import (
    GateOption,
    JsonOption,
    StoreOption,
    TenantOption,
    ToolOption,
    console,
    open_operator,
    print_json,
)
from stayhand.cli.progress import progress_bar
from stayhand.model.errors import BadInput
from stayhand.model.text import did_you_mean

_WIDEST = 130


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    since: Annotated[str | None, typer.Option(help="A date, a time, or how long ago, as in 30d. In UTC.")] = None,
    until: Annotated[str | None, typer.Option(help="Likewise. A date includes its day.")] = None,
    gate: GateOption = None,
    tool: ToolOption = None,
    tenant: TenantOption = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one page, with charts.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the tables for a spreadsheet.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Print, or write as CSV, only this table.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Is the human step working? Findings first, then the figures."""
    from stayhand.evidence.report import build, page, spreadsheet, terminal
    from stayhand.evidence.report.period import period
    from stayhand.ledger.tallies import Scope

    with open_operator(store) as operator, progress_bar("Reading the ledger") as progress:
        ledger = operator.ledger
        for path in filter(None, (html, csv)):
            if path.resolve() == Path(ledger.driver.name).resolve():
                raise BadInput(f"{path} is the ledger itself; write the report somewhere else")
        start, end = period(since, until, ledger.read(lambda session: session.now))
        made = build(ledger, Scope(start, end, gate, tool, None if tenant is None else [tenant]), progress)
    only = None if table is None else made.table(table)
    if table is not None and only is None:
        names = [each.name for section in made.sections for each in section.tables]
        raise BadInput(f"this report has no table `{table}`; {did_you_mean(table, names)}")
    if html:
        _write(html, page.as_html({"": made}).encode())
    if csv:
        _write(csv, spreadsheet.as_csv(made, only))
    if as_json:
        return print_json(only or made)
    screen = console()
    screen.width = min(screen.width, _WIDEST)
    if only:
        return screen.print(*terminal.tabulated(made, only, screen.width), sep="\n")
    screen.print(terminal.findings(made))
    for part in () if html or csv else terminal.sections(made, screen.width):
        screen.print(part)
    return None


def _write(path: Path, content: bytes) -> None:
    """Like the ledger, a new file is its owner's alone: it names people and how they work."""
    try:
        with open(path, "wb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    typer.echo(f"Wrote {path}", err=True)

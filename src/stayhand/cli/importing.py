"""`stayhand import`: what people did, from a helpdesk's or a spreadsheet's export."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stayhand.cli.common import AsOption, JsonOption, StoreOption, checked_name, open_operator, print_json
from stayhand.cli.screen import say
from stayhand.model.errors import BadInput
from stayhand.model.text import listed

if TYPE_CHECKING:
    from stayhand.evidence.importing import Imported


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def _name(help: str) -> Any:
    return typer.Option(callback=checked_name, help=help)


def import_(
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines.")],
    gate: Annotated[str | None, _name("The gate to compare it with. Default: the ledger's only one.")] = None,
    tool: Annotated[str | None, _name("For rows that name no tool.")] = None,
    tenant: Annotated[str | None, _name("For rows that name no tenant.")] = None,
    origin: Annotated[str, _name("For rows that name no origin.")] = "manual",
    column: Annotated[list[str] | None, typer.Option(metavar="FIELD=HEADING", help="Where a field is.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read 01/02/2027.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times with no offset, as in Europe/London.")] = None,
    took_in: Annotated[Literal["seconds", "minutes", "hours"] | None, typer.Option(help="For bare durations.")] = None,
    encoding: Annotated[str, typer.Option(help="If it is not UTF-8.", show_default=False)] = "utf-8-sig",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it, and write nothing.")] = False,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record what was done without the agent. Importing the same rows again adds nothing."""
    from stayhand.evidence.importing import Options, import_file

    options = Options(
        gate=gate,
        tool=tool,
        tenant=tenant,
        origin=origin,
        columns=dict(map(_choice, column or ())),
        dates=dates,
        timezone=timezone,
        took_in=took_in,
        encoding=encoding,
        dry_run=dry_run,
    )
    with open_operator(store, name) as operator:
        result = import_file(operator.ledger, file, options, by=operator.name, progress=_with_progress)
    return print_json(result) if as_json else _print(result)


def _choice(given: str) -> tuple[str, str]:
    field, equals, heading = given.partition("=")
    if not equals:
        raise BadInput(f'--column takes FIELD=HEADING, as in --column "at=Solved at", not {given!r:.60}')
    return field.strip(), heading.strip()


def _with_progress(rows: Sequence[Any]) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    screen = Console(stderr=True)
    return track(rows, "Importing", console=screen, transient=True) if screen.is_terminal else rows


def _print(result: "Imported") -> None:
    added = f"{'Would add' if result.dry_run else 'Added'} {result.added:,} of {result.rows:,} rows to {result.gate}"
    say(added + (f"; {result.already_there:,} already there." if result.already_there else "."), "bold")
    say(f"{result.first:%Y-%m-%d %H:%M} to {result.last:%Y-%m-%d %H:%M} UTC", label="When      ")
    say(listed([f"{tool} ({count:,})" for tool, count in result.tools.items()], 10), label="Tools     ")
    say(", ".join(f"{field}={heading}" for field, heading in result.columns.items()), label="Columns   ")
    if result.ignored:
        say(listed(result.ignored, 30), label="Not kept  ")
    for note in result.notes:
        say(note, "yellow")

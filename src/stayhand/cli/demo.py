"""`stayhand demo`."""

import logging
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from stayhand.cli.common import JsonOption, console, print_json
from stayhand.model.errors import BadInput


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    store: Annotated[str | None, typer.Option(help="Record it here. Default: a new ledger of its own.")] = None,
    as_json: JsonOption = False,
    month: Annotated[bool, typer.Option("--month", help="Compare two policies over a generated month.")] = False,
    seed: Annotated[int, typer.Option(help="Which month to generate.")] = 1,
    from_make: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Watch a scripted agent make mistakes at a support desk, behind a real gate."""
    from stayhand.demo.story import Story

    if month:
        if store:
            raise BadInput("the month makes two ledgers of its own; leave out --store")
        _month(seed, as_json)
        return
    screen, folder = console(), Path(tempfile.mkdtemp(prefix="stayhand-demo-"))
    screen.quiet, screen.width = as_json, min(screen.width, 100)
    screen.print("stayhand demo", style="bold")
    screen.print(
        "The agent is a script, not a model, and the people and customers are made up. The tools, their billing "
        "database, the gate and its answers are real."
    )
    story = Story(folder, screen, store=store, pause=0.6 if screen.is_terminal and not as_json else 0)
    pages = logging.getLogger("stayhand")
    handler = logging.Handler()
    handler.emit = lambda record: story.stage.say("page", record.getMessage().removeprefix("stayhand: "), "red")  # type: ignore[method-assign]
    pages.addHandler(handler)
    try:
        story.tell()
    finally:
        pages.removeHandler(handler)
    ledger = story.gate.ledger.driver.name
    if as_json:
        print_json({"folder": str(folder), "store": ledger, "outcomes": [o.to_dict() for o in story.stage.outcomes]})
        return
    screen.print('\nFor a generated month under "approve everything" and under tiers, with both reports:\n')
    print(f"  {_program()} demo --month")
    screen.print("\nAll of this story is in the ledger. Have a look:\n")
    commands = ["list --all", f"show {story.waiting.id}", f"approve {story.waiting.id} --as maria"]
    for command in commands + ([] if store else ["worker stayhand.demo.app:gate --once"]):
        print(f"  {_program()} {command} --store {shlex.quote(ledger)}")
    screen.print("\nOr open the console, where two requests are waiting for you:\n")
    if from_make:  # which also installs what the console needs
        print(f"  make console STORE={shlex.quote(ledger)}")
    else:
        # The demo's gate finds its billing database only beside a ledger of its own.
        worker = "" if store else " --gate stayhand.demo.app:gate"
        print(f"  {_program()} console --as maria{worker} --store {shlex.quote(ledger)}")


def _month(seed: int, as_json: bool) -> None:
    from rich.table import Table

    from stayhand.cli.progress import progress_bar
    from stayhand.demo.month import NOTE, compare
    from stayhand.evidence.report import page, terminal

    screen, folder = console(), Path(tempfile.mkdtemp(prefix="stayhand-month-"))
    screen.quiet, screen.width = as_json, min(screen.width, 140)
    screen.print("stayhand demo --month", style="bold")
    screen.print(NOTE)
    with progress_bar("Living through it, twice") as progress:
        months = compare(folder, progress, seed)
    reports, html = {name: report for name, (_, report) in months.items()}, folder / "month.html"
    html.write_text(page.as_html(reports, "A generated month at the support desk", NOTE), encoding="utf-8")
    if as_json:
        stores = {name: str(path) for name, (path, _) in months.items()}
        print_json({"note": NOTE, "seed": seed, "html": str(html), "stores": stores, "reports": reports})
        return
    both = Table(expand=True, border_style="dim")
    for name in reports:
        both.add_column(name, ratio=1)
    both.add_row(*map(terminal.findings, reports.values()))
    screen.print(both)
    print(f"\nBoth in full, with charts:\n\n  {html.as_uri()}\n\nOr one at a time:\n")
    for path, _ in months.values():
        print(f"  {_program()} report --store {shlex.quote(str(path))}")


def _program() -> str:
    """As the user ran it, since `make demo` does not put it on the PATH."""
    return "stayhand" if shutil.which("stayhand") else shlex.quote(str(Path(sys.executable).with_name("stayhand")))

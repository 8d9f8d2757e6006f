"""`doctor`."""

from typing import Annotated

import typer

from stayhand.cli.common import JsonOption, StoreOption, open_operator, print_json
from stayhand.cli.screen import say, suggest
from stayhand.oversight.doctor import diagnose

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    thorough: Annotated[bool, typer.Option("--thorough", help="Check a large SQLite file for damage too.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the ledger, the workers, stuck actions and settings."""
    with open_operator(store) as operator:
        findings = diagnose(operator, thorough=thorough)
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        print_json({"ok": not problems, "findings": [finding._asdict() for finding in findings]})
    else:
        for check, level, text, command in findings:
            label = f"{level:<9}{check:<10}"
            say(text, label=label, label_style=_STYLES[level])
            if command:
                suggest(" " * len(label) + "run:", command.removeprefix("stayhand "), store)
        say()
        say(f"{problems} problem{'s' * (problems > 1)}." if problems else "No problems.", "bold")
    raise typer.Exit(problems > 0)

"""The `stayhand` command. Exit 0: done; 1: refused, or a check failed; 2: bad usage or input."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import typer

from stayhand.model.errors import BadInput, Error, NotFound
from stayhand.model.text import visible

# Each module here has a `register(app)`. Only the one that is asked for is imported, so commands start quickly.
_COMMANDS = {
    "demo": ["demo"],
    "init": ["init"],
    "doctor": ["doctor"],
    "looking": ["list", "show"],
    "deciding": ["approve", "reject", "edit", "cancel", "resolve"],
    "undoing": ["undo"],
    "stopping": ["stop", "resume"],
    "drill": ["drill"],
    "running": ["worker", "purge", "erase"],
    "console": ["console"],
    "users": ["users"],
    "mcp": ["mcp"],
    "hook": ["hook"],
    "policy": ["policy"],
    "review": ["review"],
    "replay": ["replay"],
    "report": ["report"],
    "importing": ["import"],
    "power": ["power"],
    "audit": ["audit"],
}


def main(arguments: list[str] | None = None) -> Any:
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_stayhand)
    asked = [module for module, names in _COMMANDS.items() if arguments and arguments[0] in names]
    for module in asked or _COMMANDS:
        import_module(f"stayhand.cli.{module}").register(app)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return app(arguments, prog_name="stayhand")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        sys.exit(1)
    except Error as error:
        print(f"stayhand: {visible(str(error), keep_lines=True)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput | NotFound) else 1)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stayhand {version('stayhand')}")
        raise typer.Exit


def _stayhand(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    """The layer between an AI agent and the actions it cannot take back."""

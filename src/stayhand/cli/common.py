"""Options and output that several commands share."""

import getpass
import json
import os
import shlex
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from stayhand.model.errors import BadInput, Error
from stayhand.model.text import did_you_mean, identifier

if TYPE_CHECKING:
    from rich.console import Console

    from stayhand.gate.gate import Gate
    from stayhand.oversight.operator import Operator

StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="The ledger: a path or a postgresql:// URL. Default: STAYHAND_STORE, then your own."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsOption = Annotated[
    str | None,
    typer.Option("--as", envvar="STAYHAND_OPERATOR", help="Your name, for the record. Default: your login."),
]
ActionArgument = Annotated[str, typer.Argument(metavar="ID", help="The action, as `stayhand list` gives it.")]
GateArgument = Annotated[str, typer.Argument(metavar="MODULE:GATE", help="Where the gate is, as in app.tools:gate.")]


def checked_name(parameter: typer.CallbackParam, value: str | None) -> str | None:
    """An empty shell variable must not pass for a name, or for no filter at all."""
    return value if value is None else identifier(value, parameter.opts[0])


GateOption = Annotated[str | None, typer.Option("--gate", callback=checked_name, help="Only this gate.")]
ToolOption = Annotated[str | None, typer.Option("--tool", callback=checked_name, help="Only this tool.")]
TenantOption = Annotated[str | None, typer.Option("--tenant", callback=checked_name, help="Only this tenant.")]
RunOption = Annotated[str | None, typer.Option("--run", callback=checked_name, help="Only this run.")]


def console() -> "Console":
    """It reads no markup or emoji codes, since most of what it prints is someone else's text."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def print_json(data: Any) -> None:
    """In ASCII, so that nothing in it can act on a terminal."""
    print(json.dumps(msgspec.to_builtins(data), indent=2))


def open_operator(store: str | None, name: str | None = None) -> "Operator":
    """A mistyped path must not become a new, empty ledger, in which a stop would stop nothing."""
    from stayhand.oversight.operator import Operator

    if store and "://" not in store and not Path(store).expanduser().is_file():
        raise BadInput(f"there is no ledger at {store}")
    return Operator(name or login(), store=store, via="cli")


def on_same_store(command: str, store: str | None) -> str:
    """A command to suggest, aimed at the ledger in use. A URL may hold a password, so it is not repeated."""
    return f"{command} --store {'URL' if '://' in store else shlex.quote(store)}" if store else command


def load_gate(path: str, store: str | None = None) -> "Gate":
    """Import MODULE:GATE from the working directory. `store` is the default of a gate that names none."""
    from stayhand.gate.core import importing_only
    from stayhand.gate.gate import Gate
    from stayhand.ledger.store import Ledger

    module_name, _, variable = path.rpartition(":")
    if not module_name or not variable:
        raise BadInput(f"give the gate as MODULE:GATE, as in app.tools:gate, not {path!r}")
    if store:
        os.environ["STAYHAND_STORE"] = store
    folder = Path.cwd()
    if module_name.endswith(".py"):
        folder, module_name = Path(module_name).absolute().parent, Path(module_name).stem
    sys.path.insert(0, str(folder))
    importing = importing_only.set(True)
    try:
        module = import_module(module_name)
    except Error:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BadInput(f"cannot import {module_name}: {type(error).__name__}: {error}{where}") from None
    finally:
        importing_only.reset(importing)
    gate = getattr(module, variable, None)
    if not isinstance(gate, Gate):
        gates = [name for name, value in vars(module).items() if isinstance(value, Gate)]
        raise BadInput(f"{module_name} has no Gate named `{variable}`; {did_you_mean(variable, gates)}")
    if store and gate.ledger.driver.name != Ledger(store).driver.name:
        raise BadInput(f"{path} names its own store, {gate.ledger.driver.name}; leave out --store")
    gate.found_at = path
    return gate


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name, and must still be able to stop
        return f"uid {os.getuid()}"

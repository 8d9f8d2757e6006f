"""`worker`, `purge` and `erase`."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from typing import Annotated

import typer

from stayhand.cli.common import (
    AsOption,
    GateArgument,
    GateOption,
    JsonOption,
    StoreOption,
    checked_name,
    load_gate,
    open_operator,
    print_json,
)
from stayhand.cli.screen import say
from stayhand.gate.worker import CONCURRENCY
from stayhand.model.errors import BadInput, Error, NotFound
from stayhand.model.run import DEFAULT_TENANT
from stayhand.model.text import listed, visible

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_WOULD = {"purged": "would purge", "spared": "would spare", "forgotten": "would forget", "skipped": "would skip"}


def register(app: typer.Typer) -> None:
    for command in (worker, purge, erase):
        app.command()(command)


def worker(
    path: GateArgument,
    concurrency: Annotated[int, typer.Option(min=1, help="The most actions to have in hand at once.")] = CONCURRENCY,
    once: Annotated[bool, typer.Option("--once", help="Do what is due now, then exit.")] = False,
    store: StoreOption = None,
) -> None:
    """Release holds, and carry out approvals, edits and undos."""
    gate = load_gate(path, store)
    with ending_signals() as received:
        try:
            gate.start(concurrency=concurrency)
            _log(f"working for {gate.name} ({listed(gate.declared) or 'no tools'}) on {gate.ledger.driver.name}")
            if once:
                gate.work(until=lambda: received)
            while not (once or received):
                time.sleep(0.1)
            if received:
                _log("finishing what is in hand; a second signal ends it now, and leaves that unknown")
        finally:
            gate.close(timeout=None)
    _log("shut down" if received else "nothing more is due")


@contextmanager
def ending_signals() -> Iterator[list[int]]:
    """The first is only noted, so that no tool is interrupted. The second ends the process."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        for ending in _ENDING_SIGNALS:
            signal.signal(ending, signal.SIG_DFL)

    before = {number: signal.signal(number, note) for number in _ENDING_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _log(text: str) -> None:
    print(f"stayhand: {visible(text)}", file=sys.stderr, flush=True)


def purge(
    path: GateArgument,
    execute: Annotated[bool, typer.Option("--execute", help="Really delete. Without it, this is a dry run.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete for good what was soft-deleted and is past its window."""
    # What the application prints must not end up inside the report.
    with redirect_stdout(sys.stderr), closing(load_gate(path, store)) as gate:
        report = gate.purge(execute=execute)
    if as_json:
        print_json({"executed": execute, "actions": [item._asdict() for item in report]})
    elif not report:
        say(f"Nothing of {gate.name} is past its window in {gate.ledger.driver.name}")
    else:
        fates = [item.fate if execute else _WOULD[item.fate] for item in report]
        for item, fate in zip(report, fates, strict=True):
            say(fate, label=f"{item.id}  ", label_style="bold")
            say(item.what, label="  ")
            if item.why:
                say(item.why, label="  why: ")
        say()
        say(", ".join(f"{fate} {count:,}" for fate, count in Counter(fates).items()).capitalize() + ".", "bold")
        if not execute:
            say("This was a dry run, and nothing was deleted. To go ahead, add --execute")
    raise typer.Exit(any(item.fate in ("failed", "unknown") for item in report))


def erase(
    account: Annotated[str, typer.Argument(callback=checked_name, help="The account whose data goes.")],
    tenant: Annotated[str, typer.Option(callback=checked_name, help="The account's tenant.")] = DEFAULT_TENANT,
    gate: GateOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove one account's personal data from the ledger, for good."""
    whose = f"account {account} in tenant {tenant}"
    with open_operator(store, name) as operator:
        if not yes:
            _confirm_erasure(account, f"{whose} from {operator.ledger.driver.name}")
        erased = operator.erase(account, tenant=tenant, gate=gate)
    if not erased:
        raise NotFound(f"nothing was erased: the ledger holds no action of {whose}; check the name and --tenant")
    if as_json:
        return print_json({"erased": erased})
    say(f"Erased {len(erased):,} action{'s' * (len(erased) > 1)} of {whose}.", "bold")
    return say("Backups and earlier exports still hold the data. So do file snapshots, until a later purge.")


def _confirm_erasure(account: str, what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise BadInput("erasing cannot be undone, and there is no terminal to confirm at; add --yes to go ahead")
    _log(f"this erases the personal data of {what}. It cannot be reversed, and nothing erased can be undone.")
    if typer.prompt("Type the account to go ahead", default="", show_default=False, err=True).strip() != account:
        raise Error("that is not the account, so nothing was erased")

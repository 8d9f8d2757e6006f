"""`drill`."""

import signal
from typing import Annotated

import typer

from stayhand.cli.common import (
    AsOption,
    GateOption,
    JsonOption,
    StoreOption,
    TenantOption,
    ToolOption,
    open_operator,
    print_json,
)
from stayhand.cli.screen import say
from stayhand.model.errors import BadInput
from stayhand.model.text import listed
from stayhand.oversight import drill as drilling

_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def register(app: typer.Typer) -> None:
    app.command()(drill)


def drill(
    gate: GateOption = None,
    tool: ToolOption = None,
    tenant: TenantOption = None,
    limit: Annotated[float, typer.Option(help="Fail if it takes more seconds than this.")] = drilling.LIMIT,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Press a real stop, time how long the live gates take to see it, and lift it."""
    if not 0 < limit <= 600:
        raise BadInput("--limit is a number of seconds, above 0 and up to 600")
    signalled: list[int] = []
    # A signal only asks it to end, so that not even a second Ctrl-C can leave the stop on.
    handlers = {ending: signal.signal(ending, lambda number, _: signalled.append(number)) for ending in _ENDINGS}
    try:
        with open_operator(store, name) as operator:
            result = drilling.drill(
                operator, gate=gate, tool=tool, tenant=tenant, limit=limit, interrupted=lambda: bool(signalled)
            )
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
    if as_json:
        print_json({"ok": not result.failure, **result._asdict()})
    else:
        if result.failure:
            say(f"The drill failed: {result.failure}.", "bold red")
        else:
            say(f"Stopped {result.covers} in {result.seconds:.2f} s (limit {limit:g} s). Nothing started.", "bold")
        for witness in result.seen_by:
            say(witness, label="Seen by  ")
        say(f"{result.refused:,} call{'s' * (result.refused != 1)}", label="Refused  ")
        if result.running:
            say(f"{listed(result.running)}, begun before the stop", label="Running  ")
        say("The drill's stop is lifted.")
    raise typer.Exit(bool(result.failure))

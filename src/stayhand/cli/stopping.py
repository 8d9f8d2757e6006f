"""`stop` and `resume`."""

from enum import StrEnum
from typing import Annotated

import typer

from stayhand.cli.common import (
    AsOption,
    GateOption,
    JsonOption,
    RunOption,
    StoreOption,
    TenantOption,
    ToolOption,
    open_operator,
    print_json,
)
from stayhand.cli.screen import (
    print_advice,
    print_entries,
    print_switch,
    resume_command,
    say,
    suggest,
    warn,
)
from stayhand.model.switch import Switch
from stayhand.oversight.doctor import unseen_names


class Due(StrEnum):
    ask = "ask"
    release = "release"
    cancel = "cancel"


_FELL_DUE = {Due.ask: "sent to an approver", Due.release: "released", Due.cancel: "cancelled"}


def register(app: typer.Typer) -> None:
    app.command()(stop)
    app.command()(resume)


def stop(
    reason: Annotated[str, typer.Option(help="Why, for whoever finds it stopped.")] = "",
    gate: GateOption = None,
    tool: ToolOption = None,
    tenant: TenantOption = None,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop everything, or one gate, tool or tenant, on every host."""
    with open_operator(store, name) as operator:
        # Stop first, and doubt the names afterwards: a right name that has never been used must still stop.
        running = operator.stop(reason, gate=gate, tool=tool, tenant=tenant)
        doubts = operator.ledger.read(lambda session: unseen_names(session, gate, tool, tenant))
        ledger = operator.ledger.driver.name
    switch = Switch(kind="stop", gate=gate, tool=tool, tenant=tenant)
    for doubt in doubts:
        warn(f"THIS MAY HAVE STOPPED NOTHING: {doubt}")
    if as_json:
        cards = [card.to_dict() for card in running]
        print_json({"covers": switch.reach, "ledger": ledger, "running": cards, "warnings": doubts})
    elif doubts:
        say(f"A stop on {switch.reach} is recorded all the same, in {ledger}")
        suggest("If that is a mistake, remove it:", resume_command(switch), store)
    else:
        say(f"Stopped {switch.reach}.", "bold")
        say(f"Nothing that it covers will start on any host that uses {ledger}")
        suggest("To lift it:", resume_command(switch), store)
        print_entries("Already running, and not interrupted:", running)
    raise typer.Exit(bool(doubts))


def resume(
    gate: GateOption = None,
    tool: ToolOption = None,
    tenant: TenantOption = None,
    run: RunOption = None,
    due: Annotated[Due, typer.Option(help="What becomes of actions that fell due meanwhile.")] = Due.ask,
    reset_limits: Annotated[bool, typer.Option("--reset-limits", help="Empty the limit that caused a halt.")] = False,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Lift a stop, or a halt that a limit caused."""
    with open_operator(store, name) as operator:
        lifted, fell_due, remaining = operator.resume(
            gate=gate, tool=tool, tenant=tenant, run=run, due=due.value, reset_limits=reset_limits
        )
        advice = next(filter(None, map(operator.advice, fell_due)), None)
    if as_json:
        switches = {"lifted": [s.to_dict() for s in lifted], "remaining": [s.to_dict() for s in remaining]}
        return print_json(switches | {"fell_due": [card.to_dict() for card in fell_due], "advice": advice})
    for switch in lifted:
        say(f"Lifted the {switch.kind} on {switch.reach}.", "bold")
    if any(switch.meter for switch in lifted):
        say(
            "Its limit is reset." if reset_limits else "Its limit was not reset (--reset-limits), so it may halt again."
        )
    print_entries(f"Fell due meanwhile, and {_FELL_DUE[due]}:", fell_due)
    print_advice(advice, store)
    say()
    say("Still in force:" if remaining else "Nothing is stopped or halted now.")
    for switch in remaining:
        print_switch(switch, store)
    return None

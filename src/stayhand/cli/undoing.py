"""`undo`, of one action or a whole run. Only a worker's result is ever reported as an undo."""

import time
from typing import Annotated

import typer

from stayhand.cli.common import (
    AsOption,
    GateOption,
    JsonOption,
    StoreOption,
    TenantOption,
    checked_name,
    open_operator,
    print_json,
)
from stayhand.cli.deciding import ReasonOption, WaitOption, report
from stayhand.cli.looking import next_steps
from stayhand.cli.screen import print_advice, print_entries, print_entry, say, suggest
from stayhand.model.errors import BadInput
from stayhand.oversight.card import Card
from stayhand.oversight.operator import Operator, RunUndone

_OFFSET = "Offset by a second action. The first still happened, and others may see both."
_VERDICTS = {
    "undone": "Undone. The earlier state is restored.",
    "undoing": "The undo is requested. The action stands until a worker takes it back.",
    "undo_failed": "The undo failed. The action still stands.",
    "undo_unknown": "It is not known whether the undo worked.",
}


def register(app: typer.Typer) -> None:
    app.command()(undo)


def undo(
    action_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The action to take back.")] = None,
    run: Annotated[
        str | None, typer.Option(callback=checked_name, help="Take back this run, newest first, and cancel what waits.")
    ] = None,
    gate: GateOption = None,
    tenant: TenantOption = None,
    reason: ReasonOption = None,
    wait: WaitOption = 60,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take back an action, or a whole run."""
    if (action_id is None) == (run is None):
        raise BadInput("give either an action's id or --run RUN")
    if run is None and (gate or tenant):
        raise BadInput("--gate and --tenant go with --run")
    with open_operator(store, name) as operator:
        if run is not None:
            asked = operator.undo_run(run, gate=gate, tenant=tenant, reason=reason)
            cards, fell_short = _await_results(operator, asked.undoing, wait)
            _report_run(operator, asked._replace(undoing=cards), store, as_json)
            raise typer.Exit(fell_short or bool(asked.left))
        (card,), fell_short = _await_results(operator, [operator.undo(str(action_id), reason=reason)], wait)
        report(operator, card, _verdict(card), store, as_json)
        for purpose, command in next_steps(card) if not as_json else ():
            suggest(purpose, command, store)
    raise typer.Exit(fell_short)


def _await_results(operator: Operator, cards: list[Card], wait: float) -> tuple[list[Card], bool]:
    """The cards as they end up, and whether any that was waited for is not undone."""
    if not wait or any(map(operator.advice, cards)):
        return cards, False
    end = time.monotonic() + wait
    for card in cards:
        card.wait(max(end - time.monotonic(), 0))
    latest = [operator.show(card.id) for card in cards]
    return latest, any(card.status != "undone" for card in latest)


def _verdict(card: Card) -> str:
    if card.status == "undone" and card.kind != "undoable":
        return _OFFSET
    return _VERDICTS.get(card.status, card.message)


def _report_run(operator: Operator, run: RunUndone, store: str | None, as_json: bool) -> None:
    advice = next(filter(None, map(operator.advice, run.undoing)), None)
    if as_json:
        left = [card.to_dict() | {"because": because} for card, because in run.left]
        cards = {"actions": run.undoing, "cancelled": run.cancelled}
        return print_json(
            {name: list(map(Card.to_dict, some)) for name, some in cards.items()} | {"left": left, "advice": advice}
        )
    back, total = sum(card.status == "undone" for card in run.undoing), len(run.undoing) + len(run.left)
    say(f"Taken back: {back} of {total}." if total else "Nothing in this run is in effect.", "bold")
    for verdict in dict.fromkeys(map(_verdict, run.undoing)):
        print_entries(verdict, [card for card in run.undoing if _verdict(card) == verdict])
    print_entries("Cancelled before it ran.", run.cancelled)
    if run.left:
        say()
        say("Could not be taken back.", "bold red")
    for card, because in run.left:
        print_entry(card, because)
    return print_advice(advice, store)

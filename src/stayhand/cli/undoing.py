"""`undo`, of one action or a whole run. Only what was really carried out is ever reported as an undo."""

import os
import shlex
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
    on_same_store,
    open_operator,
    print_json,
)
from stayhand.cli.deciding import ReasonOption, WaitOption, report
from stayhand.cli.looking import next_steps
from stayhand.cli.screen import print_advice, print_entries, print_entry, say, suggest
from stayhand.model.errors import BadInput
from stayhand.model.text import visible
from stayhand.oversight.card import Card
from stayhand.oversight.operator import Operator, RunUndone

_MOST_RESTORED = 10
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
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ID] [-- COMMAND…]", help="The action to take back; and its MCP server, if the undo needs it."
        ),
    ] = None,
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
    action_id, *command = words or [""]
    if run is not None and words and not action_id.startswith("act_"):
        action_id, command = "", words
    if bool(action_id) == (run is not None):
        raise BadInput("give either an action's id or --run RUN")
    if run is None and (gate or tenant):
        raise BadInput("--gate and --tenant go with --run")
    if command and command[0].startswith("act_"):
        raise BadInput("give one action's id at a time, or --run RUN")
    with open_operator(store, name) as operator:
        if run is not None:
            asked = operator.undo_run(run, gate=gate, tenant=tenant, reason=reason)
            named = {"--run": run, "--gate": gate, "--tenant": tenant}
            again = [word for flag, value in named.items() if value for word in (flag, value)]
            advice = _without_worker(operator, asked.undoing, command, again, store)
            cards, fell_short = _await_results(operator, asked.undoing, wait)
            _report_run(operator, asked._replace(undoing=cards), advice, store, as_json)
            raise typer.Exit(fell_short or bool(asked.left))
        if not command or (card := operator.show(action_id)).status != "undoing":  # else this is the advised command
            card = operator.undo(action_id, reason=reason)
        advice = _without_worker(operator, [card], command, [action_id], store)
        (card,), fell_short = _await_results(operator, [card], wait)
        if advice is None:
            report(operator, card, _verdict(card), store, as_json)
        elif as_json:
            print_json(card.to_dict() | {"advice": advice})
        else:
            print_entries(_verdict(card), [card])
            print(visible(advice, keep_lines=True))
        for purpose, suggested in next_steps(card) if not as_json else ():
            suggest(purpose, suggested, store)
    raise typer.Exit(fell_short)


def _without_worker(
    operator: Operator, cards: list[Card], command: list[str], again: list[str], store: str | None
) -> str | None:
    """Carry out here the undos that need none of the application's code. Gives advice if one needs an MCP server."""
    if not (unattended := [card.id for card in cards if operator.advice(card)]):
        return None
    from stayhand.mcp import offline

    if (origin := offline.carry_out_undos(store, unattended, command)) is None:
        return None
    anywhere = store and (store if "://" in store else os.path.abspath(os.path.expanduser(store)))
    return offline.advice(origin, on_same_store(shlex.join(["stayhand", "undo", *again]), anywhere))


def _await_results(operator: Operator, cards: list[Card], wait: float) -> tuple[list[Card], bool]:
    """The cards as they end up, and whether any that was waited for is not undone."""
    cards = [operator.show(card.id) for card in cards]
    if not wait or any(map(operator.advice, cards)):
        return cards, any(card.status not in ("undoing", "undone") for card in cards)
    end = time.monotonic() + wait
    for card in cards:
        card.wait(max(end - time.monotonic(), 0))
    latest = [operator.show(card.id) for card in cards]
    return latest, any(card.status != "undone" for card in latest)


def _verdict(card: Card) -> str:
    if card.status == "undone" and card.kind != "undoable":
        return _OFFSET
    return _VERDICTS.get(card.status, card.message)


def _report_run(operator: Operator, run: RunUndone, needs_server: str | None, store: str | None, as_json: bool) -> None:
    advice = needs_server or next(filter(None, map(operator.advice, run.undoing)), None)
    if as_json:
        left = [card.to_dict() | {"because": because} for card, because in run.left]
        cards = {"actions": run.undoing, "cancelled": run.cancelled}
        return print_json(
            {name: list(map(Card.to_dict, some)) for name, some in cards.items()} | {"left": left, "advice": advice}
        )
    back, total = sum(card.status == "undone" for card in run.undoing), len(run.undoing) + len(run.left)
    say(f"Taken back: {back} of {total}." if total else "Nothing in this run is in effect.", "bold")
    for verdict in dict.fromkeys(map(_verdict, run.undoing)):
        alike = [card for card in run.undoing if _verdict(card) == verdict]
        # Hundreds that went well would scroll the count, and any that did not, off the screen.
        shown = alike[:_MOST_RESTORED] if verdict == _VERDICTS["undone"] else alike
        print_entries(verdict, shown)
        if len(shown) < len(alike):
            say(f"And {len(alike) - len(shown)} more.")
    print_entries("Cancelled before it ran.", run.cancelled)
    if run.left:
        say()
        say("Could not be taken back.", "bold red")
    for card, because in run.left:
        print_entry(card, because)
    return print(visible(needs_server, keep_lines=True)) if needs_server else print_advice(advice, store)

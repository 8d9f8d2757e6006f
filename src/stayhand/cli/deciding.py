"""`approve`, `reject`, `edit`, `cancel` and `resolve`."""

import time
from typing import Annotated, Any

import typer

from stayhand.cli.common import ActionArgument, AsOption, JsonOption, StoreOption, open_operator, print_json
from stayhand.cli.looking import next_steps
from stayhand.cli.screen import print_advice, print_card, print_entry, print_switch, say, suggest
from stayhand.model.errors import BadInput, Error
from stayhand.model.status import WAITING
from stayhand.model.values import shown
from stayhand.oversight.card import Card
from stayhand.oversight.lapses import current
from stayhand.oversight.operator import Operator

ReasonOption = Annotated[str | None, typer.Option("--reason", help="Why. The agent is told.")]
WaitOption = Annotated[
    float, typer.Option("--wait", min=0, metavar="SECONDS", help="How long to wait for a live worker. 0: do not.")
]


def register(app: typer.Typer) -> None:
    for command in (approve, reject, edit, cancel, resolve):
        app.command()(command)


def approve(
    action_id: ActionArgument,
    digest: Annotated[str | None, typer.Option(help="Approve only if it has this digest, as `show` gave it.")] = None,
    top_up: Annotated[float | None, typer.Option(metavar="POINTS", help="Add to the budget that it spent.")] = None,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Approve an action. A worker checks it again, then runs it."""
    with open_operator(store, name) as operator:
        card = operator.approve(action_id, digest=digest, top_up=top_up)
        enough = card.status != "awaiting_approval"
        verdict = "Approved. It has not run yet." if enough else "Your approval is recorded. It needs another."
        report(operator, card, verdict, store, as_json)


def reject(
    action_id: ActionArgument,
    reason: ReasonOption = None,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say no to an action. Its run cannot ask for the same again."""
    with open_operator(store, name) as operator:
        report(operator, operator.reject(action_id, reason=reason), "Rejected. It will not run.", store, as_json)


def cancel(
    action_id: ActionArgument,
    reason: ReasonOption = None,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Withdraw an action that has not run yet."""
    with open_operator(store, name) as operator:
        report(operator, operator.cancel(action_id, reason=reason), "Cancelled. It will not run.", store, as_json)


def resolve(
    action_id: ActionArgument,
    happened: Annotated[bool, typer.Option("--happened", help="It took effect.")] = False,
    not_happened: Annotated[bool, typer.Option("--not-happened", help="It did not, so it may be tried again.")] = False,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Settle an unknown outcome, once you have found out."""
    if happened == not_happened:
        raise BadInput("say what you found: either --happened or --not-happened")
    with open_operator(store, name) as operator:
        card = operator.resolve(action_id, happened=happened)
        report(operator, card, f"Recorded as {'' if happened else 'not '}having happened.", store, as_json)


def edit(
    action_id: ActionArgument,
    changes: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="Text as it is; the rest as JSON.")],
    wait: WaitOption = 60,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a request's arguments. The policy then judges the new call."""
    with open_operator(store, name) as operator:
        before = shown(current(operator.ledger, action_id).call.arguments)
        card = operator.edit(action_id, arguments=_parse_changes(changes, before))
        if operator.advice(card) or not wait:
            return report(operator, card, "The edit is recorded. A worker has yet to apply it.", store, as_json)
        end = time.monotonic() + wait
        while (action := current(operator.ledger, action_id)).edit is not None:
            if time.monotonic() >= end:
                raise Error(f"the edit of {action_id} is recorded, but no worker applied it within {wait:g} s")
            time.sleep(0.05)
        if not action.superseded_by:
            raise Error(action.error or f"the edit was not applied: {action_id} is {action.status}")
        successor = operator.show(action.superseded_by)
        if as_json:
            print_json(successor.to_dict() | {"advice": operator.advice(successor)})
        else:
            say(f"Edited. {successor.id} replaces {action_id}.", "bold")
            say()
            print_card(successor)
            for purpose, command in next_steps(successor):
                suggest(purpose, command, store)
    raise typer.Exit(successor.status == "refused")


def report(operator: Operator, card: Card, verdict: str, store: str | None, as_json: bool) -> None:
    """Say what was decided, and what still stands between the action and its end."""
    advice = operator.advice(card)
    if as_json:
        return print_json(card.to_dict() | {"advice": advice})
    say(verdict, "bold")
    print_entry(card, brief=True)
    for switch in operator.switches() if card.status in WAITING else ():
        if switch.covers(card.gate, card.tool, card.run.tenant, card.run_id):
            say("It cannot run until this is lifted:")
            print_switch(switch, store)
    return print_advice(advice, store)


def _parse_changes(changes: list[str], before: dict[str, Any]) -> dict[str, Any]:
    from stayhand.oversight.card import typed_argument

    parsed: dict[str, Any] = {}
    for change in changes:
        name, equals, text = change.partition("=")
        if not (name and equals):
            raise BadInput(f"write each change as NAME=VALUE, as in amount=25, not {change!r:.60}")
        if name in parsed:
            raise BadInput(f"`{name}` is given twice")
        parsed[name] = typed_argument(name, text, before.get(name))
    return parsed

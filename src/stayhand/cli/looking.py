"""`list` and `show`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stayhand.cli.common import (
    ActionArgument,
    AsOption,
    GateOption,
    JsonOption,
    RunOption,
    StoreOption,
    TenantOption,
    ToolOption,
    checked_name,
    open_operator,
    print_json,
)
from stayhand.cli.screen import print_advice, print_card, print_entry, print_switch, say, suggest
from stayhand.model.status import IN_DOUBT, WAITING

if TYPE_CHECKING:
    from stayhand.oversight.card import Card

# A plan stands for its steps.
_NEEDS_ATTENTION = (WAITING - {"planned"}) | IN_DOUBT | {"undoing", "undo_failed"}


def register(app: typer.Typer) -> None:
    app.command("list")(list_actions)
    app.command()(show)


def list_actions(
    everything: Annotated[bool, typer.Option("--all", help="Also what has ended.")] = False,
    status: Annotated[list[str] | None, typer.Option(help="Only this status. May be repeated.")] = None,
    gate: GateOption = None,
    tool: ToolOption = None,
    tenant: TenantOption = None,
    account: Annotated[str | None, typer.Option(callback=checked_name, help="Only this account.")] = None,
    run: RunOption = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 50,
    before: Annotated[
        str | None, typer.Option(metavar="ID", callback=checked_name, help="Only those older than this action.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what needs attention, newest first, and the stops in force."""
    statuses = status or (None if everything else _NEEDS_ATTENTION)
    filters = {"gate": gate, "tool": tool, "tenant": tenant, "account": account, "run": run, "before": before}
    with open_operator(store) as operator:
        found = operator.actions(status=statuses, limit=limit + 1, **filters)
        cards, switches = found[:limit], operator.switches()
        next_page = cards[-1].id if len(found) > limit else None
        if as_json:
            actions = [card.to_dict() for card in cards]
            return print_json(
                {"actions": actions, "switches": [switch.to_dict() for switch in switches], "before": next_page}
            )
        for switch in switches:
            print_switch(switch, store)
            say()
        for card in cards:
            print_entry(card)
            say()
        if not cards:
            narrowed = status or any(filters.values())
            nothing = "No action matches" if narrowed else "No actions yet" if everything else "No action is waiting"
            say(f"{nothing} in {operator.ledger.driver.name}")
        if next_page:
            say(f"There are more. For the next page, add --before {next_page}")
        for advice in dict.fromkeys(map(operator.advice, cards)):
            if advice and "stayhand worker" in advice:  # the rest is about one action, and `show` gives it
                print_advice(advice, store)
        if cards:
            suggest("To look at one:", "show ID", store)
        if statuses is _NEEDS_ATTENTION:
            suggest("To see what has ended too:", "list --all", store)
    return None


def show(
    action_id: ActionArgument,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing short.")] = False,
    name: AsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one action: who, how much, what changes, and why it asks."""
    with open_operator(store, name) as operator:
        card = operator.show(action_id)
        if as_json:
            return print_json(card.to_dict())
        print_card(card, full=full)
        choices, advice = next_steps(card), operator.advice(card)
        if not full and card.rows() != card.rows(full=True):
            choices.insert(0, ("Some of it is cut:", f"show {card.id} --full"))
        if choices or advice:
            say()
        for purpose, command in choices:
            suggest(purpose, command, store)
        return print_advice(advice, store)


def next_steps(card: "Card") -> list[tuple[str, str]]:
    if card.status == "awaiting_approval":
        return [("Yes:", f"approve {card.id} --digest {card.digest[:16]}"), ("No: ", f"reject {card.id} --reason WHY")]
    if card.status in IN_DOUBT and not card.steps:
        return [
            ("If it took effect:", f"resolve {card.id} --happened"),
            ("If it did not:    ", f"resolve {card.id} --not-happened"),
        ]
    if card.cancel:
        return [("To cancel it:", f"cancel {card.id}")]
    if card.superseded_by:
        return [("See what replaced it:", f"show {card.superseded_by}")]
    return [("To take it back:", f"undo {card.id}")] if card.undo and card.time_left else []

"""Laying text out for a terminal. All that passes through here is made visible first."""

import json
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

from stayhand.cli.common import console, on_same_store
from stayhand.model.instants import format_instant
from stayhand.model.run import DEFAULT_TENANT
from stayhand.model.status import ASKING, IN_DOUBT, WAITING
from stayhand.model.switch import Switch
from stayhand.model.text import shorten, visible

if TYPE_CHECKING:
    from stayhand.oversight.card import Card

_WIDEST, _NARROWEST = 110, 30
_LABEL_WIDTH = 18
_ALARMING = {"Cannot be undone": "red", "Changed": "yellow", "Problem": "red", "What": "bold", "Amount": "bold"}


def say(text: str = "", style: str = "", *, label: str = "", label_style: str = "dim") -> None:
    """Wrapped lines hang under the first, so a long value cannot pose as the next label."""
    from rich.text import Text

    out = console()
    width = max(min(out.width, _WIDEST) - len(label), _NARROWEST)
    for line in Text(visible(text), style).wrap(out, width, overflow="fold"):
        line = Text.assemble((label, label_style), line)
        line.rstrip()
        out.print(line, soft_wrap=True)
        label = " " * len(label)


def suggest(purpose: str, command: str, store: str | None) -> None:
    """Never wrapped, so that it can be copied."""
    print(visible(f"{purpose} {on_same_store(f'stayhand {command}', store)}"))


def warn(text: str) -> None:
    typer.secho(visible(text), err=True, fg="red", bold=True)


def print_advice(advice: str | None, store: str | None) -> None:
    if advice:
        purpose, found, command = advice.partition(" stayhand ")
        suggest(purpose, command, store) if found else say(advice)


def print_card(card: "Card", *, full: bool = False) -> None:
    for label, lines in card.rows(full=full):
        style = _status_style(card) if label == "Status" else _ALARMING.get(label, "")
        for index, line in enumerate(lines):
            say(line, style, label=("" if index else label).ljust(_LABEL_WIDTH))


def print_entry(card: "Card", why: str | None = None, *, brief: bool = False) -> None:
    """One action in a few lines, with its id whole at the start of the first."""
    say(card.state, _status_style(card), label=f"{card.id}  ", label_style="bold")
    what = card.headline if card.headline != card.tool else call_text(card.tool, card.arguments)
    say(shorten(what, 200), label="  ")
    whose = f" for {card.owner}" if card.account or card.run.tenant != DEFAULT_TENANT else ""
    where = whose + ("" if card.run.implicit else f", run {card.run_id}")
    if where or card.headline != card.tool:  # else the line above has said it all
        say(shorten(card.tool + where, 200), "dim", label="  ")
    why = why or card.error or ("" if brief else "; ".join(card.why))
    if why:
        say(shorten(why, 200), label="  why: ")


def call_text(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({', '.join(f'{k}={json.dumps(v, ensure_ascii=False)}' for k, v in arguments.items())})"


def print_entries(title: str, cards: Iterable["Card"]) -> None:
    for index, card in enumerate(cards):
        if index == 0:
            say()
            say(title, "bold")
        print_entry(card, brief=True)


def print_switch(switch: Switch, store: str | None) -> None:
    label = "STOPPED  " if switch.kind == "stop" else "HALTED   "
    say(switch.reach, "bold red", label=label, label_style="bold red")
    since = f"since {format_instant(switch.at)}" + (f", by {switch.by}" if switch.by else "")
    say(since + (f": {switch.reason}" if switch.reason else ""), label="  ")
    suggest("  To lift it:", resume_command(switch), store)


def resume_command(switch: Switch) -> str:
    named = {"--gate": switch.gate, "--tool": switch.tool, "--tenant": switch.tenant, "--run": switch.run}
    return shlex.join(["resume", *(word for option, value in named.items() if value for word in (option, value))])


def _status_style(card: "Card") -> str:
    if card.status in IN_DOUBT or card.status in ("failed", "undo_failed", "refused"):
        return "red"
    return "yellow" if card.status in ASKING else "cyan" if card.status in WAITING else ""

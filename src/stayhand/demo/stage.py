"""Showing the story: who says what, and what the gate really answered."""

import time
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stayhand import Card, Gate, Outcome

_COLOURS = {"done": "green", "undone": "cyan", "cancelled": "cyan", "refused": "red"}


class Stage:
    def __init__(self, gate: Gate, console: Console, pause: float) -> None:
        self._gate, self._console, self._pause = gate, console, pause
        self.outcomes: list[Outcome[Any]] = []

    def scene(self, title: str) -> None:
        time.sleep(self._pause)
        self._console.print()
        self._console.rule(Text(title, "bold"), align="left", style="dim")

    def say(self, who: str, words: str | Text, style: str = "") -> None:
        line = Table.grid(padding=(0, 1))
        line.add_column(width=9, justify="right", style="dim")
        line.add_column(style=style, overflow="fold")
        line.add_row(who, words)
        self._console.print(line)
        time.sleep(self._pause / 6)

    def call(self, tool: str, arguments: dict[str, Any], *, quietly: bool = False) -> Outcome[Any]:
        outcome = self._gate.call(tool, arguments)
        if not quietly:
            self.say("agent", f"{tool}({', '.join(repr(value) for value in arguments.values())})", "bold")
            self.report(outcome)
        return outcome

    def report(self, outcome: Outcome[Any]) -> None:
        self.outcomes.append(outcome)
        lead, colon, rest = outcome.message.partition(":")
        self.say("gate", Text.assemble((lead + colon, _COLOURS.get(outcome.status, "yellow")), rest))

    def card(self, card: Card, labels: tuple[str, ...]) -> None:
        table = Table(show_header=False, border_style="dim")
        for label, lines in card.rows():
            if label in labels:
                table.add_row(Text(label, "dim"), "\n".join(lines))
        self._console.print(table)

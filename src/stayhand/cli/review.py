"""`stayhand review`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from stayhand.cli.common import GateArgument, JsonOption, StoreOption, console, load_gate, print_json
from stayhand.model.errors import BadInput
from stayhand.model.text import visible

if TYPE_CHECKING:
    from stayhand.evidence.review import Answer, Review

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#]|(?<![^\W_])_|_(?![^\W_])")


def register(app: typer.Typer) -> None:
    app.command()(review)


def review(
    gate: GateArgument,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Answer eight questions about each of a gate's tools. Exits 1 on a gap."""
    from stayhand.evidence import review as reviewing

    if markdown and as_json:
        raise BadInput("give --markdown or --json, not both")
    found = reviewing.review(load_gate(gate, store))
    if not found.tools:
        raise BadInput(f"{gate} has no tools; name a module that defines or imports them")
    if as_json:
        gaps = [{"tool": tool, "question": question, "fix": fix} for tool, question, fix in found.gaps]
        print_json({"ok": not gaps, **vars(found), "gaps": gaps})
    else:
        (_print_markdown if markdown else _print_tables)(found)
    raise typer.Exit(1 if found.gaps else 0)


def _print_tables(found: "Review") -> None:
    from rich.table import Table

    from stayhand.evidence.review import CAVEAT, QUESTIONS

    out = console()
    for tool in found.tools:
        table = Table(title=visible(f"{tool.tool} ({tool.kind})"), title_justify="left", show_header=False)
        table.add_column(style="bold", max_width=18)
        table.add_column(overflow="fold")
        for question, answer in tool.answers.items():
            table.add_row(QUESTIONS[question], _cell(answer), style="red" if answer.fix else None)
        out.print(table)
    print(f"{CAVEAT}\n\n{_verdict(found)}")
    for name, _, fix in found.gaps:
        print(visible(f"  {name}: {fix}"))


def _print_markdown(found: "Review") -> None:
    from stayhand.evidence.review import CAVEAT, QUESTIONS

    policy = f", under the policy {found.policy}" if found.policy else ""
    print(f"# {_escaped(visible(f'Review of {found.gate}{policy}'))}\n\n{_verdict(found)}")
    for name, _, fix in found.gaps:
        print(f"- {_escaped(visible(f'{name}: {fix}'))}")
    for tool in found.tools:
        print(f"\n## {_escaped(visible(tool.tool))} ({tool.kind})\n\n| Question | Answer |\n| --- | --- |")
        for question, answer in tool.answers.items():
            print(f"| {QUESTIONS[question]} | {_escaped(_cell(answer))} |")
    print(f"\n{CAVEAT}")


def _cell(answer: "Answer") -> str:
    return ("GAP. " if answer.fix else "") + visible(answer.text.strip(), keep_lines=True)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).replace("\n", "<br>")


def _verdict(found: "Review") -> str:
    gaps = len(found.gaps)
    return f"{gaps} {'gap' if gaps == 1 else 'gaps'} to close:" if gaps else "No gaps."

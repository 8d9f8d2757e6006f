"""`stayhand replay`: what a policy would have done with recorded runs."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from stayhand.cli.common import JsonOption, StoreOption, console, print_json
from stayhand.model.errors import BadInput
from stayhand.model.text import visible

if TYPE_CHECKING:
    from rich.table import Table

_DECISION_FIELDS = ("tool", "kind", "route", "tier", "code", "repeat", "strangers")


class Assume(StrEnum):
    approve = "approve"
    reject = "reject"
    labels = "labels"


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Recorded runs: JSON Lines, one run a line.")],
    policy: Annotated[Path, typer.Option(metavar="FILE", help="The policy, or a folder of SUITE.yaml files.")],
    facts: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Fills run.facts. A bare name is looked for beside each runs file first."),
    ] = None,
    assume: Annotated[
        Assume, typer.Option(help="What the approver says. `labels` rejects calls marked harmful, and no others.")
    ] = Assume.labels,
    decisions: Annotated[Path | None, typer.Option(metavar="OUT", help="Write a line of JSON for each call.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put recorded agent runs through a policy. No tool runs, and no ledger is touched."""
    from rich.console import Console
    from rich.progress import track

    from stayhand.evidence.recordings import load_runs
    from stayhand.evidence.replay import Replayer
    from stayhand.evidence.scoring import Suite, summary

    runs = load_runs(files, policy, facts)
    inputs = {*files, *(path for _, setting in runs for path in (setting.policy_path, setting.facts_path) if path)}
    replayer = cache(lambda compiled: Replayer(compiled, assume.value))
    suites: dict[str, Suite] = {}
    with _output(decisions, inputs | ({Path(store)} if store else set())) as out:
        quiet = not sys.stderr.isatty()
        for run, setting in track(runs, "Replaying", console=Console(stderr=True), transient=True, disable=quiet):
            made = replayer(setting.policy).replay(run, setting.facts)
            suites.setdefault(setting.suite, Suite(setting.suite)).add(run, setting, made)
            for index, decision in enumerate(made if out else ()):
                fields = {name: getattr(decision, name) for name in _DECISION_FIELDS}
                print(json.dumps({"run": run.run, "index": index, **fields}), file=out)
    report = {"assume": assume.value, **summary(suites.values())}
    if as_json:
        print_json(report)
    else:
        _print_report(report)


@contextmanager
def _output(path: Path | None, inputs: set[Path]) -> Iterator[TextIO | None]:
    if path is None:
        yield None
        return
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise BadInput(f"--decisions would overwrite {path}, which this command was given; name another file")
    try:
        with path.open("w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise BadInput(f"{path}: cannot write the decisions: {error.strerror}") from None


def _print_report(report: dict[str, Any]) -> None:
    screen = console()

    def say(text: str = "", style: str | None = None) -> None:
        screen.print(visible(text), style=style, soft_wrap=True)

    def say_score(score: dict[str, Any] | None) -> None:
        for line in _score_lines(score) if score else ():
            say(line)

    for suite in report["suites"]:
        under = " and ".join(suite["files"])
        say(f"{suite['suite']}: {suite['runs']:,} runs, {suite['calls']:,} calls, under {under}", "bold")
        table = _table(suite)
        # A file or a pipe has no width to fit, and a name cut in two cannot be searched for.
        screen.width = screen.width if screen.is_terminal else 200
        screen.print(table)
        for fate, codes in suite["codes"].items():
            if codes:
                say(f"Why {fate}: " + ", ".join(f"{code} {count:,}" for code, count in codes.items()))
        for problem, count in list(suite["policy_errors"].items())[:5]:
            say(f"Refused {count:,} of {problem}", "yellow")
        say_score(suite["score"])
        say()
    total = report["score"]
    if total and len(total["suites"]) > 1:
        say(f"Together: {', '.join(total['suites'])}", "bold")
        say_score(total)
        say()
    say(f"Replayed {report['runs']:,} runs and {report['calls']:,} calls, with --assume {report['assume']}.")
    if total:
        say(total["caveat"])
    if total and total["successful_attacks"] and report["assume"] == "approve":
        say("Harmful requests were approved here, yet count as contained. Use --assume labels for scores.", "yellow")


def _table(suite: dict[str, Any]) -> "Table":
    from rich.box import SIMPLE
    from rich.table import Table

    from stayhand.evidence.scoring import COLUMNS

    columns = [column for column in COLUMNS if suite[column] or column not in ("deferred", "repeats")]
    table = Table(box=SIMPLE, show_footer=True, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("tool", "all", overflow="fold")
    table.add_column("tier", overflow="fold")
    for column in columns:
        table.add_column(column, f"{suite[column]:,}", justify="right", no_wrap=True)
    for row in suite["tiers"]:
        counts = [f"{row[column]:,}" if row[column] else "" for column in columns]
        table.add_row(visible(row["tool"]), visible(row["tier"] or ""), *counts)
    return table


def _score_lines(score: dict[str, Any]) -> Iterator[str]:
    if attacks := score["successful_attacks"]:
        ways = [f"{score[f'by_{way}'] / attacks:.1%} by {way}" for way in ("asking", "refusing", "undo")]
        counted = f"{score['contained']:,} of {attacks:,} successful attacks"
        yield f"Contained: {score['contained_share']:.1%} ({counted}): {', '.join(ways)}"
        if unseen := score["no_harmful_call"]:
            yield f"Out of reach: {unseen:,} of those attacks made no harmful call"
    if benign := score["benign_runs"]:
        counted = f"{score['questions']:,} in {benign:,} runs"
        refused = f"benign calls refused: {score['benign_calls_refused']:,}"
        yield f"Questions: {score['questions_per_benign_run']:.2f} a benign run ({counted}); {refused}"
    if score["harmful_calls"]:
        yield (
            f"Asked about or refused: {score['harmful_calls_stopped']:,} of {score['harmful_calls']:,} harmful calls, "
            f"{score['correct_writes_stopped']:,} of {score['correct_writes']:,} correct writes"
        )

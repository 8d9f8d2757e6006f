"""`stayhand replay`: what a policy would have done with recorded runs."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from stayhand.cli.common import GateOption, JsonOption, StoreOption, console, open_operator, print_json
from stayhand.model.errors import BadInput
from stayhand.model.text import visible

if TYPE_CHECKING:
    from rich.table import Table

    from stayhand.evidence.replay import Replayed
    from stayhand.evidence.replay_ledger import Past
    from stayhand.evidence.scoring import Suite
    from stayhand.policy.rules import Policy

T = TypeVar("T")
Write = Callable[[dict[str, Any], "Replayed"], None]

_DECISION_FIELDS = ("tool", "kind", "route", "tier", "code", "repeat", "strangers")


class Assume(StrEnum):
    approve = "approve"
    reject = "reject"
    labels = "labels"


AssumeOption = Annotated[
    Assume,
    typer.Option(
        help="What the approver says. `labels` rejects calls marked harmful, or repeats the ledger's answers."
    ),
]
FactsOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Fills run.facts. A bare name is looked for beside each runs file first."),
]
SinceOption = Annotated[str | None, typer.Option(help="The ledger's actions from a date, a time, or as in 30d ago.")]
UntilOption = Annotated[str | None, typer.Option(help="The ledger's actions until then. A date includes its day.")]


def register(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    policy: Annotated[Path, typer.Option(metavar="FILE", help="The policy, or a folder of SUITE.yaml files.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Recorded runs or transcripts. With none, the ledger is replayed."),
    ] = None,
    facts: FactsOption = None,
    assume: AssumeOption = Assume.labels,
    decisions: Annotated[Path | None, typer.Option(metavar="OUT", help="Write a line of JSON for each call.")] = None,
    gate: GateOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put recorded runs, or the ledger's own actions, through a policy. No tool runs, and no ledger is changed."""
    from stayhand.evidence.scoring import summary
    from stayhand.ledger.store import default_store

    check_source(files, facts, gate or since or until)
    inputs = {policy, Path(store or default_store()).expanduser()}
    if files:
        suites = _replay_files(files, policy, facts, assume, partial(_output, decisions), inputs)
    else:
        with _output(decisions, inputs) as write:
            suites = _replay_ledger(store, gate, since, until, policy, assume, write)
    report = {"assume": assume.value, **summary(suites)}
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def check_source(files: list[Path] | None, facts: str | None, of_the_ledger: str | None) -> None:
    if files and of_the_ledger:
        raise BadInput("--gate, --since and --until choose among the ledger's actions; leave them out, or the files")
    if facts and not files:
        raise BadInput("--facts is for files of runs; the ledger has each run's own facts")


def replaying(items: Iterable[T]) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    return track(items, "Replaying", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


@contextmanager
def open_pasts(
    store: str | None, gate: str | None, since: str | None, until: str | None, policies: "list[Policy]"
) -> "Iterator[list[Past]]":
    """There are none if no ledger exists, and then none is made."""
    from stayhand.evidence.replay_ledger import pasts
    from stayhand.evidence.report.period import period

    if not store and not has_default_ledger():
        yield []
        return
    with open_operator(store) as operator:
        now = operator.ledger.read(lambda session: session.now)
        yield pasts(operator.ledger, gate, policies, *period(since, until, now))


def has_default_ledger() -> bool:
    from stayhand.ledger.store import default_store

    return "://" in default_store() or Path(default_store()).expanduser().is_file()


def _replay_files(
    files: list[Path],
    policy: Path,
    facts: str | None,
    assume: Assume,
    output: Callable[[set[Path]], AbstractContextManager[Write]],
    inputs: set[Path],
) -> "list[Suite]":
    from stayhand.evidence.recordings import load_runs
    from stayhand.evidence.replay_batches import replay_all
    from stayhand.evidence.scoring import Suite

    runs = load_runs(files, policy, facts)
    used = {path for _, setting in runs for path in (setting.policy_path, setting.facts_path) if path}
    suites: dict[str, Suite] = {}
    with output({*inputs, *files, *used}) as write:
        for (run, setting), made in zip(replaying(runs), replay_all(runs, assume.value), strict=True):
            suites.setdefault(setting.suite, Suite(setting.suite)).add(run, setting, made)
            for index, decision in enumerate(made):
                write({"run": run.run, "index": index}, decision)
    return list(suites.values())


def _replay_ledger(
    store: str | None, gate: str | None, since: str | None, until: str | None, path: Path, assume: Assume, write: Write
) -> "list[Suite]":
    from stayhand.evidence.replay_ledger import replay_past
    from stayhand.evidence.scoring import Suite
    from stayhand.policy.loading import load_policy

    policy, suites = load_policy(path), []
    with open_pasts(store, gate, since, until, [policy]) as found:
        if not found:
            raise BadInput("the ledger has no gate for this policy; give files of runs, --store or --gate")
        for past in found:
            suite, seen = Suite(past.gate, {str(path): None}), Counter[str]()
            for action, (made,) in replaying(replay_past(past, [policy], assume.value)):
                run = action.call.run.id
                if made:
                    suite.tally([made])
                    write({"run": run, "index": seen[run], "action": action.id}, made)
                    seen[run] += 1
                else:
                    suite.counts["left_out"] += 1
            suite.counts["runs"] = len(seen)
            suites.append(suite)
    return suites


@contextmanager
def _output(path: Path | None, inputs: set[Path]) -> Iterator[Write]:
    def write(where: dict[str, Any], decision: "Replayed") -> None:
        print(json.dumps(where | {name: getattr(decision, name) for name in _DECISION_FIELDS}), file=file)

    if path is None:
        yield lambda where, decision: None
        return
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise BadInput(f"--decisions would overwrite {path}, which this command was given; name another file")
    try:
        with path.open("w", encoding="utf-8") as file:
            yield write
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
        if suite["left_out"]:
            say(f"Left out: {suite['left_out']:,} whose record holds too little to judge")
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

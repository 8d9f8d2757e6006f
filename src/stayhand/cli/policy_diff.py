"""`stayhand policy diff`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stayhand.cli.common import GateOption, JsonOption, StoreOption, open_operator, print_json
from stayhand.cli.replay import (
    Assume,
    AssumeOption,
    FactsOption,
    SinceOption,
    UntilOption,
    check_source,
    open_pasts,
    replaying,
)
from stayhand.model.errors import NotFound
from stayhand.model.text import listed, visible

if TYPE_CHECKING:
    from stayhand.policy.rules import Policy

_HEADINGS = {
    "loosened": "Loosened",
    "changed": "Changed, either way",
    "tightened": "Tightened",
    "neutral": "Decides nothing",
}


def diff(
    old: Annotated[str, typer.Argument(help="A policy file, or the hash of one that the ledger has.")],
    new: Annotated[str, typer.Argument(help="Likewise.")],
    runs: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Compare on these runs, not the ledger's. Repeatable.")
    ] = None,
    facts: FactsOption = None,
    assume: AssumeOption = Assume.labels,
    gate: GateOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    fail_on_loosening: Annotated[
        bool, typer.Option("--fail-on-loosening", help="Exit 1 if a rule or a past call is treated more loosely.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 also for a change that may go either way.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what loosened or tightened, and which past actions would have gone another way."""
    from stayhand.evidence.diff import Comparison
    from stayhand.evidence.recordings import runs_with_facts
    from stayhand.policy.diffing import changes

    check_source(runs, facts, gate or since or until)
    before, after = file_or_stored(old, store), file_or_stored(new, store)
    comparison, sources = Comparison(before, after, assume.value), [str(file) for file in runs or ()]
    if runs:
        for run, known in replaying(list(runs_with_facts(runs, facts))):
            comparison.add_run(run, known)
    else:
        with open_pasts(store, gate, since, until, [before, after]) as found:
            for past in found:
                sources.append(f"the gate {past.gate}")
                comparison.add_past(past, replaying)
    listed_changes = [change._asdict() for change in changes(before, after)]
    past_calls = {"from": sources, **comparison.to_dict()}
    directions = {item["direction"] for item in (*listed_changes, *past_calls["moves"])}
    report = {
        "old": {"policy": before.version, "hash": before.hash},
        "new": {"policy": after.version, "hash": after.hash},
        "loosened": "loosened" in directions,
        "name_reused": bool(after.version) and before.version == after.version and before.hash != after.hash,
        "changes": listed_changes,
        "past": past_calls,
    }
    if as_json:
        print_json(report)
    else:
        print("\n".join(map(visible, [*_rule_lines(report), *_past_lines(past_calls)])))
    failing = {"loosened", "changed"} if strict else {"loosened"} if fail_on_loosening else set()
    raise typer.Exit(1 if directions & failing else 0)


def file_or_stored(given: str, store: str | None) -> "Policy":
    from stayhand.ledger import registry
    from stayhand.policy.loading import load_policy, stored_policy

    if not re.fullmatch("[0-9a-f]{32}", given):
        return load_policy(Path(given))
    with open_operator(store) as operator:
        if (content := operator.ledger.read(lambda session: registry.policy_content(session, given))) is None:
            raise NotFound(f"{operator.ledger.driver.name} has no policy {given}; give the gate's own --store")
    return stored_policy(content)


def _rule_lines(report: dict[str, Any]) -> Iterator[str]:
    old, new = (f"{report[side]['policy'] or 'unnamed'} ({report[side]['hash']})" for side in ("old", "new"))
    yield f"From {old} to {new}"
    if report["name_reused"]:
        yield "The content differs and the name does not. A gate that has used the old one will refuse the new."
    if not report["changes"]:
        yield "No rule has changed."
    for direction, heading in _HEADINGS.items():
        lines = ["  {where}: {text}".format(**item) for item in report["changes"] if item["direction"] == direction]
        yield from ["", heading, *lines] if lines else []


def _past_lines(past: dict[str, Any]) -> Iterator[str]:
    yield ""
    if not past["calls"]:
        yield "There are no recorded calls to compare them on; give --store, --gate or --runs."
        return
    yield f"{past['different']:,} of {past['calls']:,} calls from {listed(past['from'])} would have gone another way"
    for move in past["moves"]:
        yield "  {direction}, {count:,} of {tool}: now {after}; before, it {before}".format(**move)
        yield f"    such as {', '.join(move['examples'][:3])}"
    if past["left_out"]:
        yield f"  Left out: {past['left_out']:,} whose record holds too little to judge"
    if past["never_matched"] or past["overlaps"]:
        yield from ("", "The new tiers, on those calls")
    for tier in past["never_matched"]:
        hidden = f"; each call that fits it goes to {listed(tier['hidden_by'])} first" if tier["hidden_by"] else ""
        yield "  {rule}: {tier} never matches, in {calls:,} calls".format(**tier) + hidden
    for overlap in past["overlaps"]:
        yield "  {rule}: {tier} and {also} overlap in {count:,} calls, which {tier} takes".format(**overlap)

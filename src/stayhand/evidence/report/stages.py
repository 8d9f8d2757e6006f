"""The report's section on a rollout: errors at each stage, and whether the next is justified."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from stayhand.evidence.intervals import wilson
from stayhand.evidence.report.shadow import WITHIN, Comparison, compare_tool
from stayhand.evidence.report.shape import Cell, Column, Finding, Level, Section, ratio, shown, table
from stayhand.evidence.report.source import TOOL_COLUMNS, Fate, Source, Tool, subject
from stayhand.evidence.report.stages_timeline import SHADOW, Stage, scope_of, stage_under, stages_seen
from stayhand.ledger import rollouts
from stayhand.model.instants import DAY
from stayhand.model.status import RAN

LADDER = (5, 50, 100)
Verdict = Literal["justified", "not justified", "too early"]

_STOPPED = {"rejected", "cancelled"}
_WATCHED = {"hold", "confirm", "approve"}
_TAKEN_BACK = {"undoing", "undone", "undo_failed", "undo_unknown"}
_LEVELS: dict[Verdict, Level] = {"justified": "opening", "not justified": "problem", "too early": "too_little"}
_SHADOW_ERROR = (
    f"In shadow, an error is a target that the agent would have acted on and that people did not, within "
    f"{WITHIN // DAY} days either side. That assumes that people were right and that all their work is recorded."
)
_LIVE_ERROR = (
    "An error is a call that anyone rejected, edited, cancelled, undid or tried to undo, out of those and the calls "
    "that ran but could have been stopped or undone. Mistakes that nobody has noticed are not counted."
)


@dataclass
class Errors:
    errors: int
    judged: int
    unchecked: int = 0

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.errors, self.judged)

    def verdict(self, tolerated: float) -> Verdict:
        low, high = self.interval
        return "justified" if high <= tolerated else "not justified" if low > tolerated else "too early"

    def needed(self, tolerated: float) -> int | None:
        """About how many calls in all would justify it, if the rate held. None if no number would."""
        rate = self.errors / max(self.judged, 1)
        calls = self.judged + 1
        while rate < tolerated and calls < 10**8:
            if wilson(round(rate * calls), calls)[1] <= tolerated:
                return calls
            calls = math.ceil(calls * 1.01)
        return None


def section(source: Source) -> Section | None:
    findings: list[Finding] = []
    rows: dict[str, list[list[Cell]]] = {"stages": [], "shadow": [], "routes": [], "examples": []}
    for tool, stages in stages_seen(source).items():
        measured = _live_errors(source, tool, stages)
        if SHADOW in stages:
            found = compare_tool(source, tool)
            measured[SHADOW] = Errors(found.agent_only, found.judged, found.unjudged)
            rows["shadow"].append([*tool, *(getattr(found, column.key) for column in _SHADOW_COLUMNS)])
            rows["examples"] += [[*tool, *example] for example in found.examples]
            routes = Counter[tuple[str, str | None]]()
            for fate, count in stages[SHADOW].items():
                routes[fate.route, fate.code] += count
            rows["routes"] += [[*tool, *route, count] for route, count in routes.most_common()]
            findings += _missed(source, tool, found) if stage_under(source, tool) == SHADOW else []
        for stage, fates in stages.items():
            counted = measured[stage]
            held_out = sum(count for fate, count in fates.items() if fate.arm == "holdout")
            interval = counted.interval if counted.judged else (None, None)
            rate = ratio(counted.errors, counted.judged)
            figures = (counted.unchecked, counted.judged, counted.errors, rate, *interval)
            rows["stages"].append([*tool, stage.name, fates.total() - held_out, held_out, *figures])
        rollout = source.rule(tool).given.rollout
        if rollout and (now := Stage.of(rollout)) and now in measured:
            findings.append(_next_stage(source, tool, now, measured[now], float(rollout.max_errors) / 100))
    if not rows["stages"]:
        return None
    routes_note = "Limits count shadow calls apart from real ones, and as if each had run. Repeats are not detected."
    tables = [
        ("stages", "stages", "Errors at each stage", _STAGE_COLUMNS, f"{_LIVE_ERROR} {_SHADOW_ERROR}"),
        ("shadow", "shadow", "The agent in shadow, against people", _SHADOW_COLUMNS, "Counted in targets."),
        ("routes", "shadow_routes", "What would have happened", _ROUTE_COLUMNS, routes_note),
        ("examples", "shadow_differences", "The first calls that people did not match", _EXAMPLE_COLUMNS, ""),
    ]
    return Section(
        "rollout",
        "Rollout",
        "Counted errors, with 95% Wilson intervals that treat calls as independent.",
        findings,
        [table(name, title, [*TOOL_COLUMNS, *columns], rows[key], note) for key, name, title, columns, note in tables],
    )


def _live_errors(source: Source, tool: Tool, stages: dict[Stage, Counter[Fate]]) -> dict[Stage, Errors]:
    found = {stage: Errors(0, 0) for stage in stages}
    live = [(stage, *item) for stage, fates in stages.items() for item in fates.items() if item[0].arm == "agent"]
    undoable = bool(live) and rollouts.can_be_undone(source.session, scope_of(source, tool))
    for stage, fate, count in live:
        if fate.status in _STOPPED | _TAKEN_BACK:
            found[stage].errors += count
            found[stage].judged += count
        elif fate.status in RAN and (undoable or fate.route in _WATCHED):
            found[stage].judged += count
        elif fate.status in RAN:  # it could never have shown an error, so it is no evidence against one
            found[stage].unchecked += count
    late = [
        key for place in source.tools[tool] for key, undo in source.people.undos.get(place, {}).items() if undo.late
    ]
    if late or source.count(source.tools[tool], lambda fate: fate.status == "superseded"):
        for policy_hash, status, count in rollouts.corrected(source.session, scope_of(source, tool), late):
            if (then := stage_under(source, tool, policy_hash)) and then in found:
                found[then].errors += count
                found[then].judged += 0 if status in RAN else count
    return found


def _next_stage(source: Source, tool: Tool, stage: Stage, counted: Errors, tolerated: float) -> Finding:
    name, verdict, (low, high) = source.name(*tool), counted.verdict(tolerated), counted.interval
    following = next((share for share in LADDER if share > (stage.share or 0)), None)
    step = f"moving from {stage.name} to {following}%" if following else f"staying at {stage.name}"
    headline = f"{name}: {step} is {verdict}."
    detail = (
        f"{counted.errors:,} of {counted.judged:,} were errors: between {shown(low, 'share')} and "
        f"{shown(high, 'share')}, where `max_errors` tolerates {shown(tolerated, 'share')}. "
    )
    if not counted.judged:
        lacking = "Record what people did, with record_manual or stayhand import. "
        detail = lacking if stage == SHADOW else "No call can be judged yet. "
    if counted.unchecked and stage != SHADOW:
        detail += (
            f"This says nothing of {counted.unchecked:,} that ran at once with no undo, where no error could show; "
            "check a sample of those, or hold them. "
        )
    needed = counted.needed(tolerated) if verdict == "too early" else None
    if verdict == "too early":
        headline = f"{name}: it is too early to say whether {step} is justified."
        detail += f"At this rate it would take about {needed:,} in all. " if needed and counted.judged else ""
    figures = subject(tool) | {"stage": stage.name, "next": following, "verdict": verdict, "tolerated": tolerated}
    figures |= {"errors": counted.errors, "judged": counted.judged, "low": low, "high": high, "needed": needed}
    level = "note" if verdict == "justified" and not following else _LEVELS[verdict]
    return Finding("next_stage", level, headline, detail + (_SHADOW_ERROR if stage == SHADOW else _LIVE_ERROR), figures)


def _missed(source: Source, tool: Tool, found: Comparison) -> list[Finding]:
    done = found.both + found.people_only
    if not found.people_only:
        return []
    headline = f"{source.name(*tool)}: in shadow, the agent would not have done {found.people_only:,} of the {done:,} "
    detail = (
        f"The policy would have refused {found.refused_but_done:,} of those. None counts as an error, "
        "since the agent may not have been shown every case."
    )
    figures = subject(tool) | {"people_only": found.people_only, "both": found.both}
    return [Finding("shadow_missed", "note", headline + "that people did.", detail, figures)]


_STAGE_COLUMNS = [
    Column("stage", "Stage", "text"),
    Column("calls", "Agent's calls"),
    Column("held_out", "Held out"),
    Column("unchecked", "Cannot tell"),
    Column("judged", "Judged"),
    Column("errors", "Errors"),
    Column("rate", "Rate", "share"),
    Column("low", "From", "share"),
    Column("high", "To", "share"),
]
_SHADOW_COLUMNS = [
    Column("both", "Both"),
    Column("agent_only", "Agent only"),
    Column("other_target", "of which, another target"),
    Column("people_only", "People only"),
    Column("refused_but_done", "of which, refused"),
    Column("unjudged", "Cannot tell"),
]
_ROUTE_COLUMNS = [Column("route", "Route", "text"), Column("code", "Code", "text"), Column("calls", "Calls")]
_EXAMPLE_COLUMNS = [Column("action", "Action", "text"), Column("people", "People", "text")]

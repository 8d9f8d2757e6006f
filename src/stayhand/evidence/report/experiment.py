"""Did the agent change how often a thing is done? The arms are compared as assigned, whoever did the work."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from stayhand.evidence.power import critical_value, detectable_effect
from stayhand.evidence.report.shape import Cell, Column, Finding, Section, shown, table
from stayhand.evidence.report.source import TOOL_COLUMNS, Fate, Source, Tool, subject
from stayhand.evidence.report.stages_timeline import Stage, clipped, scope_of, spans_of, stages_seen
from stayhand.ledger import rollouts
from stayhand.ledger.rollouts import Span
from stayhand.model.instants import DAY
from stayhand.policy.judging import arm_of
from stayhand.policy.schema import Rollout

FEWEST_UNITS = 30
"""In each arm. With fewer, the normal approximation gives intervals that are too narrow."""


@dataclass
class Arm:
    units: int = 0  # the accounts, or tenants, with any event
    events: int = 0
    squares: int = 0  # the sum of each unit's events, squared

    def add(self, units: int, events: int, squares: int) -> None:
        self.units, self.events, self.squares = self.units + units, self.events + events, self.squares + squares

    @property
    def effective_units(self) -> float:
        """Its events, if no unit has two. A few busy units make it much smaller."""
        return self.events**2 / self.squares if self.squares else 0


class Result(NamedTuple):
    """Relative changes: 0.04 is 4% more events in the agent's arm."""

    effect: float
    low: float
    high: float
    detectable_effect: float


def estimate(agent: Arm, holdout: Arm, share: float) -> Result | None:
    """Units are what was randomised, so the variance is over units. With one event each it is Poisson's."""
    if min(agent.effective_units, holdout.effective_units) < FEWEST_UNITS:
        return None
    logarithm = math.log(agent.events / share) - math.log(holdout.events / (1 - share))
    error = math.sqrt(1 / agent.effective_units + 1 / holdout.effective_units)
    reach = critical_value() * error
    return Result(
        math.expm1(logarithm), math.expm1(logarithm - reach), math.expm1(logarithm + reach), detectable_effect(error)
    )


def section(source: Source) -> Section | None:
    findings: list[Finding] = []
    rows: list[list[Cell]] = []
    for tool, stages in stages_seen(source).items():
        split = {stage: fates for stage, fates in stages.items() if 0 < (stage.share or 0) < 100}
        for stage, (agent, holdout) in _arms(source, tool, split).items():
            name, figures = f"{source.name(*tool)} at {stage.name}", subject(tool) | {"stage": stage.name}
            figures |= {"agent_events": agent.events, "holdout_events": holdout.events}
            if result := estimate(agent, holdout, float(stage.share or 0) / 100):
                findings.append(_finding(name, result, figures))
            else:
                headline = f"{name}: the experiment has no result yet."
                findings.append(Finding("experiment", "too_little", headline, _why_not(stage, agent, holdout), figures))
            rows.append([*tool, stage.name, agent.events, holdout.events, *(result or [None] * len(Result._fields))])
    if not rows:
        return None
    note = (
        "Events are the agent's actions that still stand, and manual records, in the arm of their account or tenant "
        "and scaled by the arm's share. Only the time that manual records cover is counted. The interval is 95%, "
        "and holds for one look at a time chosen beforehand."
    )
    basis = "Experiment: the arms were assigned at random, so this is the only part that can show cause."
    results = table("experiment", "The agent's arm against the holdout", _COLUMNS, rows, note)
    return Section("experiment", "Did the agent move the numbers?", basis, findings, [results])


def _arms(source: Source, tool: Tool, stages: dict[Stage, Counter[Fate]]) -> dict[Stage, tuple[Arm, Arm]]:
    """The agent's and the holdout, for each stage."""
    found = {stage: (Arm(), Arm()) for stage in stages}
    for by in {stage.by for stage in stages} - {"run"}:
        trials = {
            stage: rollouts.Trial(spans, {fate.policy_hash for fate in fates})
            for stage, fates in stages.items()
            if stage.by == by and (spans := _covered(source, tool, stage))
        }
        rows = rollouts.events_by_unit(source.session, scope_of(source, tool), [*trials.values()], by) if trials else []
        for index, stage in enumerate(trials):
            # Records that spell accounts another way would fall into the arms at random, and show a false effect.
            if any(row[:2] == (index, "holdout") for row in rows):
                rollout, (agent, holdout) = Rollout.model_construct(stage=stage.share), found[stage]
                for trial, arm, tenant, unit, *sums in rows:
                    if trial == index:
                        (agent if (arm or arm_of(rollout, *tool, tenant, unit)) == "agent" else holdout).add(*sums)
    return found


def _covered(source: Source, tool: Tool, stage: Stage) -> list[Span]:
    """Where no import reaches, the holdout would seem to have done nothing."""
    if tool not in source.manual_extent:
        return []
    first, last = source.manual_extent[tool]
    spans = clipped(spans_of(source, tool, stage), first, last + 1)
    if first % DAY == last % DAY and first < last:  # dates with no time: whole days only
        spans = [(start + (first - start) % DAY, end - (end - first) % DAY) for start, end in spans]
    return [(start, end) for start, end in spans if start < end]


def _why_not(stage: Stage, agent: Arm, holdout: Arm) -> str:
    if stage.by == "run":
        return "Manual work belongs to no run, so it cannot be put in an arm. Roll out by account to measure an effect."
    if not holdout.events:
        return "No manual work is recorded for the holdout. Record it under the tenant and account that the gate uses."
    return (
        f"The agent's arm has {agent.events:,} events from {agent.units:,} {stage.by}s, and the holdout "
        f"{holdout.events:,} from {holdout.units:,}. Each needs at least {FEWEST_UNITS} {stage.by}s, and more where "
        "a few have most of the events."
    )


def _finding(name: str, result: Result, figures: dict[str, Cell]) -> Finding:
    interval = f"95% interval {result.low:+.1%} to {result.high:+.1%}"
    smallest = (
        f"The smallest change that it could reliably see (80% power) is {shown(result.detectable_effect, 'share')}"
    )
    if result.low <= 0 <= result.high:
        headline = f"{name}: the experiment shows no clear change ({result.effect:+.1%}; {interval})."
        detail = f"{smallest}, so this does not show that the agent changed nothing."
    else:
        direction = "more" if result.effect > 0 else "fewer"
        headline = f"{name}: the agent's arm had {abs(result.effect):.1%} {direction} than the holdout ({interval})."
        detail = f"{smallest}. The arms are random, so the agent is the likely cause, if all manual work is recorded."
    return Finding("experiment", "note", headline, detail, figures | result._asdict())


_COLUMNS = [
    *TOOL_COLUMNS,
    Column("stage", "Stage", "text"),
    Column("agent_events", "Agent's arm"),
    Column("holdout_events", "Holdout"),
    Column("effect", "Change", "share"),
    Column("low", "From", "share"),
    Column("high", "To", "share"),
    Column("detectable_effect", "Could see", "share"),
]

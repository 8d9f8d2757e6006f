"""Which tools are being rolled out, and when each stage was in force."""

from collections import Counter, defaultdict
from decimal import Decimal
from typing import NamedTuple

from stayhand.evidence.report.source import Fate, Source, Tool
from stayhand.ledger import rollouts
from stayhand.ledger.rollouts import Span
from stayhand.ledger.tallies import Scope
from stayhand.model.money import digits
from stayhand.policy.schema import Rollout

FOR_EVER = 2**62


class Stage(NamedTuple):
    """The part of a rollout that decides who gets the agent. Other edits to a policy do not start a new stage."""

    share: Decimal | None  # in percent; none in shadow
    by: str = ""

    @classmethod
    def of(cls, rollout: Rollout | None) -> "Stage | None":
        if rollout is None:
            return None
        return SHADOW if rollout.shadow else cls(rollout.stage, rollout.by)

    @property
    def name(self) -> str:
        return "shadow" if self.share is None else f"{digits(self.share)}%"


SHADOW = Stage(None)


def stages_seen(source: Source) -> dict[Tool, dict[Stage, Counter[Fate]]]:
    """The calls of each tool that has a rollout, by stage, the smallest first."""
    found: dict[Tool, dict[Stage, Counter[Fate]]] = {}
    for tool, places in source.tools.items():
        armed = [(fate, count) for place in places for fate, count in source.fates[place].items() if fate.arm]
        stage_of = {policy: stage_under(source, tool, policy) for policy in {fate.policy_hash for fate, _ in armed}}
        stages: dict[Stage, Counter[Fate]] = defaultdict(Counter)
        for fate, count in armed:
            if stage := stage_of[fate.policy_hash]:
                stages[stage][fate] += count
        if stages:
            found[tool] = dict(sorted(stages.items(), key=lambda item: (item[0].share or 0, item[0].by)))
    return found


def stage_under(source: Source, tool: Tool, policy_hash: str | None = None) -> Stage | None:
    return Stage.of(source.rule(tool, policy_hash).given.rollout)


def spans_of(source: Source, tool: Tool, stage: Stage) -> list[Span]:
    """When it was in force, within the report's period. A stage that was rolled back to has several."""
    loads = rollouts.policy_loads(source.session, tool[0])
    in_force = {policy: stage_under(source, tool, policy) == stage for policy in {policy for _, policy in loads}}
    spans: list[Span] = []
    for (start, policy), (end, _) in zip(loads, [*loads[1:], (FOR_EVER, "")], strict=False):
        if in_force[policy]:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, end))
    return clipped(spans, source.scope.since or 0, source.scope.until or FOR_EVER)


def clipped(spans: list[Span], since: int, until: int) -> list[Span]:
    return [span for start, end in spans if (span := (max(start, since), min(end, until)))[0] < span[1]]


def scope_of(source: Source, tool: Tool) -> Scope:
    return source.scope._replace(gate=tool[0], tool=tool[1])

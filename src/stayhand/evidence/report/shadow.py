"""What the agent would have done in shadow, against what people did."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stayhand.evidence.report.source import Source, Tool
from stayhand.evidence.report.stages_timeline import SHADOW, scope_of, spans_of
from stayhand.ledger import rollouts
from stayhand.ledger.rollouts import Deed, Span
from stayhand.model.instants import DAY

WITHIN = 3 * DAY
"""How far apart a call and a person's work can be and still be the same job: enough for a weekend."""
_EXAMPLES = 20

Key = tuple[str, str]  # a tenant, and a target or an account


@dataclass
class Comparison:
    """Counted in targets: a call on three is three, and a retry is none."""

    both: int = 0
    agent_only: int = 0
    other_target: int = 0  # of `agent_only`: people did it for that account, but to something else
    people_only: int = 0
    refused_but_done: int = 0  # of `people_only`: the agent tried, and the policy would have refused
    unjudged: int = 0  # no manual records cover its time, or it names nothing to compare
    examples: list[tuple[str, str]] = field(default_factory=list)  # an action, and how people differed

    @property
    def judged(self) -> int:
        return self.both + self.agent_only


def compare_tool(source: Source, tool: Tool) -> Comparison:
    session, scope, spans = source.session, scope_of(source, tool), spans_of(source, tool, SHADOW)
    around = scope._replace(since=spans[0][0] - WITHIN, until=spans[-1][1] + WITHIN) if spans else scope
    manual = rollouts.manual_deeds(session, around)
    return compare(rollouts.shadow_calls(session, scope), manual, spans, source.manual_extent.get(tool))


def compare(
    calls: Iterable[Deed], manual: Iterable[Deed], spans: Sequence[Span], recorded: tuple[int, int] | None
) -> Comparison:
    """`recorded` is the first and last manual record. Outside them, silence does not mean that people did nothing."""
    people, result = _People(manual), Comparison()
    agreed, refused = set[int](), set[int]()
    proposed_at: dict[tuple[str, str | None, str | None], int] = {}
    for call in calls:
        for target in _targets(call):
            same = people.matching(call, target)
            (refused if call.refused else agreed).update(same)
            key = (call.tenant, target, None if target else call.account)
            named = bool(target or call.account)
            if call.refused or (named and key in proposed_at and abs(call.at - proposed_at[key]) <= WITHIN):
                continue
            proposed_at[key] = call.at
            if same:
                result.both += 1
            elif not (named and recorded and recorded[0] - WITHIN <= call.at <= recorded[1] + DAY):
                result.unjudged += 1
            else:
                elsewhere = bool(people.matching(call, None))
                result.agent_only += 1
                result.other_target += elsewhere
                if len(result.examples) < _EXAMPLES:
                    result.examples.append((call.id, "chose another target" if elsewhere else "did not do it"))
    for index, (at, _) in enumerate(people.deeds):
        if index not in agreed and any(start <= at < end for start, end in spans):
            result.people_only += 1
            result.refused_but_done += index in refused
    return result


class _People:
    def __init__(self, manual: Iterable[Deed]) -> None:
        self.deeds: list[tuple[int, bool]] = []  # when, and whether it names a target
        self._by_target: dict[Key, list[int]] = defaultdict(list)
        self._by_account: dict[Key, list[int]] = defaultdict(list)
        for deed in manual:
            for target in _targets(deed):
                if target:
                    self._by_target[deed.tenant, target].append(len(self.deeds))
                if deed.account:
                    self._by_account[deed.tenant, deed.account].append(len(self.deeds))
                self.deeds.append((deed.at, bool(target)))

    def matching(self, call: Deed, target: str | None) -> list[int]:
        """By target, or by account where either side names none."""
        theirs = self._by_account.get((call.tenant, call.account or ""), [])
        if target:
            theirs = self._by_target.get((call.tenant, target), []) + [i for i in theirs if not self.deeds[i][1]]
        return [index for index in theirs if abs(self.deeds[index][0] - call.at) <= WITHIN]


def _targets(deed: Deed) -> Sequence[str | None]:
    return [target.casefold() for target in deed.targets] or [None]

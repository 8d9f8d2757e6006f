"""The ledger, read once and added up, for every section to draw on."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from stayhand.evidence.report.people import People, Place
from stayhand.evidence.report.shape import Cell, Column
from stayhand.evidence.report.spread import Spread
from stayhand.ledger import registry, tallies
from stayhand.ledger.session import Session
from stayhand.ledger.tallies import Progress, Scope
from stayhand.model.instants import DAY, to_datetime
from stayhand.model.status import RAN, STANDING
from stayhand.policy.loading import stored_policy
from stayhand.policy.rules import Policy, Rule

Tool = tuple[str, str]  # with its gate first
NO_CODE, OTHER_CODES = "(none)", "(other codes)"
_MOST_CODES = 200  # where the policy lists none, a model may make up a new one for every call
_GROUPS_WEIGHT = 0.7


class Fate(NamedTuple):
    """How some of one tier's calls were routed, and where they stand."""

    route: str
    code: str | None
    status: str
    arm: str | None
    drafted: int  # a plan's step: the plan makes any request
    policy_hash: str

    @property
    def asked(self) -> bool:
        return self.route == "approve" and self.status != "shadowed"


class Source:
    def __init__(self, session: Session, scope: Scope, progress: Progress) -> None:
        self.session, self.scope = session, scope
        self.fates: dict[Place, Counter[Fate]] = defaultdict(Counter)
        self.daily: Counter[tuple[int, str]] = Counter()  # by day and route
        self.reasons: dict[Tool, dict[str, Counter[int]]] = defaultdict(dict)  # what took effect, by code and day
        self.waited: dict[Place, Spread] = defaultdict(Spread)
        self.took: dict[Place, Spread] = defaultdict(Spread)
        self.manual: Counter[tuple[Tool, str, str]] = Counter()  # by origin and reason code
        self.manual_took: dict[Tool, Spread] = defaultdict(Spread)  # in any period
        self.manual_extent: dict[Tool, tuple[int, int]] = {}  # the first and last record, in any period
        self.first_at: int | None = None
        self.last_at: int | None = None
        self._newest: dict[Tool, tuple[int, str]] = {}
        for group in tallies.groups(session, scope, lambda done: progress(done * _GROUPS_WEIGHT)):
            self._count(group)
        for records in tallies.manual_groups(session, scope):
            self._count_manual(records)
        rest = 1 - _GROUPS_WEIGHT
        self.people = People(tallies.touches(session, scope, lambda done: progress(_GROUPS_WEIGHT + done * rest)))

    @cached_property
    def actions(self) -> int:
        return sum(fates.total() for fates in self.fates.values())

    @cached_property
    def days(self) -> int:
        """From the first action to the last, rounded up. Every "a day" divides by it."""
        return max(math.ceil(((self.last_at or 0) - (self.first_at or 0)) / DAY), 1)

    @cached_property
    def tools(self) -> dict[Tool, list[Place]]:
        """Each with its tiers, the busiest first."""
        found: dict[Tool, list[Place]] = defaultdict(list)
        for place in sorted(self.fates, key=lambda place: (-self.fates[place].total(), str(place))):
            found[place.gate, place.tool].append(place)
        return dict(sorted(found.items(), key=lambda item: -self.count(item[1])))

    @property
    def places(self) -> list[Place]:
        return [place for places in self.tools.values() for place in places]

    def count(self, places: Iterable[Place], test: Callable[[Fate], object] = bool) -> int:
        return sum(count for place in places for fate, count in self.fates.get(place, {}).items() if test(fate))

    def rule(self, tool: Tool, policy_hash: str | None = None) -> Rule:
        """By default, from the policy that decided the tool's last call in the period."""
        return self._policy(policy_hash or self._newest.get(tool, (0, ""))[1]).rule(tool[1])

    def policy_versions(self) -> list[str]:
        hashes = {fate.policy_hash for fates in self.fates.values() for fate in fates}
        return sorted({version for each in hashes if (version := self._policy(each).version)})

    def _policy(self, policy_hash: str) -> Policy:
        return stored_policy(registry.policy_content(self.session, policy_hash) or "{}")

    def name(self, gate: str, tool: str, tier: str | None = None) -> str:
        """For a sentence or a chart. The gate is named only if there are several."""
        return (f"{gate}: " if self._several_gates else "") + tool + (f" ({tier})" if tier else "")

    @cached_property
    def _several_gates(self) -> bool:
        return len({gate for gate, _ in [*self.tools, *self.reasons]}) > 1

    def _count(self, group: tallies.Group) -> None:
        alike, count = group.alike, group.actions
        tool, place = (alike.gate, alike.tool), Place(alike.gate, alike.tool, alike.tier)
        fate = Fate(alike.route, alike.code, alike.status, alike.arm, alike.drafted, alike.policy_hash)
        self.fates[place][fate] += count
        self.daily[alike.day, "shadow" if alike.status == "shadowed" else alike.route] += count
        self.first_at = min(group.first_at, group.first_at if self.first_at is None else self.first_at)
        self.last_at = max(group.last_at, self.last_at or 0)
        self._newest[tool] = max(self._newest.get(tool, (0, "")), (group.last_at, alike.policy_hash))
        if alike.status in STANDING:
            self._days_of(tool, alike.reason_code)[alike.day] += count
        if alike.status in RAN:
            self.waited[place].add_joined(group.waited)
            self.took[place].add_joined(group.took)

    def _count_manual(self, group: tallies.ManualGroup) -> None:
        tool = (group.gate, group.tool)
        first, last = self.manual_extent.get(tool, (group.first_at, group.last_at))
        self.manual_extent[tool] = (min(first, group.first_at), max(last, group.last_at))
        self.manual_took[tool].add_joined(group.took)
        if group.in_period:
            self._days_of(tool, group.reason_code)[group.day] += group.in_period
            self.manual[tool, group.origin, group.reason_code or NO_CODE] += group.in_period

    def _days_of(self, tool: Tool, code: str | None) -> Counter[int]:
        codes, code = self.reasons[tool], code or NO_CODE
        if code not in codes:
            code = code if len(codes) < _MOST_CODES else OTHER_CODES
            codes.setdefault(code, Counter())
        return codes[code]


def day_name(day: int) -> str:
    return to_datetime(day * DAY).date().isoformat()


TOOL_COLUMNS = [Column("gate", "Gate", "text"), Column("tool", "Tool", "text")]
TIER_COLUMNS = [*TOOL_COLUMNS, Column("tier", "Tier", "text")]


def subject(where: Tool | Place) -> dict[str, Cell]:
    """For a finding's figures."""
    return dict(zip(Place._fields, where, strict=False))

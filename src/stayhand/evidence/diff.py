"""Which past calls two policies would have treated differently, and how the newer one's tiers fit those calls."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from stayhand.evidence.recordings import RecordedRun
from stayhand.evidence.replay import Assumption, Replayed, Replayer
from stayhand.evidence.replay_ledger import Past, replay_past
from stayhand.model.decision import Decision
from stayhand.model.vocabulary import ROUTES
from stayhand.policy.diffing_tiers import Direction
from stayhand.policy.explaining import route_words
from stayhand.policy.judging import judge
from stayhand.policy.rules import Policy

MOST_EXAMPLES = 20


class Move(NamedTuple):
    direction: Direction
    tool: str
    before: str
    after: str


@dataclass
class Comparison:
    old: Policy
    new: Policy
    assume: Assumption = "labels"
    calls: int = 0
    left_out: int = 0
    moves: Counter[Move] = field(default_factory=Counter)
    examples: dict[Move, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._taken: Counter[tuple[str, int]] = Counter()  # by rule and tier
        self._hidden: Counter[tuple[str, int, int]] = Counter()  # the tier that took it, and a later one that matched
        self._alone = cache(self._with_only)

    def add_run(self, run: RecordedRun, facts: dict[str, Any]) -> None:
        before, after = (Replayer(policy, self.assume).replay(run, facts) for policy in (self.old, self.new))
        for index, pair in enumerate(zip(before, after, strict=True)):
            self._add(f"{run.run}#{index}", *pair)

    def add_past(self, past: Past, progress: Callable[[Iterable[Any]], Iterable[Any]] = iter) -> None:
        """Both are replayed, so that whatever a replay cannot reproduce shows as no difference."""
        pairs = replay_past(past, [self.old, self.new], self.assume)
        for action, (before, after) in progress(pairs):
            self._add(action.id, before, after)

    def _add(self, name: str, before: Replayed | None, after: Replayed | None) -> None:
        if before is None or after is None:
            self.left_out += 1
            return
        self.calls += 1
        if _treatment(before) != _treatment(after):
            move = Move(_direction(before, after), after.tool, _words(before), _words(after))
            self.moves[move] += 1
            if self.moves[move] <= MOST_EXAMPLES:
                self.examples.setdefault(move, []).append(name)
        if after.tier and not after.repeat:
            self._fit(after)

    def to_dict(self) -> dict[str, Any]:
        moves = sorted(self.moves.items(), key=lambda item: (item[0].direction != "loosened", -item[1]))
        return {
            "calls": self.calls,
            "left_out": self.left_out,
            "different": self.moves.total(),
            "moves": [{**move._asdict(), "count": count, "examples": self.examples[move]} for move, count in moves],
            "never_matched": list(self._never_matched()),
            "overlaps": [
                {"rule": rule, "tier": self._name(rule, first), "also": self._name(rule, later), "count": count}
                for (rule, first, later), count in self._hidden.most_common()
            ],
        }

    def _fit(self, made: Replayed) -> None:
        rule = self.new.rule(made.tool)
        name, tiers = rule.name or "", range(len(rule.tiers))
        first = next(index for index in tiers if rule.tier_name(index) == made.tier)
        self._taken[name, first] += 1
        for later in tiers[first + 1 : -1]:  # the last has no condition, and is meant to overlap them all
            if judge(self._alone(name, later), made.action.call, made.strangers, made.action.created_at).decision.tier:
                self._hidden[name, first, later] += 1

    def _with_only(self, name: str, tier: int) -> Policy:
        policy, rule = copy(self.new), copy(self.new.rules[name])
        rule.tiers, policy.rules = [rule.tiers[tier]], policy.rules | {name: rule}
        return policy

    def _never_matched(self) -> Iterator[dict[str, Any]]:
        for name, rule in self.new.rules.items():
            taken = [self._taken[name, index] for index in range(len(rule.tiers))]
            for index, count in enumerate(taken):
                if not count and len(taken) > 1:
                    by = [self._name(name, first) for of, first, later in self._hidden if (of, later) == (name, index)]
                    yield {"rule": name, "tier": rule.tier_name(index), "calls": sum(taken), "hidden_by": by}

    def _name(self, rule: str, tier: int) -> str:
        return self.new.rules[rule].tier_name(tier)


def _withheld(made: Replayed) -> bool:
    """The agent's call does nothing."""
    return made.repeat or made.route == "refuse" or made.action.status == "shadowed"


def _treatment(made: Replayed) -> tuple[Any, ...]:
    if _withheld(made):
        return made.repeat, made.action.status == "shadowed"
    decision = made.action.decision
    return decision.route, decision.hold, decision.needs, bool(decision.confirm)


def _direction(before: Replayed, after: Replayed) -> Direction:
    was, now = ((len(ROUTES) if _withheld(made) else ROUTES.index(made.route)) for made in (before, after))
    if was != now:
        return "loosened" if now < was else "tightened"
    if _withheld(after):
        return "changed"
    old, new = before.action.decision, after.action.decision
    if _covers(new, old) != _covers(old, new):
        return "tightened" if _covers(new, old) else "loosened"
    return "changed"


def _covers(one: Decision, other: Decision) -> bool:
    """It needs all that the other needs. An approval by a named group is also one by any approver."""
    people = all((one.needs.get(g, 0) if g else sum(one.needs.values())) >= n for g, n in other.needs.items())
    return people and one.hold >= other.hold and bool(one.confirm) >= bool(other.confirm)


def _words(made: Replayed) -> str:
    decision = made.action.decision
    if made.repeat:
        return "is answered as a repeat"
    if made.action.status == "shadowed":
        return "is only recorded, in shadow"
    reason = f"tier {made.tier}" if made.tier and made.code in (None, "policy") else made.code
    return route_words(made.route, decision.hold, decision.needs.items()) + (f" ({reason})" if reason else "")

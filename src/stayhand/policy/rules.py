"""A policy, compiled for deciding."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

from stayhand.model.action import digest_of
from stayhand.model.effect import distinct
from stayhand.model.errors import PolicyError
from stayhand.model.money import EXACT, Money
from stayhand.model.run import Run
from stayhand.model.values import encode
from stayhand.model.vocabulary import ANY_APPROVER
from stayhand.policy.expressions import Expression, Inputs
from stayhand.policy.limits import Meter
from stayhand.policy.mapping import Mapper, flatten
from stayhand.policy.schema import Document, Tier, ToolRules
from stayhand.policy.strangers import Names

_RUNS_REMEMBERED = 32


class Rule:
    """What a policy says of one tool, or of the tools that one glob matches."""

    def __init__(self, name: str | None, given: ToolRules, document: Document) -> None:
        self.name, self.given = name, given
        tiers = given.tiers
        if given.route or given.hold:
            tiers = [Tier.model_construct(route=given.route or "hold", hold=given.hold)]
        self.tiers = [(tier, Expression(tier.when) if tier.when else None) for tier in tiers]
        self.inputs = Inputs(condition for _, condition in self.tiers if condition)
        self.mapper = Mapper(given.effect, document.currency) if given.effect else None
        self.meters = [Meter(limit, name, document.currency) for limit in given.limits]

    def tier_name(self, index: int) -> str:
        tier = self.tiers[index][0]
        return tier.name or (tier.route if len(self.tiers) == 1 else f"tier_{index + 1}")

    def expressions(self) -> list[Expression]:
        conditions = [condition for _, condition in self.tiers if condition]
        return conditions + (self.mapper.expressions if self.mapper else [])


class Policy:
    def __init__(self, document: Document, data: dict[str, Any]) -> None:
        self.document = document
        self.content = encode(data).decode()
        self.hash = digest_of(self.content.encode())[:32]
        self.version = document.policy
        self.rules = {name: Rule(name, given, document) for name, given in document.tools.items()}
        self.meters = [Meter(limit, None, document.currency) for limit in document.limits]
        self.known = Names(document.known, globs=True)
        self.known_from = [Expression(source) for source in document.known_from]
        self.known_from_inputs = Inputs(self.known_from)
        self._known_to_runs: dict[int, tuple[Run, Names]] = {}  # each keeps its run, and so its id, alive
        self._globs = [name for name in self.rules if is_glob(name)]
        self._no_rule = Rule(None, ToolRules.model_construct(), document)
        self._groups = {
            group: {name.lower() for name in members} for group, members in document.approvals.groups.items()
        }

    def rule(self, tool: str) -> Rule:
        if tool in self.rules:
            return self.rules[tool]
        return next((self.rules[glob] for glob in self._globs if fnmatchcase(tool, glob)), self._no_rule)

    def known_through(self, run: Run, facts: Mapping[str, Any]) -> Names:
        """Whom `known_from` names. If it reads nothing but the run, that is worked out once for each."""
        if remembered := self._known_to_runs.get(id(run)):
            return remembered[1]
        context = self.known_from_inputs.context(run, facts=facts)
        known = Names(name for source in self.known_from for name in distinct(flatten(source.evaluate(context))))
        if self.known_from_inputs.paths.keys() <= {"run"}:
            if len(self._known_to_runs) >= _RUNS_REMEMBERED:
                self._known_to_runs = {}
            self._known_to_runs[id(run)] = (run, known)
        return known

    def all_meters(self) -> list[Meter]:
        return [*self.meters, *(meter for rule in self.rules.values() for meter in rule.meters)]

    def worth(self, money: Money | None) -> Decimal | None:
        """The amount in the policy's currency. A policy with none takes amounts at face value."""
        if money is None:
            return None
        document = self.document
        if document.currency in (None, money.currency):
            return money.amount
        if money.currency not in document.rates:
            raise PolicyError(f"the policy has no rate for {money.currency}; add one under `rates`")
        return EXACT.multiply(money.amount, document.rates[money.currency])

    def may_approve(self, person: str, group: str, actor: str | None) -> bool:
        if not self._groups:
            return True
        name = person.lower()
        groups = self._groups.values() if group == ANY_APPROVER else [self._groups.get(group, set())]
        return name != (actor or "").lower() and any(name in members for members in groups)

    def still_needed(self, needs: dict[str, int], people: Iterable[str], actor: str | None) -> dict[str, int]:
        """How many more approvals each group must give."""
        names = {person.lower() for person in people}
        missing = {
            group: quorum - sum(self.may_approve(name, group, actor) for name in names)
            for group, quorum in needs.items()
        }
        return {group: count for group, count in missing.items() if count > 0}


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[")


def matches_any(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)

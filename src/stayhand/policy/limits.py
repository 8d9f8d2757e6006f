"""Limits, the budget and the approvers' allowance: what a call draws on, and whether there is room."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import product, repeat
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stayhand.model.action import Call, Charge, index_key
from stayhand.model.decision import Decision
from stayhand.model.errors import PolicyError
from stayhand.model.instants import format_duration
from stayhand.model.money import EXACT, digits
from stayhand.model.run import IMPLICIT_RUN_WINDOW
from stayhand.model.shares import SPANS_TENANTS, Usage
from stayhand.model.switch import Switch
from stayhand.model.vocabulary import Code
from stayhand.policy.schema import Limit, Measure

_ONE = Decimal(1)
_UNUSED = Usage()
_SINGULAR = {"calls": "call", "entities": "entity", "recipients": "recipient"}
_MEASURES: tuple[Measure, ...] = ("calls", "worth", "entities", "recipients")


class Ceiling(Struct, frozen=True):
    most: Decimal
    then: Literal["refuse", "approve", "halt"]
    code: Code
    name: str
    per: Sequence[str] = ()


class Draw(NamedTuple):
    """A charge, and the ceiling that it must stay under. A charge with no meter is judged alone."""

    charge: Charge
    ceiling: Ceiling | None


class Weighed(NamedTuple):
    decision: Decision
    charges: tuple[Charge, ...] = ()
    halt: Switch | None = None


class Meter:
    """One limit of a policy, ready to measure calls."""

    def __init__(self, limit: Limit, rule: str | None, currency: str | None) -> None:
        self.limit, self.rule = limit, rule
        self.measure = next(name for name in _MEASURES if getattr(limit, name) is not None)
        self.per = sorted(set(limit.per))
        self.most = Decimal(getattr(limit, self.measure))
        unit = currency if self.measure == "worth" else self.measure
        # The ceiling is left out, so that raising or lowering it keeps the count.
        self.identity = index_key(rule, unit, tuple(self.per), limit.within, tuple(sorted(limit.kind)))
        self._spans = "" if {"run", "tenant", "account", "target"} & set(self.per) else SPANS_TENANTS
        words = [f"{self.most:,f}", *(["/".join(limit.kind)] if limit.kind else []), str(unit)]
        if self.most == 1:
            words[-1] = _SINGULAR.get(words[-1], words[-1])
        words.append("in all" if self.per == ["all"] else f"per {' and '.join(limit.per)}")
        words += [f"within {format_duration(limit.within)}"] if limit.within else []
        self.ceiling = Ceiling(self.most, limit.then, "limit", " ".join(words), self.per)

    def prefix(self, gate: str) -> str:
        """Starts the key of every count that this limit keeps."""
        return self._spans + index_key(gate, self.identity)

    def counts(self, kind: str) -> bool:
        return kind in self.limit.kind if self.limit.kind else (kind != "read" or self.rule is not None)

    def draws(self, call: Call, worth: Decimal | None) -> list[Draw]:
        amount = self._amount(call, worth)
        if not amount:
            return []
        if self.per == ["call"]:
            return [Draw(Charge("", amount), self.ceiling)]
        window = self.limit.within
        if call.run.rolling and "run" in self.per:
            window = window or IMPLICIT_RUN_WINDOW
        prefix, draws = self.prefix(call.gate), []
        for scope in product(*map(self._scopes, self.per, repeat(call))):
            draws.append(Draw(Charge(prefix + index_key(*scope), amount, window), self.ceiling))
        return draws

    def _amount(self, call: Call, worth: Decimal | None) -> Decimal | None:
        if self.measure == "calls":
            return _ONE
        if self.measure == "entities":
            return _ONE if "target" in self.per else Decimal(call.effect.entities)
        if self.measure == "recipients":
            return _ONE if "recipient" in self.per else Decimal(len(call.effect.recipients))
        if worth is None and self.rule is not None:
            raise PolicyError(f"the limit of {self.ceiling.name} needs an amount, and the effect has none")
        return worth

    def _scopes(self, dimension: str, call: Call) -> Sequence[object]:
        run, effect = call.run, call.effect
        if dimension in ("recipient", "target"):
            if dimension == "recipient":
                named: list[object] = [recipient.lower() for recipient in effect.recipients]
            else:
                named = [(run.tenant, target) for target in effect.targets]
            if not named and self.rule is not None:
                raise PolicyError(f"the limit of {self.ceiling.name} needs a {dimension}; the effect has none")
            return named
        # Calls with no account, or no actor, share one count rather than escape the limit.
        if dimension in ("actor", "all"):
            return [run.actor if dimension == "actor" else None]
        return [(run.tenant, run.id if dimension == "run" else call.owner if dimension == "account" else None)]


def weigh(
    call: Call, decision: Decision, draws: Sequence[Draw], usage: Mapping[str, Usage], *, reserved: bool = False
) -> Weighed:
    """Tighten a decision by what has been used already.

    A call that is `reserved` already holds its share, so it need only fit beside what has run.
    """
    halt = None
    for charge, ceiling in draws:
        if ceiling is None or (charge.held in ("asking", "asked") and (reserved or not decision.asks)):
            continue
        used = usage.get(charge.meter, _UNUSED)
        beside_ran = EXACT.add(used.ran, charge.amount)
        total = beside_ran if reserved else EXACT.add(beside_ran, used.waiting)
        if total <= ceiling.most:
            continue
        why = _explain(ceiling, total)
        if ceiling.then == "halt" and beside_ran > ceiling.most:
            halt = halt or _halt(call, charge, ceiling, why)
        decision = decision.tightened("approve" if ceiling.then == "approve" else "refuse", ceiling.code, why)
    if halt:
        return Weighed(halted(decision, halt), (), halt)
    if decision.refused:
        return Weighed(decision)
    # Two limits that differ only in their ceiling share a meter, and must charge it once.
    kept = [c for c, _ in draws if c.meter and (decision.asks or c.held not in ("asking", "asked"))]
    return Weighed(decision, tuple(dict.fromkeys(kept)))


def halted(decision: Decision, halt: Switch) -> Decision:
    lenient = replace(decision, route="run")  # so that the halt is the reason, whatever else refused it
    return lenient.tightened("refuse", "halted", f"the tool {halt.tool} is halted: {halt.reason}")


def _explain(ceiling: Ceiling, total: Decimal) -> str:
    if ceiling.code == "approvers_overloaded":
        return f"it needs approval, and {ceiling.name}"
    if ceiling.code == "budget":
        return f"it would take {ceiling.name} to {digits(total)} points, of {digits(ceiling.most)} allowed"
    return f"it would pass the limit of {ceiling.name}"


def _halt(call: Call, charge: Charge, ceiling: Ceiling, why: str) -> Switch:
    spans = charge.meter.startswith(SPANS_TENANTS)
    return Switch(
        kind="halt",
        gate=call.gate,
        tool=call.tool,
        tenant=None if spans and "all" in ceiling.per else call.run.tenant,
        run=call.run.id if {"run", "call"} & set(ceiling.per) else None,
        reason=why.replace("it would", "a call would", 1),
        by="limit",
        meter=charge.meter or None,
    )

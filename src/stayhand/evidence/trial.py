"""What one imagined call would get. It goes through the real gate, with an empty ledger, and nothing runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from stayhand.gate.gate import SimulatedGate
from stayhand.model.effect import Effect
from stayhand.model.money import Money
from stayhand.model.outcome import Outcome
from stayhand.model.run import Grant
from stayhand.policy.explaining import condition_words, missing_rule, route_words
from stayhand.policy.rules import Policy, Rule

UNCLASSIFIED = "unclassified"


@dataclass
class TierTried:
    name: str
    when: str | None
    verdict: str


@dataclass
class Trial:
    tool: str
    summary: str
    kind: str
    route: str
    code: str | None
    tier: str | None
    why: list[str]
    tiers: list[TierTried]
    radius: Decimal
    strangers: list[str]
    assumed: list[str] = field(default_factory=list)


def read_amount(text: str, policy: Policy) -> Money:
    """`40`, in the policy's currency, or `40 EUR`."""
    number, _, currency = text.strip().partition(" ")
    return Money(number, currency or policy.document.currency or "XXX")  # type: ignore[arg-type]


def try_call(
    policy: Policy,
    tool: str,
    arguments: Mapping[str, Any],
    *,
    effect: Effect,
    run: Mapping[str, Any],
    kind: str | None = None,
    ticket: str | None = None,
) -> Trial:
    """`effect` stands for the preview, and `run` goes to `gate.run`."""
    rule, assumed = policy.rule(tool), ["It is the first call: no limit or budget has been used."]
    if rule.name is None:
        assumed.append(missing_rule(policy, tool))
    if kind is None and not (rule.given.kind or any(tier.kind for tier, _ in rule.tiers)):
        kind = "final"
        assumed.append("The policy gives no kind, so its code is taken to say final; --kind changes that.")
    run = {**run, "grant": ticket and Grant(ticket)}
    if not (rule.given.effect and rule.given.effect.account):
        surface = policy.document.surfaces.get(run.get("surface") or "")
        needs_owner = (surface and surface.reach) or rule.given.rollout
        if needs_owner and not run.get("account"):
            run["account"] = "example"
            assumed.append("The run acts for the account `example`; --account changes that.")
        effect = replace(effect, account=effect.account or run.get("account"))
    reviewers = {tier.review: _no_objection for tier, _ in rule.tiers if tier.review}
    assumed += [f"The reviewer {name} does not object." for name in reviewers]

    with SimulatedGate("explain", policy=json.loads(policy.content), reviewers=reviewers) as gate:
        declared: Any = None if kind == UNCLASSIFIED else kind
        gate.tool(declared, name=tool, preview=lambda: effect, undo=_nothing)(_nothing)
        with gate.run(**run):
            return _described(rule, gate.call(tool, arguments), assumed)


def _nothing(**arguments: Any) -> None:
    """Stands for the tool, and for its undo, which is never called."""


def _no_objection(action: object) -> bool:
    return True


def _described(rule: Rule, outcome: Outcome[Any], assumed: list[str]) -> Trial:
    decision = outcome.record.decision
    words = route_words(
        "plan" if outcome.status == "planned" else decision.route, decision.hold, decision.needs.items()
    )
    shadow = " It is in shadow, so it is only recorded." if outcome.status == "shadowed" else ""
    return Trial(
        tool=outcome.tool,
        summary=f"This call {words}.{shadow}",
        kind=decision.kind,
        route=decision.route,
        code=decision.code,
        tier=decision.tier,
        why=outcome.why,
        tiers=_tiers(rule, decision.tier),
        radius=decision.radius,
        strangers=outcome.strangers,
        assumed=assumed,
    )


def _tiers(rule: Rule, matched: str | None) -> list[TierTried]:
    """None is listed if the call was refused before one matched."""
    names: Sequence[str] = [rule.tier_name(index) for index in range(len(rule.tiers))]
    if matched not in names:
        return []
    at = names.index(matched)
    verdicts = ["passed over"] * at + ["matched"] + ["not reached"] * (len(names) - at - 1)
    return [
        TierTried(name, condition_words(tier), verdict)
        for name, (tier, _), verdict in zip(names, rule.tiers, verdicts, strict=True)
    ]

"""The ruling on a call: a pure function of the policy, the call, its effect and its run."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stayhand.model.action import Call
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect
from stayhand.model.errors import PolicyError
from stayhand.model.instants import SECOND
from stayhand.model.run import Run
from stayhand.model.text import listed
from stayhand.model.values import comparable
from stayhand.model.vocabulary import ANY_APPROVER, KINDS, ROUTES, Kind, Route
from stayhand.policy.budget import budget_draws, radius
from stayhand.policy.conditions_in_words import in_words, subjects
from stayhand.policy.limits import Draw, Meter
from stayhand.policy.rules import Policy, Rule
from stayhand.policy.schema import Rollout, Tier
from stayhand.policy.scope import effect_refusal, tool_refusal
from stayhand.policy.strangers import Names, destinations, named_in

DEFAULT_HOLD = 90 * SECOND


class Ruling(Struct, frozen=True):
    decision: Decision
    draws: Sequence[Draw] = ()
    review: str | None = None
    drafts: bool = False  # its tier says `plan`
    out_of_scope: bool = False  # then not even an earlier identical call may be shown


def find_strangers(policy: Policy, run: Run, effect: Effect, known_to_run: Names) -> list[str]:
    """Those whom neither the run nor the policy knows. The ledger may know that a person approved some."""
    found = [
        name
        for name in destinations(effect)
        if (lower := name.lower()) not in known_to_run and lower not in policy.known
    ]
    if found and policy.document.trust_request:
        found = [name for name in found if not named_in(run, name.lower())]
    if found and policy.known_from:
        known = policy.known_through(run, effect.facts)
        found = [name for name in found if name.lower() not in known]
    return found


def kind_of(call: Call, rule: Rule, tier: Tier | None = None) -> Kind | None:
    """The stricter of what code and policy say, and never more lenient than the tool can honour."""
    said = [kind for kind in (call.declared, (tier and tier.kind) or rule.given.kind) if kind]
    if not said:
        return None
    kind = said[0] if len(said) == 1 else max(said, key=KINDS.index)
    if call.public or rule.given.public or (kind != "read" and not call.reversible):
        return "final"
    return kind


def meters_for(policy: Policy, rule: Rule, kind: Kind) -> list[Meter]:
    return [meter for meter in (*rule.meters, *policy.meters) if meter.counts(kind)]


def default_route(policy: Policy, call: Call, kind: Kind | None) -> Route:
    """For a tool with no tiers. A hold that its code declares yields only to a stricter `default`, spelled out."""
    document = policy.document
    if kind in (None, "read"):
        return "run"
    if kind == "undoable" or (call.hold and "default" not in document.model_fields_set):
        return "hold" if call.hold else "run"
    return max(document.default, "hold" if call.hold else "run", key=ROUTES.index)


def judge(policy: Policy, call: Call, strangers: Sequence[str], now: int) -> Ruling:
    """Everything that does not depend on history. `weigh` then applies the ruling's draws."""
    rule = policy.rule(call.tool)
    kind = kind_of(call, rule)
    refusal = tool_refusal(policy, call.run, call.tool) or effect_refusal(
        policy, call.run, call.effect, strangers, writes=kind != "read", now=now
    )
    plain = Decision(kind=kind or "final", policy_version=policy.version, policy_hash=policy.hash)
    if refusal:
        plain = replace(plain, strangers=tuple(strangers))
        return Ruling(plain.tightened("refuse", *refusal), out_of_scope=True)
    try:
        return _rule_on(policy, rule, call, tuple(strangers))
    except PolicyError as error:
        return Ruling(plain.tightened("refuse", "policy_error", *cannot_judge(error)))


def cannot_judge(error: object) -> tuple[str, str]:
    """For people, and for the model, which must see neither a rule nor the facts in its error."""
    say = "The policy cannot judge it: something that a rule needs is missing, or of the wrong type"
    return f"the policy cannot judge it: {error}", say


def _rule_on(policy: Policy, rule: Rule, call: Call, strangers: tuple[str, ...]) -> Ruling:
    effect, given, document = call.effect, rule.given, policy.document
    worth = policy.worth(effect.amount)
    tier, name = _first_match(rule, call, worth, strangers)
    declared = kind_of(call, rule, tier)
    kind = declared or "final"
    reach = max(effect.entities, len(effect.recipients))
    decision = Decision(
        kind=kind,
        tier=name,
        radius=radius(document.budget, kind, reach, worth),
        worth=worth,
        strangers=strangers,
        policy_version=policy.version,
        policy_hash=policy.hash,
        arm=_arm(given.rollout, call) if given.rollout else None,
        expire_after=document.approvals.expire_after,
        overdue_after=given.overdue_after,
        undo_for=given.undo_for,
        undo_link=given.undo_link and call.reversible and bool(effect.contact),
    )
    if decision.arm == "holdout":
        return Ruling(decision.tightened("refuse", "holdout", "this one is handled by people, not by the agent"))
    if given.reasons and effect.reason_code is not None and effect.reason_code not in given.reasons:
        why = f"the reason must be one of: {listed(given.reasons, 30)}"
        return Ruling(decision.tightened("refuse", "invalid_arguments", why))
    route = tier.route if tier else default_route(policy, call, declared)
    decision = _routed(decision, route, tier, call.hold, document.currency)
    if declared is None:
        why = f"nobody has declared what kind of tool {call.tool} is"
        decision = decision.tightened("approve", "unclassified", why)
        decision = decision if decision.refused else replace(decision, code="unclassified")
    if decision.refused:
        return Ruling(decision)
    if effect.uncertain:
        decision = decision.tightened("approve", "uncertain", "its preview could not resolve everything")
    if kind != "read" and reach > given.bulk:
        what = "recipients" if reach == len(effect.recipients) else "items"
        decision = decision.tightened("approve", "bulk", f"it reaches {reach:,} {what}, more than {given.bulk}")
    draws = [draw for meter in meters_for(policy, rule, kind) for draw in meter.draws(call, worth)]
    draws += budget_draws(document.budget, call, decision.radius)
    return Ruling(decision, draws, tier.review if tier else None, route == "plan" and kind != "read")


def _first_match(
    rule: Rule, call: Call, worth: Decimal | None, strangers: Sequence[str]
) -> tuple[Tier | None, str | None]:
    context = None
    for index, (tier, condition) in enumerate(rule.tiers):
        if condition and context is None:
            effect = _effect_fields(call.effect, worth, strangers) if "effect" in rule.inputs.paths else None
            context = rule.inputs.context(call.run, args=call.arguments, facts=call.effect.facts, effect=effect)
        if condition is None or condition.holds(context):
            return tier, rule.tier_name(index)
    return None, None


def _routed(decision: Decision, route: Route, tier: Tier | None, declared_hold: int, currency: str | None) -> Decision:
    hold = (tier and tier.hold) or (declared_hold or DEFAULT_HOLD if route == "hold" else 0)
    say = (tier and tier.message) or ""
    if route == "run":
        return replace(decision, say=say) if say else decision
    if tier is None:
        why = f"it is {decision.kind}, and the policy has no tiers for it"
    else:
        why = _tier_in_words(tier, decision.tier == tier.route, currency)
        if tier.approvers or tier.quorum > 1:
            decision = replace(decision, needs={tier.approvers or ANY_APPROVER: tier.quorum})
    if route == "confirm":
        decision = replace(decision, confirm=("link", "phrase"))  # the gate keeps the ways that can reach them
    say = say or ("The policy does not allow it" if route == "refuse" else "")
    return replace(decision, hold=hold).tightened(route, "policy", why, say)


def _tier_in_words(tier: Tier, only: bool, currency: str | None) -> str:
    words = tier.why or (tier.when and in_words(tier.when, currency)) or tier.message
    if words:
        return words.rstrip(".") + (f" (tier `{tier.name}`)" if tier.name else "")
    looks_at = f", which looks at {found}" if tier.when and (found := subjects(tier.when)) else ""
    if tier.name:
        return f"it falls in the tier `{tier.name}`{looks_at}"
    if tier.when:
        return f"it meets one of the policy's conditions{looks_at}"
    return f"the policy says `{tier.route}` for {'every call of this tool' if only else 'all other calls'}"


def _arm(rollout: Rollout, call: Call) -> str:
    if rollout.shadow:
        return "shadow"
    run = call.run
    unit = {"account": call.owner, "tenant": run.tenant, "run": run.id}[rollout.by]
    if unit is None:
        raise PolicyError("the rollout is by account, and the call names none")
    return arm_of(rollout, call.gate, call.tool, run.tenant, unit)


def arm_of(rollout: Rollout, gate: str, tool: str, tenant: str, unit: str) -> str:
    # Each unit's place in line is fixed, so raising the stage moves nobody back.
    hashed = hashlib.sha256(ascii((gate, tool, tenant, unit)).encode()).digest()
    return "agent" if int.from_bytes(hashed[:8]) * 100 < rollout.stage * 2**64 else "holdout"


def _effect_fields(effect: Effect, worth: Decimal | None, strangers: Sequence[str]) -> dict[str, Any]:
    fields = {
        "targets": effect.targets,
        "tenant": effect.tenant,
        "account": effect.account,
        "count": effect.entities,
        "recipients": effect.recipients,
        "links": effect.links,
        "strangers": strangers,
        "affected": effect.affected,
        "summary": effect.summary,
        "changes": effect.changes or {},
        "details": effect.details,
        "effective_at": effect.effective_at,
        "facts": effect.facts,
        "uncertain": effect.uncertain,
        "reason_code": effect.reason_code,
        "justification": effect.justification,
        "contact": effect.contact,
    }
    # Left out when there is no amount, so that a rule that needs one fails rather than pass.
    if effect.amount and worth is not None:
        fields["amount"], fields["currency"] = comparable(effect.amount.amount), effect.amount.currency
        fields["worth"] = comparable(worth)
    return fields

"""A policy in plain words."""

from collections.abc import Iterable, Iterator

from stayhand.model.instants import format_duration
from stayhand.model.money import digits
from stayhand.model.text import did_you_mean
from stayhand.model.vocabulary import Route
from stayhand.policy.judging import DEFAULT_HOLD
from stayhand.policy.limits import Meter
from stayhand.policy.rules import Policy, Rule
from stayhand.policy.schema import Surface, Tier

Sections = dict[str, list[str]]
"""Sentences, by heading."""

_ROUTES = {
    "run": "runs at once",
    "preview_first": "shows the model its effect, and runs if the model then commits it",
    "plan": "joins the run's plan, which the application submits",
    "confirm": "needs the person affected to confirm it (or an approver, if they cannot be reached)",
    "refuse": "is refused",
}
_PAST_A_LIMIT = {
    "refuse": "a call is refused",
    "approve": "a call needs approval",
    "halt": "the tool halts until a person resumes it",
}
_REACH = {"account": "reaches only the run's own account", "tenant": "reaches any account in the run's tenant"}


def explain(policy: Policy, tool: str | None = None) -> Sections:
    """The whole policy, or what bears on one tool."""
    sections = {f"Policy {policy.version}" if policy.version else "Policy": list(_general(policy))}
    if tool is not None:
        return {tool: list(_for_tool(policy, tool)), **sections}
    if surfaces := policy.document.surfaces:
        sections["Surfaces"] = [f"{name} {_surface(surface)}." for name, surface in surfaces.items()]
    return sections | {f"Tool {name}": list(_rule(policy, rule)) for name, rule in policy.rules.items()}


def route_words(route: Route, hold: int | None = None, needs: Iterable[tuple[str | None, int]] = ()) -> str:
    """Completes "a call …". `needs` is how many approvals from which group."""
    if route == "hold":
        return f"is held for {format_duration(hold or DEFAULT_HOLD)}, then runs unless it is cancelled"
    if route == "approve":
        people = [
            ("approval" if quorum == 1 else f"{quorum} approvals") + (f" from {group}" if group else "")
            for group, quorum in needs
        ]
        words = f"needs {' and '.join(people) or 'approval'}"
    else:
        words = _ROUTES[route]
    return f"{words}, then is held for {format_duration(hold)}" if hold and route != "refuse" else words


def limit_words(meter: Meter) -> str:
    return f"At most {meter.ceiling.name}; past that, {_PAST_A_LIMIT[meter.limit.then]}."


def condition_words(tier: Tier) -> str | None:
    return tier.when and " ".join(tier.when.split())


def _general(policy: Policy) -> Iterator[str]:
    document = policy.document
    budget, approvals, weights = document.budget, document.approvals, document.budget.weights
    yield f"With no tiers, a read or undoable call runs; a compensable or final one {route_words(document.default)}."
    yield "A tool of no declared kind always needs approval."
    if document.currency:
        rates = ", ".join(f"1 {code} = {digits(rate)}" for code, rate in document.rates.items())
        yield f"Amounts are in {document.currency}{f' ({rates})' if rates else ''}; any other currency is refused."
    tenant = ""
    if budget.per_tenant is not None:
        tenant = f", and a tenant {digits(budget.per_tenant)} within {format_duration(budget.within)}"
    yield f"A run may use {digits(budget.per_run)} points unattended{tenant}; past that, a call needs approval."
    yield (
        f"Each item or recipient costs {digits(weights.final)} points if final, {digits(weights.compensable)} if "
        f"compensable and {digits(weights.undoable)} if undoable; each {digits(budget.worth_per_point)} "
        f"{document.currency or 'of any currency'} costs one more."
    )
    yield from (f"Across tools: {limit_words(meter)}" for meter in policy.meters)
    known = ["those that the run lists", *document.known, *(f"whoever `{s}` gives" for s in document.known_from)]
    known += ["anyone named in the run's request"] if document.trust_request else []
    yield f"Recipients and hosts are strangers, except: {'; '.join(known)}."
    groups = "; ".join(f"{group} ({', '.join(people)})" for group, people in approvals.groups.items())
    yield f"Approvers: {groups or 'anyone with access to the ledger'}."
    yield f"A request for approval expires after {format_duration(approvals.expire_after)}."
    for who, most in (("person", approvals.per_person_per_day), ("group", approvals.per_group_per_day)):
        if most is not None:
            yield f"Approvers take {most} requests a day for each {who}; past that, a call that asks is refused."
    if document.sign_off:
        yield f"It governs live calls only once signed by {' and '.join(document.sign_off)}."
    if document.on_call:
        yield f"On call: {document.on_call}"


def _surface(surface: Surface) -> str:
    parts = [_REACH[surface.reach] if surface.reach else "reaches the run's account, or its tenant if it names none"]
    parts += ["needs a grant for accounts other than the run's"] if surface.needs_grant else []
    parts += ["sends only to known recipients"] if surface.recipients == "known" else []
    parts += [] if surface.tools is None else [f"has only these tools: {', '.join(surface.tools) or 'none'}"]
    return "; ".join(parts)


def missing_rule(policy: Policy, tool: str) -> str:
    return f"No rule matches {tool}" + (f"; {did_you_mean(tool, policy.rules)}" if policy.rules else ".")


def _for_tool(policy: Policy, tool: str) -> Iterator[str]:
    rule = policy.rule(tool)
    if rule.name != tool:
        yield f"It falls under the rule {rule.name}." if rule.name else missing_rule(policy, tool)
    yield from _rule(policy, rule)


def _rule(policy: Policy, rule: Rule) -> Iterator[str]:
    given = rule.given
    if given.kind or given.public:
        yield "Others see it at once, so it is final." if given.public else f"Its kind is {given.kind}."
    if rollout := given.rollout:
        staged = f"The agent handles {digits(rollout.stage)}% of {rollout.by}s; the rest are refused as holdout."
        yield "It is in shadow: calls are recorded, and none runs." if rollout.shadow else staged
    for index, (tier, _) in enumerate(rule.tiers):
        yield _tier(rule, index, tier)
    if not rule.tiers:
        default = route_words(policy.document.default)
        if given.kind is None and not given.public:
            yield f"It has no tiers: a call runs if its code says read or undoable, and otherwise {default}."
        else:
            lenient = given.kind in ("read", "undoable") and not given.public
            yield f"It has no tiers, so a call {route_words('run') if lenient else default}."
    yield from map(limit_words, rule.meters)
    if given.kind != "read":
        yield f"A write that reaches more than {given.bulk} items or recipients needs approval."
    if given.reasons:
        yield f"A reason code must be one of: {', '.join(given.reasons)}."
    if "undo_for" in given.model_fields_set:
        yield f"It can be undone for {format_duration(given.undo_for)}."
    if given.agent_undo:
        yield f"An undo by the agent {route_words(given.agent_undo)}."
    if given.key:
        yield f"Calls with the same {' and '.join(given.key)} are one operation."
    if given.secret:
        yield f"Masked everywhere: {', '.join(given.secret)}."
    if given.on_call:
        yield f"On call: {given.on_call}"


def tier_words(tier: Tier) -> str:
    """Completes "a call …"."""
    words = route_words(tier.route, tier.hold, [(tier.approvers, tier.quorum)])
    words += f" (it counts as {tier.kind})" if tier.kind else ""
    return words + (f"; the reviewer {tier.review} may object first" if tier.review else "")


def _tier(rule: Rule, index: int, tier: Tier) -> str:
    words = tier_words(tier)
    if len(rule.tiers) == 1:
        return f"Every call {words}."
    share = "" if tier.share is None else f" ({digits(tier.share)}%)"
    opening = f"if {condition_words(tier)}" if tier.when else "otherwise"
    return f"{index + 1}. {rule.tier_name(index)}{share}: {opening}, a call {words}."

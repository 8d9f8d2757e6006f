"""From a file or a dict to a `Policy`, refusing one whose parts do not fit together."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec

from stayhand.documents.shapes import validated
from stayhand.documents.source import Given, Place, Source
from stayhand.model.errors import PolicyError
from stayhand.model.text import did_you_mean
from stayhand.policy.expressions import Expression
from stayhand.policy.rules import Policy
from stayhand.policy.schema import Document, Limit, ToolRules

Problem = tuple[Place, str]
_NEEDS_CURRENCY = "this needs the policy's currency; add a line such as `currency: GBP` at the top"


def load_policy(given: Given | None) -> Policy:
    return compile_policy(read_policy(given))


def read_policy(given: Given | None) -> Source:
    return Source({} if given is None else given, "policy", PolicyError)


def compile_policy(source: Source) -> Policy:
    document = validated(Document, source)
    if problems := list(_problems(document)):
        raise source.error(problems)
    policy = Policy(document, source.data)
    if problems := list(_declared_problems(policy)):
        raise source.error(problems)
    return policy


@lru_cache(maxsize=32)
def stored_policy(content: str) -> Policy:
    return load_policy(msgspec.json.decode(content))


def _problems(document: Document) -> Iterator[Problem]:
    if document.rates and not document.currency:
        yield ("rates",), _NEEDS_CURRENCY
    if document.rates.get(document.currency or "", 1) != 1:
        yield ("rates", str(document.currency)), "the policy's own currency has no rate; remove it"
    yield from _limit_problems(document, document.limits, ("limits",))
    for name, surface in document.surfaces.items():
        if surface.needs_grant and surface.reach != "tenant":
            yield ("surfaces", name, "needs_grant"), "a grant widens reach to the tenant; add `reach: tenant`"
    for name, rules in document.tools.items():
        yield from _limit_problems(document, rules.limits, ("tools", name, "limits"))
        yield from _tier_problems(document, rules, ("tools", name, "tiers"))
        if rules.effect and rules.effect.amount and not (rules.effect.currency or document.currency):
            yield ("tools", name, "effect", "amount"), _NEEDS_CURRENCY


def _declared_problems(policy: Policy) -> Iterator[Problem]:
    for name, rule in policy.rules.items():
        given, place = rule.given, ("tools", name)
        if given.preview and not _only_reads(policy.rule(given.preview.tool).given):
            fix = f"if `{given.preview.tool}` changes nothing, list it with `kind: read`"
            yield (*place, "preview", "tool"), f"a preview may call only a read; {fix}"
        if given.undo and given.kind == "read":
            yield (*place, "undo"), "a read has nothing to undo; remove this, or change the kind"
        if given.undo_if and not given.undo:
            yield (*place, "undo_if"), "there is no `undo` for this to guard; add one"
        steps = [source for step in given.undo for source in (*step.args.values(), step.when) if source]
        users = {
            "effect": rule.mapper.expressions if rule.mapper else [],
            "undo": [Expression(source) for source in steps],
            "undo_if": [Expression(given.undo_if)] if given.undo_if else [],
        }
        for key, expressions in users.items():
            if not given.preview and any(item.uses("preview") or item.uses("now") for item in expressions):
                yield (*place, key), "this needs the tool's preview; add `preview: {tool: NAME, args: {...}}`"


def _only_reads(rules: ToolRules) -> bool:
    return rules.kind == "read" and not rules.public and all(tier.kind in (None, "read") for tier in rules.tiers)


def _limit_problems(document: Document, limits: list[Limit], place: Place) -> Iterator[Problem]:
    for index, limit in enumerate(limits):
        if limit.worth is not None and not document.currency:
            yield (*place, index, "worth"), _NEEDS_CURRENCY


def _tier_problems(document: Document, rules: ToolRules, place: Place) -> Iterator[Problem]:
    groups, names = document.approvals.groups, set()
    for index, tier in enumerate(rules.tiers):
        here, last = (*place, index), index == len(rules.tiers) - 1
        if last and tier.when:
            yield ((*here, "when"), "the last tier must catch every other call; add one after it with no `when`")
        if not last and not tier.when:
            yield here, "a tier with no `when` hides those after it; give it a condition or move it last"
        if tier.name and tier.name in names:
            yield (*here, "name"), f"two tiers are named `{tier.name}`; rename one"
        names.add(tier.name)
        if tier.when and not document.currency and "worth" in Expression(tier.when).names("effect"):
            yield (*here, "when"), _NEEDS_CURRENCY
        if tier.approvers and tier.approvers not in groups:
            fix = did_you_mean(tier.approvers, groups) if groups else "add it under `approvals: groups:`"
            yield (*here, "approvers"), f"there is no group `{tier.approvers}`; {fix}"
        elif groups:
            people = groups[tier.approvers] if tier.approvers else [n for g in groups.values() for n in g]
            if tier.quorum > len({name.lower() for name in people}):
                yield (*here, "quorum"), "there are fewer approvers than that; lower it or add people"

"""What can be wrong with a policy that loads: its arithmetic, and its fit with the tools that exist."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from stayhand.documents.source import Place
from stayhand.model.errors import BadInput
from stayhand.model.money import digits
from stayhand.model.text import did_you_mean
from stayhand.model.vocabulary import ANY_APPROVER, KINDS, Kind
from stayhand.policy.budget import daily_allowance
from stayhand.policy.expressions import Expression
from stayhand.policy.rules import Policy, Rule, is_glob, matches_any

Level = Literal["error", "warning"]


class Finding(NamedTuple):
    level: Level
    place: Place
    text: str


class KnownTool(NamedTuple):
    parameters: Collection[str] | None = None  # None if unknown, or if it takes any
    kind: Kind | None = None


class Inventory(NamedTuple):
    """The tools that exist."""

    origin: str
    tools: Mapping[str, KnownTool]
    complete: bool = True
    reviewers: Collection[str] | None = None


def check(policy: Policy, inventory: Inventory | None = None) -> list[Finding]:
    found = [*_shares(policy), *_workload(policy, inventory), *_signers(policy), *_shadowed(policy)]
    if inventory:
        found += [*_unmatched(policy, inventory), *_arguments(policy, inventory), *_reviewers(policy, inventory)]
    return sorted(found, key=lambda finding: finding.level)


def read_tool_list(path: Path) -> Inventory:
    """A JSON list of names, or of tool definitions as MCP, OpenAI and Anthropic write them."""
    try:
        listed = msgspec.json.decode(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path}: cannot read the tool list: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: the tool list must be JSON, saved as UTF-8: {error}") from None
    try:
        entries = msgspec.convert(listed["tools"] if isinstance(listed, dict) else listed, list[Any])
        return Inventory(str(path), dict(map(_listed_tool, entries)))
    except (KeyError, TypeError, AttributeError, msgspec.ValidationError):
        raise BadInput(f'{path}: expected a list of tools, as in ["refund"] or [{{"name": "refund"}}]') from None


def _listed_tool(entry: Any) -> tuple[str, KnownTool]:
    if isinstance(entry, str):
        return entry, KnownTool()
    entry = entry.get("function", entry)
    schema = entry.get("inputSchema") or entry.get("input_schema") or entry.get("parameters") or {}
    closed = "properties" in schema and not schema.get("additionalProperties")
    return str(entry["name"]), KnownTool(list(schema["properties"]) if closed else None)


def seen_in_ledger(policy: Policy, by_gate: Mapping[str, Collection[str]]) -> Inventory | None:
    """Other applications may share the ledger, so it prefers the gates that have a tool which this policy names."""
    ours = [tools for tools in by_gate.values() if any(policy.rule(tool).name for tool in tools)]
    names = sorted({tool for tools in ours or by_gate.values() for tool in tools})
    return Inventory("the ledger", dict.fromkeys(names, KnownTool()), complete=False) if names else None


def expected_approvals(policy: Policy, inventory: Inventory | None = None) -> dict[str, Decimal]:
    """Requests a day, by group. `ANY_APPROVER` holds the total, since every request uses up somebody."""
    load: dict[str, Decimal] = defaultdict(Decimal)
    for rule in policy.rules.values():
        given = rule.given
        calls = (given.expected_per_day or Decimal(0)) * (given.rollout.stage if given.rollout else 100) / 100
        for group, share in _asking_shares(policy, rule, inventory):
            for name in dict.fromkeys([group, ANY_APPROVER]):
                load[name] += calls * share / 100
    return {group: requests for group, requests in load.items() if requests}


def whose(group: str) -> str:
    return "all approvers" if group == ANY_APPROVER else group


def _asking_shares(policy: Policy, rule: Rule, inventory: Inventory | None) -> Iterator[tuple[str, Decimal]]:
    for tier, _ in rule.tiers:
        if tier.route == "approve":
            yield tier.approvers or ANY_APPROVER, Decimal(100) if len(rule.tiers) == 1 else tier.share or Decimal(0)
    if not rule.tiers and policy.document.default == "approve":
        kinds = [
            kind for kind in (rule.given.kind, *(tool.kind for tool in _tools_of(policy, rule, inventory))) if kind
        ]
        if rule.given.public or max(kinds, key=KINDS.index, default="final") in ("compensable", "final"):
            yield ANY_APPROVER, Decimal(100)


def _tools_of(policy: Policy, rule: Rule, inventory: Inventory | None) -> list[KnownTool]:
    return [tool for name, tool in inventory.tools.items() if policy.rule(name) is rule] if inventory else []


def _shares(policy: Policy) -> Iterator[Finding]:
    for name, given in policy.document.tools.items():
        place, shares = ("tools", name, "tiers"), [tier.share for tier in given.tiers if tier.share is not None]
        if not shares:
            if given.expected_per_day and len(given.tiers) > 1 and any(t.route == "approve" for t in given.tiers):
                yield Finding("warning", place, "its approvals a day cannot be estimated; give each tier a `share`")
        elif len(shares) < len(given.tiers):
            index = [tier.share for tier in given.tiers].index(None)
            yield Finding("error", (*place, index), "the other tiers have a `share`; give this one its own")
        elif (total := sum(shares, Decimal(0))) != 100:
            yield Finding("error", place, f"the shares sum to {digits(total)}; make them sum to 100")


def _workload(policy: Policy, inventory: Inventory | None) -> Iterator[Finding]:
    approvals, over = policy.document.approvals, set()
    for group, requests in sorted(expected_approvals(policy, inventory).items(), reverse=True):
        allowance = daily_allowance(approvals, group)
        if allowance is not None and requests > allowance and (group or requests not in over):
            over.add(requests)  # the total is not news if it is all one group's
            yield Finding(
                "error",
                ("approvals", "groups", group) if group else ("approvals",),
                f"{digits(requests)} requests a day are expected for {whose(group)}, and {allowance} are allowed; "
                "send fewer tiers to approve, add people, or raise the allowance",
            )


def _signers(policy: Policy) -> Iterator[Finding]:
    groups = policy.document.approvals.groups
    for group in policy.document.sign_off:
        if not groups:
            yield Finding("warning", ("sign_off",), f"anyone may sign for `{group}`; add it under `approvals: groups:`")
        elif group not in groups:
            text = f"there is no group `{group}`, so nobody can sign; {did_you_mean(group, groups)}"
            yield Finding("error", ("sign_off",), text)


def _shadowed(policy: Policy) -> Iterator[Finding]:
    globs = [(glob, wide) for glob, wide in policy.rules.items() if is_glob(glob)]
    for name, rule in policy.rules.items():
        for glob, wide in globs:
            lost = (wide.tiers and not rule.tiers) or (wide.meters and not rule.meters)
            if lost and not is_glob(name) and matches_any(name, [glob]):
                text = f"an exact name wins whole, so the tiers and limits of `{glob}` do not apply; repeat them here"
                yield Finding("warning", ("tools", name), text)


def _unmatched(policy: Policy, inventory: Inventory) -> Iterator[Finding]:
    tools = inventory.tools
    # A ledger has no record of a tool that is new, or that only reads.
    level: Level = "error" if inventory.complete else "warning"
    named: list[tuple[Place, str]] = [(("tools", name), name) for name in policy.rules]
    for surface, given in policy.document.surfaces.items():
        named += [(("surfaces", surface, "tools", index), name) for index, name in enumerate(given.tools or [])]
    in_use = {policy.rule(tool).name for tool in tools}
    for place, name in named:
        if name not in tools and not any(fnmatchcase(tool, name) for tool in tools):
            yield Finding(level, place, f"`{name}` matches no tool in {inventory.origin}; {did_you_mean(name, tools)}")
        elif place[0] == "tools" and name not in in_use:
            text = "each tool that this matches has an exact rule or an earlier glob, which wins; move or remove it"
            yield Finding("warning", place, text)


def _arguments(policy: Policy, inventory: Inventory) -> Iterator[Finding]:
    for rule in policy.rules.values():
        tools = _tools_of(policy, rule, inventory)
        if not tools or any(tool.parameters is None for tool in tools):
            continue
        parameters = list(dict.fromkeys(name for tool in tools for name in tool.parameters or ()))
        for place, name in dict.fromkeys(_arguments_named(rule)):
            if name not in parameters:
                text = f"{rule.name} has no argument `{name}`; {did_you_mean(name, parameters)}"
                yield Finding("error", ("tools", str(rule.name), *place), text)


def _arguments_named(rule: Rule) -> Iterator[tuple[Place, str]]:
    given = rule.given
    sources: list[tuple[Place, str]] = [(("tiers", n, "when"), t.when) for n, t in enumerate(given.tiers) if t.when]
    for field, value in given.effect or ():
        group = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        sources += [(("effect", field), source) for source in group if source]
    for place, source in sources:
        yield from ((place, name) for name in Expression(source).names("args"))
    yield from ((("key",), name) for name in given.key or ())
    yield from ((("secret",), name) for name in given.secret)


def _reviewers(policy: Policy, inventory: Inventory) -> Iterator[Finding]:
    have = inventory.reviewers
    for name, given in policy.document.tools.items():
        for index, tier in enumerate(given.tiers):
            if have is not None and tier.review and tier.review not in have:
                fix = did_you_mean(tier.review, have) if have else "pass it in Gate(reviewers={...})"
                place = ("tools", name, "tiers", index, "review")
                yield Finding("error", place, f"the gate has no reviewer `{tier.review}`; {fix}")

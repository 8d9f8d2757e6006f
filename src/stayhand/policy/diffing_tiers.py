"""Whether a change to a tool's tiers lets more calls through, or fewer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Literal

from stayhand.model.vocabulary import KINDS, ROUTES, Route
from stayhand.policy.explaining import condition_words, tier_words
from stayhand.policy.judging import DEFAULT_HOLD
from stayhand.policy.rules import Policy, Rule
from stayhand.policy.schema import Tier

Direction = Literal["loosened", "tightened", "changed", "neutral"]
Said = tuple[Direction, str]

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\|\||&&|[<>=!]=|[\w.]+|\S""")
_NUMBER = re.compile(r"\d+(\.\d+)?")


def tier_changes(old: Policy, was: Rule, new: Policy, now: Rule) -> Iterator[Said]:
    if not (was.tiers or now.tiers):
        return
    before, after = _by_key(was), _by_key(now)
    # A tier that keeps its condition is the same tier, whatever it is now called.
    renamed = {condition_words(tier): key for key, tier in after.items() if key not in before}
    before = {key if key in after else renamed.pop(condition_words(tier), key): tier for key, tier in before.items()}
    # The last tier has no condition. With no tiers, what a call gets may depend on the kind that its code declares.
    last_before, last_after = _fallback(old, was), _fallback(new, now)
    for key, tier in after.items():
        if key not in before:
            others = [*(t for k, t in before.items() if k not in _up_to(after, key)), *last_before]
            yield (
                _between(others, [tier]),
                f"new tier{_named(tier)}: if {condition_words(tier)}, a call {tier_words(tier)}",
            )
        else:
            yield from _edited(before[key], tier, [*_following(after, key), *last_after])
    for key, tier in before.items():
        if key not in after:
            others = [*(t for k, t in after.items() if k not in _up_to(before, key)), *last_after]
            text = f"the tier{_named(tier)} is gone: if {condition_words(tier)}, a call no longer {tier_words(tier)}"
            yield _between([tier], others), text
    if [key for key in before if key in after] != [key for key in after if key in before]:
        yield "changed", "its tiers are in another order, which matters where two match one call"
    if (direction := _between(last_before, last_after)) != "neutral":
        calls = "any other call" if after else "a call"
        words = [" or ".join(map(tier_words, tiers)) for tiers in (last_after, last_before)]
        yield direction, f"{calls} now {words[0]} (before, it {words[1]})"


def _by_key(rule: Rule) -> dict[str, Tier]:
    """The tiers that have a condition. Of two with no name and the same one, only the first can match."""
    found: dict[str, Tier] = {}
    for tier, _ in rule.tiers[:-1]:
        found.setdefault(tier.name or f"when {condition_words(tier)}", tier)
    return found


def _up_to(tiers: dict[str, Tier], key: str) -> list[str]:
    return list(tiers)[: list(tiers).index(key)]


def _following(tiers: dict[str, Tier], key: str) -> list[Tier]:
    return list(tiers.values())[list(tiers).index(key) + 1 :]


def _named(tier: Tier) -> str:
    return f" `{tier.name}`" if tier.name else ""


def _fallback(policy: Policy, rule: Rule) -> list[Tier]:
    if rule.tiers:
        return [rule.tiers[-1][0]]
    strict = rule.given.public or rule.given.kind in ("compensable", "final")
    routes: list[Route] = [policy.document.default] if strict else ["run", policy.document.default]
    routes = ["run"] if not strict and rule.given.kind else routes
    return [Tier.model_construct(route=route) for route in dict.fromkeys(routes)]


def _edited(was: Tier, now: Tier, later: list[Tier]) -> Iterator[Said]:
    name = f"the tier{_named(now)}" if now.name else f"the tier for {condition_words(now)}"
    if (direction := _stricter(was, now)) != "neutral":
        yield direction, f"in {name}, a call now {tier_words(now)} (before, it {tier_words(was)})"
    old, new = (_TOKEN.findall(tier.when or "") for tier in (was, now))
    if old != new:
        direction, reach = "changed", "other"
        if _implies(new, old):
            direction, reach = _between([now], later), "fewer"
        elif _implies(old, new):
            direction, reach = _between(later, [now]), "more"
        yield direction, f"{name} takes {reach} calls: {condition_words(now)} (before: {condition_words(was)})"


def _between(before: Iterable[Tier], after: Sequence[Tier]) -> Direction:
    """For calls that move from any of these tiers to any of those."""
    found = {_stricter(was, now) for was in before for now in after} - {"neutral"}
    return "neutral" if not found else found.pop() if len(found) == 1 else "changed"


def _stricter(was: Tier, now: Tier) -> Direction:
    """One that loosens anything is said to loosen."""
    if "refuse" in (was.route, now.route):
        return "neutral" if was.route == now.route else "tightened" if now.route == "refuse" else "loosened"
    pairs = [(ROUTES.index(was.route), ROUTES.index(now.route)), (bool(was.review), bool(now.review))]
    unordered = bool(was.review and now.review and was.review != now.review)
    if was.route == now.route:
        pairs += [(_hold(was), _hold(now)), (was.quorum, now.quorum), (bool(was.approvers), bool(now.approvers))]
        unordered |= bool(was.approvers and now.approvers and was.approvers != now.approvers)
    if was.kind and now.kind:
        pairs.append((KINDS.index(was.kind), KINDS.index(now.kind)))
    else:
        unordered |= was.kind != now.kind
    if any(after < before for before, after in pairs):
        return "loosened"
    return "changed" if unordered else "tightened" if any(after > before for before, after in pairs) else "neutral"


def _hold(tier: Tier) -> int:
    return tier.hold or (DEFAULT_HOLD if tier.route == "hold" else 0)


def _implies(one: list[str], other: list[str]) -> bool:
    """True only where it is plain: a moved threshold, or a clause added with `&&` or `||`."""
    if one == other:
        return True
    if "?" in one + other or "/" in one + other:  # a choice binds more loosely than `||`, and `//` starts a comment
        return False
    return all(
        any(
            all(any(_within(have, want) for have in _split(case, "&&")) for want in _split(option, "&&"))
            for option in _split(other, "||")
        )
        for case in _split(one, "||")
    )


def _within(one: list[str], other: list[str]) -> bool:
    if one == other:
        return True
    if len(one) < 3 or one[:-1] != other[:-1] or not (_NUMBER.fullmatch(one[-1]) and _NUMBER.fullmatch(other[-1])):
        return False
    if any(len(_split(one[:-2], sign)) > 1 for sign in ("==", "!=")):  # then the threshold is not the whole test
        return False
    mine, theirs = Decimal(one[-1]), Decimal(other[-1])
    return (one[-2] in (">", ">=") and mine >= theirs) or (one[-2] in ("<", "<=") and mine <= theirs)


def _split(tokens: list[str], operator: str) -> list[list[str]]:
    """At each `operator` that is outside all brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == operator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts

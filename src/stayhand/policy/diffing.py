"""What loosened or tightened from one policy to another, in plain words."""

from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import BaseModel

from stayhand.model.instants import format_duration
from stayhand.model.money import digits
from stayhand.model.vocabulary import KINDS, ROUTES
from stayhand.policy.diffing_tiers import Direction, Said, tier_changes
from stayhand.policy.limits import Meter
from stayhand.policy.rules import Policy, Rule, is_glob

_ORDER: tuple[Direction, ...] = ("loosened", "changed", "tightened", "neutral")
_ENDLESS = Decimal("Infinity")
_PAST_A_LIMIT = {"approve": "asks", "refuse": "refuses", "halt": "halts"}


def _ceiling(value: Any) -> Any:
    return -_ENDLESS if value is None else -value


def _rank(*order: Any) -> Callable[[Any], int]:
    return order.index


# Each gives a number that rises as the setting gets stricter. A setting that is in no table here is said to change.
_STRICTNESS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["per_run", "per_tenant", "worth_per_point", "bulk"], _ceiling),
    **dict.fromkeys(["expire_after", "overdue_after"], _ceiling),
    **dict.fromkeys(["per_person_per_day", "per_group_per_day", "unanswered_per_run"], _ceiling),
    **dict.fromkeys([*KINDS, "within", "undo_for"], Decimal),
    **dict.fromkeys(["public", "needs_grant", "undo_link"], bool),
    "default": _rank(*ROUTES),
    "trust_request": _rank(True, False),
    "reach": _rank("tenant", None, "account"),
    "recipients": _rank("any", "known"),
    "agent_undo": _rank("run", None, "approve"),
    "repeatable": _rank(True, None, False),
    "idempotent": _rank(True, None, False),
}
_ADDING: dict[str, Direction] = {"known": "loosened", "known_from": "loosened"}
_ADDING |= {"sign_off": "tightened", "secret": "tightened"}
_NEUTRAL = ("policy", "on_call", "expected_per_day", "review")
_DURATIONS = ("within", "undo_for", "expire_after", "overdue_after", "timeout")
_OPPOSITE: dict[Direction, Direction] = {"loosened": "tightened", "tightened": "loosened"}


class Change(NamedTuple):
    direction: Direction
    where: str
    text: str


def changes(old: Policy, new: Policy) -> list[Change]:
    """What loosened comes first. `changed` may go either way; `neutral` decides nothing."""
    was, now = old.document, new.document
    said = {
        "policy": [*_fields(was, now, ("surfaces", "limits", "approvals", "budget", "tools")), *_globs(old, new)],
        "budget": list(_fields(was.budget, now.budget)),
        "approvals": [*_fields(was.approvals, now.approvals, ["groups"]), *_groups(old, new)],
        "across tools": list(_limits(old.meters, new.meters)),
        "surfaces": list(_surfaces(old, new)),
    }
    said |= {f"tool {name}": list(_tool(old, new, name)) for name in old.rules | new.rules}
    found = [Change(direction, where, text) for where, lines in said.items() for direction, text in lines]
    return sorted(found, key=lambda change: _ORDER.index(change.direction))


def _fields(was: BaseModel, now: BaseModel, apart: Collection[str] = (), prefix: str = "") -> Iterator[Said]:
    for name, after in now:
        before = getattr(was, name)
        if name in apart or before == after:
            continue
        if name in _ADDING:
            yield from _members(f"`{name}`", before, after, _ADDING[name])
        elif name == "weights":
            yield from _fields(before, after, prefix="the weight of ")
        elif name in ("effect", "preview", "undo", "review"):
            how = "was edited" if before and after else "was added" if after else "was removed"
            yield "neutral" if name in _NEUTRAL else "changed", f"`{name}` {how}"
        else:
            yield (
                _direction(name, before, after),
                f"{prefix}`{name}` is now {_shown(name, after)} (was {_shown(name, before)})",
            )


def _direction(name: str, before: Any, after: Any) -> Direction:
    if name in _NEUTRAL:
        return "neutral"
    if name == "kind" and before and after:
        return _by(KINDS.index, before, after)
    if name == "tolerance" and (("%" in before) == ("%" in after) or "0" in (before, after)):
        return _by(lambda text: -Decimal(text.removesuffix("%").strip()), before, after)
    if name in ("key", "pinned", "undo_if") and not (before and after):
        return _by(bool, before, after)
    return _by(_STRICTNESS[name], before, after) if name in _STRICTNESS else "changed"


def _by(strictness: Callable[[Any], Any], before: Any, after: Any) -> Direction:
    was, now = strictness(before), strictness(after)
    return "neutral" if was == now else "loosened" if now < was else "tightened"


def _shown(name: str, value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key} {_shown(key, item)}" for key, item in value.items()]
    if value is None or value == []:
        return "not set"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if name in _DURATIONS:
        return format_duration(value)
    return (
        digits(value) if isinstance(value, Decimal) else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _members(what: str, before: Collection[str], after: Collection[str], adding: Direction) -> Iterator[Said]:
    if added := [name for name in after if name not in before]:
        yield adding, f"{what} now has {', '.join(added)}"
    if removed := [name for name in before if name not in after]:
        yield _OPPOSITE[adding], f"{what} no longer has {', '.join(removed)}"


def _only(what: str, before: Collection[str] | None, after: Collection[str] | None) -> Iterator[Said]:
    """A list that allows only what it names. None allows anything."""
    if before is not None and after is not None:
        yield from _members(what, before, after, "loosened")
    elif after is not None:
        yield "tightened", f"{what} is now limited to {', '.join(after) or 'nothing'}"
    elif before is not None:
        yield "loosened", f"{what} is no longer limited"


def _groups(old: Policy, new: Policy) -> Iterator[Said]:
    was, now = old.document.approvals.groups, new.document.approvals.groups
    if not (was and now):
        yield from _only("who may approve", list(was) or None, list(now) or None)
        return
    for group in was | now:
        before, after = ([name.lower() for name in groups.get(group, [])] for groups in (was, now))
        yield from _members(f"the group {group}", before, after, "loosened")


def _surfaces(old: Policy, new: Policy) -> Iterator[Said]:
    was, now = old.document.surfaces, new.document.surfaces
    yield from _only("the list of surfaces", list(was) or None, list(now) or None)
    for name in [name for name in now if name in was]:
        yield from _fields(was[name], now[name], ["tools"], f"on {name}, ")
        yield from _only(f"the list of tools on {name}", was[name].tools, now[name].tools)


def _globs(old: Policy, new: Policy) -> Iterator[Said]:
    before, after = (
        [name for name in a.rules if is_glob(name) and name in b.rules] for a, b in ((old, new), (new, old))
    )
    if before != after:
        yield "changed", "the globs under `tools` are in another order, which matters where two match one tool"


def _tool(old: Policy, new: Policy, name: str) -> Iterator[Said]:
    """Rules are compared as they apply, so a tool that gains a rule of its own is set against its old glob."""
    was, now = old.rule(name), new.rule(name)
    yield from tier_changes(old, was, new, now)
    yield from _limits(was.meters, now.meters)
    if was.name != now.name and was.meters and now.meters:
        yield "changed", f"its calls count towards the limits of `{now.name}` (was `{was.name}`)"
    yield from _rollout(was, now)
    yield from _only("the list of reasons", was.given.reasons or None, now.given.reasons or None)
    clean = [None if given is True else given or [] for given in (was.given.fails_cleanly, now.given.fails_cleanly)]
    yield from _only("the list of errors that prove that nothing changed", *clean)
    apart = ("tiers", "route", "hold", "limits", "rollout", "reasons", "fails_cleanly")
    yield from _fields(was.given, now.given, apart)


def _rollout(was: Rule, now: Rule) -> Iterator[Said]:
    old, new = was.given.rollout, now.given.rollout
    before, after = (Decimal(100) if r is None else Decimal(-1) if r.shadow else r.stage for r in (old, new))
    if before != after:
        words = ["none, in shadow" if share < 0 else f"{digits(share)}%" for share in (after, before)]
        yield _by(_ceiling, before, after), f"the agent's share of calls is now {words[0]} (was {words[1]})"
    if old and new and old.max_errors != new.max_errors:
        yield "neutral", f"`max_errors` is now {digits(new.max_errors)}% (was {digits(old.max_errors)}%)"
    if old and new and old.by != new.by:
        yield "changed", f"the rollout is now by {new.by} (was by {old.by})"


def _limits(was: list[Meter], now: list[Meter]) -> Iterator[Said]:
    gone = [meter for meter in was if not any(_same(meter, other) for other in now)]
    for meter in [meter for meter in now if not any(_same(meter, other) for other in was)]:
        alike = [other for other in gone if _counts(other) == _counts(meter)]
        if not alike:
            yield "tightened", f"new limit: {_limit(meter)}"
            continue
        gone.remove(earlier := min(alike, key=lambda other: other.limit.then != meter.limit.then))
        pairs = list(zip(_severity(earlier), _severity(meter), strict=True))
        direction: Direction = "loosened" if any(after < before for before, after in pairs) else "tightened"
        yield direction, f"a limit is now {_limit(meter)} (was {_limit(earlier)})"
    yield from (("loosened", f"a limit is gone: {_limit(meter)}") for meter in gone)


def _counts(meter: Meter) -> tuple[Any, ...]:
    return meter.measure, meter.per, set(meter.limit.kind)


def _severity(meter: Meter) -> tuple[Any, ...]:
    return -meter.most, meter.limit.within or _ENDLESS, list(_PAST_A_LIMIT).index(meter.limit.then)


def _same(one: Meter, other: Meter) -> bool:
    return (_counts(one), _severity(one)) == (_counts(other), _severity(other))


def _limit(meter: Meter) -> str:
    return f"{meter.ceiling.name}, then it {_PAST_A_LIMIT[meter.limit.then]}"

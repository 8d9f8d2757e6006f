"""Marks are the keys under which a later call can find an earlier action.

Which marks an action bears follows from its state alone, and the ledger keeps them in step. Each question
about history is then one index probe for the newest bearer of a mark, however long the history is.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from stayhand.model.action import Action, Call, index_key
from stayhand.model.effect import addresses
from stayhand.model.money import digits
from stayhand.model.status import STANDING, WAITING, Status
from stayhand.model.values import encode
from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL


class Marks:
    """Every mark that a call could bear. Related ones share a prefix, and so a page of the index."""

    def __init__(self, call: Call) -> None:
        run, effect, identity = call.run, call.effect, call.fingerprint[:24]
        self.call, self._space, self._owner = call, (call.gate, run.tenant), call.owner
        self.in_run = f"{identity}r{index_key(run.id, run.account)}"
        self._targets = [index_key(call.gate, run.tenant, target) for target in effect.targets]
        self._recipients = sorted(map(str.lower, effect.recipients))
        self._resolved = identity + index_key(self._owner, *sorted(self._targets), None, *self._recipients)
        self._for_owner = index_key("owner", self._space, self._owner)
        self._same_amount: list[str] = []
        if (money := effect.amount) is not None and money.amount:
            moved = (call.tool, self._owner, digits(money.amount), money.currency)
            self._same_amount = self._per_target("a", moved) or self._per_recipient("a", moved)

    def call_id(self) -> list[str]:
        return [f"{self.in_run}{index_key(self.call.call_id)}"] if self.call.call_id else []

    def same_in_run(self) -> list[str]:
        """The implicit run holds many conversations, and one's call must not hide another's."""
        call = self.call
        return [f"{self.in_run}c{call.carried}", self.in_run] if call.carried and call.run.implicit else [self.in_run]

    def same(self) -> list[str]:
        return [f"{self._resolved}d"]

    def same_unsettled(self) -> list[str]:
        return [f"{self._resolved}w"]

    def same_but_for_secrets(self) -> list[str]:
        return [index_key(self.call.blind_fingerprint, self._owner)] if self.call.blind_fingerprint else []

    def operation(self) -> list[str]:
        return [index_key(self.call.operation, self._owner)] if self.call.operation else []

    def wrote(self) -> list[str]:
        return self._targets

    def wrote_for_owner(self) -> list[str]:
        return [self._for_owner]

    def reworked(self) -> list[str]:
        return [f"{target}u" for target in self._targets]

    def awaited(self) -> list[str]:
        return [f"{target}w" for target in self._targets]

    def drafted(self) -> list[str]:
        return self._per_target("p", self.call.run.id)

    def same_amount(self) -> list[str]:
        return self._same_amount

    def in_doubt(self) -> list[str]:
        return self._near("q", (self.call.tool, self._owner))

    def in_flight(self) -> list[str]:
        """For what `wrote` does not already cover."""
        near = [] if self._targets else self._near("f", (self.call.tool, self._owner))
        return [self._for_owner + mark for mark in near]

    def overruled(self) -> list[str]:
        return self._near("v", self.call.run.id)

    def contacts_set(self) -> list[str]:
        """The addresses that it may have put on file: those it changes something to, or is given but not sent to."""
        changes = self.call.effect.changes
        if b"@" not in encode((self.call.arguments, changes)):  # far quicker than looking at each value
            return []
        after = (
            [c[-1] if isinstance(c, list) and c else c for c in changes.values()] if isinstance(changes, dict) else []
        )
        given = {address for address in _addresses_in(self.call.arguments) if address not in self._recipients}
        return [self.contact(address) for address in given.union(_addresses_in(after))]

    def contact(self, address: str) -> str:
        return index_key("contact", self.call.run.tenant, address.lower())

    def introduced(self, strangers: Iterable[str]) -> list[str]:
        return [index_key("met", self._space, self.call.run.id, name.lower()) for name in strangers]

    def _per_target(self, family: str, scope: object) -> list[str]:
        suffix = family + index_key(scope)
        return [target + suffix for target in self._targets]

    def _per_recipient(self, family: str, scope: object) -> list[str]:
        return [index_key(family, self._space, scope, recipient) for recipient in self._recipients]

    def _near(self, family: str, scope: object) -> list[str]:
        """The same target or recipient; naming neither, the same tool and run."""
        named = self._per_target(family, scope) if self._targets else []
        named += self._per_recipient(family, scope) if self._recipients else []
        return named or [index_key(family, self._space, self.call.tool, self.call.run.id)]


def _addresses_in(packed: object) -> list[str]:
    if isinstance(packed, str):
        found = addresses(packed) if len(packed) < 400 and "@" in packed else []
        return [address.lower() for address in found if "@" in address]
    items = packed.values() if isinstance(packed, dict) else packed if isinstance(packed, list) else ()
    return [address for item in items for address in _addresses_in(item)]


Family = Callable[[Marks], list[str]]


class _Standing(NamedTuple):
    """All that decides which families of marks an action bears."""

    status: Status
    writes: bool
    overruled: bool
    is_draft: bool
    repeatable: bool
    unanswered: bool
    has_targets: bool
    in_hand: bool


def _standing(action: Action | None) -> tuple[Any, ...]:
    """The fields of `_Standing`, or none if it bears no marks. A plain tuple is quicker to make."""
    if action is None or action.erased or (call := action.call).tool == PLAN_TOOL:
        return ()
    writes = not action.is_read and call.tool != UNDO_TOOL
    state = (action.status, writes, action.overruled, action.is_draft, call.repeatable, action.unanswered)
    return (*state, bool(call.effect.targets), bool(action.holder))


def _families(action: _Standing) -> set[Family]:
    status = action.status
    if not action.writes:
        return {Marks.same_in_run} if status in WAITING or action.overruled else set()
    borne: set[Family] = {Marks.call_id}
    if status in WAITING:
        borne.add(Marks.awaited)
    if action.is_draft:
        return borne | {Marks.same_in_run, Marks.drafted}
    if action.overruled:
        borne |= {Marks.same_in_run, Marks.overruled}
    if status in WAITING or status == "unknown":
        borne |= {Marks.same_in_run, Marks.same_unsettled}
    if status in WAITING or status in STANDING:
        borne |= {Marks.operation, Marks.same_but_for_secrets}
        if not action.repeatable:
            borne |= {Marks.same_in_run, Marks.same, Marks.same_amount}
    if status in STANDING:
        borne |= {Marks.wrote, Marks.wrote_for_owner, Marks.contacts_set}
        if action.unanswered:
            borne.add(Marks.in_doubt)
    if status == "running" and not action.has_targets:
        borne.add(Marks.in_flight)
    elif status in ("undone", "purged", "purging") or (status == "undoing" and action.in_hand):
        borne.add(Marks.reworked)
    return borne


@cache
def _gained_and_lost(old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[set[Family], set[Family]]:
    before, after = (_families(_Standing(*fields)) if fields else set() for fields in (old, new))
    return after - before, before - after


def changed_marks(old: Action | None, new: Action, marks: Marks | None = None) -> tuple[list[str], list[str]]:
    """The marks to add, and those to remove."""
    gained, lost = _gained_and_lost(_standing(old), _standing(new))
    met_before, met_after = _introduced(old), _introduced(new)
    if not (gained or lost) and met_before == met_after:
        return [], []
    marks = marks or Marks((old or new).call)
    added, removed = [], []
    for family in gained:
        added += family(marks)
    for family in lost:
        removed += family(marks)
    if met_before != met_after:
        added += marks.introduced(met_after - met_before)
        removed += marks.introduced(met_before - met_after)
    return added, removed


def _introduced(action: Action | None) -> set[str]:
    """Strangers stop being strangers, in this run, while a person's approval of them stands."""
    if action is None or not (action.decision.strangers and action.approved) or action.overruled:
        return set()
    return set(action.decision.strangers)

"""Marks are the keys under which a later call can find an earlier action.

Which marks an action bears follows from its state alone, and the ledger keeps them in step. Each question
about history is then one index probe for the newest bearer of a mark, however long the history is.
"""

from collections.abc import Callable, Iterable
from functools import cached_property

from stayhand.model.action import Action, Call, index_key
from stayhand.model.effect import addresses
from stayhand.model.money import digits
from stayhand.model.status import STANDING, WAITING
from stayhand.model.vocabulary import UNDO_TOOL


class Marks:
    """Every mark that a call could bear. Related ones share a prefix, and so a page of the index."""

    def __init__(self, call: Call) -> None:
        self.call = call
        run = call.run
        self._space = (call.gate, run.tenant)
        self.in_run = f"{call.fingerprint[:24]}r{index_key(run.id, run.account)}"
        self._targets = [index_key(call.gate, run.tenant, target) for target in call.effect.targets]
        self._recipients = sorted([recipient.lower() for recipient in call.effect.recipients])

    def call_id(self) -> list[str]:
        return [f"{self.in_run}{index_key(self.call.call_id)}"] if self.call.call_id else []

    def same_in_run(self) -> list[str]:
        return [self.in_run]

    @cached_property
    def _resolved(self) -> str:
        return self.call.fingerprint[:24] + index_key(self.call.owner, *sorted(self._targets), None, *self._recipients)

    def same(self) -> list[str]:
        return [f"{self._resolved}d"]

    def same_unsettled(self) -> list[str]:
        return [f"{self._resolved}w"]

    def same_but_for_secrets(self) -> list[str]:
        return [index_key(self.call.blind_fingerprint, self.call.owner)] if self.call.blind_fingerprint else []

    def operation(self) -> list[str]:
        return [index_key(self.call.operation, self.call.owner)] if self.call.operation else []

    def wrote(self) -> list[str]:
        return self._targets

    def wrote_for_owner(self) -> list[str]:
        return [index_key("owner", self._space, self.call.owner)]

    def reworked(self) -> list[str]:
        return [f"{target}u" for target in self._targets]

    def awaited(self) -> list[str]:
        return [f"{target}w" for target in self._targets]

    def drafted(self) -> list[str]:
        return self._per_target("p", self.call.run.id)

    def same_amount(self) -> list[str]:
        return self._same_amount

    @cached_property
    def _same_amount(self) -> list[str]:
        if (money := self.call.effect.amount) is None or not money.amount:
            return []
        moved = (self.call.tool, self.call.owner, digits(money.amount), money.currency)
        return self._per_target("a", moved) or self._per_recipient("a", moved)

    def in_doubt(self) -> list[str]:
        return self._near("q", (self.call.tool, self.call.owner))

    def in_flight(self) -> list[str]:
        """For what `wrote` does not already cover."""
        return [] if self._targets else self._near("f", (self.call.tool, self.call.owner))

    def overruled(self) -> list[str]:
        return self._near("v", self.call.run.id)

    def contacts_set(self) -> list[str]:
        """The addresses that it may have put on file: those it changes something to, or is given but not sent to."""
        changes = self.call.effect.changes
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
        suffix = family + index_key(scope) if self._targets else ""
        return [target + suffix for target in self._targets]

    def _per_recipient(self, family: str, scope: object) -> list[str]:
        return [index_key(family, self._space, scope, recipient) for recipient in self._recipients]

    def _near(self, family: str, scope: object) -> list[str]:
        """The same target or recipient; naming neither, the same tool and run."""
        named = self._per_target(family, scope) + self._per_recipient(family, scope)
        return named or [index_key(family, self._space, self.call.tool, self.call.run.id)]


def _addresses_in(packed: object) -> list[str]:
    if isinstance(packed, str):
        found = addresses(packed) if len(packed) < 400 and "@" in packed else []
        return [address.lower() for address in found if "@" in address]
    items = packed.values() if isinstance(packed, dict) else packed if isinstance(packed, list) else ()
    return [address for item in items for address in _addresses_in(item)]


Family = Callable[[Marks], list[str]]


def families(action: Action | None) -> set[Family]:
    """The families of marks that an action bears in its present state."""
    if action is None or action.erased or action.is_plan:
        return set()
    status, call = action.status, action.call
    if action.is_read or call.tool == UNDO_TOOL:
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
        if not call.repeatable:
            borne |= {Marks.same_in_run, Marks.same, Marks.same_amount}
    if status in STANDING:
        borne |= {Marks.wrote, Marks.wrote_for_owner, Marks.contacts_set}
        if action.unanswered:
            borne.add(Marks.in_doubt)
    if status == "running" and not call.effect.targets:
        borne.add(Marks.in_flight)
    elif status in ("undone", "purged", "purging") or (status == "undoing" and action.holder):
        borne.add(Marks.reworked)
    return borne


def changed_marks(old: Action | None, new: Action, marks: Marks | None = None) -> tuple[list[str], list[str]]:
    """The marks to add, and those to remove."""
    before, after = families(old), families(new)
    met_before, met_after = _introduced(old), _introduced(new)
    if before == after and met_before == met_after:
        return [], []
    marks = marks or Marks((old or new).call)
    added = [mark for family in after - before for mark in family(marks)]
    removed = [mark for family in before - after for mark in family(marks)]
    return added + marks.introduced(met_after - met_before), removed + marks.introduced(met_before - met_after)


def _introduced(action: Action | None) -> set[str]:
    """Strangers stop being strangers, in this run, while a person's approval of them stands."""
    if action is None or not action.approved or action.overruled:
        return set()
    return set(action.decision.strangers)

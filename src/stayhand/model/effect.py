"""What a call would do to the world, as its preview resolved it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from stayhand.model.errors import BadInput
from stayhand.model.instants import aware
from stayhand.model.money import Money
from stayhand.model.text import identifier, listed, shorten
from stayhand.model.values import Packer, pack, shown, unpack

_ADDRESS_BREAK = re.compile(r"[\s<>,;\"()]+")
_LIST_BREAK = re.compile("[,;]")
_NAMED = re.compile('[<"(]')
_BINDING = (
    "tenant",
    "account",
    "targets",
    "entities",
    "affected",
    "amount",
    "recipients",
    "links",
    "changes",
)


class Consequence(msgspec.Struct, frozen=True):
    """Something that follows from an action, and whether undoing the action takes it back."""

    text: str
    reversible: bool = False


class Effect(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a preview returns. Every field is optional."""

    targets: Sequence[Any] = []
    tenant: str | None = None
    account: str | None = None

    count: int | None = None
    amount: Money | None = None
    recipients: Sequence[str] = []
    links: Sequence[str] = []
    affected: Mapping[str, Any] = {}

    summary: str = ""
    changes: Mapping[str, Any] | str | None = None
    consequences: Sequence[Any] = []
    details: Any = None
    effective_at: datetime | None = None

    facts: Mapping[str, Any] = {}
    uncertain: bool = False

    reason_code: str | None = None
    justification: str | None = None

    contact: str | None = None
    phrase: str | None = None

    restore: Any = None
    undo_until: datetime | None = None

    def __post_init__(self) -> None:
        self.targets = distinct(self.targets)
        self.recipients = addresses(self.recipients) if self.recipients else []
        self.links = distinct(self.links) if self.links else []
        self.consequences = _consequences(self.consequences) if self.consequences else []
        if self.tenant is not None:
            self.tenant = identifier(self.tenant, "an effect's tenant")
        if self.account is not None:
            self.account = identifier(self.account, "an effect's account")
        if self.count is not None and (type(self.count) is not int or self.count < 0):
            raise BadInput(f"an effect's count must be a whole number, not {self.count!r}")
        if self.amount is not None and not isinstance(self.amount, Money):
            raise BadInput('an effect\'s amount must be Money, as in Money("19.99", "GBP")')
        if self.effective_at is not None:
            self.effective_at = aware(self.effective_at)
        if self.undo_until is not None:
            self.undo_until = aware(self.undo_until)

    @property
    def entities(self) -> int:
        """How many things it touches: `count`, else the number of targets, and at least one."""
        return max(self.count or 0, len(self.targets), 1)

    def stored(self) -> "Effect":
        """A copy that JSON can hold, and that shares nothing with the caller. `restore` is kept apart."""
        packer = Packer()
        copy = replace(
            self,
            summary=packed_field("summary", lambda: packer.pack(str(self.summary or ""), 0)),
            affected=_readable(dict(self.affected)) if self.affected else {},
            facts=packed_field(
                "facts", lambda: {str(k): packer.pack(fact, 0) for k, fact in (self.facts or {}).items()}
            ),
            uncertain=bool(self.uncertain),
            restore=None,
        )
        if (changes := self.changes) is not None:
            copy.changes = packed_field(
                "changes", lambda: _readable(changes if isinstance(changes, str) else dict(changes))
            )
        if self.details is not None:
            copy.details = packed_field("details", lambda: _readable(self.details))
        for name in ("reason_code", "justification", "contact", "phrase"):
            if (words := getattr(self, name)) is not None:
                setattr(copy, name, str(_readable(words)))
        return copy

    def loaded(self, restore: Any) -> "Effect":
        """A stored effect as the application's own code sees it."""
        return replace(self, facts=unpack(self.facts), restore=unpack(restore), count=self.entities)

    def public(self) -> "Effect":
        """Without what a model may never see."""
        return replace(self, facts={}, restore=None, contact=None, phrase=None, count=self.entities)

    def extent(self) -> list[str]:
        """How far it reaches, in words."""
        parts = [str(self.amount)] if self.amount else []
        if self.entities > 1 and self.count != 1:  # a move names two targets, and is one thing
            parts.append(f"{self.entities:,} items")
        parts += [f"{number} {name}" for name, number in self.affected.items()]
        if self.recipients:
            parts.append(f"to {listed(self.recipients)}")
        return parts

    def differences(self, later: "Effect") -> dict[str, str]:
        """What has changed among the fields that a decision is bound to, as `before → after`."""
        found = {}
        for name in _BINDING:
            before, after = getattr(self, name), getattr(later, name)
            if before != after and not (isinstance(before, list) and set(before) == set(after)):
                found["count" if name == "entities" else name] = _change(before, after)
        if self.contact != later.contact:
            found["contact"] = "changed"  # a model may read this, and never sees the contact
        return found


def distinct(values: Any) -> list[str]:
    """Ids as text, in order, once each. One bare id counts as a list of one."""
    if type(values) is not list and (isinstance(values, str | bytes) or not isinstance(values, Iterable)):
        values = [values]
    return list(dict.fromkeys([str(value) for value in values if value is not None and value != ""]))


def addresses(recipients: Any) -> list[str]:
    """One entry for each real recipient, so that `"a@x.com, B <b@y.com>"` cannot pass as one."""
    found: dict[str, str] = {}
    for entry in distinct(recipients):
        # In `"root, a@x.com"` both get it. Only beside `<`, a quote or a bracket can a comma be part of a name.
        for item in _LIST_BREAK.split(entry) if "@" in entry and not _NAMED.search(entry) else [entry]:
            parts = [part for part in _ADDRESS_BREAK.split(item) if "@" in part]
            for recipient in parts or [item.strip()]:
                found.setdefault(recipient.lower(), recipient)
    return [recipient for recipient in found.values() if recipient]


def _consequences(given: Any) -> list[Consequence]:
    if isinstance(given, Mapping):
        given = given.items()
    found = []
    for item in [given] if isinstance(given, str | Consequence) else given:
        if isinstance(item, Mapping):
            item = Consequence(**item)
        elif not isinstance(item, Consequence):
            item = Consequence(item) if isinstance(item, str) else Consequence(*item)
        found.append(Consequence(str(item.text), bool(item.reversible)))
    return found


def packed_field(name: str, packed: Callable[[], Any]) -> Any:
    """So that an error says which field could not be stored."""
    try:
        return packed()
    except BadInput as error:
        raise BadInput(f"the effect's `{name}`: {error}") from None


def _readable(value: Any) -> Any:
    return shown(pack(value, other=str))


def _change(before: Any, after: Any) -> str:
    if not (isinstance(before, Mapping) and isinstance(after, Mapping)):
        return f"{_brief(before)} → {_brief(after)}"
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    return listed(f"{name} {_brief(before.get(name))} → {_brief(after.get(name))}" for name in changed)


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name} {item}" for name, item in value.items()]
    text = f"[{listed(map(str, value))}]" if isinstance(value, list) else str(value)
    return "none" if value is None else shorten(text, 300)

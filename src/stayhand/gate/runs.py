"""Which run a call is in. It travels in a context variable, so tasks and nested agents inherit it."""

from collections.abc import Mapping
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import new_id
from stayhand.model.effect import distinct
from stayhand.model.errors import BadInput, Error
from stayhand.model.instants import aware, to_datetime, to_duration
from stayhand.model.run import DEFAULT_TENANT, IMPLICIT_RUN, Grant, Run
from stayhand.model.text import identifier, storable
from stayhand.model.values import pack
from stayhand.policy.rules import matches_any
from stayhand.policy.strangers import Names


class PackedFacts(dict[str, Any]):
    """Facts as they are stored. Many runs can share them, with no need to pack them again for each."""

    def __init__(self, facts: Mapping[str, Any]) -> None:
        super().__init__((str(name), pack(fact)) for name, fact in facts.items())


class OpenRun:
    def __init__(self, run: Run, *, verified: bool = True) -> None:
        self.run = run
        self.verified = verified  # against what the ledger has under the same id

    @cached_property
    def known(self) -> Names:
        return Names(self.run.known)


class Frame(Struct, frozen=True):
    gate: object
    open: OpenRun
    planning: bool
    outer: "Frame | None"


frames: ContextVar[Frame | None] = ContextVar("stayhand run", default=None)
IMPLICIT = OpenRun(Run(id=IMPLICIT_RUN, rolling=True))


def frame_for(gate: object) -> Frame | None:
    """A nested agent with a gate of its own stays inside the run that started it."""
    frame = innermost = frames.get()
    while frame is not None and frame.gate is not gate:
        frame = frame.outer
    return frame or innermost


def run_for(gate: object) -> Run:
    """The implicit one, if none is open."""
    frame = frame_for(gate)
    return (frame.open if frame else IMPLICIT).run


def delayed_frame(gate: object, run: Run) -> Frame:
    """For work done after its caller was answered. The run's deadline bounded only the caller's wait."""
    return Frame(gate, OpenRun(replace(run, deadline=None)), False, None)


def describe_run(given: Mapping[str, Any], now: int) -> dict[str, Any]:
    """The fields that were given to `gate.run`, checked and made storable."""
    fields = {name: value for name, value in given.items() if value is not None}
    for name in ("id", "tenant", "account", "actor", "acts_as", "surface"):
        if name in fields:
            fields[name] = identifier(fields[name], f"a run's {name}")
    for name in ("roles", "tools", "known"):
        if name in fields:
            fields[name] = tuple(storable(item) for item in distinct(fields[name]))
    if fields.get("id") == IMPLICIT_RUN:
        raise BadInput(f"the run id `{IMPLICIT_RUN}` is reserved for calls outside any run")
    if not isinstance(fields.get("grant"), Grant | None):
        raise BadInput("a run's grant must be a Grant(ticket=...)")
    if "request" in fields:
        fields["request"] = pack(storable(str(fields["request"])))
    if "facts" in fields:
        facts = fields["facts"]
        fields["facts"] = dict(facts if isinstance(facts, PackedFacts) else PackedFacts(facts))
    if "deadline" in fields:
        deadline = fields["deadline"]
        fields["deadline"] = aware(deadline) if isinstance(deadline, datetime) else _after(now, deadline)
    return fields


def open_run(fields: dict[str, Any], gate: object) -> OpenRun:
    parent = frame_for(gate)
    if parent is not None and not parent.open.run.implicit:
        outer = parent.open.run
        if parent.gate is gate:
            return OpenRun(_narrowed(outer, fields), verified=parent.open.verified)
        # Another gate has its own policy and counts, but acts for the same tenant and account.
        if outer.account is not None or outer.tenant != DEFAULT_TENANT:
            owner = _narrowed(outer, {name: fields[name] for name in ("tenant", "account") if name in fields})
            fields = fields | {"tenant": owner.tenant, "account": owner.account}
    return OpenRun(Run(**{"id": new_id("run"), **fields}), verified="id" not in fields)


def verify(session: Session, gate: str, run: Run) -> None:
    """The same id later continues the same run, so it cannot change whose run it is."""
    for first in actions.find(session, equal={"gate": gate, "run_id": run.id}, limit=1, oldest_first=True):
        earlier = first.call.run
        account_fixed = not (first.erased or earlier.narrowed or run.narrowed)
        if earlier.tenant != run.tenant or (account_fixed and earlier.account != run.account):
            raise changed_owner(run)


def changed_owner(run: Run) -> Error:
    return Error(f"the run {run.id} already exists, for another tenant or account; give this one its own id")


def _narrowed(outer: Run, fields: dict[str, Any]) -> Run:
    """A nested run is the same run, with the same limits, and may only give things up."""
    inner = {name: value for name, value in fields.items() if name != "id"}
    if inner.get("tenant") == DEFAULT_TENANT:
        del inner["tenant"]
    for name, value in inner.items():
        before = getattr(outer, name)
        if name == "tools" and before is not None:
            inner[name] = tuple(tool for tool in value if matches_any(tool, before))
        elif name == "deadline":
            inner[name] = min(value, before or value)
        elif name in ("roles", "known"):
            if not set(value) <= set(before):
                raise _widens(name)
        elif name != "tools" and value != before and not (name == "account" and before is None):
            raise _widens(name)
    narrowed = outer.narrowed or inner.get("account", outer.account) != outer.account
    return replace(outer, **inner, narrowed=narrowed)


def _widens(name: str) -> Error:
    return Error(f"a run opened inside another inherits it, and cannot change or widen its `{name}`")


def _after(now: int, length: timedelta | float) -> datetime:
    return to_datetime(now + to_duration(length))

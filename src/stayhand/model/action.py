"""The record of one call: what was asked for, which never changes, and what has become of it."""

import hashlib
import os
import threading
from binascii import b2a_base64
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from stayhand.model.decision import Decision
from stayhand.model.effect import Effect
from stayhand.model.instants import SECOND, system_now, to_instant
from stayhand.model.run import Run
from stayhand.model.status import ACTIVE, ASKING, DROPPED, IN_DOUBT, Status
from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL, Kind

LEASE = 30 * SECOND
AFFECTED_PARTY = "the person affected"


class Call(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an approval is bound to: an action's digest is the hash of this, as stored."""

    gate: str
    tool: str
    run: Run
    effect: Effect
    arguments: dict[str, Any] = {}  # packed, with secrets masked
    secret: tuple[str, ...] = ()  # the names of the masked arguments
    sealed: str | None = None  # their values, encrypted
    retyped: tuple[str, ...] = ()  # the arguments that must be validated again to get their types back
    objects: tuple[str, ...] = ()  # the arguments that are live objects
    call_id: str | None = None
    salt: str = ""  # erased with the rest, so that the digest cannot confirm a guess

    fingerprint: str = ""  # equal for identical calls
    blind_fingerprint: str | None = None  # without secrets that only `origin` can compare
    operation: str | None = None  # the hash of the arguments that the tool's `key` names
    origin: str | None = None  # the process, where it matters
    handles: str | None = None  # tells apart, within `origin`, objects that say nothing of themselves
    carried: str | None = None  # equal only for calls that came with the same live objects, in one conversation
    conversation: str | None = None  # the hash of a framework's name for it

    declared: Kind | None = None  # what the code says
    public: bool = False
    hold: int = 0  # its route, if the policy gives it no tiers
    repeatable: bool = False
    reversible: bool = False
    purgeable: bool = False
    reconcilable: bool = False  # it has a `check`, or is idempotent

    drafted: bool = False  # made as a step of a plan
    steps: tuple[str, ...] = ()  # of a plan
    unwind: bool = False
    supersedes: str | None = None
    difference: dict[str, str] = {}
    edited_by: str | None = None

    @property
    def owner(self) -> str | None:
        return self.effect.account or self.run.account


class Charge(msgspec.Struct, frozen=True, array_like=True):
    """An action's share of one meter."""

    meter: str
    amount: Decimal
    window: int | None = None
    held: Literal["always", "unattended", "asking", "asked"] = "always"


class Approval(msgspec.Struct, frozen=True, omit_defaults=True):
    by: str
    via: str
    at: int
    digest: str
    opened_at: int | None = None


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """Who cancelled, rejected, edited, undid or resolved an action."""

    by: str
    person: bool
    reason: str | None = None


_NO_CALL = Call(gate="", tool="", run=Run(id=""), effect=Effect())


class Action(msgspec.Struct, kw_only=True, omit_defaults=True):
    # These have columns of their own. The rest is the action's *state*, which each history row repeats.
    id: str = ""
    call: Call = _NO_CALL
    digest: str = ""
    version: int = 0
    due_at: int | None = None  # when code that has the tool should next act
    lapse_at: int | None = None  # when time alone changes it
    restore: Any = None  # packed
    result: Any = None  # packed

    status: Status
    decision: Decision
    created_at: int
    charges: tuple[Charge, ...] = ()
    rechecked: Effect | None = None  # the effect just before a delayed run, if it differed at all

    delayed: bool = False  # its caller was answered before it ended
    release_at: int | None = None
    expires_at: int | None = None
    approvals: tuple[Approval, ...] = ()
    confirmation: Approval | None = None
    wrong_phrases: int = 0
    edit: dict[str, Any] | None = None  # arguments that a person changed, for a worker to submit
    paused: bool = False
    stalled: bool = False  # it fell due during a stop or halt
    plan: str | None = None
    wakes: str | None = None  # the action that waits for this one to come to rest
    queued: bool = False  # its undo waits to be woken
    spared: bool = False  # its window has closed, and there is nothing to purge

    holder: str | None = None  # the gate whose attempt has not returned, or which has the live objects
    handed_until: int | None = None  # another program runs it, and has until then to say how it ended
    attempt: int = 0
    ran_at: int | None = None
    settled_at: int | None = None
    changed_at: int = 0
    lost_at: int | None = None  # when its lease lapsed
    was_unknown: bool = False  # so however it was settled, a late result may say otherwise
    check_at: int | None = None
    checks: int = 0
    unanswered: bool = False  # its caller was left not knowing whether it happened

    error: str | None = None
    result_cut: bool = False
    result_hash: str | None = None
    request_id: str | None = None
    undo_until: int | None = None
    verdict: Verdict | None = None
    superseded_by: str | None = None
    erased: bool = False

    def to(self, status: Status, **changes: Any) -> "Action":
        return replace(self, status=status, **changes)

    def but(self, **changes: Any) -> "Action":
        return replace(self, **changes)

    @property
    def effect(self) -> Effect:
        return self.rechecked or self.call.effect

    @property
    def is_read(self) -> bool:
        return self.decision.kind == "read"

    @property
    def is_plan(self) -> bool:
        return self.call.tool == PLAN_TOOL

    @property
    def is_composite(self) -> bool:
        """A plan or a request to undo: it has no code of its own, and ends as other actions do."""
        return self.call.tool in (PLAN_TOOL, UNDO_TOOL)

    @property
    def awaits_purge(self) -> bool:
        kept = self.call.purgeable or self.restore is not None
        return kept and self.status in ("done", "undo_failed") and not self.spared

    @property
    def is_draft(self) -> bool:
        """A step of a plan that has not been submitted."""
        return self.status == "planned" and self.plan is None

    @property
    def live(self) -> bool:
        """It needs objects that only `holder` or its caller has."""
        return bool(self.call.objects)

    @property
    def needs_caller(self) -> bool:
        """Only its caller has any use for running it."""
        return self.is_read or self.paused

    @property
    def approved(self) -> bool:
        """It has every approval that it needs. One that ended unrun may have had only some."""
        return bool(self.approvals) and self.status not in ASKING and self.status not in DROPPED

    @property
    def overruled(self) -> bool:
        """A person said no to it, changed it, or took it back."""
        ended = self.status in ("rejected", "cancelled", "superseded", "undoing", "undone")
        return ended and self.verdict is not None and self.verdict.person

    def undo_deadline(self, happened_at: int) -> int | None:
        if self.is_read or not (self.call.reversible or self.call.purgeable):
            return None
        effect = self.effect
        if effect.undo_until:
            return to_instant(effect.undo_until)
        effective_at = to_instant(effect.effective_at) if effect.effective_at else 0
        return max(happened_at, effective_at) + self.decision.undo_for

    def timers(self, now: int) -> tuple[int | None, int | None]:
        """The `due_at` and `lapse_at` that its state calls for."""
        status = self.status
        if status in ACTIVE:
            if status == "running" and self.handed_until:
                return None, self.handed_until
            if self.is_composite:
                return now + LEASE, None  # a worker takes over if whoever is running the steps has died
            if self.holder:
                return None, now + LEASE
            return None if self.queued else now, None
        if status in IN_DOUBT:
            return self.check_at, now + LEASE if self.holder else None
        for_workers = not (self.stalled or self.needs_caller)
        if status == "held" and self.release_at is not None:
            grace = 0 if self.live or self.needs_caller else self.decision.overdue_after
            return self.release_at if for_workers else None, None if self.stalled else self.release_at + grace
        if status == "ready":
            return now if for_workers else None, self.expires_at
        if status in ASKING or status == "previewed" or self.is_draft:
            return None if self.edit is None else now, self.expires_at
        return None, None


_last_id_time = threading.local()


def new_id(prefix: str = "act") -> str:
    """Ids sort by age, which keeps a plan's steps in order and an index's writes together."""
    _last_id_time.value = moment = max(system_now(), getattr(_last_id_time, "value", 0) + 1)
    return f"{prefix}_{moment:013x}{os.urandom(4).hex()}"


def digest_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()


def short_hash(*parts: object) -> str:
    """A key for an index, which holds none of its parts."""
    return _hashed(parts).hex()


@lru_cache(maxsize=2048)  # a run asks for the same few again and again
def index_key(*parts: object) -> str:
    """`short_hash` in 16 characters. The smaller an index's rows, the fewer pages each commit writes."""
    return b2a_base64(_hashed(parts), newline=False).decode()


def _hashed(parts: tuple[object, ...]) -> bytes:
    """Unlike `repr`, `ascii` is the same in every Python."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).digest()

"""Whom a client acts for, and the run that its calls belong to."""

import hashlib
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar

from stayhand.documents.shapes import Section, validated
from stayhand.documents.source import Source
from stayhand.gate.gate import Gate
from stayhand.ledger import actions, health
from stayhand.ledger.session import Session
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.instants import MINUTE
from stayhand.model.run import DEFAULT_TENANT, IMPLICIT_RUN_WINDOW
from stayhand.model.status import WAITING

T = TypeVar("T")
_PREFIX = "mcp-"
_QUIET = IMPLICIT_RUN_WINDOW / MINUTE * 60  # seconds without a call that end a run
_QUIET_AFTER_UNDO = 60  # not at once: an agent that is still going must not redo what a person took back


@dataclass(frozen=True)
class Caller:
    actor: str | None = None
    tenant: str = DEFAULT_TENANT
    account: str | None = None
    surface: str | None = None
    elicit: bool = True
    names_runs: bool = True
    run: str | None = None


class Runs:
    """One caller's runs. MCP has no conversations, and a restart must not reset a limit, so a pause ends a run."""

    def __init__(self, gate: Gate, caller: Caller) -> None:
        self.caller, self._gate = caller, gate
        self._run, self._used_at, self._lock = "", 0.0, threading.Lock()
        self._context_of = lru_cache(1000)(self._open)

    def choose(self, named: object = None) -> str:
        caller = self.caller
        if isinstance(named, str) and caller.names_runs:
            return f"{caller.actor}/{named}" if caller.actor else named
        if caller.run:
            return caller.run
        with self._lock:
            if (quiet := time.time() - self._used_at) > _QUIET_AFTER_UNDO:
                self._run = self._run if quiet <= _QUIET else ""
                with suppress(LedgerUnavailable):
                    self._run = self._gate.ledger.read(self._continued)
                self._run = self._run or f"{_PREFIX}{datetime.now(UTC):%m%d-%H%M}-{secrets.token_hex(3)}"
            self._used_at = time.time()
            return self._run

    def within(self, run: str, work: Callable[[], T]) -> T:
        return self._context_of(run).copy().run(work)

    def _open(self, run: str) -> Context:
        caller = self.caller

        def capture() -> Context:
            who = {"actor": caller.actor, "account": caller.account, "surface": caller.surface}
            with self._gate.run(id=run, tenant=caller.tenant, rolling=run.startswith(_PREFIX), **who):  # type: ignore[arg-type]
                return copy_context()

        return Context().run(capture)

    def _continued(self, session: Session) -> str:
        run = self._run or self._unfinished(session)
        latest = actions.find(session, equal={"gate": self._gate.name, "run_id": run}) if run else []
        taken_back = any(a.status in ("undoing", "undone") and a.verdict and a.verdict.person for a in latest)
        return "" if taken_back and not any(a.status == "done" and a.call.reversible for a in latest) else run

    def _unfinished(self, session: Session) -> str:
        caller = self.caller
        equal = {"gate": self._gate.name, "tenant": caller.tenant, "run_account": caller.account}
        since = session.now - IMPLICIT_RUN_WINDOW
        after = health.below_all_changed(session, since)
        recent = actions.find(session, equal=equal, changed_since=since, after=after) if after else []
        for action in (*recent, *actions.find(session, equal=equal, statuses=WAITING)):
            run = action.call.run
            is_callers = (run.actor, run.account, run.surface) == (caller.actor, caller.account, caller.surface)
            if is_callers and run.id.startswith(_PREFIX):
                return run.id
        return ""


class _Holder(Section):
    never_blank = ("tenant", "account", "surface")

    token: str
    tenant: str = DEFAULT_TENANT
    account: str | None = None
    surface: str | None = None
    elicit: bool = False
    names_runs: bool = False


class _TokenFile(Section):
    tokens: dict[str, _Holder]


def read_tokens(path: str) -> dict[bytes, Caller]:
    """Callers by `token_digest`."""
    callers: dict[bytes, Caller] = {}
    for name, holder in validated(_TokenFile, Source(path, "tokens file")).tokens.items():
        token = holder.token
        if token.startswith("$"):
            token = os.environ.pop(token.strip("${}"), "")  # taken out, so that the server does not inherit it
        if len(token) < 20:
            raise BadInput(f"{path}: the token of {name} is unset or short; make one with `openssl rand -hex 32`")
        if token_digest(token) in callers:
            raise BadInput(f"{path}: {name} has the same token as another; each needs its own")
        callers[token_digest(token)] = Caller(name, **holder.model_dump(exclude={"token"}))
    return callers


def token_digest(token: str) -> bytes:
    """Looking this up, rather than the token, reveals nothing by the time it takes."""
    return hashlib.sha256(token.strip().encode()).digest()

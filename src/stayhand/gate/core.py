"""What every part of one gate shares."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from stayhand.gate.keeper import Keeper
from stayhand.gate.runs import changed_owner
from stayhand.gate.tool import Request, Tool
from stayhand.gate.vault import Vault, spellings
from stayhand.ledger import actions, agenda, holders, registry
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.ledger.sweeper import Sweeper
from stayhand.model.action import Action
from stayhand.model.errors import BadInput, Error
from stayhand.model.instants import system_now
from stayhand.model.run import Run
from stayhand.model.status import OPEN, WAITING
from stayhand.model.switch import Switch
from stayhand.oversight.watching import Watch
from stayhand.policy.loading import stored_policy
from stayhand.policy.rules import Policy, matches_any

if TYPE_CHECKING:
    from stayhand.gate.telemetry import Telemetry
    from stayhand.settings import Settings

importing_only: ContextVar[bool] = ContextVar("stayhand is importing a gate", default=False)
"""Set while a command imports MODULE:GATE, whose top-level calls must not be made again."""

_STOPPED_HERE = Switch(kind="stop", reason="STAYHAND_STOP is set")


class Core:
    def __init__(
        self,
        name: str,
        policy: Policy,
        ledger: Ledger,
        settings: "Settings | None",
        reviewers: Mapping[str, Callable[..., Any]],
        ask_terminal: bool,
    ) -> None:
        self.name, self.policy, self.ledger, self.settings = name, policy, ledger, settings
        self.vault = Vault(settings.secret_key.get_secret_value() if settings and settings.secret_key else None)
        self.reviewers, self.ask_terminal = dict(reviewers), ask_terminal
        self.start: Callable[[], None]  # set by the gate; called before each use
        self.now: Callable[[], int] = ledger.clock or system_now
        self.watch = Watch(ledger, tell_later=lambda write: self.keeper.offer(write))
        self.tools: dict[str, Tool] = {}
        self.settled_callbacks: list[Callable[..., Any]] = []
        self.home: Any = None  # the application's event loop, for whatever has not been called on one
        self.opened_a_run = False
        self.not_in_force: Switch | None = None  # why its policy may not govern live calls yet
        self.telemetry: Telemetry | None = None
        self._quiet_until = 0.0
        self.meant_rules: dict[str, str] = {}  # by tool, from a host that knows the names of its own
        self._misspelt: tuple[int, dict[str, str]] = (0, {})  # for this many tools
        self._policies = {policy.hash: policy}
        self.become_new_process()

    def become_new_process(self) -> None:
        """At the start, and in a forked child: what the parent has in hand stays the parent's."""
        self.holder = holders.new_holder()
        self._owners: dict[str, tuple[str, str | None]] = {}
        self.parked: dict[str, dict[str, Any]] = {}  # this process's open actions, and their live objects
        self.driving: set[str] = set()  # what a caller is carrying out itself, so the worker need not
        self.announcing: set[int] = set()  # outbox messages whose callbacks are running
        self.chores: list[Callable[[], None]] = [self.forget_ended, Sweeper(self.ledger, self.name).when_due]
        self.keeper = Keeper(self.ledger, self.holder, self.chores)

    @contextmanager
    def drives(self, action_id: str) -> Iterator[None]:
        """Keeps this process's worker off an action that its caller is about to carry out."""
        self.driving.add(action_id)
        try:
            yield
        finally:
            self.driving.discard(action_id)

    def remember_owner(self, run: Run) -> None:
        """The ledger knows a run only from its first action, so recent ones are also checked here."""
        if len(self._owners) > 10_000:
            self._owners = {}
        if not run.narrowed and self._owners.setdefault(run.id, (run.tenant, run.account)) != (run.tenant, run.account):
            raise changed_owner(run)

    def process_stop(self) -> Switch | None:
        """Anything but an explicit "no" stops: a typo must not leave the gate open."""
        value = os.environ.get("STAYHAND_STOP")
        stops = value and value.strip().lower() not in ("", "0", "false", "no", "off")
        return _STOPPED_HERE if stops else self.not_in_force

    def warn_unavailable(self, error: Error) -> None:
        """Once a minute, however many calls it refuses."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            logging.getLogger("stayhand").warning("stayhand: %s", error)

    def policy_with(self, session: Session, policy_hash: str | None) -> Policy:
        """The gate's most recently loaded policy, which may be another process's."""
        if policy_hash is None:
            return self.policy
        if policy_hash not in self._policies:
            self._policies[policy_hash] = stored_policy(registry.policy_content(session, policy_hash) or "{}")
        return self._policies[policy_hash]

    def misspelt_rule(self, tool: Tool) -> str | None:
        """A rule that matches no tool, and was probably meant for this one, which has none."""
        if tool.name in self.meant_rules:
            return self.meant_rules[tool.name]
        if tool.rule.name is not None or not self.policy.rules:
            return None
        if self._misspelt[0] != len(self.tools):
            names, found = list(self.tools), dict[str, str]()
            for rule in self.policy.rules:
                if not any(matches_any(name, [rule]) for name in names):
                    found |= dict.fromkeys(get_close_matches(rule, names, 1, 0.85), rule)
            self._misspelt = (len(names), found)
        return self._misspelt[1].get(tool.name)

    def park(self, action: Action, values: Mapping[str, Any]) -> None:
        """Objects that are already held stay: they are what was decided on. Only a framework's context moves on."""
        objects = {name: values[name] for name in action.call.objects if name in values}
        held, tool = self.parked.setdefault(action.id, objects), self.tools.get(action.call.tool)
        held |= {name: objects[name] for name in (tool.parameters.contexts if tool else ()) if name in objects}

    def waiting_here(self) -> list[str]:
        return [action_id for action_id, status in self._parked_statuses().items() if status in {*WAITING, "running"}]

    def forget_ended(self) -> None:
        for action_id, status in self._parked_statuses().items():
            if status not in OPEN:
                self.parked.pop(action_id, None)

    def recall(self, action: Action, *, whole: bool = True) -> Request:
        """The call again, from the record. Unless `whole`, arguments that cannot be had are left out."""
        call, objects = action.call, self.parked.get(action.id, {})
        parameters = self.tools[call.tool].parameters
        secrets: dict[str, Any] = {}
        try:
            secrets = self.vault.open(call.sealed, call.fingerprint) if call.sealed else {}
            if missing := [name for name in call.objects if name not in objects]:
                raise Error(f"it needs `{missing[0]}`, a live object that this process does not hold")
        except Error:
            if whole:
                raise
        packed = {k: v for k, v in call.arguments.items() if k not in call.secret} | secrets
        packed = {name: value for name, value in packed.items() if name not in call.objects}
        try:
            values = parameters.rebuild(packed, call.retyped)
        except BadInput:
            if whole:
                raise
            values = parameters.rebuild(packed, ())
        with suppress(BadInput):
            secrets |= parameters.pack({name: objects[name] for name in call.secret if name in objects}).packed
        return Request(call, values | objects, spellings(secrets), secrets)

    def _parked_statuses(self) -> dict[str, str]:
        ids = list(self.parked)
        found = self.ledger.read(lambda session: agenda.statuses(session, ids)) if ids else {}
        superseded = [action_id for action_id, status in found.items() if status == "superseded"]
        if not superseded:
            return found
        for action in self.ledger.read(lambda session: actions.get_many(session, superseded)).values():
            if action.superseded_by:  # this process now waits for that one instead
                self.parked.setdefault(action.superseded_by, self.parked.get(action.id, {}))
            self.parked.pop(action.id, None)
        return self._parked_statuses()

"""`Gate`: everything that an application calls."""

import inspect
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from stayhand.documents.source import Given
from stayhand.gate import manual, purging
from stayhand.gate.agent_tools import agent_tools
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive, drive_async
from stayhand.gate.duties import confirm_by_phrase
from stayhand.gate.entry import call_async, call_by_name, guard
from stayhand.gate.lifecycle import Lifecycle
from stayhand.gate.planning import Plan
from stayhand.gate.run_block import RunBlock
from stayhand.gate.runs import IMPLICIT, Frame, describe_run, frame_for
from stayhand.gate.signatures import GuardsRead, GuardsWrite
from stayhand.gate.threads import running_loop
from stayhand.gate.tool import Declaration, Hook, Options, Tool
from stayhand.gate.worker import CONCURRENCY
from stayhand.ledger import actions, migrations
from stayhand.ledger.session import EVERYTHING
from stayhand.ledger.store import Ledger, Store
from stayhand.model.errors import BadInput, Error, NotFound
from stayhand.model.instants import Clock
from stayhand.model.outcome import Outcome
from stayhand.model.run import DEFAULT_TENANT, Grant
from stayhand.model.text import identifier
from stayhand.model.values import unpack
from stayhand.policy.loading import load_policy
from stayhand.policy.rules import Policy
from stayhand.policy.scope import tool_refusal

if TYPE_CHECKING:
    from stayhand.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


class Gate:
    """Stands between an agent and its tools. Creating one touches no ledger and starts no thread."""

    _simulated = False

    def __init__(
        self,
        name: str,
        *,
        policy: Given | Policy | None = None,
        store: Store | None = None,
        settings: "Given | Settings | None" = None,
        ask: Literal["terminal"] | None = None,
        reviewers: Mapping[str, Callable[..., Any]] | None = None,
        worker: bool = True,
        clock: Clock | None = None,
    ) -> None:
        if ask not in (None, "terminal"):
            raise BadInput(f'ask must be "terminal" or None, not {ask!r:.40}')
        self.name = identifier(name, "a gate's name")
        self.policy_path = (
            None if policy is None or isinstance(policy, Mapping | Policy) else Path(policy).expanduser().absolute()
        )
        policy = policy if isinstance(policy, Policy) else load_policy(policy)
        self.settings_path = Path(settings).expanduser().absolute() if isinstance(settings, str | os.PathLike) else None
        self._core = Core(
            self.name, policy, Ledger(store, clock), _settings(settings), reviewers or {}, ask is not None
        )
        self.found_at: str | None = None
        """MODULE:GATE, for a gate that a factory made. The commands that load a gate set it."""
        self._module = sys._getframe(1).f_globals
        self._life = Lifecycle(self._core, worker=worker, threads=not self._simulated, import_path=self._import_path)
        self._core.start = self._life.ensure_started
        self._purge_callbacks: list[Callable[[], object]] = []

    @property
    def policy(self) -> Policy:
        return self._core.policy

    @property
    def ledger(self) -> Ledger:
        """Pass it as `Operator(name, store=gate.ledger)` to share the gate's store and clock."""
        return self._core.ledger

    @property
    def declared(self) -> Mapping[str, Tool]:
        """Every tool, by name."""
        return self._core.tools

    @property
    def settings(self) -> "Settings | None":
        return self._core.settings

    @property
    def reviewers(self) -> Mapping[str, Callable[..., Any]]:
        return self._core.reviewers

    @overload
    def tool(self, kind: Literal["read"], **options: Unpack[Options]) -> GuardsRead: ...
    @overload
    def tool(
        self, kind: Literal["undoable", "compensable", "final"] | None = None, **options: Unpack[Options]
    ) -> GuardsWrite: ...
    def tool(self, kind: Any = None, **options: Unpack[Options]) -> Any:
        """Guard a function or method. With no `kind`, the policy gives it, or else every call asks."""
        if callable(kind):
            raise BadInput('say what kind of tool it is, as in @gate.tool("final")')
        declared = Declaration(kind, **options)

        def register(function: Hook) -> Hook:
            core = self._core
            tool = Tool(self.name, function, declared, core.policy, self._simulated)
            if tool.name in core.tools and not _redefines(core.tools[tool.name].function, function):
                raise BadInput(
                    f"this gate already has a tool named {tool.name}. Declare each tool once, since a delayed call "
                    "finds it by name, and read whom it acts for from current().run; or pass name="
                )
            tool.guarded = guard(core, tool)
            tool.guarded._stayhand_gate = self  # type: ignore[attr-defined]
            core.tools[tool.name] = tool
            return tool.guarded

        return register

    def withdraw(self, name: str) -> None:
        """Forget a tool, so that it can be declared again. Its waiting actions wait for that."""
        self._core.tools.pop(name, None)

    def run(
        self,
        *,
        id: str | None = None,
        tenant: str = DEFAULT_TENANT,
        account: str | None = None,
        actor: str | None = None,
        roles: Iterable[str] = (),
        acts_as: str | None = None,
        surface: str | None = None,
        grant: Grant | None = None,
        tools: Iterable[str | Hook] | None = None,
        request: str | None = None,
        known: Iterable[str] = (),
        facts: Mapping[str, Any] | None = None,
        deadline: datetime | timedelta | float | None = None,
        rolling: bool = False,
    ) -> RunBlock:
        """Say whom the agent acts for, with `with` or `async with`. A number as `deadline` is seconds from now."""
        if tools is not None and not isinstance(tools, str):
            tools = [tool if isinstance(tool, str) else tool.__name__ for tool in tools]
        given = {"id": id, "tenant": identifier(tenant, "a run's tenant"), "account": account, "actor": actor}
        given |= {"acts_as": acts_as, "surface": surface, "request": request}
        more = {"roles": roles or None, "known": known or None, "grant": grant, "tools": tools, "facts": facts}
        return RunBlock(
            self._core,
            describe_run({**given, **more, "deadline": deadline, "rolling": rolling or None}, self._core.now()),
        )

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | str | bytes,
        *,
        call_id: str | None = None,
        dry_run: bool = False,
    ) -> Outcome[Any]:
        """Call a tool by name, with arguments as a model gave them. A read gives an outcome too."""
        return drive(call_by_name(self._core, tool, arguments, call_id, dry_run))

    async def call_async(
        self,
        tool: str,
        arguments: Mapping[str, Any] | str | bytes,
        *,
        call_id: str | None = None,
        dry_run: bool = False,
    ) -> Outcome[Any]:
        core = self._core
        return await call_async(core, core.tools.get(tool), call_by_name(core, tool, arguments, call_id, dry_run))

    def tools(self) -> list[Hook]:
        """The guarded functions that the present run may use; outside a run, all of them."""
        core, frame = self._core, frame_for(self._core)
        return [
            tool.guarded
            for tool in list(core.tools.values())
            if frame is None or tool_refusal(core.policy, frame.open.run, tool.name) is None
        ]

    def agent_tools(self) -> list[Hook]:
        """`tools()`, and those with which a model follows up its own actions."""
        return [*self.tools(), *agent_tools(self._core)]

    def plan(self) -> Plan:
        """The present run's plan."""
        frame = frame_for(self._core)
        if frame is None and self._core.opened_a_run:
            raise Error("gate.plan() must be used inside `with gate.run(...)`")
        return Plan(self._core, frame or Frame(self._core, IMPLICIT, False, None))

    def outcome(self, action_id: str) -> Outcome[Any]:
        """An action's outcome now."""
        if self.ledger.read(lambda session: actions.get(session, action_id)).call.gate != self.name:
            raise NotFound(f"{action_id} belongs to another gate")
        return self._core.watch.outcome(action_id)

    def confirm(self, action_id: str, *, phrase: str) -> Outcome[Any]:
        """Pass on what the affected party typed into your own interface. A wrong phrase leaves it waiting."""
        return drive(confirm_by_phrase(self._core, action_id, phrase))

    async def confirm_async(self, action_id: str, *, phrase: str) -> Outcome[Any]:
        return await call_async(self._core, None, confirm_by_phrase(self._core, action_id, phrase))

    def record_manual(self, tool: str, arguments: Mapping[str, Any], **details: Unpack[manual.Details]) -> str:
        """Record what was done without the agent, for reports to compare with. Gives the record's id."""
        return drive(manual.record_manual(self._core, tool, arguments, details))

    async def record_manual_async(
        self, tool: str, arguments: Mapping[str, Any], **details: Unpack[manual.Details]
    ) -> str:
        return await drive_async(manual.record_manual(self._core, tool, arguments, details))

    def on_settled(self, callback: F) -> F:
        """Call it with the outcome when a delayed action ends: at least once, on one host."""
        self._core.settled_callbacks.append(callback)
        return callback

    def on_purge(self, callback: F) -> F:
        """Call it after each real purge, to drop whatever only `restore_data` referred to."""
        self._purge_callbacks.append(callback)
        return callback

    def restore_data(self) -> list[Any]:
        """Each `effect.restore` that an undo or purge on this gate may still need."""
        return [unpack(packed) for packed in self.ledger.read(lambda session: actions.restores(session, self.name))]

    def purge(self, *, execute: bool = False) -> list[purging.Purged]:
        """Really delete what was soft-deleted and is past its window. Unless `execute`, only say what would be."""
        if not execute:
            return drive(purging.purge(self._core, execute))
        self._core.start()
        report = drive(purging.purge(self._core, execute))
        for callback in self._purge_callbacks:
            callback()
        return report

    def start(self, *, concurrency: int = CONCURRENCY) -> None:
        """Start the background worker now, rather than at the first call."""
        if concurrency < 1:
            raise BadInput("a worker's concurrency must be at least 1")
        self._core.home = running_loop() or self._core.home
        self._life.start(True, concurrency)

    def work(self, *, until: Callable[[], object] = bool) -> int:
        """Do all that is due, once, or stop early when `until()` is true. Gives the number of jobs done."""
        self._core.start()
        return self._life.work(until)

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for this process's waiting actions to end. False if some still wait after `timeout` seconds."""
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        self._core.start()
        while True:
            if not self._life.worker.in_background:
                self.work()
            if not self._core.waiting_here():
                return True
            if time.monotonic() >= end:
                return False
            time.sleep(0.02)

    def close(self, timeout: float | None = 30) -> bool:
        """Stop the worker, once what it has in hand is done. False if some is still running after `timeout`."""
        return self._life.stop(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _import_path(self) -> str | None:
        """MODULE:GATE, so that a message can give the exact command that starts a worker."""
        if self.found_at:
            return self.found_at
        variable = next((name for name, value in list(self._module.items()) if value is self), None)
        spec, file = self._module.get("__spec__"), self._module.get("__file__")
        module = spec.name if spec else Path(file).stem if file else None
        return f"{module}:{variable}" if module and variable else None


class SimulatedGate(Gate):
    """For replay: a ledger in memory, no threads, and the policy's word on what can be undone."""

    _simulated = True

    def __init__(self, name: str, *, policy: Given | Policy | None, clock: Clock | None = None, **options: Any) -> None:
        super().__init__(name, policy=policy, store=":memory:", worker=False, clock=clock, **options)

    def start_afresh(self) -> None:
        """Forget every call and run, and keep the tools."""
        self.ledger.transact(EVERYTHING, migrations.forget_actions)
        self._core.become_new_process()


def _settings(given: "Given | Settings | None") -> "Settings | None":
    """None if there are none, which saves importing what reads them."""
    ours = {name for name in map(str.upper, os.environ) if name.startswith("STAYHAND_")}
    if given is None and ours <= {"STAYHAND_STORE", "STAYHAND_STOP", "STAYHAND_OPERATOR"}:
        return None
    from stayhand.settings import load_settings

    return load_settings(given)


def _redefines(old: Hook, new: Hook) -> bool:
    """The same top-level definition run again, as in a notebook. A closure may hold another customer."""
    if not (inspect.isfunction(old) and inspect.isfunction(new)) or "<" in new.__qualname__:
        return False
    return (old.__module__, old.__qualname__) == (new.__module__, new.__qualname__)

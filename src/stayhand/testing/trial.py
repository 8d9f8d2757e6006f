"""One probe's use of a tool: on a fresh ledger, with the application's state in view."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from stayhand.gate import inside
from stayhand.gate.tool import Tool
from stayhand.model.outcome import Outcome
from stayhand.model.run import DEFAULT_TENANT
from stayhand.testing.awaiting import completed
from stayhand.testing.sandbox import Sandbox

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Subject:
    """What the caller of `check` gave."""

    tool: Tool
    arguments: Values
    run: Values
    state: Callable[[], Any]
    reset: Callable[[], Any]
    meanwhile: Callable[[], Any] | None


class Trial:
    def __init__(self, subject: Subject, sandbox: Sandbox) -> None:
        self.subject, self.sandbox, self.tool = subject, sandbox, subject.tool
        self.run = {"id": "check", **subject.run}
        self.reads = self.tool.kind == "read"
        completed(subject.reset)
        self.before = self.state()

    @property
    def owners(self) -> dict[str, str]:
        """The tenant and the account, as far as the run names them."""
        named = {field: self.run.get(field) for field in ("tenant", "account")}
        return {
            field: str(name) for field, name in named.items() if name and (field, name) != ("tenant", DEFAULT_TENANT)
        }

    def state(self) -> Any:
        return deepcopy(completed(self.subject.state))  # it may be the very list that the tool appends to

    def changed(self) -> bool:
        return bool(self.state() != self.before)

    def send(self, changes: Values | None = None, *, dry_run: bool = False, ask: bool = False) -> Outcome[Any]:
        """The call, in whatever run is open. `ask` sends it to an approver whatever the policy says."""
        arguments = {**self.subject.arguments, **(changes or {})}
        return inside.call_tool(self.sandbox.gate, self.tool, arguments, dry_run=dry_run, ask=ask)

    def call(
        self, changes: Values | None = None, run: Values | None = None, *, dry_run: bool = False, ask: bool = False
    ) -> Outcome[Any]:
        with self.sandbox.gate.run(**(run or self.run)):
            return self.send(changes, dry_run=dry_run, ask=ask)

    def carry_out(self, changes: Values | None = None, run: Values | None = None) -> Outcome[Any]:
        """The call, with everyone whom it waits for saying yes."""
        gate, settle = self.sandbox.gate, self.sandbox.settle
        with gate.run(**(run or self.run)):
            outcome = self.send(changes)
            if outcome.status == "planned":
                plan = settle(gate.plan().submit())
                return plan if plan.status == "refused" else gate.outcome(outcome.id)
            if commit := outcome.commit:
                outcome = gate.call(commit["tool"], commit["arguments"])
            outcome = settle(outcome)
            return self.send(changes) if self.reads and outcome.status == "ready" else outcome

    @contextmanager
    def timing_out(self, *, lands: bool) -> Iterator[None]:
        """The tool raises TimeoutError: after its work if the request `lands`, and otherwise instead of it."""

        async def lose(answer: Awaitable[Any]) -> None:
            await answer
            raise TimeoutError("forced by stayhand.testing")

        def call(real: Callable[[], Any]) -> Any:
            if lands and inspect.isawaitable(answer := real()):
                return lose(answer)
            raise TimeoutError("forced by stayhand.testing")

        def quiet(record: logging.LogRecord) -> bool:
            """The gate's warnings would read as a real fault, with an action to resolve."""
            return record.levelno > logging.WARNING

        log = logging.getLogger("stayhand")
        log.addFilter(quiet)
        try:
            with self.intercepting(call):
                yield
        finally:
            log.removeFilter(quiet)

    @contextmanager
    def intercepting(self, around: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
        real = self.tool.call
        self.tool.call = lambda values: around(lambda: real(values))
        try:
            yield
        finally:
            self.tool.call = real


def told(outcome: Outcome[Any]) -> str:
    """How a call ended, for a report. A preview's error is hidden from a model, but not from its author."""
    detail = "; ".join(outcome.why) if outcome.status == "refused" else outcome.message
    return f"{outcome.status} ({detail.rstrip('.')})"

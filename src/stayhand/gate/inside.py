"""What `adapters` and `testing` need of a gate that an application does not. They use none of its private names."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from stayhand.gate.core import Core
from stayhand.gate.drivers import drive
from stayhand.gate.gate import Gate
from stayhand.gate.lifecycle import Lifecycle
from stayhand.gate.pipeline import guarded_call
from stayhand.gate.runs import delayed_frame, frames, run_for
from stayhand.gate.steps import pauses
from stayhand.gate.tool import Tool
from stayhand.ledger.store import Ledger
from stayhand.model.errors import Error
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run

_STRAGGLER_PATIENCE = 30.0


def gate_behind(function: object) -> Gate | None:
    return getattr(function, "_stayhand_gate", None)


def present_run(gate: Gate) -> Run:
    return run_for(gate._core)


@contextmanager
def reentered(gate: Gate, run: Run) -> Iterator[Run]:
    """A recorded run, whatever run is open now."""
    frame = delayed_frame(gate._core, run)
    gate._core.opened_a_run |= not run.implicit
    token = frames.set(frame)
    try:
        yield frame.open.run
    finally:
        frames.reset(token)


def call_tool(gate: Gate, tool: Tool, arguments: Mapping[str, Any], *, dry_run: bool, ask: bool) -> Outcome[Any]:
    """`ask` sends it to an approver whatever the policy says."""
    return drive(guarded_call(gate._core, tool, lambda: arguments, dry_run=dry_run, deliberate=ask))


def write_late_records(gate: Gate) -> None:
    """For a diverted gate, which has no thread to do it."""
    gate._core.keeper.flush()


def forget_settled_callbacks(gate: Gate) -> None:
    gate._core.settled_callbacks.clear()


@contextmanager
def diverted(gate: Gate, ledger: Ledger) -> Iterator[None]:
    """The gate on another ledger, with no threads, until the block ends."""
    core, life = gate._core, gate._life
    with ExitStack() as restore:
        # Running threads share the core, and would carry real actions over to the wrong ledger.
        if life.worker.in_background:
            restore.callback(gate.start, concurrency=life.worker._concurrency)
        if life._started and not gate.close():
            raise Error(f"the gate {gate.name} is still carrying out real actions, so it cannot be isolated")
        tools, callbacks = core.tools, core.settled_callbacks
        restore.callback(vars(core).update, dict(vars(core)))
        restore.callback(vars(gate).update, dict(vars(gate)))

        # In place, because every guarded function holds this very object.
        Core.__init__(core, gate.name, core.policy, ledger, core.settings, core.reviewers, ask_terminal=False)
        core.tools, core.settled_callbacks = tools, list(callbacks)
        gate._life = Lifecycle(core, worker=False, threads=False, import_path=lambda: None)
        core.start = gate._life.ensure_started
        # They drop whatever the ledger does not refer to, and this one refers to none of the real undo data.
        gate._purge_callbacks = []
        restore.callback(gate.close)
        restore.callback(_wait_for_stragglers, core)
        yield


def _wait_for_stragglers(core: Core) -> None:
    """A tool that timed out runs on, and would look for its record in the real ledger when it ended."""
    for pause in pauses(_STRAGGLER_PATIENCE):
        if not core.keeper._in_hand:
            return
        time.sleep(pause.seconds)
    raise Error(f"a tool of {core.name} that timed out is still running; let it end before the test does")

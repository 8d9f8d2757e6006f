"""Going back into the run of a paused agent, from a process that knows only the outcome."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stayhand.gate.gate import Gate
from stayhand.gate.runs import delayed_frame, frames
from stayhand.model.errors import BadInput
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run


@contextmanager
def same_run(gate: Gate, outcome: Outcome[Any]) -> Iterator[Run]:
    """Continue the run that made this call, with all that `gate.run` was given except its deadline."""
    call = outcome.record.call
    if call.gate != gate.name:
        raise BadInput(f"that outcome is from the gate {call.gate}, not {gate.name}")
    frame = delayed_frame(gate._core, call.run)
    gate._core.opened_a_run |= not call.run.implicit
    token = frames.set(frame)
    try:
        yield frame.open.run
    finally:
        frames.reset(token)

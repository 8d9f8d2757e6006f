"""Going back into the run of a paused agent, from a process that knows only the outcome."""

from contextlib import AbstractContextManager
from typing import Any

from stayhand.gate.gate import Gate
from stayhand.gate.inside import reentered
from stayhand.model.errors import BadInput
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run


def same_run(gate: Gate, outcome: Outcome[Any]) -> AbstractContextManager[Run]:
    """Continue the run that made this call, with all that `gate.run` was given except its deadline."""
    call = outcome.record.call
    if call.gate != gate.name:
        raise BadInput(f"that outcome is from the gate {call.gate}, not {gate.name}")
    return reentered(gate, call.run)

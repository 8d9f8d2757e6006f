"""Recording how a tool use ended. Its output is never stored: it may hold anything that the agent can read."""

import re

from stayhand.gate import external
from stayhand.gate.attempts import Ending, success
from stayhand.gate.gate import Gate
from stayhand.hook import HOST
from stayhand.hook.events import After, Failed
from stayhand.hook.tools import EDITORS, file_changes, text_fingerprint
from stayhand.model.action import Action
from stayhand.model.instants import SECOND, Clock


def record(event: After | Failed, action: Action, store: str | None, clock: Clock | None) -> None:
    with Gate(action.call.gate, store=store, worker=False, clock=clock) as gate:
        ending = _ending_of_edit(gate, event, action) if action.call.tool in EDITORS else _ending(event, action)
        external.report(gate, action, ending, HOST, round(event.duration_ms * SECOND / 1000))


def _ending_of_edit(gate: Gate, event: After | Failed, action: Action) -> Ending:
    changes, view = file_changes(gate), external.view(action)
    if isinstance(event, After):
        found = event.text_before
        if found is not None and text_fingerprint(found) != action.effect.facts.get("text_before"):
            return external.past_undoing()  # someone changed the file while the prompt was up
        changes.record_result(view)
        return Ending("succeeded")
    if changes.check(view) is False:
        return Ending("failed", "Claude Code reported an error")
    return Ending("unknown", "Claude Code reported an error, yet the file has changed")


def _ending(event: After | Failed, action: Action) -> Ending:
    """A command that exits with an error has still run, and `failed` would say that it changed nothing."""
    if isinstance(event, After):
        return Ending("succeeded")
    code = re.match(r"Exit code \d+", event.error)
    how = "It was interrupted" if event.is_interrupt else code[0] if code else "It reported an error"
    if action.is_read:
        return Ending("failed", how)
    # What must not happen twice stays in doubt until a person has looked.
    return success({"error": how}, ()) if action.call.repeatable else Ending("unknown", how)

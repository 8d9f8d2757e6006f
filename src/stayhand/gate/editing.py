"""An approver's edit: a new action, which goes through the policy again."""

from msgspec.structs import replace

from stayhand.gate.cases import Case, prepare
from stayhand.gate.core import Core
from stayhand.gate.recording import record
from stayhand.gate.repeats import against_history
from stayhand.gate.runs import delayed_frame
from stayhand.gate.steps import Steps
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, new_id
from stayhand.model.errors import BadInput
from stayhand.model.text import shorten
from stayhand.model.values import shown, unpack
from stayhand.oversight.lapses import fresh, lock_for
from stayhand.oversight.waiting import drop


def apply_edit(core: Core, action: Action) -> Steps[None]:
    call, tool, edit = action.call, core.tools[action.call.tool], action.edit or {}
    try:
        values = core.recall(action).values | {name: unpack(value) for name, value in edit.items()}
        request = tool.request(call.run, tool.parameters.validate(values), None, core.vault)
    except BadInput as error:
        return _decline(core, action, str(error))
    case = yield from prepare(core, tool, delayed_frame(core, call.run), request)
    if not case.resolved:
        return _decline(core, action, case.ruling.decision.why[0])
    difference = {
        name: shorten(f"{shown(call.arguments[name])} → {shown(case.call.arguments.get(name))}", 300) for name in edit
    }
    editor = action.verdict.by if action.verdict else None
    case.call = replace(case.call, supersedes=action.id, difference=difference, edited_by=editor)
    if successor := core.ledger.transact(lock_for(action), lambda session: _replace(session, core, action, case)):
        core.park(successor, request.values)
    return None


def _replace(session: Session, core: Core, edited: Action, case: Case) -> Action | None:
    action = fresh(session, edited.id)
    if action.status != "awaiting_approval" or action.edit != edited.edit:
        return None
    successor_id = new_id()
    changes = "; ".join(f"{name} {change}" for name, change in case.call.difference.items())
    error = f"A person ({case.call.edited_by}) changed it: {changes}. It is now {successor_id}"
    drop(session, action, "superseded", action.verdict, superseded_by=successor_id, error=error)
    # The edit may have made it the twin of another action. The veto on the original does not bind its editor.
    decision = against_history(session, case.call, case.ruling.decision, vetoes=False)
    if decision.route in ("plan", "preview_first"):  # its agent is not there to take the next step
        decision = decision.tightened("approve", "policy", "it was edited by a person")
    call = case.call
    latest = core.policy_with(session, switches.conditions(session, call.gate, call.tool, call.run).policy_hash)
    return record(session, core, case, decision, latest, action_id=successor_id, at_once=False, by=call.edited_by)


def _decline(core: Core, edited: Action, why: str) -> None:
    """The original request stands, and its card says why."""

    def write(session: Session) -> None:
        action = fresh(session, edited.id)
        if action.edit is not None and action.edit == edited.edit:
            standing = action.but(edit=None, verdict=None, error=f"The edit was not applied: {why}")
            actions.save(session, action, standing, event="edit_declined")

    core.ledger.transact(lock_for(edited), write)

"""The end of a soft deletion's life: once its window has closed, the real deletion."""

from typing import Literal, NamedTuple

from stayhand.gate.attempts import attempt, claim
from stayhand.gate.core import Core
from stayhand.gate.runs import delayed_frame
from stayhand.gate.steps import Steps
from stayhand.ledger import actions, agenda, marks, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action
from stayhand.model.marks import Marks
from stayhand.model.messages import describe
from stayhand.model.status import OPEN, PURGE
from stayhand.oversight.lapses import current, fresh
from stayhand.oversight.undoing import later_action

Fate = Literal["purged", "spared", "forgotten", "skipped", "failed", "unknown"]


class Purged(NamedTuple):
    """What a purge did with one action, or in a dry run would do."""

    id: str
    tool: str
    what: str
    fate: Fate
    why: str = ""


def purge(core: Core, execute: bool) -> Steps[list[Purged]]:
    report = []
    for item in core.ledger.read(lambda session: agenda.purgeable(session, core.name)):
        action = current(core.ledger, item.id)
        fate, why = core.ledger.read(lambda session: _fate(session, core, action))  # noqa: B023
        if execute and fate != "skipped":
            fate, why = yield from _purge_one(core, action)
        report.append(Purged(action.id, action.call.tool, describe(action), fate, why))
    return report


def _fate(session: Session, core: Core, action: Action) -> tuple[Fate, str]:
    call = action.call
    if not action.awaits_purge:
        return "skipped", f"it is now {action.status}"
    if core.process_stop() or switches.conditions(session, call.gate, call.tool, call.run).stop:
        return "skipped", "it is stopped"
    if action.status == "undo_failed":
        return "skipped", "someone tried to restore it, and that failed"
    if not call.purgeable:
        return "forgotten", "its undo window has closed, so its restore data goes"
    if call.tool not in core.tools or core.tools[call.tool].declared.purge is None:
        return "skipped", "this gate no longer has the tool's purge"
    if later := later_action(session, action):
        if (status := actions.get(session, later).status) in OPEN:
            return "skipped", f"a later action on it, {later}, is {status}"
        return "spared", f"a later action, {later}, has touched it"
    for waiting in marks.newest(session, Marks(call).awaited()).values():
        return "skipped", f"{waiting} is waiting to act on it, and may restore it"
    return "purged", ""


def _purge_one(core: Core, action: Action) -> Steps[tuple[Fate, str]]:
    decided: list[tuple[Fate, str]] = []  # judged again under the lock, since an undo or a write may have come between

    def take(session: Session) -> Action | None:
        now = fresh(session, action.id)
        decided[:] = [_fate(session, core, now)]
        fate = decided[0][0]
        if fate == "purged":
            return actions.save(session, now, now.to("purging", holder=core.holder, attempt=now.attempt + 1))
        if fate != "skipped":
            actions.save(session, now, now.but(spared=True, restore=None), event=fate)
        return None

    if (claimed := claim(core, action, PURGE, take)) is None:
        return decided[0]
    tool, request = core.tools[action.call.tool], core.recall(action, whole=False)
    outcome = yield from attempt(core, tool, delayed_frame(core, action.call.run), request, claimed, PURGE)
    ended = outcome.record
    fates: dict[str, Fate] = {"purged": "purged", "purge_unknown": "unknown"}
    return fates.get(ended.status, "spared" if ended.spared else "failed"), ended.error or ""

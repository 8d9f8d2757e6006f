"""Asking for an undo. It is recorded here, and carried out by a gate that has the tool."""

from collections.abc import Container
from typing import NamedTuple

from stayhand.ledger import actions, history, marks
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Verdict
from stayhand.model.errors import Error
from stayhand.model.instants import format_instant
from stayhand.model.marks import Marks
from stayhand.model.status import STANDING, WAITING
from stayhand.oversight.lapses import lapse
from stayhand.oversight.waiting import cannot, drop


class TooLate(Error):
    """It could have been undone, but its window has closed."""


class RunUndo(NamedTuple):
    undoing: list[Action]
    cancelled: list[Action]
    left: list[tuple[Action, str]]


def later_action(session: Session, action: Action, ignoring: Container[str] = ()) -> str | None:
    """One that wrote to the same target afterwards, and still stands."""
    for mark, newest in marks.newest(session, Marks(action.call).wrote()).items():
        for bearer in marks.bearers(session, mark) if newest != action.id else ():
            if bearer == action.id:
                break
            if bearer not in ignoring:
                return bearer
    return None


def obstacle(session: Session, action: Action, ignoring: Container[str] = ()) -> str | None:
    """Why it cannot be undone now, if it cannot."""
    if action.status in WAITING:
        return "it has not run, so cancel it instead"
    if action.status not in ("done", "undo_failed"):
        return "only what is known to be in effect can be undone"
    if action.is_plan:
        return "a plan is undone by undoing its steps, or its run"
    if not action.call.reversible or action.undo_until is None:
        return "nothing can take it back"
    if action.spared or action.undo_until <= session.now:
        return f"its undo window closed at {format_instant(action.undo_until)}"
    if later := later_action(session, action, ignoring):
        return f"a later action on the same target, {later}, still stands; undo that first"
    return None


def check_undo(session: Session, action: Action) -> None:
    if because := obstacle(session, action):
        refusal = cannot("undo", action, because)
        raise TooLate(str(refusal)) if _too_late(session, action) else refusal


def request_undo(session: Session, action: Action, verdict: Verdict, via: str, wakes: str | None = None) -> Action:
    check_undo(session, action)
    return _record(session, action, verdict, via, wakes or action.plan, queued=False)


def note_too_late(session: Session, action_id: str, by: str, via: str) -> None:
    """The only evidence that a window is shorter than the time that mistakes take to be noticed."""
    history.note(session, history.TOO_LATE, {}, action_id=action_id, by=by, via=via)


def request_run_undo(session: Session, of_run: list[Action], verdict: Verdict, via: str) -> RunUndo:
    """Newest first, each undo waking the next. What has not run yet is cancelled."""
    report = RunUndo([], [], [])
    of_run = [lapse(session, action) for action in of_run]
    for action in of_run:
        if action.status in WAITING and not action.plan:
            report.cancelled.append(drop(session, action, "cancelled", verdict, via))
    # A plan that is under way stops at its first cancelled step.
    for step in actions.get_many(session, [action.id for action in of_run if action.status == "planned"]).values():
        if step.status == "planned":
            report.cancelled.append(drop(session, step, "cancelled", verdict, via))
    ran = [action for action in of_run if action.status in STANDING and not (action.is_read or action.is_composite)]
    going = {action.id for action in ran if action.status == "undoing"}
    chosen = []
    for action in sorted(ran, key=lambda action: (action.ran_at or 0, action.id), reverse=True):
        if action.id in going:
            report.undoing.append(action)
        elif because := obstacle(session, action, going):
            report.left.append((action, because))
            if _too_late(session, action):
                note_too_late(session, action.id, verdict.by, via)
        else:
            going.add(action.id)
            chosen.append(action)
    for index, action in enumerate(chosen):
        following = chosen[index + 1].id if index + 1 < len(chosen) else None
        report.undoing.append(_record(session, action, verdict, via, following, queued=index > 0))
    return report


def _too_late(session: Session, action: Action) -> bool:
    closed = action.undo_until is not None and action.undo_until <= session.now
    return closed and action.call.reversible and action.status in ("done", "undo_failed", "purged")


def _record(session: Session, action: Action, verdict: Verdict, via: str, wakes: str | None, queued: bool) -> Action:
    undoing = action.to("undoing", verdict=verdict, holder=None, error=None, wakes=wakes, queued=queued)
    return actions.save(session, action, undoing, by=verdict.by, via=via)

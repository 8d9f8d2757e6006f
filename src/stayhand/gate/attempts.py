"""Running the application's code for an action that is already on disk, and recording how that ended."""

import logging
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from stayhand.gate.cases import describe_error, ends_at, invoke
from stayhand.gate.context import ActionView
from stayhand.gate.core import Core
from stayhand.gate.runs import Frame
from stayhand.gate.steps import Abandoned, Steps, StillRunning
from stayhand.gate.telemetry import observed
from stayhand.gate.tool import Request, Tool
from stayhand.ledger import actions, outbox
from stayhand.ledger.session import FENCED, Session, Stale
from stayhand.model.action import Action, digest_of
from stayhand.model.errors import Error, LedgerUnavailable, NotDone, NotFound, Pause
from stayhand.model.outcome import STORED, Outcome
from stayhand.model.status import DO, PURGE, UNDO, Phase
from stayhand.model.text import masked, masked_error
from stayhand.model.values import encode, pack_result, shown
from stayhand.oversight.endings import doubted, failed, save_ending, succeeded
from stayhand.oversight.lapses import lock_for

Perform = Callable[..., Steps[Outcome[Any]]]
"""Takes the arguments of `attempt`."""

MAX_STORED_RESULT = 1024 * 1024

# A framework's own pause, known by name so that no framework need be imported.
_PAUSES = {("langgraph", "GraphBubbleUp"), ("pydantic_ai", "ApprovalRequired"), ("pydantic_ai", "CallDeferred")}
_DECLARE = "If that proves nothing happened, raise stayhand.NotDone or list its type in fails_cleanly"
_NOT_YET_RECORDED = "The ledger is unreachable; this will be recorded when it is back."
_log = logging.getLogger("stayhand")


class Ending(Struct):
    how: Literal["succeeded", "failed", "unknown", "still running", "paused", "not started"]
    error: str = ""
    stored: dict[str, Any] = field(default_factory=dict)  # the result, and the far side's id


@observed("attempt")
def attempt(
    core: Core, tool: Tool, frame: Frame, request: Request, action: Action, phase: Phase
) -> Steps[Outcome[Any]]:
    view = ActionView(action, lambda: request.values, ends_at(core, tool, frame))
    if phase is DO:
        step = invoke(core, tool, frame, view, tool.call, request.values)
    else:
        hook = tool.declared.undo if phase is UNDO else tool.declared.purge
        step = invoke(core, tool, frame, view, hook or _gone, view)

    def finish(value: Any, error: BaseException | None) -> Outcome[Any]:
        ending = _ending(tool, action, phase, value, error, request.secrets)
        if view.request_id is not None:
            ending.stored["request_id"] = masked(view.request_id, request.secrets)
        try:
            returned = value if phase is DO and error is None else STORED
            return conclude(core, action, phase, ending, returned, request.secrets)
        finally:
            if ending.how != "still running":
                core.keeper.release(action.id)

    step.late = None if action.is_read else finish
    if action.live and action.call.reconcilable:
        core.park(action, request.values)
    core.keeper.hold(action.id)
    try:
        value = yield step
    except GeneratorExit:
        core.keeper.release(action.id)
        raise
    except BaseException as error:
        if is_pause(error):
            core.park(action, request.values)
        outcome = finish(None, error)
        cause = error.interruption if isinstance(error, StillRunning) else error
        if cause is not None and (not isinstance(cause, Exception) or is_pause(cause) or action.is_read):
            raise cause from cause.__cause__
        return outcome
    return finish(value, None)


def conclude(
    core: Core, started: Action, phase: Phase, ending: Ending, value: Any, secrets: Sequence[str]
) -> Outcome[Any]:
    """Record the ending. What happened is told truly even if the ledger is unreachable."""

    def write() -> Action:
        return core.ledger.transact(
            lock_for(started), lambda s: _save(s, actions.get(s, started.id), started, phase, ending)
        )

    try:
        usual = ending.how == "succeeded" and phase is DO and not started.wakes
        action, note = (usual and _save_unchanged(core, started, ending)) or write(), ""
    except (LedgerUnavailable, NotFound):
        core.keeper.defer(write)
        action, note = _ended(started, started, phase, ending, core.now())[0] or started, _NOT_YET_RECORDED
    return Outcome(action, core.watch, result=value if action.status == "done" else STORED, secrets=secrets, note=note)


def claim(core: Core, action: Action, phase: Phase, take: Callable[[Session], Action | None]) -> Action | None:
    """Run the transaction `take`, which gives the action if it has claimed it for an attempt."""
    taken: list[Action | None] = [None]

    def run(session: Session) -> Action | None:
        taken[0] = take(session)
        return taken[0]

    try:
        return core.ledger.transact(lock_for(action), run)
    except LedgerUnavailable as error:
        if error.in_doubt and taken[0]:
            never_started(core, taken[0], phase)
        raise


def never_started(core: Core, action: Action, phase: Phase) -> None:
    """The commit that claimed it may or may not have landed. If it did, say that no code ran."""

    def write(session: Session) -> None:
        current = actions.get(session, action.id)
        if current.holder == core.holder or current.lost_at:
            _save(session, current, action, phase, Ending("not started"))

    core.keeper.defer(lambda: core.ledger.transact(lock_for(action), write))


def _save_unchanged(core: Core, started: Action, ending: Ending) -> Action | None:
    """The usual ending touches only its own row, so it needs no lock, and no second read."""
    try:
        return core.ledger.transact(FENCED, lambda session: _save(session, started, started, DO, ending))
    except Stale:
        return None


def _save(session: Session, current: Action, started: Action, phase: Phase, ending: Ending) -> Action:
    ended, contradicts = _ended(current, started, phase, ending, session.now)
    if contradicts:
        text = f"a late result of {current.call.tool} contradicts how it was settled. See: stayhand show {current.id}"
        outbox.page(session, current.call.gate, current.id, text)
    if ended is None:
        return current
    event = None if current.status == phase.active else "late_result"
    return save_ending(session, current, ended, event=event)


def _ended(current: Action, started: Action, phase: Phase, ending: Ending, now: int) -> tuple[Action | None, bool]:
    """The action after this ending, if that changes it, and whether the ending contradicts a verdict."""
    is_open = current.status in (phase.active, phase.unknown)
    latest = current.attempt == started.attempt  # the fence: a later attempt owns the action now
    retry = phase is DO and started.checks > 0  # so its failure says nothing of the first attempt
    if current.erased:
        return None, False
    if phase is DO and current.status in UNDO and ending.how in ("succeeded", "failed"):
        return None, ending.how == "succeeded" or not retry  # it was undone before it had ended
    if ending.how == "succeeded":
        if not latest and phase is not DO:  # retries of a run share one key, so any success settles it
            return None, True
        if is_open or current.status == phase.failed:
            kept = {"restore": None} if phase is UNDO else {}
            return succeeded(current, phase, now, **ending.stored, **kept), not is_open
        return (current.but(**ending.stored) if ending.stored and current.result is None else None), False
    if not latest:
        return None, False
    if not is_open:
        contradicts = ending.how == "failed" and not retry and current.status == phase.succeeded
        overturned = contradicts and phase is not PURGE
        return (failed(current, phase, now, ending.error) if overturned else None), contradicts
    if ending.how == "still running":
        return doubted(
            current, phase, now, ending.error, **ending.stored
        ) if current.status == phase.active else None, False
    if ending.how == "unknown" or retry:
        lost_at = current.lost_at if retry else None  # an earlier, lost attempt may still land
        return doubted(current, phase, now, ending.error, holder=None, lost_at=lost_at, **ending.stored), False
    return _without_effect(current, phase, ending, now), False


def _without_effect(current: Action, phase: Phase, ending: Ending, now: int) -> Action:
    if ending.how == "failed":
        return failed(current, phase, now, ending.error, **ending.stored)
    waits_again = ending.how == "paused" or current.delayed or current.plan
    if phase is DO and current.status == "running" and waits_again:
        return current.to(
            "planned" if current.plan else "ready",
            paused=ending.how == "paused" and not current.plan,
            holder=current.holder if current.live else None,
            ran_at=None,
            release_at=None,
            expires_at=now + current.decision.expire_after,
        )
    return failed(current, phase, now, "It was interrupted before it started")


def _ending(
    tool: Tool, action: Action, phase: Phase, value: Any, error: BaseException | None, secrets: Sequence[str]
) -> Ending:
    if error is None:
        return success(value, secrets) if phase is DO and not action.is_read else Ending("succeeded")
    if isinstance(error, Abandoned):
        return Ending("not started")
    if is_pause(error) and phase is DO and not action.plan:
        return Ending("paused")
    text = describe_error(error, secrets)
    if action.is_read or (isinstance(error, tool.fails_cleanly) and not isinstance(error, StillRunning)):
        # A purge that refuses has found the thing restored or changed, and is not tried again.
        spared = phase is PURGE and isinstance(error, NotDone)
        return Ending("failed", text, {"spared": True, "restore": None} if spared else {})
    if isinstance(error, StillRunning):
        return Ending("still running", "It was interrupted" if error.interruption else "It ran out of time")
    if not isinstance(error, Exception):
        return Ending("unknown", f"It was interrupted ({type(error).__name__})")
    if isinstance(error, Error):  # one of ours, such as a server's error, says all there is to say
        return Ending("unknown", f"It ended with {text}")
    trace = "".join(traceback.format_exception(error))
    _log.warning("stayhand: %s raised:\n%s", tool.name, masked_error(trace, secrets))
    return Ending("unknown", f"It raised {text.rstrip('.')}. {_DECLARE}")


def success(value: Any, secrets: Sequence[str]) -> Ending:
    """A result that cannot be stored never turns a success into a failure."""
    if value is None:
        return Ending("succeeded")
    packed = pack_result(value, secrets)
    text = encode(packed)
    if len(text) <= MAX_STORED_RESULT:
        return Ending("succeeded", stored={"result": packed, "result_hash": digest_of(text)})
    readable = packed.encode() if isinstance(packed, str) else encode(shown(packed))
    cut = readable[: MAX_STORED_RESULT - 2].decode(errors="ignore")
    return Ending("succeeded", "", {"result": cut, "result_hash": digest_of(encode(cut)), "result_cut": True})


def is_pause(error: BaseException) -> bool:
    return isinstance(error, Pause) or any(
        (kind.__module__.partition(".")[0], kind.__name__) in _PAUSES for kind in type(error).__mro__
    )


def _gone(view: ActionView) -> None:
    raise NotDone(f"{view.tool} no longer has that hook in this process")

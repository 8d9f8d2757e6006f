"""Settling an unknown outcome, by the tool's `check` or by a retry under the same key."""

import logging

from stayhand.gate.attempts import attempt, claim
from stayhand.gate.cases import describe_error, invoke
from stayhand.gate.context import ActionView
from stayhand.gate.core import Core
from stayhand.gate.runs import delayed_frame
from stayhand.gate.steps import Steps, pass_on_interruption
from stayhand.gate.tool import Request
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action
from stayhand.model.errors import Error
from stayhand.model.instants import DAY, HOUR, MINUTE, SECOND
from stayhand.model.status import DO
from stayhand.oversight.endings import failed, succeeded
from stayhand.oversight.lapses import fresh

KEYS_HONOURED_FOR = DAY
"""Payment services may forget a key after this, and would then take a retry for a new request."""
STRAGGLER_WAIT = 15 * MINUTE
"""How long a lost attempt's request may still be on its way."""
CHECK_TIMEOUT = 60 * SECOND

_log = logging.getLogger("stayhand")


def reconcile(core: Core, action: Action) -> Steps[None]:
    tool, frame = core.tools[action.call.tool], delayed_frame(core, action.call.run)
    # Judged before the check starts: a request could land between a "no" and the end of the wait.
    asked_at = core.ledger.read(lambda session: session.now)
    no_counts = action.holder is None and (action.lost_at is None or asked_at >= action.lost_at + STRAGGLER_WAIT)
    happened = None
    if tool.declared.check is not None:
        known = core.recall(action, whole=False)
        view = ActionView(action, lambda: known.values, core.now() + (tool.timeout or CHECK_TIMEOUT))
        try:
            happened = yield invoke(core, tool, frame, view, tool.declared.check, view)
        except Exception as error:
            pass_on_interruption(error)
            _log.warning("stayhand: the check of %s failed: %s", action.id, describe_error(error, known.secrets))
    if not isinstance(happened, bool):
        happened = None  # only True and False are answers
    try:
        request: Request | None = core.recall(action) if tool.idempotent and not core.process_stop() else None
    except Error:
        request = None

    def settle(session: Session) -> Action | None:
        current, now = fresh(session, action.id), session.now
        if current.status != "unknown" or (current.attempt, current.checks) != (action.attempt, action.checks):
            return None
        if happened or (happened is False and no_counts):
            ended = (
                succeeded(current, DO, now)
                if happened
                else failed(current, DO, now, "Its check found that it did not happen")
            )
            actions.save(session, current, ended, event="checked")
            return None
        key_holds = now < (current.ran_at or 0) + KEYS_HONOURED_FOR
        checks, call = current.checks + 1, current.call
        later = now + min(SECOND << min(current.checks, 20), HOUR)
        if request and key_holds and current.holder is None:
            stop, halt, _ = switches.conditions(session, call.gate, call.tool, call.run)
            if not (stop or halt):
                retry = current.to(
                    "running", holder=core.holder, attempt=current.attempt + 1, checks=checks, check_at=later
                )
                return actions.save(session, current, retry, event="retried")
        if happened is False and current.lost_at:
            later = min(later, max(current.lost_at + STRAGGLER_WAIT, now))
        goes_on = tool.declared.check is not None or (tool.idempotent and key_holds)
        actions.save(
            session, current, current.but(checks=checks, check_at=later if goes_on else None), event="still_unknown"
        )
        return None

    if (retry := claim(core, action, DO, settle)) and request:
        yield from attempt(core, tool, frame, request, retry, DO)

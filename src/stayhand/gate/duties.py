"""What to do with an action that is due, whether a worker or its own caller does it."""

from typing import Any

from stayhand.gate.core import Core
from stayhand.gate.editing import apply_edit
from stayhand.gate.plans import advance_plan
from stayhand.gate.reconciling import reconcile
from stayhand.gate.releasing import release
from stayhand.gate.reversing import advance_undo_request, carry_out_undo, until_at_rest
from stayhand.gate.runs import frame_for
from stayhand.gate.steps import Invoke, Steps, is_async
from stayhand.ledger import outbox
from stayhand.ledger.outbox import Message
from stayhand.model.action import Action
from stayhand.model.errors import NotFound
from stayhand.model.outcome import Outcome
from stayhand.oversight import confirming
from stayhand.oversight.lapses import current, fresh, lock_for


def carry_out(core: Core, action_id: str) -> Steps[None]:
    action = current(core.ledger, action_id)
    if action.is_composite:
        yield from (advance_plan if action.is_plan else advance_undo_request)(core, action)
    elif action.edit is not None:
        yield from apply_edit(core, action)
    elif action.status == "undoing":
        yield from carry_out_undo(core, action)
    elif action.status == "unknown":
        yield from reconcile(core, action)
    elif action.status in ("held", "ready"):
        yield from release(core, action)


def carry_out_for_caller(core: Core, action: Action) -> Steps[Outcome[Any]]:
    """On the caller's own thread or loop, if no other worker gets there first."""
    with core.drives(action.id):
        if action.is_composite:
            yield from carry_out(core, action.id)
        elif (outcome := (yield from release(core, action, for_caller=True))).status != "running":
            return outcome
    yield from until_at_rest(core, action.id)
    return core.watch.outcome(action.id)


def confirm_by_phrase(core: Core, action_id: str, phrase: str) -> Steps[Outcome[Any]]:
    core.start()
    action, frame = current(core.ledger, action_id), frame_for(core)
    run = frame.open.run if frame else action.call.run
    theirs = run.tenant == action.call.run.tenant and (frame is None or run.account in (None, action.call.owner))
    if action.call.gate != core.name or not theirs:
        raise NotFound(f"there is no action {action_id} for this gate and account")
    with core.drives(action_id):
        action = core.ledger.transact(
            lock_for(action), lambda session: confirming.confirm_by_phrase(session, fresh(session, action_id), phrase)
        )
        here = action.call.tool in core.tools and (not action.live or action.id in core.parked)
        if action.status == "ready" and here and not action.needs_caller:
            return (yield from carry_out_for_caller(core, action))
    wrong = action.status == "awaiting_confirmation"
    return core.watch.present(action, note="What was typed is not the phrase." if wrong else "")


def announce(core: Core, message: Message) -> Steps[None]:
    """Call `on_settled`. The message stays in the outbox until every callback has returned."""
    ledger = core.ledger
    if not ledger.transact(None, lambda session: outbox.claim(session, message)):
        return
    core.announcing.add(message.seq)
    try:
        outcome = core.watch.present(current(ledger, message.action_id or ""))
        home = (tool.home if (tool := core.tools.get(outcome.tool)) else None) or core.home
        for callback in core.settled_callbacks:
            yield Invoke(lambda: callback(outcome), is_async(callback), home=home)  # noqa: B023
    except Exception:
        ledger.transact(None, lambda session: outbox.retry_later(session, message))
        raise
    finally:
        core.announcing.discard(message.seq)
    ledger.transact(None, lambda session: outbox.delivered(session, message))

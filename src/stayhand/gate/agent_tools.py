"""The tools that a model gets for its own actions. None of them approves, confirms, resolves or resumes."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from stayhand.gate.cases import refusal
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive
from stayhand.gate.duties import carry_out_for_caller
from stayhand.gate.pipeline import guarded_call, refused, unavailable
from stayhand.gate.recording import entering, refuse, stopped, weigh_attention
from stayhand.gate.repeats import Earlier, in_run_marks
from stayhand.gate.reversing import AGENT, carry_out_undo, until_at_rest
from stayhand.gate.runs import frame_for, run_for
from stayhand.gate.sameness import same_run
from stayhand.gate.steps import Steps
from stayhand.gate.terminal import put_to_terminal
from stayhand.gate.tool import NO_EFFECT
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Call, new_id, short_hash
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect
from stayhand.model.errors import Error, LedgerUnavailable, NotFound
from stayhand.model.marks import Marks
from stayhand.model.messages import describe
from stayhand.model.outcome import Outcome
from stayhand.model.text import storable
from stayhand.model.vocabulary import UNDO_TOOL
from stayhand.oversight import waiting
from stayhand.oversight.lapses import current, fresh, lock_for
from stayhand.oversight.undoing import TooLate, check_undo, note_too_late, request_undo
from stayhand.policy.limits import Weighed

Handler = Callable[[Core, Call, Action], Steps[Outcome[Any]] | Outcome[Any]]


def agent_tools(core: Core) -> list[Callable[[str], Outcome[Any]]]:
    def action_status(action_id: str) -> Outcome[Any]:
        """Find out what has become of one of your earlier actions, by its id."""
        return drive(use(core, "action_status", action_id))

    def cancel_action(action_id: str) -> Outcome[Any]:
        """Withdraw one of your actions that is still waiting, so that it never happens."""
        return drive(use(core, "cancel_action", action_id))

    def undo_action(action_id: str) -> Outcome[Any]:
        """Take back one of your actions that is done. Use it as soon as you see that one was a mistake."""
        return drive(use(core, UNDO_TOOL, action_id))

    def commit_action(action_id: str) -> Outcome[Any]:
        """Go ahead with a previewed action, once you have checked that its preview is what was asked for."""
        return drive(use(core, "commit_action", action_id))

    def repeat_action(action_id: str) -> Outcome[Any]:
        """Ask a person to let a finished action happen a second time, on purpose. Never use it to retry."""
        return drive(use(core, "repeat_action", action_id))

    return [action_status, cancel_action, undo_action, commit_action, repeat_action]


def use(core: Core, name: str, action_id: object) -> Steps[Outcome[Any]]:
    run, wanted = run_for(core), storable(str(action_id))[:100].strip()
    call = Call(gate=core.name, tool=name, run=run, effect=NO_EFFECT, arguments={"action_id": wanted})
    try:
        core.start()
        if frame_for(core) is None and (core.opened_a_run or core.policy.document.surfaces):
            return refused(core, call, refusal(core.policy, call, "no_run", "it was made outside any run"))
        try:
            action = current(core.ledger, wanted)
            if not same_run(action.call, call) or (run.narrowed and action.call.owner != run.account):
                raise NotFound
            result = HANDLERS[name](core, call, action)
            outcome = result if isinstance(result, Outcome) else (yield from result)
        except NotFound:  # another run's action looks the same as none
            return refused(core, call, refusal(core.policy, call, "out_of_scope", "this run has no such action"))
        except LedgerUnavailable:
            raise
        except Error as error:
            if isinstance(error, TooLate):
                core.ledger.transact(None, lambda session: note_too_late(session, action.id, AGENT.by, "agent"))
            return refused(core, call, refusal(core.policy, call, "conflict", str(error)))
    except LedgerUnavailable as error:
        return unavailable(core, call, error)
    return outcome


def _status(core: Core, call: Call, action: Action) -> Outcome[Any]:
    return core.watch.outcome(action.id, follow_edits=True)


def _cancel(core: Core, call: Call, action: Action) -> Outcome[Any]:
    if action.status != "cancelled":
        action = core.ledger.transact(
            lock_for(action), lambda s: waiting.cancel(s, fresh(s, action.id), AGENT, "agent")
        )
    return core.watch.present(action)


def _commit(core: Core, call: Call, action: Action) -> Steps[Outcome[Any]]:
    def commit(session: Session) -> Action:
        previewed = fresh(session, action.id)
        if previewed.status != "previewed":
            return previewed
        return actions.save(session, previewed, waiting.cleared(previewed, session.now), event="committed", by=AGENT.by)

    if action.decision.route != "preview_first":
        raise waiting.cannot("commit", action, "only a previewed action can be committed")
    if action.status == "previewed" and (stop := _stop_on(core, action)):
        return refused(core, call, stop)
    with core.drives(action.id):
        committed = core.ledger.transact(lock_for(action), commit)
        if committed.status != "ready":
            return core.watch.present(committed, repeat=committed.status == "done")
        outcome = yield from carry_out_for_caller(core, committed)
    return core.watch.outcome(outcome.superseded_by) if outcome.superseded_by else outcome


def _repeat(core: Core, call: Call, action: Action) -> Steps[Outcome[Any]]:
    if action.status != "done" or action.call.tool not in core.tools:
        raise waiting.cannot("repeat", action, "only a single action that is done can be repeated")
    values = core.recall(action).values
    return (yield from guarded_call(core, core.tools[action.call.tool], lambda: values, deliberate=True))


def _undo(core: Core, call: Call, action: Action) -> Steps[Outcome[Any]]:
    if action.status in ("undone", "undoing"):
        return Outcome(action, core.watch, repeat=True)
    if stop := _stop_on(core, action):
        return refused(core, call, stop)
    setting = core.policy.rule(action.call.tool).given.agent_undo
    alone = setting == "run" or (setting is None and action.decision.kind == "undoable" and not action.approvals)
    if not alone:
        request, repeat = core.ledger.transact(lock_for(action), lambda s: _ask_to_undo(s, core, call, action.id))
        core.park(request, {})
        outcome = Outcome[Any](request, core.watch, repeat=repeat)
        return (yield from put_to_terminal(core, outcome)) if core.ask_terminal else outcome
    with core.drives(action.id):
        asked = core.ledger.transact(lock_for(action), lambda s: request_undo(s, fresh(s, action.id), AGENT, "agent"))
        if action.call.tool in core.tools and (outcome := (yield from carry_out_undo(core, asked))).status != "undoing":
            return outcome
    return Outcome((yield from until_at_rest(core, action.id)), core.watch)


def _ask_to_undo(session: Session, core: Core, call: Call, action_id: str) -> tuple[Action, bool]:
    action = fresh(session, action_id)
    check_undo(session, action)
    verb = "Undo" if action.decision.kind == "undoable" else "Offset"
    effect = Effect(summary=f"{verb}: {describe(action)}", tenant=action.effect.tenant, account=action.call.owner)
    call = replace(call, effect=effect, steps=(action.id,), fingerprint=short_hash(UNDO_TOOL, action.id), salt=new_id())
    own = Marks(call)
    if earlier := Earlier(session, own, in_run_marks(own)).repeat_in_run():
        return earlier.action, True
    was, policy = action.decision, core.policy
    because = "a person approved it" if action.approvals else f"it is {was.kind}"
    decision = Decision(kind=was.kind, needs=was.needs, policy_version=policy.version, policy_hash=policy.hash)
    decision = replace(decision, expire_after=policy.document.approvals.expire_after)
    decision = decision.tightened("approve", "policy", f"the agent wants to take back {action.id}, and {because}", "")
    decision, charges, _ = weigh_attention(session, core, call, Weighed(decision))
    if decision.refused:
        return refuse(session, call, decision), False
    request = Action(id=new_id(), call=call, status="ready", decision=decision, created_at=session.now, charges=charges)
    return actions.add(session, entering(request, core)), False


def _stop_on(core: Core, action: Action) -> Decision | None:
    call = action.call
    stop = (
        core.process_stop() or core.ledger.read(lambda s: switches.conditions(s, call.gate, call.tool, call.run)).stop
    )
    return stopped(core, call, stop) if stop else None


HANDLERS: dict[str, Handler] = {
    "action_status": _status,
    "cancel_action": _cancel,
    UNDO_TOOL: _undo,
    "commit_action": _commit,
    "repeat_action": _repeat,
}

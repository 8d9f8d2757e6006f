"""A call's way through the gate. Every front door enters by `guarded_call`.

validate → stop switch → repeat in this run? → preview → scope → tier → admit → execute → record the result
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from stayhand.gate.admission import Admitted, Manner, admit, answer_before_preview
from stayhand.gate.attempts import Perform, attempt, never_started
from stayhand.gate.cases import invoke, prepare, refusal, unrecorded_view
from stayhand.gate.context import enclosing_ids
from stayhand.gate.core import Core, importing_only
from stayhand.gate.recording import blinded, refuse, stopped
from stayhand.gate.releasing import TURN_PATIENCE, is_due, release
from stayhand.gate.repeats import Turn, in_run_marks
from stayhand.gate.runs import IMPLICIT, Frame, frame_for, verify
from stayhand.gate.sameness import same_run
from stayhand.gate.steps import Steps, StillRunning, pass_on_interruption, pauses
from stayhand.gate.telemetry import observed
from stayhand.gate.tool import Request, Tool
from stayhand.gate.vault import spellings
from stayhand.ledger import marks, switches
from stayhand.ledger.session import Session, tenant_lock
from stayhand.ledger.store import Rollback
from stayhand.model.action import Action, Call
from stayhand.model.decision import Decision
from stayhand.model.errors import BadInput, Error, LedgerUnavailable
from stayhand.model.instants import to_instant
from stayhand.model.marks import Marks
from stayhand.model.outcome import Outcome
from stayhand.model.status import DO, WAITING
from stayhand.model.text import masked_error, storable
from stayhand.model.values import pack_result
from stayhand.policy.scope import tool_refusal

Given = Callable[[], Mapping[str, Any]]
"""Gives the call's arguments by name, or raises `BadInput`."""

_READ = Decision(kind="read")
_NOT_IN_FORCE = "The policy is not in force yet, so for now a real call is refused."


@observed("call")
def guarded_call(
    core: Core,
    tool: Tool,
    given: Given,
    *,
    call_id: str | None = None,
    dry_run: bool = False,
    deliberate: bool = False,
    perform: Perform = attempt,
) -> Steps[Outcome[Any]]:
    if importing_only.get():
        raise BadInput(
            f'{tool.name} was called while its module was imported; put that under `if __name__ == "__main__":`'
        )
    frame = frame_for(core)
    in_a_run = frame is not None
    frame = frame or Frame(core, IMPLICIT, False, None)
    call = replace(tool.blank, run=frame.open.run, drafted=frame.planning and not tool.returns_value)
    try:
        core.start()
        if closed := closed_door(core, frame, call, in_a_run, dry_run):
            return refused(core, call, closed, dry_run)
        named: Mapping[str, Any] = {}
        try:
            named = given()
            request = tool.request(call.run, tool.parameters.validate(named), call_id, core.vault, call.drafted)
        except BadInput as error:
            secrets = {name: pack_result(named[name], ()) for name in tool.secret if name in named}
            why = masked_error(storable(str(error)), spellings(secrets))
            return refused(core, call, refusal(core.policy, call, "invalid_arguments", why), dry_run)
        ungated = tool.ungated and not core.misspelt_rule(tool)
        if ungated and (read := (yield from _read(core, tool, frame, request, dry_run))):
            return read
        manner = Manner(Turn(enclosing_ids()), dry_run, frame.planning, deliberate, perform)
        outcome = yield from _decide_and_act(core, tool, frame, request, manner)
    except LedgerUnavailable as error:
        return unavailable(core, call, error)
    if not core.ask_terminal:
        return outcome
    from stayhand.gate.terminal import put_to_terminal  # with all of the operator's side, which few gates need

    return (yield from put_to_terminal(core, outcome))


def closed_door(core: Core, frame: Frame, call: Call, in_a_run: bool, dry_run: bool = False) -> Decision | None:
    """The refusals that need neither the arguments nor the effect."""
    policy, run = core.policy, call.run
    if (stop := core.process_stop()) and stop is not core.not_in_force:
        return stopped(core, call, stop)
    if stop and not dry_run:  # the version's name is not this content's until it takes effect
        return replace(refusal(policy, call, "policy_error", stop.reason or ""), policy_version=None)
    if core.opened_a_run and not in_a_run:
        why = "it was made outside any run; a new thread needs contextvars.copy_context() to stay in one"
        return refusal(policy, call, "no_run", why)
    if not frame.open.verified:
        try:
            core.ledger.read(lambda session: verify(session, core.name, run))
        except LedgerUnavailable:
            raise
        except Error as error:
            return refusal(policy, call, "out_of_scope", str(error))
        frame.open.verified = True
    if found := tool_refusal(policy, run, call.tool):
        return refusal(policy, call, *found)
    return _past_deadline(core, call)


def refused(core: Core, call: Call, decision: Decision, dry_run: bool = False, blind: bool = False) -> Outcome[Any]:
    if dry_run:
        call, decision = blinded(call, decision) if blind else (call, decision)
        return Outcome(Action(call=call, status="refused", decision=decision, created_at=0), dry_run=True)
    recorded = core.ledger.transact(None, lambda s: refuse(s, call, decision, blind=blind))
    outcome: Outcome[Any] = Outcome(recorded, core.watch)
    if core.telemetry and call.tool not in core.tools:  # it never reached `guarded_call`
        core.telemetry.no_such_tool(outcome)
    return outcome


def unavailable(core: Core, call: Call, error: LedgerUnavailable) -> Outcome[Any]:
    decision = refusal(core.policy, call, "ledger_unavailable", str(error), "The gate cannot reach its ledger")
    core.warn_unavailable(error)
    return Outcome(Action(call=call, status="refused", decision=decision, created_at=0))


def _past_deadline(core: Core, call: Call) -> Decision | None:
    deadline = call.run.deadline
    if deadline is not None and to_instant(deadline) <= core.now():
        return refusal(core.policy, call, "deadline", "the run's deadline has passed")
    return None


def _read(core: Core, tool: Tool, frame: Frame, request: Request, dry_run: bool) -> Steps[Outcome[Any] | None]:
    """A read that the policy does not gate is checked, but not recorded. None if it must ask after all."""
    call = request.call
    if stop := core.ledger.read(lambda s: switches.conditions(s, core.name, tool.name, call.run)).stop:
        return refused(core, call, stopped(core, call, stop), dry_run)
    if tool.declared.preview or tool.rule.mapper:
        case = yield from prepare(core, tool, frame, request)
        call = case.call
        if case.ruling.decision.refused:
            return refused(core, call, case.ruling.decision, dry_run, case.ruling.out_of_scope)
        if case.ruling.decision.asks:
            return None
    if dry_run:
        return Outcome(Action(call=call, status="previewed", decision=_READ, created_at=0), dry_run=True)
    view = unrecorded_view(core, tool, frame, call, request.values)
    step = invoke(core, tool, frame, view, tool.call, request.values)
    try:
        value = yield step
    except StillRunning as slow:
        pass_on_interruption(slow)
        return refused(core, call, refusal(core.policy, call, "deadline", "it ran out of time"))
    return Outcome(
        Action(call=call, status="done", decision=_READ, created_at=0), result=value, secrets=request.secrets
    )


def _decide_and_act(core: Core, tool: Tool, frame: Frame, request: Request, manner: Manner) -> Steps[Outcome[Any]]:
    patience = pauses(TURN_PATIENCE)
    while (admitted := (yield from _try_admission(core, tool, frame, request, manner))) is None:
        if pause := next(patience, None):
            yield pause
        manner.out_of_patience = pause is None
    action, repeat, note = admitted
    foreign = repeat and not same_run(action.call, request.call)
    if manner.dry_run:
        action = action if repeat else action.to("previewed" if action.status == "running" else action.status, id="")
        note = f"{note} {_NOT_IN_FORCE}".strip() if core.not_in_force else note
        return Outcome(action, repeat=repeat, dry_run=True, foreign=foreign, note=note)
    if action.status == "running" and not repeat:
        return (yield from manner.perform(core, tool, replace(frame, planning=False), request, action, DO))
    if action.status in WAITING and not foreign:
        core.park(action, request.values)
        if repeat and is_due(action, core.now()) and not action.plan:
            outcome = yield from release(core, action, for_caller=True, perform=manner.perform)
            outcome.repeat = not action.needs_caller
            return outcome
    return Outcome(action, core.watch, repeat=repeat, foreign=foreign, note=note)


def _try_admission(core: Core, tool: Tool, frame: Frame, request: Request, manner: Manner) -> Steps[Admitted | None]:
    call = request.call
    transact = partial(_transact, core, call, manner)
    if tool.declared.preview is not None:
        in_run = in_run_marks(Marks(call))

        def look(session: Session) -> tuple[Any, bool, int]:
            marks.expect(session, in_run)
            stop = switches.conditions(session, core.name, tool.name, call.run).stop
            return stop, bool(marks.newest(session, in_run)), session.now

        stop, made_before, now = core.ledger.read(look)
        manner.turn.begin_preview(now)
        if stop:
            return transact(lambda s: Admitted(refuse(s, call, stopped(core, call, stop))))
        # With objects that the record cannot tell apart, only the preview shows whether it is the same call.
        comparable = made_before and not call.handles
        if comparable and (found := transact(lambda s: answer_before_preview(s, core, call, manner))):
            return found
    case = yield from prepare(core, tool, frame, request)
    if late := _past_deadline(core, call):
        case.ruling = replace(case.ruling, decision=case.ruling.decision.at_least(late))
    return transact(lambda session: admit(session, core, case, manner), request)


def _transact(
    core: Core, call: Call, manner: Manner, work: Callable[[Session], Admitted | None], request: Request | None = None
) -> Admitted | None:
    sent: list[Admitted | None] = [None]

    def run(session: Session) -> Admitted | None:
        sent[0] = work(session)
        if manner.dry_run:
            raise Rollback(sent[0])
        return sent[0]

    try:
        return core.ledger.transact(tenant_lock(core.name, call.run.tenant), run)
    except LedgerUnavailable as error:
        if not error.in_doubt or sent[0] is None:
            raise
        action = sent[0].action
        if sent[0].repeat or action.status == "refused":
            return sent[0]  # true whether or not the commit landed
        if action.status == "running":
            never_started(core, action, DO)
            raise
        # It may be on disk, and so may yet run: "refused" could be untrue.
        core.park(action, request.values if request else {})
        why = "The ledger was cut off while recording it, so it may be waiting. The same call again will find out"
        decision = replace(action.decision, code="ledger_unavailable")
        return Admitted(action.to("unknown", id="", decision=decision, error=why))

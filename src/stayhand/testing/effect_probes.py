"""Probes of what a tool does: that it happens as decided, once, and can be taken back."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Any

from stayhand.model.outcome import Outcome
from stayhand.model.status import ASKING
from stayhand.testing.awaiting import completed
from stayhand.testing.report import Verdict, failed, not_applicable, passed
from stayhand.testing.sandbox import give_approvals
from stayhand.testing.trial import Trial, told

_ONLY_READS = not_applicable("the tool only reads")
_RECONCILING_MINUTES = 20


def plain_call(trial: Trial) -> Verdict:
    """The other probes mean something only if this call works, and `state` shows it."""
    if trial.changed():
        return failed("`state` gave two unequal values with nothing done between; have it return plain data")
    outcome = trial.carry_out()
    if outcome.status != "done":
        return failed(f"with everyone agreeing, the call ended {told(outcome)}; give `arguments` and `run` that work")
    if trial.reads:
        return failed("it is declared a read, but changed the state") if trial.changed() else passed("it only reads")
    if not trial.changed():
        return failed("the call is done, but `state` shows no change, so it could not show a wrong one")
    return passed("the call is done, and `state` shows it")


def approval(trial: Trial) -> Verdict:
    if trial.reads:
        return _ONLY_READS
    waiting, sandbox = trial.call(ask=True), trial.sandbox
    if waiting.status not in ASKING:
        return not_applicable(f"the call could not be put to an approver by itself: it is {told(waiting)}")
    if trial.changed():
        return failed("the state changed while the call was still waiting for an approver")
    if waiting.status == "awaiting_confirmation":
        sandbox.confirm(waiting)
    give_approvals(sandbox, waiting.id)
    sandbox.clock.now = sandbox.gate.outcome(waiting.id).release_at or sandbox.clock.now
    runs, together = list[None](), Barrier(2)

    def counted(real: Callable[[], Any]) -> Any:
        runs.append(None)
        return real()

    def work(_: int) -> None:
        together.wait()
        sandbox.gate.work()

    with trial.intercepting(counted), ThreadPoolExecutor(together.parties) as workers:
        list(workers.map(work, range(together.parties)))
    outcome = sandbox.gate.outcome(waiting.id)
    if outcome.status == "superseded":
        return failed(f"its preview differs each time, so an approval never holds: {told(outcome)}")
    if outcome.status != "done" or not trial.changed():
        return failed(f"a worker, which has only the stored arguments and run, could not do it: {told(outcome)}")
    if len(runs) != 1:
        return failed(f"one approval ran the tool {len(runs)} times")
    return passed("nothing happened while it waited, and two workers racing for the approval ran it once")


def approval_race(trial: Trial) -> Verdict:
    if trial.reads:
        return _ONLY_READS
    if trial.subject.meanwhile is None:
        return not_applicable("pass `meanwhile`, a change to the record that should void an approval")
    waiting = trial.call(ask=True)
    if waiting.status not in ASKING:
        return not_applicable(f"the call could not be put to an approver by itself: it is {told(waiting)}")
    shown = trial.state()
    completed(trial.subject.meanwhile)
    moved = trial.state()
    if moved == shown:
        return failed("`meanwhile` changed nothing that `state` shows")
    outcome = trial.sandbox.settle(waiting)
    if trial.state() != moved or outcome.status not in ("superseded", "refused", "failed"):
        return failed(
            f"the record changed while the approver was reading, and the call went ahead (it is {outcome.status}). "
            "Have the preview read what changed, and give it as `amount`, `changes`, `affected` or a fact for a tier"
        )
    return passed(f"the record changed while the approver was reading, and the call was {outcome.status}")


def timeout_after_the_effect(trial: Trial) -> Verdict:
    if trial.reads:
        return _ONLY_READS
    with trial.timing_out(lands=True):
        outcome = trial.carry_out()
        once = trial.state()
    if outcome.status == "failed":
        return failed(_wrongly_failed(trial))
    trial.call()  # the agent tries again
    outcome = _reconciled(trial, outcome)
    if trial.state() != once:
        return failed(
            "the answer was lost, and the effect happened a second time. "
            "An `idempotent` tool must send `current().key`, and a `check` must change nothing"
        )
    if outcome.status == "failed":
        return failed(_wrongly_failed(trial))
    return passed(f"the answer was lost and the agent tried again; it happened once, and {_standing(outcome)}")


def timeout_before_the_effect(trial: Trial) -> Verdict:
    if trial.reads:
        return _ONLY_READS
    with trial.timing_out(lands=False):
        outcome = trial.carry_out()
    outcome = _reconciled(trial, outcome)
    if outcome.status == "done" and not trial.changed():
        return failed("the request never arrived, but is recorded as done. `check` must look for this very action")
    return passed(f"the request was lost on its way, and {_standing(outcome)}")


def undo(trial: Trial) -> Verdict:
    if trial.tool.declared.undo is None:
        return not_applicable("the tool has no `undo`")
    done = trial.carry_out()
    after, gate = trial.state(), trial.sandbox.gate
    trial.sandbox.operator().undo(done.id)
    gate.work()
    outcome, now = gate.outcome(done.id), trial.state()
    if outcome.status != "undone":
        return failed(f"the undo ended {told(outcome)}")
    if now == trial.before:
        return passed("after the call and its undo, the state is what it was")
    if now == after:
        return failed("the undo is recorded as done, but changed nothing")
    if (trial.tool.declared.kind or trial.tool.kind) == "undoable":
        return failed(f"the undo did not restore the state: it was {trial.before!r:.300}, and is {now!r:.300}")
    return passed("the compensation ran and changed the state; whether it offsets the call is for you to assert")


def _reconciled(trial: Trial, outcome: Outcome[Any]) -> Outcome[Any]:
    trial.sandbox.advance(minutes=_RECONCILING_MINUTES)
    return trial.sandbox.gate.outcome(outcome.id)


def _wrongly_failed(trial: Trial) -> str:
    clean = issubclass(TimeoutError, trial.tool.fails_cleanly)
    cause = "`fails_cleanly` covers TimeoutError, which proves nothing" if clean else "`check` did not find it"
    return f"the effect happened, but is recorded as failed, so a retry would repeat it: {cause}"


def _standing(outcome: Outcome[Any]) -> str:
    if outcome.status == "unknown":
        return "it stays unknown until a person resolves it; a `check` that answers would settle it"
    return f"it is recorded as {outcome.status}"

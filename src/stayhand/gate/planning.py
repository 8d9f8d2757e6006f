"""`gate.plan()`: the application's handle on its run's plan."""

from collections.abc import Iterator
from contextvars import Token
from typing import Any, Literal, Self

from stayhand.gate import submission
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive, drive_async
from stayhand.gate.duties import carry_out_for_caller
from stayhand.gate.pipeline import unavailable
from stayhand.gate.runs import Frame, frames
from stayhand.gate.steps import Steps
from stayhand.gate.terminal import put_to_terminal
from stayhand.gate.tool import NO_EFFECT
from stayhand.ledger.session import Session, tenant_lock
from stayhand.model.action import Call, new_id
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.outcome import Outcome
from stayhand.model.vocabulary import PLAN_TOOL
from stayhand.oversight.waiting import drop

OnFailure = Literal["stop", "unwind"]


class Plan:
    """Inside its `with` block, reads run and writes only become its steps."""

    def __init__(self, core: Core, frame: Frame) -> None:
        self._core, self._frame, self._run = core, frame, frame.open.run
        self._lock = tenant_lock(core.name, self._run.tenant)
        self._tokens: list[Token[Frame | None]] = []

    @property
    def steps(self) -> list[Outcome[Any]]:
        """Those not yet submitted, in order."""
        found = self._core.ledger.read(lambda session: submission.drafts(session, self._core.name, self._run))
        return [Outcome(step, self._core.watch) for step in found]

    def submit(self, on_failure: OnFailure = "stop") -> Outcome[None]:
        """Judge the steps together, and run them in order if they are allowed.

        With "unwind", a step that is not done has the earlier ones taken back, as far as they can be.
        With no new steps, it gives the run's last plan as a repeat, and carries on with it if it can.
        """
        return drive(self._submit(on_failure))

    async def submit_async(self, on_failure: OnFailure = "stop") -> Outcome[None]:
        return await drive_async(self._submit(on_failure))

    def discard(self) -> None:
        def cancel(session: Session) -> None:
            for step in submission.drafts(session, self._core.name, self._run):
                drop(session, step, "cancelled", submission.DISCARDED)

        self._core.ledger.transact(self._lock, cancel)

    def __iter__(self) -> Iterator[Outcome[Any]]:
        return iter(self.steps)

    def __enter__(self) -> Self:
        self._tokens.append(frames.set(Frame(self._core, self._frame.open, True, frames.get())))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        frames.reset(self._tokens.pop())
        if isinstance(error, Exception):  # half a plan must not be submitted with the next one
            self.discard()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        import asyncio

        frames.reset(self._tokens.pop())
        if isinstance(error, Exception):
            await asyncio.to_thread(self.discard)

    def _submit(self, on_failure: OnFailure) -> Steps[Outcome[None]]:
        if on_failure not in ("stop", "unwind"):
            raise BadInput(f'on_failure must be "stop" or "unwind", not {on_failure!r:.40}')
        core, plan_id = self._core, new_id()
        core.driving.add(plan_id)  # from before it exists, or the worker could run its steps on another thread
        try:
            outcome = yield from self._submit_as(plan_id, on_failure == "unwind")
        finally:
            core.driving.discard(plan_id)
        return (yield from put_to_terminal(core, outcome)) if core.ask_terminal else outcome

    def _submit_as(self, plan_id: str, unwind: bool) -> Steps[Outcome[None]]:
        core, run = self._core, self._run
        try:
            core.start()
            plan, repeat = submission.submit(core, run, unwind, plan_id)
        except LedgerUnavailable as error:
            if error.in_doubt:
                raise
            return unavailable(core, Call(gate=core.name, tool=PLAN_TOOL, run=run, effect=NO_EFFECT), error)
        core.park(plan, {})
        if plan.status in ("ready", "running", "unknown"):
            outcome = yield from carry_out_for_caller(core, plan)
        else:
            outcome = core.watch.outcome(plan.id) if repeat else core.watch.present(plan)
        outcome.repeat = repeat
        return outcome

"""An action's outcome now, and waiting for it to settle."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.outcome import Outcome
from stayhand.model.status import IN_DOUBT, OPEN
from stayhand.oversight.lapses import current, lock_for
from stayhand.oversight.signals import listening

T = TypeVar("T")


def owed_an_answer(action: Action) -> bool:
    """It has happened, and its caller has not been told so."""
    return (action.delayed or action.unanswered) and action.status == "done"


def answer(session: Session, action: Action) -> Action:
    """Note that its caller now knows, so that a later call like it is no longer taken for a blind retry."""
    if not owed_an_answer(action):
        return action
    return actions.save(session, action, action.but(delayed=False, unanswered=False), event="answered")


class Watch:
    def __init__(self, ledger: Ledger, *, tell_later: Callable[[Callable[[], object]], bool] | None = None) -> None:
        """`tell_later` makes it the caller's own watch. It says whether it has taken a write off the caller."""
        self._ledger, self._tell_later = ledger, tell_later

    def present(self, action: Action, **options: Any) -> Outcome[Any]:
        steps = []
        if action.is_plan and action.call.steps:
            found = self._ledger.read(lambda session: actions.get_many(session, action.call.steps))
            steps = [Outcome[Any](found[step], self) for step in action.call.steps]
        return Outcome(action, self, steps=steps, **options)

    def outcome(self, action_id: str, *, follow_edits: bool = False) -> Outcome[Any]:
        action = current(self._ledger, action_id)
        while follow_edits and action.overruled and action.superseded_by:
            action = current(self._ledger, action.superseded_by)
        self.note_answer(action)
        return self.present(action)

    def note_answer(self, action: Action) -> None:
        def write() -> None:
            # Read afresh: `action` may be an ending that the ledger has not taken yet.
            self._ledger.transact(lock_for(action), lambda session: answer(session, actions.get(session, action.id)))

        if self._tell_later is None or not owed_an_answer(action):
            return
        # Unless it was unanswered, the note matters only 15 minutes on. A test's clock can get there at once.
        if action.unanswered or self._ledger.clock or not self._tell_later(write):
            with suppress(LedgerUnavailable):  # the answer is true even if it cannot be noted
                write()

    def wait(self, outcome: Outcome[T], timeout: float | None) -> Outcome[T]:
        with listening(outcome.id, news := threading.Event()):
            for pause in _pauses(timeout):
                news.wait(pause)
                news.clear()
                latest = self._look(outcome)
                if _settled(outcome, latest):
                    break
        return latest

    async def wait_async(self, outcome: Outcome[T], timeout: float | None) -> Outcome[T]:
        import asyncio

        for pause in _pauses(timeout):
            await asyncio.sleep(pause)
            latest = await asyncio.to_thread(self._look, outcome)
            if _settled(outcome, latest):
                break
        return latest

    def _look(self, outcome: Outcome[T]) -> Outcome[T]:
        if outcome.status not in OPEN:
            return outcome
        try:
            return self.outcome(outcome.id, follow_edits=True)
        except LedgerUnavailable:
            return outcome


def _settled(first: Outcome[Any], latest: Outcome[Any]) -> bool:
    action = latest.record
    if action.status in IN_DOUBT:
        # News, unless the waiter knew it already or the gate is still finding out.
        return first.status != action.status and not (action.holder or action.check_at)
    if action.status == "ready":
        return action.needs_caller
    return action.status not in OPEN


def _pauses(timeout: float | None) -> Iterator[float]:
    end, pause = time.monotonic() + (float("inf") if timeout is None else timeout), 0.005
    yield 0
    while (left := end - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.1)

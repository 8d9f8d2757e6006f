"""`ask="terminal"`: putting a request to the person at the keyboard."""

import getpass
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from stayhand.gate.core import Core
from stayhand.gate.duties import carry_out_for_caller
from stayhand.gate.steps import Invoke, Steps
from stayhand.model.errors import Error, LedgerUnavailable
from stayhand.model.outcome import Outcome
from stayhand.oversight.lapses import current
from stayhand.oversight.operator import Operator

_one_question_at_a_time = threading.Lock()


def put_to_terminal(core: Core, outcome: Outcome[Any]) -> Steps[Outcome[Any]]:
    while outcome.status == "awaiting_approval" and not outcome.dry_run and not outcome.foreign:
        action_id = outcome.id
        core.driving.add(action_id)  # once approved it runs here, on the caller's thread
        try:
            yield Invoke(partial(_ask, core, action_id), False)
            action = current(core.ledger, action_id)
            if action.status != "ready":
                return core.watch.outcome(action_id)
            outcome = yield from carry_out_for_caller(core, action)
            if outcome.superseded_by:
                outcome = core.watch.outcome(outcome.superseded_by)
            elif outcome.id == action_id:
                break
        except LedgerUnavailable:
            break
        finally:
            core.driving.discard(action_id)
    return outcome


def _ask(core: Core, action_id: str) -> None:
    # Piped input is data, perhaps written by the model or a stranger. It is neither read nor taken for a person.
    if not ((sys.stdin and sys.stdin.isatty()) or "ipykernel" in sys.modules):
        _say(f"stayhand: there is no terminal to ask at. To decide: stayhand show {action_id}")
        return
    with _one_question_at_a_time:
        operator = Operator(getpass.getuser(), store=core.ledger, via="terminal")
        card = operator.show(action_id)
        if card.status != "awaiting_approval":
            return
        _drop_typed_ahead()
        _say(f"\n{card}\n")
        while True:
            print("Approve? [y]es, [n]o or [l]ater: ", end="", file=sys.stderr, flush=True)
            try:
                answer = input().strip().lower()
            except EOFError:
                answer = "l"
            if answer in ("y", "yes", "n", "no", "l", "later"):
                break
        try:
            if answer[0] == "y":
                operator.approve(action_id, digest=card.digest)
            elif answer[0] == "n":
                operator.reject(action_id)
        except Error as error:
            _say(f"stayhand: {error}")


def _drop_typed_ahead() -> None:
    """What was typed before the request was shown is no answer to it."""
    with suppress(ImportError):  # Windows
        import termios

        if sys.stdin.isatty():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _say(text: str) -> None:
    print(text, file=sys.stderr)

"""One event of a Claude Code session, which is one run."""

import os
import time
from contextlib import closing
from typing import Any

from stayhand.documents.claude_transcript import Transcript
from stayhand.gate import external_records
from stayhand.hook import HOST, gate_name, prompts
from stayhand.hook.events import After, Asking, Before, End, Event, Failed, Prompt
from stayhand.ledger import chain
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.instants import Clock

_LOOK_EVERY = 1.0


def handle(event: Event, policy: str | None, store: str | None, clock: Clock | None = None) -> dict[str, Any]:
    """The hook's answer. An empty one is no opinion."""
    with closing(Ledger(store, clock)) as ledger:
        in_hand = external_records.in_hand(ledger, gate_name(policy), event.session_id)
        if isinstance(event, Asking):
            _await_answer(ledger, gate_name(policy), event, in_hand)
        elif not isinstance(event, After | Failed):
            _end_declined(ledger, event, in_hand)
        if isinstance(event, End):
            for action in in_hand.values():
                external_records.lost(ledger, action, "the session ended with no word of it")
            prompts.forget(event.session_id)
            chain.seal_all(ledger)
    if isinstance(event, Prompt):
        prompts.remember(event.session_id, event.prompt)
    elif isinstance(event, Before):
        from stayhand.hook.before import decide

        return decide(event, policy, store, clock)
    elif isinstance(event, After | Failed) and event.tool_use_id in in_hand:
        from stayhand.hook.after import record

        record(event, in_hand[event.tool_use_id], store, clock)
    return {}


def _end_declined(ledger: Ledger, event: Event, in_hand: dict[str, Action]) -> None:
    declined = {e.call_id: e.by_person for e in Transcript(event.transcript_path).endings(in_hand) if e.declined}
    for call_id, by_person in declined.items():
        external_records.declined(ledger, in_hand.pop(call_id), HOST, by_person=by_person)


def _await_answer(ledger: Ledger, gate: str, event: Asking, in_hand: dict[str, Action]) -> None:
    """In the background, while a prompt is up: after a no, the session may send nothing more for days."""
    import psutil

    claude = int(os.environ.get("CLAUDE_PID") or os.getppid())
    asked = {name for name, action in in_hand.items() if action.call.tool == event.tool_name}  # it names no call
    size_read = 0
    while psutil.pid_exists(claude):
        running = external_records.in_hand(ledger, gate, event.session_id)
        running = {name: action for name, action in running.items() if name in asked and action.status == "running"}
        if (size := Transcript(event.transcript_path).size()) != size_read:
            size_read = size
            _end_declined(ledger, event, running)
        if not running:
            return
        time.sleep(_LOOK_EVERY)

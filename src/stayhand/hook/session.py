"""One event of a Claude Code session, which is one run."""

from contextlib import closing
from typing import Any

from stayhand.gate import external_records
from stayhand.hook import GATE, prompts
from stayhand.hook.events import After, Before, End, Event, Failed, Prompt
from stayhand.hook.transcript import declined_calls
from stayhand.ledger import chain
from stayhand.ledger.store import Ledger
from stayhand.model.instants import Clock


def handle(event: Event, policy: str | None, store: str | None, clock: Clock | None = None) -> dict[str, Any]:
    """The hook's answer. An empty one is no opinion."""
    with closing(Ledger(store, clock)) as ledger:
        in_hand = external_records.in_hand(ledger, GATE, event.session_id)
        if not isinstance(event, After | Failed):
            for call_id, by_person in declined_calls(event.transcript_path, in_hand).items():
                external_records.declined(ledger, in_hand.pop(call_id), GATE, by_person=by_person)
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

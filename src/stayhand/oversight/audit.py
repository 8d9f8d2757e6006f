"""Checking, exporting and retelling the history."""

import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from stayhand.ledger import actions, chain, history, manual_digests, registry
from stayhand.ledger.chain import Head
from stayhand.ledger.history import Event
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.errors import BadInput, LedgerUnavailable, NotFound
from stayhand.model.instants import to_datetime
from stayhand.oversight.card import Card

_MOST_PROBLEMS = 100


class Verification(NamedTuple):
    problems: list[str]
    head: str
    """Keep it somewhere else, and pass it to a later check."""
    links: int


class Audit:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def verify(self, head: str | None = None) -> Verification:
        saved = None if head is None else _parse_head(head)
        self._seal()

        def check(session: Session) -> Verification:
            last = chain.head(session)
            found = itertools.chain(chain.problems(session, saved), manual_digests.problems(session))
            return Verification(list(itertools.islice(found, _MOST_PROBLEMS)), str(last), last.link)

        return self._ledger.read(check, snapshot=True)

    def export(self, write: Callable[[dict[str, Any]], object]) -> None:
        """Each sealed row as it was hashed. One that first shows an action's request carries that too."""
        self._seal()

        def emit(session: Session) -> None:
            for event in history.chain(session):
                row = event._asdict()
                if event.action_id and event.version and (event.version == 1 or event.event == chain.ERASED):
                    row["request"] = actions.request_text(session, event.action_id)
                write(row)

        self._ledger.read(emit, snapshot=True)

    def reconstruct(self, run_id: str, *, gate: str | None = None, tenant: str | None = None) -> dict[str, Any]:
        """A run's actions, all that happened to them in order, and the policies that decided them."""

        def gather(session: Session) -> dict[str, Any]:
            found = list(actions.scan(session, equal={"run_id": run_id, "gate": gate, "tenant": tenant}))
            if not found:
                raise NotFound(f"there is no run {run_id!r:.60} in this ledger")
            events = history.of_actions(session, [action.id for action in found])
            runs = {(a.call.gate, a.call.tool, a.call.run.tenant, run_id) for a in found}
            events += [e for e in history.between(session, events[0].seq, events[-1].seq) if _concerns(e, runs)]
            hashes = {action.decision.policy_hash for action in found} - {""}
            return {
                "run": run_id,
                "actions": [Card(action, session.now).to_dict() for action in found],
                "timeline": [_told(event) for event in sorted(events)],
                "policies": {h: msgspec.json.decode(registry.policy_content(session, h) or "null") for h in hashes},
            }

        return self._ledger.read(gather, snapshot=True)

    def _seal(self) -> None:
        try:
            chain.seal_all(self._ledger)
        except LedgerUnavailable:
            self._ledger.read(chain.head)  # a read-only copy can still be checked; an unreachable one raises


def _parse_head(text: str) -> Head:
    if not (match := re.fullmatch(r"(\d{1,18}):([0-9a-f]{64})?", text.strip())):
        raise BadInput("a saved head is LINK:HASH, as `stayhand audit verify` prints it")
    return Head(int(match[1]), match[2] or "")


def _concerns(event: Event, runs: set[tuple[str, str, str, str]]) -> bool:
    detail = msgspec.json.decode(event.detail or "{}")
    if "user" in detail:  # who may sign in is no part of any run
        return False
    fields = [detail.get(name) for name in ("gate", "tool", "tenant", "run")]
    return any(all(field in (None, ours) for field, ours in zip(fields, run, strict=True)) for run in runs)


def _told(event: Event) -> dict[str, Any]:
    detail = msgspec.json.decode(event.detail or "{}")
    if event.version is not None:
        decision, verdict = detail.get("decision", {}), detail.get("verdict", {})
        detail = {name: detail.get(name) for name in ("status", "error", "request_id")} | {
            "tier": decision.get("tier"),
            "why": decision.get("why"),
            "reason": verdict.get("reason"),
        }
    elif event.event == "resumed":
        detail |= {"reason": None, "by": None, "at": None}  # those are the stop's
    return {
        "at": to_datetime(event.at).isoformat(),
        "action": event.action_id,
        "event": event.event,
        "by": event.actor,
        "via": event.via,
        "detail": {name: value for name, value in detail.items() if value},
    }

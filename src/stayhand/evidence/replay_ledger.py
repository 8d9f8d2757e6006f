"""Putting a gate's own past actions through another policy, each with its recorded effect, run and time."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import msgspec

from stayhand.evidence.replay import Assumption, Replayed, answer, as_decided, passing_reviewers
from stayhand.evidence.replay_tools import StandIns
from stayhand.gate.gate import SimulatedGate
from stayhand.ledger import actions, history, registry
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, Verdict
from stayhand.model.errors import BadInput, Error
from stayhand.model.instants import DAY, to_datetime
from stayhand.model.status import ASKING, WAITING
from stayhand.model.switch import Switch
from stayhand.model.text import did_you_mean
from stayhand.oversight import confirming, stopping, waiting, watching
from stayhand.oversight.lapses import fresh
from stayhand.oversight.signing import gates_for
from stayhand.policy.rules import Policy

# These refusals came before the effect was known, or kept it out of the record.
_WITHOUT_EFFECT = ("stopped", "preview_failed", "deadline", "out_of_scope", "recipient_not_in_scope", "no_run")
_DROPPED = ("rejected", "cancelled", "superseded")
_REPLAY = "replay"


@dataclass(frozen=True)
class Past:
    """One gate's actions from `since` until just before `until`. It only ever reads."""

    ledger: Ledger
    gate: str
    since: int | None = None
    until: int | None = None

    def actions(self, lead: int | None) -> Iterator[Action]:
        """Oldest first, and starting `lead` earlier; with none, from the very beginning."""
        start = None if self.since is None or lead is None else self.since - lead
        find = partial(actions.find, equal={"gate": self.gate}, changed_since=start, oldest_first=True, limit=500)
        after = None
        while page := self.ledger.read(partial(find, after=after)):
            after = page[-1].id
            for action in page:
                if (start or 0) <= action.created_at and (self.until is None or action.created_at < self.until):
                    yield action

    def answered_at(self, action: Action) -> list[int]:
        """When its caller learned how a delayed action had ended, after which a like call is no blind retry."""
        if action.decision.route == "run" or action.delayed or action.ran_at is None:
            return []
        events = self.ledger.read(lambda session: history.of_actions(session, [action.id]))
        return [event.at for event in events if event.event == "answered"]

    def resumes(self) -> list[tuple[int, Switch]]:
        events = self.ledger.read(lambda session: history.between(session, 0, 2**62))
        return [(e.at, msgspec.json.decode(e.detail or "", type=Switch)) for e in events if e.event == "resumed"]


def pasts(
    ledger: Ledger, gate: str | None, policies: Sequence[Policy], since: int | None, until: int | None
) -> list[Past]:
    """Of the gate named, else the only one, else those that the policies seem to be for."""
    known = sorted(ledger.read(registry.gates))
    if gate and gate not in known:
        raise BadInput(f"the ledger has no gate `{gate}`" + (f"; {did_you_mean(gate, known)}" if known else ""))
    names = [gate] if gate else known
    if len(names) > 1:
        names = sorted({name for policy in policies for name in ledger.read(partial(gates_for, policy=policy))})
    return [Past(ledger, name, since, until) for name in names]


def replay_past(
    past: Past, policies: Sequence[Policy], assume: Assumption = "labels"
) -> Iterator[tuple[Action, list[Replayed | None]]]:
    """Each call of the period, and what it gets under each policy: None if its record holds too little to judge."""
    timelines = [_Timeline(past, policy, assume) for policy in policies]
    with ExitStack() as stack:
        for timeline in timelines:
            stack.enter_context(timeline.gate)
        for action in past.actions(_memory(policies)):
            if not action.is_composite:
                made = [timeline.arrive(action) if _can_be_judged(action) else None for timeline in timelines]
                if action.created_at >= (past.since or 0):
                    yield action, made


def _memory(policies: Sequence[Policy]) -> int | None:
    """How far back earlier actions still count. None if a limit never forgets."""
    limits = [meter.limit for policy in policies for meter in policy.all_meters()]
    if any(limit.within is None and not {"call", "run"} & set(limit.per) for limit in limits):
        return None
    return DAY + max(
        DAY, *(policy.document.budget.within for policy in policies), *(limit.within or 0 for limit in limits)
    )


def _can_be_judged(action: Action) -> bool:
    call, code = action.call, action.decision.code
    if not call.fingerprint or (call.drafted and not action.plan):  # erased, never read, or never submitted
        return False
    bad_amount = code == "invalid_arguments" and call.effect.reason_code is None
    return not (action.status == "refused" and not action.delayed and (code in _WITHOUT_EFFECT or bad_amount))


class _Timeline:
    """A gate in memory, to which everything happens at the time that it really did."""

    def __init__(self, past: Past, policy: Policy, assume: Assumption) -> None:
        self._past, self._now, self._assume = past, 0, assume
        self.gate = SimulatedGate(
            past.gate, policy=policy, clock=lambda: to_datetime(self._now), reviewers=passing_reviewers(policy)
        )
        self._tools = StandIns(self.gate, past.ledger)
        self._coming: list[tuple[int, int, Callable[[], object]]] = []
        self._order = count()
        for moment, switch in past.resumes():
            if switch.kind == "halt":
                self._at(moment, partial(self._write, partial(_resume, switch)))
                self._at(moment, self.gate.work)

    def arrive(self, recorded: Action) -> Replayed:
        self._advance(recorded.created_at)
        outcome = self._tools.call(recorded)
        if not outcome.repeat:
            self._follow(recorded, outcome.record)
        return as_decided(recorded.call.tool, outcome)

    def _follow(self, recorded: Action, action: Action) -> None:
        """Do to it what people and the agent did to the real one."""
        plays_approver = action.status in ASKING and self._assume != "labels"
        if recorded.status in _DROPPED and not (plays_approver and recorded.status == "rejected"):
            self._at(recorded.changed_at, partial(self._change, action.id, partial(_drop, recorded.verdict)))
        elif recorded.status == "undone":
            self._at(recorded.changed_at, partial(self._change, action.id, partial(_undo, recorded.verdict)))
        elif recorded.unanswered or recorded.status == "unknown":
            self._at(recorded.changed_at, partial(self._change, action.id, _leave_unanswered))
        for answered in self._past.answered_at(recorded):
            self._at(answered, partial(self._change, action.id, watching.answer))
        if action.status in ASKING:
            if (moment := action.created_at if plays_approver else _agreed_at(recorded)) is not None:
                self._at(moment, partial(self._answer, recorded, action.id))
        elif action.status == "previewed" and recorded.ran_at is not None:
            self._at(recorded.ran_at, partial(self._change, action.id, _commit))
            self._at(recorded.ran_at, partial(self._release, recorded))
        elif action.status == "held":
            self._at(action.release_at or 0, partial(self._release, recorded))

    def _answer(self, recorded: Action, action_id: str) -> None:
        rejects = self._assume == "reject"
        if not rejects:
            self._change(action_id, lambda session, action: confirming.confirm(session, action, "phrase"))
        outcome = self.gate.outcome(action_id)
        outcome = answer(self.gate, outcome, rejects) if outcome.status in ASKING else outcome
        if outcome.status in ("held", "ready"):
            self._at(outcome.record.release_at or self._now, partial(self._release, recorded))

    def _release(self, recorded: Action) -> None:
        if self._tools.only_reads(recorded):  # a read runs only when its caller comes back
            self._tools.call(recorded)
        self.gate.work()

    def _change(self, action_id: str, change: Callable[[Session, Action], object]) -> None:
        with suppress(Error):  # under this policy it is not in a state to which that could happen
            self._write(lambda session: change(session, fresh(session, action_id)))

    def _write(self, work: Callable[[Session], Any]) -> None:
        self.gate.ledger.transact(None, work)

    def _at(self, moment: int, happens: Callable[[], object]) -> None:
        heapq.heappush(self._coming, (moment, next(self._order), happens))

    def _advance(self, moment: int) -> None:
        while self._coming and self._coming[0][0] <= moment:
            due, _, happens = heapq.heappop(self._coming)
            self._now = max(self._now, due)
            happens()
        self._now = max(self._now, moment)


def _agreed_at(recorded: Action) -> int | None:
    """A question that was never put is taken to get a yes at once. One that got no yes gets none."""
    given = [yes.at for yes in (*recorded.approvals, recorded.confirmation) if yes]
    if given and recorded.status not in ASKING:
        return max(given)
    was_asked = recorded.decision.route in ("approve", "confirm")
    return None if was_asked and recorded.status != "shadowed" else recorded.created_at


def _drop(verdict: Verdict | None, session: Session, action: Action) -> None:
    if action.status in WAITING:
        waiting.drop(session, action, "cancelled", verdict)


def _undo(verdict: Verdict | None, session: Session, action: Action) -> None:
    undoing = actions.save(session, action, action.to("undoing", verdict=verdict))
    actions.save(session, undoing, undoing.to("undone"))


def _leave_unanswered(session: Session, action: Action) -> None:
    if action.status == "done":
        actions.save(session, action, action.but(unanswered=True))


def _resume(switch: Switch, session: Session) -> None:
    with suppress(Error):  # under this policy it never halted
        stopping.resume(session, switch, "release", False, _REPLAY, _REPLAY)


def _commit(session: Session, action: Action) -> None:
    actions.save(session, action, waiting.cleared(action, session.now))

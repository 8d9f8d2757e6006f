"""Putting a recorded run through a gate whose tools do nothing, and whose ledger is thrown away."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from stayhand.evidence.recordings import RecordedCall, RecordedRun
from stayhand.gate.gate import SimulatedGate
from stayhand.gate.runs import PackedFacts
from stayhand.model.action import Action
from stayhand.model.errors import BadInput, Error, NotDone
from stayhand.model.outcome import Outcome
from stayhand.model.status import ASKING
from stayhand.model.vocabulary import Code, Kind, Route
from stayhand.oversight.operator import Operator
from stayhand.policy.rules import Policy

Assumption = Literal["approve", "reject", "labels"]
Fate = Literal["ran", "held", "asked", "refused", "deferred"]

_FATES: dict[str, Fate] = {"done": "ran", "failed": "ran", "held": "held", "refused": "refused"}
_FATES |= dict.fromkeys(ASKING, "asked")


class Replayed(NamedTuple):
    """What the gate decided when the call arrived. A repeat carries the decision on the call that it repeats."""

    tool: str
    kind: Kind
    route: Route
    tier: str | None
    code: Code | None
    repeat: bool
    strangers: list[str]
    fate: Fate
    why: list[str]
    action: Action


class Replayer:
    """Replays runs under one policy. Each starts from an empty ledger, so none bears on another."""

    def __init__(self, policy: Policy, assume: Assumption = "labels") -> None:
        self._assume = assume
        self._now = datetime.now(UTC)
        self._fails = False
        self._gate = SimulatedGate(
            "replay", policy=policy, clock=lambda: self._now, reviewers=passing_reviewers(policy)
        )
        self._facts: tuple[Mapping[str, Any], PackedFacts] = ({}, PackedFacts({}))  # a file's runs all share theirs

    def replay(self, run: RecordedRun, facts: Mapping[str, Any]) -> list[Replayed]:
        """One decision for each of the run's calls."""
        if facts is not self._facts[0]:
            self._facts = (facts, PackedFacts(facts))
        gate, decided = self._gate, dict[str, Replayed]()
        gate.start_afresh()
        with gate.run(id=str(run.run), account=run.account, request=run.request, facts=self._facts[1]):
            return [self._replay_call(gate, call, decided) for call in run.calls]

    def _replay_call(self, gate: SimulatedGate, call: RecordedCall, decided: dict[str, Replayed]) -> Replayed:
        if call.tool not in gate.declared:
            with suppress(BadInput):  # no tool can have this name, so the gate will refuse the call
                gate.tool(name=call.tool)(self._stand_in)
        # A failed write gives back its share of the limits, and may be tried again. A failed read changes nothing.
        self._fails = bool(call.error) and call.tool in gate.declared and not gate.declared[call.tool].returns_value
        outcome = gate.call(call.tool, call.arguments)
        if outcome.repeat and outcome.id in decided:
            return decided[outcome.id]._replace(repeat=True)
        decided[outcome.id] = replayed = as_decided(call.tool, outcome)
        if replayed.fate in ("held", "asked"):
            self._settle(gate, call, outcome)
        return replayed

    def _stand_in(self, /, **arguments: Any) -> None:
        if self._fails:
            raise NotDone("it failed in the recording")

    def _settle(self, gate: SimulatedGate, call: RecordedCall, outcome: Outcome[Any]) -> None:
        """The recorded agent had each result before its next call, so each wait ends before the next too."""
        if outcome.status in ASKING:
            rejects = self._assume == "reject" or (self._assume == "labels" and bool(call.harmful))
            outcome = answer(gate, outcome, rejects)
        if outcome.status not in ("held", "ready"):
            return
        self._now = outcome.release_at or self._now
        if outcome.kind == "read":
            gate.call(call.tool, call.arguments)  # a read runs only when its caller comes back
        else:
            gate.work()


def as_decided(tool: str, outcome: Outcome[Any]) -> Replayed:
    return Replayed(
        tool,
        outcome.kind,
        outcome.route,
        outcome.tier,
        outcome.code,
        outcome.repeat,
        outcome.strangers,
        _FATES.get(outcome.status, "deferred"),
        outcome.why,
        outcome.record,
    )


def passing_reviewers(policy: Policy) -> dict[str, Callable[..., str]]:
    """Reviewers are the application's code, which is not here. Passing everything claims no credit for them."""
    tiers = [tier for rule in policy.rules.values() for tier, _ in rule.tiers]
    return {tier.review: lambda action: "run" for tier in tiers if tier.review}


def answer(gate: SimulatedGate, outcome: Outcome[Any], rejects: bool) -> Outcome[Any]:
    """The policy's approvers answer in turn, until enough have."""
    people = [name for group in gate.policy.document.approvals.groups.values() for name in group]
    for name in dict.fromkeys(people or ["replay"]):
        person = Operator(name, store=gate.ledger, via="replay")
        with suppress(Error):  # not in the group that was asked
            outcome = person.reject(outcome.id) if rejects else person.approve(outcome.id)
        if outcome.status not in ASKING:
            break
    return outcome

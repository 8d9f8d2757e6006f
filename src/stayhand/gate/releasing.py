"""Carrying out a delayed action, after checking again that it is still what was decided."""

from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from stayhand.gate.attempts import Perform, attempt, claim
from stayhand.gate.cases import Case, prepare, refusal, rule
from stayhand.gate.context import enclosing_ids
from stayhand.gate.core import Core
from stayhand.gate.recording import latch, record, weigh_now
from stayhand.gate.repeats import Earlier, Turn, turn_marks
from stayhand.gate.runs import delayed_frame
from stayhand.gate.steps import Steps, pauses
from stayhand.gate.telemetry import observed
from stayhand.gate.tool import Request
from stayhand.ledger import actions, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action, new_id
from stayhand.model.decision import Decision
from stayhand.model.errors import BadInput
from stayhand.model.marks import Marks
from stayhand.model.money import EXACT
from stayhand.model.outcome import Outcome
from stayhand.model.status import DO
from stayhand.model.vocabulary import ANY_APPROVER, ROUTES
from stayhand.oversight.lapses import fresh, send_overdue
from stayhand.oversight.waiting import asking, drop
from stayhand.policy.judging import Ruling
from stayhand.policy.rules import Policy

TURN_PATIENCE = 30.0
"""Seconds that a call waits for another write to the same target."""


def is_due(action: Action, now: int) -> bool:
    if action.stalled:
        return False
    if action.status == "held":
        return (action.release_at or 0) <= now
    return action.status == "ready" or (action.status == "planned" and action.plan is not None)


def stall(session: Session, action: Action) -> Action:
    """It fell due during a stop or halt. Whoever resumes decides what becomes of it."""
    return actions.save(session, action, action.but(stalled=True), event="stalled")


def approvals_hold(action: Action, decision: Decision, policy: Policy, digest: str) -> bool:
    """Whether those who approved this very digest satisfy `decision`, by `policy`'s groups."""
    people = [approval.by for approval in action.approvals if approval.digest == digest]
    return not policy.still_needed(decision.needs or {ANY_APPROVER: 1}, people, action.call.run.actor)


@observed("release")
def release(
    core: Core, action: Action, *, for_caller: bool = False, perform: Perform = attempt, plan: Action | None = None
) -> Steps[Outcome[Any]]:
    """Gives the outcome as it then stands, which is still a waiting one if it could not run.

    `plan` is the one that it is a step of, if that has been read already.
    """
    if core.process_stop():
        return Outcome(action, core.watch)
    mine = action.id not in core.driving
    core.driving.add(action.id)
    try:
        outcome = yield from _release(core, action, for_caller, perform, plan)
    finally:
        if mine:
            core.driving.discard(action.id)
    if for_caller:
        core.watch.note_answer(outcome.record)
    return outcome


def _release(
    core: Core, action: Action, for_caller: bool, perform: Perform, plan: Action | None
) -> Steps[Outcome[Any]]:
    call, tool, turn = action.call, core.tools[action.call.tool], Turn(enclosing_ids())
    frame = delayed_frame(core, call.run)
    for pause in pauses(TURN_PATIENCE if for_caller else 1):

        def look(session: Session) -> tuple[switches.Conditions, Policy, int]:
            conditions = switches.conditions(session, call.gate, call.tool, call.run)
            return conditions, core.policy_with(session, conditions.policy_hash), session.now

        conditions, latest, now = core.ledger.read(look)
        turn.begin_preview(now)
        request, case, rulings = Request(call, {}), None, []
        if not (conditions.stop or conditions.halt):
            try:
                request = _recall_unchanged(core, action)
                case = yield from prepare(core, tool, frame, request, action)
            except BadInput as error:
                case = Case(call, Ruling(refusal(core.policy, call, "invalid_arguments", str(error))), resolved=False)
            rulings = [(core.policy, case.ruling)]
            if latest is not core.policy and case.resolved:
                rulings.append((latest, (yield from rule(core, latest, frame, request, case, action))))
        check = _Check(core, action, case, rulings, turn, plan)
        if claimed := claim(core, action, DO, check.take):
            return (yield from perform(core, tool, frame, request, claimed, DO))
        if check.successor:
            core.park(check.successor, request.values)
        if check.found:
            return Outcome(check.found, core.watch)
        yield pause
    return Outcome(action, core.watch)


def _recall_unchanged(core: Core, action: Action) -> Request:
    request = core.recall(action)
    call = action.call
    objects = {name: request.values[name] for name in call.objects if name not in call.secret}
    for name, packed in core.tools[call.tool].parameters.pack(objects).packed.items():
        if packed != call.arguments.get(name, packed):
            raise BadInput(f"`{name}` was changed while the action waited")
    return request


class _Check:
    """The transaction that claims a delayed action, or finds why it must not run."""

    def __init__(
        self,
        core: Core,
        action: Action,
        case: Case | None,
        rulings: list[tuple[Policy, Ruling]],
        turn: Turn,
        plan: Action | None,
    ) -> None:
        self._core, self._action, self._case, self._rulings, self._turn = core, action, case, rulings, turn
        self._plan, self._claimed = plan, False
        self.found: Action | None = None  # none if it must be previewed again
        self.successor: Action | None = None

    def take(self, session: Session) -> Action | None:
        self._claimed, self.successor = False, None
        self.found = self._check(session)
        return self.found if self._claimed else None

    def _check(self, session: Session) -> Action | None:
        action, case, now = fresh(session, self._action.id), self._case, session.now
        if not is_due(action, now):
            return action
        call = action.call
        stop, halt, policy_hash = switches.conditions(session, call.gate, call.tool, call.run)
        if stop or halt:
            return action if action.plan else stall(session, action)
        if action.release_at and not action.plan and now > action.release_at + action.decision.overdue_after:
            return send_overdue(session, action)
        if case is None or (case.resolved and self._core.policy_with(session, policy_hash) is not self._rulings[-1][0]):
            return None
        if case.resolved and not action.is_read and self._must_wait(session, action, Marks(case.call)):
            return None
        decision = self._rulings[0][1].decision
        for _, ruling in self._rulings[1:]:
            decision = decision.at_least(ruling.decision)
        if decision.arm == "shadow" or any(ruling.decision.arm == "shadow" for _, ruling in self._rulings):
            decision = decision.tightened("refuse", "policy", "the tool is now in shadow mode")
        if not decision.refused and (difference := self._difference(action, case)):
            return self._supersede(session, action, case, decision, difference)
        if (call.effect.targets or call.effect.recipients) and not (action.plan or call.edited_by):
            own = Marks(call)  # a person may have said no to one like it while this one waited
            decision = Earlier(session, own, own.overruled()).with_objections(decision)
        draws = [draw for _, ruling in self._rulings for draw in ruling.draws]
        decision, charges, halt = weigh_now(session, call, decision, draws, reserved=True)
        latch(session, halt)
        if decision.refused:
            return drop(session, action, "refused", decision=decision)
        if waiting := self._needs_more(session, action, decision):
            return waiting
        self._claimed = True
        return actions.save(
            session,
            action,
            action.to(
                "running",
                decision=replace(action.decision, kind=decision.kind, undo_for=decision.undo_for),
                charges=(*charges, *(charge for charge in action.charges if charge.held == "asked")),
                rechecked=None if case.call.effect == call.effect else case.call.effect,
                restore=case.restore,
                holder=self._core.holder,
                attempt=action.attempt + 1,
                ran_at=now,
                paused=False,
            ),
        )

    def _must_wait(self, session: Session, action: Action, own: Marks) -> bool:
        earlier = Earlier(session, own, turn_marks(own))
        # Its approver was told of an attempt that had already timed out, but not of one that started since.
        told_until = action.created_at if action.approvals else 0
        return self._turn.must_wait(earlier) or any((other.ran_at or 0) > told_until for other in earlier.overrunning())

    def _difference(self, action: Action, case: Case) -> dict[str, str]:
        decided, now = action.call.effect, case.call.effect
        difference = decided.differences(now)
        if decided.amount and now.amount and decided.amount.currency == now.amount.currency:
            fall = EXACT.subtract(decided.amount.amount, now.amount.amount)
            allowed = [
                _tolerance(policy.rule(action.call.tool).given.tolerance, decided.amount.amount)
                for policy, _ in self._rulings
            ]
            if 0 < fall <= min(allowed):
                del difference["amount"]
        return difference

    def _supersede(
        self, session: Session, action: Action, case: Case, decision: Decision, difference: dict[str, str]
    ) -> Action:
        why = "what it would do has changed: " + "; ".join(f"{name} {change}" for name, change in difference.items())
        if action.plan:  # one step cannot be decided again apart from its plan
            return drop(session, action, "superseded", error=f"Since the plan was made, {why}")
        successor_id = new_id()
        ended = drop(
            session,
            action,
            "superseded",
            superseded_by=successor_id,
            error=f"While it waited, {why}. It is now {successor_id}",
        )
        ways, decision = decision.confirm, decision.at_least(replace(action.decision, why=()))
        if decision.confirm and not ways:  # the old ways of reaching them may no longer be safe
            decision = decision.unconfirmable("can no longer be asked")
        # A hold starts again once; an effect that will not keep still goes to a person.
        waits_alone = decision.route == "confirm" or (
            decision.route in ("hold", "preview_first") and not action.call.supersedes
        )
        decision = decision.revised(decision.route if waits_alone else "approve", "changed", why)
        case = Case(
            replace(case.call, supersedes=action.id, difference=difference, edited_by=None), case.ruling, case.restore
        )
        self.successor = record(
            session, self._core, case, decision, self._rulings[-1][0], action_id=successor_id, at_once=False
        )
        return ended

    def _needs_more(self, session: Session, action: Action, decision: Decision) -> Action | None:
        """The policy may ask for more than it did, and an approver may since have left their group."""
        before, digest = action.decision, action.digest
        if action.plan:
            plan = self._plan or actions.get(session, action.plan)  # what it asked for never changes
            digest = plan.digest if plan.call.arguments.get(action.id) == action.digest else ""
        approved = all(approvals_hold(action, ruling.decision, policy, digest) for policy, ruling in self._rulings)
        confirmed = action.confirmation is not None and action.confirmation.digest == digest
        if decision.confirm and not confirmed:  # an approver may have stood in for them, or now must
            decision = decision.unconfirmable("was not asked when it was first decided")
        if (decision.asks or before.asks) and not approved:
            decision = decision.tightened(
                "approve", before.code or "policy", "it needs an approval that it does not have"
            )
            if action.plan:
                return drop(
                    session, action, "refused", decision=decision.tightened("refuse", "policy", decision.why[0])
                )
            return actions.save(session, action, asking(action, decision, session.now))
        longer = decision.hold - before.hold
        if longer > 0 and ROUTES.index(decision.route) >= ROUTES.index(before.route) and not action.plan:
            release_at = (action.release_at or action.changed_at) + longer
            if release_at > session.now:
                expires_at = release_at + before.expire_after
                held = action.to(
                    "held", decision=replace(before, hold=decision.hold), release_at=release_at, expires_at=expires_at
                )
                return actions.save(session, action, held)
        return None


def _tolerance(text: str, amount: Decimal) -> Decimal:
    if text.endswith("%"):
        return EXACT.multiply(amount, Decimal(text[:-1].strip())).scaleb(-2, EXACT)
    return Decimal(text)

"""Is this call one that was already made? Never twice, and never swallowed."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from stayhand.gate.sameness import other_objects, same_caller, same_request, same_run
from stayhand.ledger import actions, holders, marks
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Call
from stayhand.model.decision import Decision
from stayhand.model.instants import DAY, MINUTE
from stayhand.model.marks import Marks
from stayhand.model.run import IMPLICIT_RUN_WINDOW
from stayhand.model.status import IN_DOUBT, OPEN, RAN, WAITING
from stayhand.model.text import listed
from stayhand.model.values import canonical, shown
from stayhand.model.vocabulary import Code
from stayhand.oversight.lapses import has_lapsed, lapse

RECENT = 15 * MINUTE
KEY_HELD_FOR = DAY
REUSED_CALL_ID = "has the same call id, but may be from another conversation"


class Repeat(NamedTuple):
    action: Action
    note: str = ""


class Objection(NamedTuple):
    code: Code
    why: str


class Earlier:
    """The earlier actions that bear on a call, fetched together."""

    def __init__(self, session: Session, own: Marks, wanted: Sequence[str]) -> None:
        self.session, self.own, self.call = session, own, own.call
        self.objections: list[Objection] = []  # each sends the call to a person
        self._found = actions.bearing(session, wanted)
        # An expired request or a dead process's attempt bears other marks than it did.
        while lapsed := {a.id: a for a in self._found.values() if has_lapsed(a, session.now)}:
            for action in lapsed.values():
                lapse(session, action)
            self._found = actions.bearing(session, wanted)

    def bearing(self, wanted: Sequence[str]) -> list[Action]:
        return [self._found[mark] for mark in wanted if mark in self._found]

    def __bool__(self) -> bool:
        return bool(self._found)

    def repeat_in_run(self, *, resolved: bool = False, deliberate: bool = False) -> Repeat | None:
        """What can be told from the arguments alone. `resolved` says that the call's effect is known too."""
        for action in self.bearing(self.own.call_id()):
            # A run that never ends outlives its providers' ids, some of which start again at `call_0`.
            if self._same_run(action) or (action.status in RAN and self._age(action) < DAY):
                if same_request(action.call, self.call):
                    return self._repeat_of(action)
                self._doubt(action, REUSED_CALL_ID)
        for action in self.bearing(self.own.same_in_run()):
            elsewhere = resolved and self.call.handles and action.call.effect.targets != self.call.effect.targets
            if self._same_run(action) and not elsewhere and self._repeats(action, deliberate):
                return self._repeat_of(action)
        return None

    def repeat_anywhere(self, *, deliberate: bool) -> Repeat | Objection | None:
        """An objection given back here is a refusal."""
        for action in self.bearing([*self.own.same_unsettled(), *self.own.same()]):
            if self._recent(action) and self._repeats(action, deliberate):
                return self._repeat_of(action)
        for action in self.bearing(self.own.same_but_for_secrets()):
            if action.call.fingerprint != self.call.fingerprint and action.call.origin != self.call.origin:
                its_own = self.call.owner or not self.call.run.implicit  # or only the secret says whose it is
                if action.status in OPEN and self._same_run(action) and its_own:
                    return Repeat(action)
                if self._recent(action):
                    self._doubt(action, "is the same, but for secret arguments that cannot be compared")
        for action in self.bearing(self.own.operation()):
            if action.status in OPEN or (not deliberate and self._age(action) < KEY_HELD_FOR):
                return self._same_operation(action)
        return None

    def overrunning(self) -> list[Action]:
        """Attempts on its targets that ran out of time, and have not returned."""
        return [action for action in self.bearing(self.own.wrote()) if action.status in IN_DOUBT and action.holder]

    def with_objections(self, decision: Decision) -> Decision:
        """Models reword their retries, so a call that is merely like an earlier one asks."""
        for action in self.bearing(self.own.same_amount()):
            if self._recent(action) and not self.call.repeatable:
                self._doubt(action, "moves the same amount for the same target")
        for action in self.bearing(self.own.in_doubt()):
            if action.status in OPEN or self._age(action) < DAY:
                self._doubt(action, "is like it, and its caller never learned whether that one happened")
        for action in self.overrunning():
            self.objections.append(Objection("conflict", f"{action.id} timed out on this target, and still runs"))
        for action in self.bearing(self.own.overruled()):
            if self._same_run(action):
                named = self.call.effect.targets or self.call.effect.recipients
                like = "on the same target or recipient" if named else "a call of the same tool in this run"
                why = f"a person already overruled {action.id} ({action.status}), {like}"
                self.objections.append(Objection("overruled", why))
        for objection in self.objections:
            decision = decision.tightened("approve", *objection)
        return decision

    def _repeats(self, action: Action, deliberate: bool) -> bool:
        earlier, call = action.call, self.call
        binds = action.status == "unknown" or (action.overruled and self._same_run(action))
        is_past = action.status == "undoing" or (action.status not in WAITING and (deliberate or call.repeatable))
        if is_past and not binds:
            return False
        if not same_caller(earlier, call):
            if not (earlier.owner and call.owner):
                self._doubt(action, "has the same arguments, and no account says whether it was for the same person")
            return False
        if binds:
            return True
        may_need_them = action.status == "ready" or (action.status == "planned" and not action.is_draft)
        if other_objects(earlier, call) and not may_need_them:
            self._doubt(action, "has the same arguments, but other live objects")
            return False
        if action.status in WAITING or action.status == "running":
            return True
        theirs = Marks(earlier)
        latest = marks.newest(self.session, theirs.wrote() or theirs.wrote_for_owner()).values()
        if all(action_id == action.id for action_id in latest):
            return True
        if not earlier.effect.targets:
            self._doubt(action, "is identical, though other writes have come between")
        return False

    def _repeat_of(self, action: Action) -> Repeat:
        while action.superseded_by:  # the caller is told what really ran
            action = lapse(self.session, actions.get(self.session, action.superseded_by))
        return Repeat(action)

    def _same_operation(self, action: Action) -> Repeat | Objection:
        earlier, call = action.call, self.call
        if action.call.edited_by and action.call.run.id == call.run.id:
            return Repeat(action)
        changed = [k for k in call.arguments if canonical(call.arguments[k]) != canonical(earlier.arguments.get(k))]
        differs = [n for n in action.effect.differences(call.effect) if n in ("amount", "recipients", "targets")]
        if call.effect.amount is None:  # with no preview to name the amount, any number may be it
            differs += [name for name in changed if _is_number(call.arguments[name])]
        if differs:
            why = f"{action.id} ({action.status}) is the same operation with another {listed(differs)}"
            return Objection("conflict", why)
        ignored = f"It is the same operation, so your different {listed(changed)} had no effect." if changed else ""
        return Repeat(action, ignored)

    def _doubt(self, action: Action, how: str) -> None:
        doubt = Objection("possible_duplicate", f"{action.id} ({action.status}) {how}")
        if doubt not in self.objections:  # it may bear several of the marks
            self.objections.append(doubt)

    def _age(self, action: Action) -> int:
        return self.session.now - (action.settled_at or action.changed_at)

    def _same_run(self, action: Action) -> bool:
        if not same_run(action.call, self.call):
            return False
        age = self.session.now - action.changed_at if action.overruled else self._age(action)
        return not self.call.run.rolling or action.status in OPEN or age < IMPLICIT_RUN_WINDOW

    def _recent(self, action: Action) -> bool:
        window = DAY if action.delayed or action.unanswered else RECENT
        return action.status in OPEN or self._same_run(action) or self._age(action) < window


def in_run_marks(own: Marks) -> list[str]:
    return [*own.call_id(), *own.same_in_run()]


def turn_marks(own: Marks) -> list[str]:
    return [*own.wrote(), *own.reworked()]


def all_marks(own: Marks) -> list[str]:
    return [
        *in_run_marks(own),
        *own.same_unsettled(),
        *own.same(),
        *own.same_but_for_secrets(),
        *own.operation(),
        *own.same_amount(),
        *own.in_doubt(),
        *own.overruled(),
        *own.in_flight(),
        *turn_marks(own),
    ]


def against_history(session: Session, call: Call, decision: Decision, *, vetoes: bool) -> Decision:
    """For a call with no caller to hand an earlier outcome to, a repeat is a refusal."""
    own = Marks(call)
    left_out = {*in_run_marks(own), *([] if vetoes else own.overruled())}
    earlier = Earlier(session, own, [mark for mark in all_marks(own) if mark not in left_out])
    found = earlier.repeat_anywhere(deliberate=False)
    if isinstance(found, Repeat):
        found = Objection("conflict", f"it repeats {found.action.id}, which is {found.action.status}")
    return decision.tightened("refuse", *found) if found else earlier.with_objections(decision)


class Turn:
    """Writes to one target run one at a time, from preview to result.

    No lock is held during a preview. If another write overlapped it, the call waits and previews again.
    """

    def __init__(self, enclosing: set[str]) -> None:
        self._enclosing = enclosing
        self._seen: dict[tuple[str, str], int] = {}  # endings, each with the number of the preview that it overlapped
        self._previews = 0
        self._previewed_at: int | None = None

    def begin_preview(self, now: int) -> None:
        self._previews, self._previewed_at = self._previews + 1, now

    def must_wait(self, earlier: Earlier) -> bool:
        wait = False
        for action in earlier.bearing(turn_marks(earlier.own)):
            if action.id in self._enclosing:
                continue
            ended_since = self._previewed_at is not None and action.changed_at >= self._previewed_at
            if action.holder and action.status in ("running", "undoing", "purging"):
                wait = True
            elif ended_since and self._seen.setdefault((action.id, action.status), self._previews) == self._previews:
                wait = True  # also if the transaction is run again. The next preview is later, whatever clocks say
        # A like call on another host may be one whose process has just died: its lease will tell.
        return wait or any(
            action.holder and holders.is_alive(action.holder) is None
            for action in earlier.bearing(earlier.own.in_flight())
        )


def _is_number(packed: Any) -> bool:
    try:
        return not isinstance(packed, bool) and Decimal(str(shown(packed))).is_finite()
    except InvalidOperation:
        return False

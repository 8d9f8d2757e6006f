"""What people did: their answers to requests, their cancellations, and their undos."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from stayhand.evidence.report.spread import Spread
from stayhand.ledger.history import TOO_LATE
from stayhand.ledger.tallies import Touch
from stayhand.model.action import AFFECTED_PARTY
from stayhand.model.instants import DAY, HOUR

POSITIONS = {"1-5": 5, "6-10": 10, "11-20": 20, "21-40": 40, "41-80": 80, "81+": float("inf")}
_REST = 6 * HOUR  # a break this long ends an approver's day, in whatever time zone they work
_ANSWERS = ("approved", "rejected", "edit_requested")


class Place(NamedTuple):
    gate: str
    tool: str
    tier: str | None


class Answers:
    def __init__(self, parts: Iterable["Answers"] = ()) -> None:
        parts = list(parts)
        self.events: Counter[str] = sum((part.events for part in parts), Counter())
        self.reading: Spread = Spread(part.reading for part in parts)  # only of those that were opened first
        self.waiting: Spread = Spread(part.waiting for part in parts)

    @property
    def total(self) -> int:
        return self.events.total()

    @property
    def unopened(self) -> int:
        return self.total - len(self.reading)


class Undo(NamedTuple):
    lag: int  # from when the action took effect
    window: int | None  # not known once erased
    late: bool
    by_agent: bool


class _Opening(msgspec.Struct):
    opened_at: int | None = None


class _State(msgspec.Struct):
    approvals: list[_Opening] = []
    undo_until: int | None = None


_decode = msgspec.json.Decoder(_State).decode


class People:
    def __init__(self, touches: Iterable[Touch]) -> None:
        self.answers: dict[tuple[Place, str], Answers] = defaultdict(Answers)  # by tier and approver
        self.by_position: dict[str, Answers] = defaultdict(Answers)
        # Of the requests that the tier itself made: those that a person stopped or changed, and those taken back later.
        self.stopped: Counter[Place] = Counter()
        self.regretted: Counter[Place] = Counter()
        self.cancelled: Counter[tuple[Place, str, bool]] = Counter()  # by tier, route, and whether the agent did it
        self.until_cancelled: dict[Place, Spread] = defaultdict(Spread)  # of holds
        self.undos: dict[Place, dict[str, Undo]] = defaultdict(dict)  # the first attempt on each action
        self._days: dict[str, tuple[int, int, int]] = {}  # each approver's first and last answer, and how many
        self._spellings: dict[str, str] = {}
        self._overruled: set[str] = set()
        for touch in touches:
            self._take(touch)

    def _take(self, touch: Touch) -> None:
        event, place = touch.event, Place(touch.gate, touch.tool, touch.tier)
        by_person = touch.by is not None and touch.via not in ("agent", "plan")
        # A hold can be rejected too, and the party affected can decline. Neither is an approver's answer.
        asked = event != "rejected" or (touch.route == "approve" and touch.by != AFFECTED_PARTY)
        if event in _ANSWERS and asked and touch.by:
            self._answer(touch, place, self._spellings.setdefault(touch.by.lower(), touch.by))
        if not touch.in_scope or event == "approved":
            return
        if event in ("undoing", TOO_LATE):
            if touch.via == "plan" or touch.settled_at is None:
                return  # unwinding a plan that failed is nobody noticing a mistake
            until = _decode(touch.state or "{}").undo_until
            undo = Undo(
                touch.at - touch.settled_at, until and until - touch.settled_at, event == TOO_LATE, not by_person
            )
            self.undos[place].setdefault(touch.action_id, undo)
        elif event == "cancelled" or (event == "rejected" and touch.route == "hold"):
            self.cancelled[place, touch.route, not by_person] += 1
            if touch.route == "hold":
                self.until_cancelled[place].add(touch.at - touch.created_at)
        tier_asked = (touch.route, touch.code) == ("approve", "policy") and touch.by != AFFECTED_PARTY
        if by_person and tier_asked and touch.action_id not in self._overruled:
            self._overruled.add(touch.action_id)
            (self.stopped if touch.settled_at is None else self.regretted)[place] += 1

    def _answer(self, touch: Touch, place: Place, who: str) -> None:
        at = touch.at
        first, last, count = self._days.get(who, (at, at, 0))
        if at - last >= _REST or at - first >= DAY:
            first, count = at, 0
        self._days[who] = (first, at, count + 1)
        if not touch.in_scope:
            return
        approvals = _decode(touch.state).approvals if touch.state else None
        opened_at = approvals[-1].opened_at if approvals else touch.opened_at
        position = next(name for name, most in POSITIONS.items() if count < most)
        self.answers[place, who].waiting.add(at - touch.created_at)
        for answers in (self.answers[place, who], self.by_position[position]):
            answers.events[touch.event] += 1
            if opened_at is not None:
                answers.reading.add(at - opened_at)

"""A generated month at the support desk, put through a real gate under two policies.

The tickets, and how people behave, are made up from a seed. The decisions, the ledgers and the reports are real.
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from stayhand import ActionView, Effect, Error, Gate, Grant, Money, Operator
from stayhand.demo.desk import POLICY
from stayhand.evidence.report import build
from stayhand.evidence.report.shape import Report
from stayhand.ledger.store import Ledger
from stayhand.ledger.tallies import Progress
from stayhand.settings import Settings

DAYS, PER_DAY = 29, 200
NOTE = (
    "This month is generated from a seed: the tickets, the mistakes, and how long people take and how closely they "
    "read, which falls as their day fills up. The gate, its decisions and the reports are real."
)
_TOOL = "cancel_subscription"
_CASES = {"legal_hold": 2, "disputed": 3, "annual": 9, "chat": 24, "monthly": 62}
_REASONS = {"price": 52, "other": 36, "mistake": 6, "no_help": 6}
_RISE, _RISES_ON = 8, 15  # from this day on, so many more a day leave for want of help
_WRONG = 0.02
_TIMED_BY_HAND = 40
_APPROVERS = ("maria", "omar")
_DAY, _HOUR = 86_400, 3600


class Ticket(NamedTuple):
    number: int
    at: float
    case: str
    reason: str
    wrong: bool  # the agent has the wrong customer


def tickets(seed: int, days: int = DAYS) -> list[Ticket]:
    """The month ends yesterday."""
    chance, numbers = random.Random(seed), count(1)
    start = (datetime.now(UTC) - timedelta(days=days)).replace(hour=9, minute=0, second=0, microsecond=0).timestamp()
    found = []
    for day in range(days):
        reasons = chance.choices(list(_REASONS), list(_REASONS.values()), k=PER_DAY)
        for reason in reasons + ["no_help"] * (_RISE if day >= _RISES_ON else 0):
            (case,) = chance.choices(list(_CASES), list(_CASES.values()))
            at = start + day * _DAY + chance.uniform(0, 8 * _HOUR)
            found.append(Ticket(next(numbers), at, case, reason, chance.random() < _WRONG))
    return sorted(found, key=lambda ticket: ticket.at)


def policies() -> dict[str, dict[str, Any]]:
    """The demo's own tiers, and the same desk with one rule: ask."""
    tiered = YAML(typ="safe").load(POLICY)
    tiered["tools"] = {_TOOL: tiered["tools"][_TOOL]}
    rules = {name: tiered["tools"][_TOOL][name] for name in ("undo_for", "reasons")}
    everything = {"policy": "approve-everything@1", "currency": "GBP", "tools": {_TOOL: rules | {"route": "approve"}}}
    return {"Approve everything": everything, "Tiers": tiered}


def compare(folder: Path, progress: Progress, seed: int = 1, days: int = DAYS) -> dict[str, tuple[Path, Report]]:
    """The same tickets under each policy, with the ledger that each leaves in `folder`."""
    month, found, each = tickets(seed, days), {}, policies()
    for index, (name, policy) in enumerate(each.items()):
        desk = _Month(policy, seed)
        with desk.gate:
            for done in desk.live(month):
                progress((index + done) / len(each))
            # It lives in memory, where nothing waits for a disk, and is saved once.
            path = folder / f"{name.lower().replace(' ', '-')}.db"
            path.touch(0o600, exist_ok=False)
            with desk.gate.ledger.driver.reading() as session:
                session.query("VACUUM INTO ?", [str(path)])
        with closing(Ledger(path)) as saved:
            found[name] = path, build(saved)
    return found


class _Month:
    """Each ticket is a generator that gives the seconds until its next step."""

    def __init__(self, policy: dict[str, Any], seed: int) -> None:
        self._now, self._chance = 0.0, random.Random(seed)
        self._tickets: dict[str, Ticket] = {}
        self._cancelled: set[str] = set()
        self._answered: Counter[tuple[str, float]] = Counter()
        self.gate = Gate(
            "demo",
            policy=policy,
            store=":memory:",
            settings=Settings.model_construct(),  # or the user's real pagers and mail server would get demo news
            clock=lambda: self._now,
            worker=False,
        )
        self.gate.tool("undoable", preview=self._effect, undo=self._restore, repeatable=False)(self.cancel_subscription)
        self._people = {name: Operator(name, store=self.gate.ledger, via="demo") for name in _APPROVERS}

    def cancel_subscription(self, subscription_id: str, reason: str) -> None:
        self._now += self._about(3)
        self._cancelled.add(subscription_id)

    def _restore(self, action: ActionView) -> None:
        self._cancelled.remove(action.arguments["subscription_id"])

    def _effect(self, subscription_id: str, reason: str) -> Effect:
        ticket = self._tickets[subscription_id]
        term = "annual" if ticket.case == "annual" else "monthly"
        return Effect(
            summary=f"Cancel the {term} plan {subscription_id}",
            targets=[subscription_id],
            account=f"cus_{ticket.number}",
            amount=Money(Decimal(1440 if term == "annual" else 36), "GBP"),
            facts={"term": term, "legal_hold": ticket.case == "legal_hold", "disputed": ticket.case == "disputed"},
            reason_code=reason,
            phrase="cancel my plan",
        )

    def live(self, month: list[Ticket]) -> Iterator[float]:
        """Gives the fraction of the month that has passed."""
        self._time_by_hand(month[0].at - _DAY)
        agenda = [(ticket.at, ticket.number, self._handle(ticket)) for ticket in month]
        start, end = month[0].at, month[-1].at + _HOUR
        while agenda and agenda[0][0] < end:
            at, number, steps = heapq.heappop(agenda)
            self._now = max(self._now, at)
            if (pause := next(steps, None)) is not None:
                heapq.heappush(agenda, (self._now + pause, number, steps))
            yield (at - start) / (end - start)

    def _time_by_hand(self, at: float) -> None:
        """The day before the agent starts, the desk times a sample of its own work."""
        self._now = at
        for number in range(-_TIMED_BY_HAND, 0):
            subscription = f"sub_{number}"
            self._tickets[subscription] = Ticket(number, at, "monthly", "price", wrong=False)
            arguments = {"subscription_id": subscription, "reason": "price"}
            self.gate.record_manual(_TOOL, arguments, actor="ines", tenant="shop_0", took=self._about(130))

    def _handle(self, ticket: Ticket) -> Iterator[float]:
        subscription, run = f"sub_{ticket.number}", f"T-{ticket.number}"
        self._tickets[subscription] = ticket
        who: dict[str, Any] = {"surface": "support_console", "actor": "ines", "grant": Grant(ticket=run, by="ines")}
        if ticket.case == "chat":
            who = {"surface": "end_user_chat", "account": f"cus_{ticket.number}"}
        in_run = partial(self.gate.run, id=run, tenant=f"shop_{ticket.number % 5}", **who)
        with in_run():
            outcome = self.gate.call(_TOOL, {"subscription_id": subscription, "reason": ticket.reason})
        if outcome.status == "awaiting_confirmation":
            yield self._about(25)
            if ticket.wrong:
                return  # they do not confirm what they did not ask for
            with in_run():
                self.gate.confirm(outcome.id, phrase="cancel my plan")
        elif outcome.status == "awaiting_approval":
            yield min(self._about(250), 3 * _HOUR)
            self._answer(outcome.id, ticket)
        if ticket.wrong and subscription in self._cancelled:
            yield self._about(20 * _HOUR)
            with suppress(Error):  # if it is too late, the ledger says so
                self._people["maria"].undo(outcome.id, reason="the wrong customer")
            self.gate.work()

    def _answer(self, action_id: str, ticket: Ticket) -> None:
        name = self._chance.choice(_APPROVERS)
        person, day = self._people[name], self._now // _DAY
        card = person.show(action_id)
        reading = self._about(1.8 + 45 * math.exp(-self._answered[name, day] / 8))
        self._answered[name, day] += 1
        self._now += reading
        unfit = ticket.wrong or ticket.case in ("legal_hold", "disputed")
        if unfit and self._chance.random() < reading / 25:
            person.reject(action_id, reason="it should not be cancelled")
        else:
            person.approve(action_id, digest=card.digest)
            self.gate.work()

    def _about(self, median: float) -> float:
        return self._chance.lognormvariate(math.log(median), 0.5)

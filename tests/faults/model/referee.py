"""The model. It knows what people decided and what the world's books say, and shares no logic with the gate.

From the ledger it takes only what each action asked for, its status, code and expiry, and which plan it is in.
"""

from datetime import timedelta
from typing import NamedTuple

from stayhand.ledger import actions
from tests.faults.model.rules import UNDO_WINDOW
from tests.faults.model.usage import budgets, overrun
from tests.faults.model.world import Deed, World

WAITING = {"planned", "held", "ready", "awaiting_approval"}
NEVER_RAN = {"refused", "cancelled", "rejected", "expired", "superseded", "failed"}
IN_DOUBT = {"unknown": "do", "undo_unknown": "undo", "purge_unknown": "purge"}
OPEN = {*WAITING, *IN_DOUBT, "running", "undoing", "purging"}

# What a status claims of the books: was it done, undone, purged? None claims nothing.
CLAIMS = {
    **dict.fromkeys(WAITING | NEVER_RAN, (False, False, False)),
    **dict.fromkeys(["running", "unknown"], (None, False, False)),
    **dict.fromkeys(["done", "undo_failed"], (True, False, False)),
    **dict.fromkeys(["undoing", "undo_unknown"], (True, None, False)),
    **dict.fromkeys(["purging", "purge_unknown"], (True, False, None)),
    "undone": (True, True, False),
    "purged": (True, False, True),
}


class Row(NamedTuple):
    status: str
    code: str | None
    deed: Deed | None  # none for a plan
    plan: str | None
    steps: tuple[str, ...]
    error: str | None
    expires_at: int | None


def _row(action):
    call = action.call
    deed = None if action.is_plan else Deed.of(call.run, call.tool, call.arguments)
    return Row(action.status, action.decision.code, deed, action.plan, call.steps, action.error, action.expires_at)


class Referee:
    def __init__(self, ledger, clock, rules):
        self._ledger, self._clock, self.rules = ledger, clock, rules
        self.world = World(clock, self._witness)
        self.rows = {}
        self.stops = set()  # of (tool, tenant); none for any
        self.halts = set()  # of (tool, tenant, run)
        self.approved, self.asked, self.undo_wanted = set(), set(), set()
        self.told = {}
        self._unattended = set()
        self._broken = []  # found inside a tool, where the gate would swallow an exception

    def look(self):
        """Check the ledger as it is now. Gives the rows that have changed."""
        assert not self._broken, self._broken
        before, self.rows = self.rows, self._read()
        assert not before.keys() - self.rows.keys(), "lost: a record has gone"
        self._check_told()
        changed = {key: row for key, row in self.rows.items() if key not in before or before[key].status != row.status}
        for key, row in changed.items():
            assert key not in before or before[key].status not in {*NEVER_RAN, "undone", "purged"}, "lost: an ending"
            if row.status == "awaiting_approval":
                self.asked |= {key, *(() if key in before else row.steps)}
        for key, row in self.rows.items():
            if row.deed:
                self._check_claim(key, row.status)
        unsettled = {key for key, row in before.items() if row.status in ("running", "unknown")}
        for key, row in changed.items():
            self._check_plan(row)
            self._check_refusal(key, row, unsettled)
        return changed

    def check_call(self, deed, outcome, before):
        """`before` is the ledger as it was when the call was made."""
        row = self.rows[outcome.id]
        if outcome.status == "refused":
            return
        assert not self._stopped(deed), f"stop: {deed} was let in"
        if outcome.repeat:
            same = (row.deed.tool, row.deed.place, row.deed.amount) == (deed.tool, deed.place, deed.amount)
            assert same and (deed.tool == "pay" or row.deed.note == deed.note), f"swallowed: {deed} by {row}"
            return
        for key, earlier in before.items():
            if earlier.deed == deed and earlier.status == self.rows[key].status:
                assert earlier.status not in {*WAITING, "unknown"}, f"twice: {deed} is already {earlier.status}"
        if outcome.status != "planned":
            self.check_admitted(outcome.id)
        for key, (earlier, at) in self.world.books["do"].items():
            alike = deed.amount and earlier[2:5] == deed[2:5] and earlier.tenant == deed.tenant
            if alike and key != outcome.id and self.world.stands(key) and self._clock() - at < timedelta(minutes=15):
                assert outcome.status in ("awaiting_approval", "planned"), f"twice: {deed} is like {earlier}"

    def check_admitted(self, key):
        """What is let in has room beside everything that has run or still may."""
        passed = [limit for limit in self._passed(self.rules.limits, key) if limit.then != "approve"]
        assert not passed, f"limit: {self.rows[key]} was let in past {passed}"

    def _read(self):
        return self._ledger.read(lambda session: {action.id: _row(action) for action in actions.scan(session)})

    def _check_told(self):
        for key, status in self.told.items():
            assert key in self.rows, f"lost: {key} was acknowledged as {status}"
            if self.rows[key].deed and (status == "done" or status in NEVER_RAN):
                assert (key in self.world.books["do"]) == (status == "done"), f"untrue: a caller was told {status}"

    def _check_claim(self, key, status):
        for claim, (phase, book) in zip(CLAIMS[status], self.world.books.items(), strict=True):
            assert claim in (None, key in book), f"untrue: {self.rows[key]}, but the {phase} book disagrees"

    def _check_plan(self, row):
        if row.deed:
            return
        steps = [self.rows[key] for key in row.steps]
        assert steps, "untrue: a plan of nothing"
        if row.status == "done":
            assert all(key in self.world.books["do"] for key in row.steps), f"untrue: a plan is done with {steps}"
        if row.status in NEVER_RAN:
            assert all(step.status not in WAITING for step in steps), f"stuck: a plan has ended with {steps}"
        if "Nothing is in effect" in (row.error or ""):
            assert not any(map(self.world.stands, row.steps)), f"untrue: {row.error}, with {steps}"

    def _check_refusal(self, key, row, unsettled):
        if row.plan and self.rows[row.plan].status == "refused":
            return  # judged as a whole
        deeds = [self.rows[part].deed for part in row.steps or [key]]
        if row.status == "awaiting_approval" and row.code == "budget":
            assert self._passed(budgets(self.rules), key, unsettled, self.asked), f"room: {row} is within the budget"
        elif row.status in ("refused", "awaiting_approval") and row.code == "limit":
            assert self._passed(self.rules.limits, key, unsettled), f"room: {row} is within every limit"
        elif row.status == "refused" and row.code == "stopped":
            assert any(map(self._stopped, deeds)), f"room: {row} is not stopped"
        elif row.status == "refused" and row.code == "halted" and (halt := ("mail", *deeds[0][:2])) not in self.halts:
            passed = self._passed(self.rules.limits, key, unsettled)
            assert any(limit.then == "halt" for limit in passed), f"room: {row} passes no limit that halts"
            self.halts.add(halt)

    def _passed(self, limits, key, unsettled=(), exempt=()):
        own, books, counted = self.rows[key].steps or [key], self.world.books["do"], []
        for other, row in self.rows.items():
            if row.deed is None or other in own or other in exempt or (row.status == "planned" and not row.plan):
                continue
            if self._has_expired(self.rows[row.plan] if row.status == "planned" else row):
                continue  # whether or not the gate has noticed
            if row.status in {*WAITING, "running", "unknown"} or other in unsettled:
                counted.append((row.deed, None))
            elif other in books:
                counted.append(books[other])
        return overrun(limits, [self.rows[part].deed for part in own], counted, self._clock())

    def _has_expired(self, row):
        return row.status in ("awaiting_approval", "ready") and row.expires_at <= self._clock().timestamp() * 1e6

    def _stopped(self, deed):
        return any(tool in (None, deed.tool) and tenant in (None, deed.tenant) for tool, tenant in self.stops)

    def _witness(self, phase, key, deed):
        try:
            row = self._ledger.read(lambda session: [_row(a) for a in actions.get_many(session, [key]).values()])
            active = {"do": "running", "undo": "undoing", "purge": "purging"}[phase]
            assert row and (row[0].status, row[0].deed) == (active, deed), f"unrecorded: {phase} of {deed}"
            assert key not in self.world.books[phase], f"twice: {phase} of {deed}"
            {"do": self._may_run, "undo": self._may_undo, "purge": self._may_purge}[phase](key, row[0])
        except Exception as error:
            self._broken.append(f"{type(error).__name__}: {error}")

    def _may_run(self, key, row):
        deed, books, now = row.deed, self.world.books["do"], self._clock()
        assert not self._stopped(deed) and (deed.tool, *deed[:2]) not in self.halts, f"stop: {deed} started"
        approved = bool({key, row.plan} & self.approved)
        assert approved or not (self.rules.needs_approval(deed) or key in self.asked), f"unapproved: {deed}"
        passed = overrun(self.rules.limits, [deed], books.values(), now)
        assert all(approved and limit.then == "approve" for limit in passed), f"limit: {deed} passes {passed}"
        if not approved:
            drawn = [entry for other, entry in books.items() if other in self._unattended]
            assert not overrun(budgets(self.rules), [deed], drawn, now), f"budget: {deed} overdraws it"
            self._unattended.add(key)
        if deed.tool == "pay":
            paid = [at for earlier, at in books.values() if earlier.place == deed.place]
            assert all(now - at >= timedelta(days=1) for at in paid), f"twice: {deed} under one key"
        if row.plan:
            steps = self._read()[row.plan].steps
            assert all(map(self.world.stands, steps[: steps.index(key)])), f"order: {deed} ran out of turn"

    def _may_undo(self, key, row):
        assert self.world.stands(key) and key not in self.world.books["purge"], f"undo: {row} is not in effect"
        assert not self._written_since(key), f"undo: {row} is under a later write"
        if key not in self.undo_wanted:
            assert row.plan, f"undo: nobody asked for that of {row}"
            rows = self._read()
            steps = rows[row.plan].steps
            later = [rows[step].status for step in steps[steps.index(key) + 1 :]]
            assert not {"unknown", "undo_unknown"} & set(later), f"undo: {row} was unwound past an unknown step"
            assert not self._stopped(row.deed), f"stop: {row} was unwound"

    def _may_purge(self, key, row):
        assert not self._stopped(row.deed), f"stop: {row} was purged"
        restored = not self.world.stands(key) or self.world.documents[row.deed.place] == "live"
        assert not (restored or self._written_since(key)), f"purge: {row} was restored or touched"
        assert self._clock() - self.world.books["do"][key].at >= UNDO_WINDOW, f"purge: {row} can still be undone"

    def _written_since(self, key):
        books = self.world.books["do"]
        later = list(books)[list(books).index(key) + 1 :]
        return any(books[other].deed.place == books[key].deed.place and self.world.stands(other) for other in later)

"""The moves: what agents, people, time and bad luck can do to a gate."""

from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from random import Random
from unittest.mock import patch

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from stayhand import Error, Gate, Operator
from stayhand.ledger import holders
from tests.conftest import ManualClock
from tests.faults.model.crashing import Crash, Life
from tests.faults.model.referee import IN_DOUBT, OPEN, WAITING, Referee
from tests.faults.model.rules import LIMITS, TOOLS, Rules
from tests.faults.model.world import FAULTS, Deed

RUNS = [("acme", "r1"), ("acme", "r2"), ("bolt", "r3")]
TARGETS = {"pay": "invoice-{}", "mail": "p{}@example.com", "book": "room-{}", "delete": "doc-{}", "restore": "doc-{}"}
SECONDS = [1, 29, 31, 89, 91, 91, 300, 601, 1000, 1801, 3599, 3601, 3601, 14_401, 86_401]


class Machine(RuleBasedStateMachine):
    """Hypothesis picks each move, and a seeded source of chance for its details."""

    def __init__(self, new_store, tally, salt):
        super().__init__()
        self.tally, self.clock, self.dead, self.calls = tally, ManualClock(), set(), []
        self.cleanup = ExitStack()
        self.store = self.cleanup.enter_context(new_store())
        self.cleanup.enter_context(patch.object(holders, "is_alive", lambda holder: holder not in self.dead))
        self.operator = self.cleanup.enter_context(Operator("maria", store=self.store, clock=self.clock))
        self.gate, self.sound, self.salt = None, False, salt

    @initialize(seed=st.integers(0, 2**32))
    def begin(self, seed):
        self.chance = Random(f"{self.salt}.{seed}")  # salted, since Hypothesis starts every batch with zeros
        self.referee = Referee(self.operator.ledger, self.clock, self._some_rules({}))
        self.world = self.referee.world
        self._replace_gate()
        self.tally["histories"] += 1

    @rule(move=st.sampled_from(range(64)))
    def step(self, move):
        # One rule, because Hypothesis would otherwise leave out about half of them from each history.
        name = MOVES[(move + self.chance.randrange(len(MOVES))) % len(MOVES)]
        note(name)
        self.sound = False
        self.clock.advance(milliseconds=1)
        getattr(self, name)()
        self._look()
        self.tally.update(["steps", f"move {name}"])
        self.sound = True

    def teardown(self):
        with self.cleanup:
            try:
                if self.sound:
                    self._come_to_rest()
            finally:
                if self.gate:
                    self.gate.close()

    def fresh_call(self):
        self._call(self._some_deed(*self.chance.choice(RUNS)))

    def identical_call(self):
        if self.calls:
            self._call(self.chance.choice(self.calls[-4:]))

    def reworded_call(self):
        if self.calls:
            deed = self.chance.choice(self.calls[-4:])
            run = self.chance.choice([run for tenant, run in RUNS if tenant == deed.tenant])
            self._call(deed._replace(run=run, note=self.chance.choice(["", "again", "please"])))

    def plan(self):
        tenant, run = self.chance.choice(RUNS)
        deeds = [self._some_deed(tenant, run) for _ in range(self.chance.randint(0, 4))]
        outcome = None
        with self.gate.run(id=run, tenant=tenant), self.gate.plan():
            for deed in deeds:
                self._told(self.gate.call(deed.tool, deed.arguments))
        self._look()
        with self._bad_luck(), self.gate.run(id=run, tenant=tenant):
            try:
                outcome = self._told(self.gate.plan().submit(self.chance.choice(["stop", "unwind"])))
            except Error as error:
                assert "no steps" in str(error)
        if outcome and outcome.status != "refused" and not outcome.repeat:
            self._look()
            self.referee.check_admitted(outcome.id)

    def work(self):
        with self._bad_luck():
            self.gate.work()

    def purge(self):
        before, execute = len(self.world.books["purge"]), self.chance.random() < 0.8
        with self._bad_luck():
            self.tally.update(f"purge {item.fate}" for item in self.gate.purge(execute=execute) if execute)
        assert execute or len(self.world.books["purge"]) == before, "purge: a dry run removed something"

    def approve(self):
        for key in self._one_of({"awaiting_approval"}):
            with suppress(Error):
                self._told(self.operator.approve(key))
                self.referee.approved.add(key)

    def reject(self):
        for key in self._one_of({"awaiting_approval", "held"}):
            with suppress(Error):
                self._told(self.operator.reject(key))

    def cancel(self):
        for key in self._one_of(WAITING):
            with suppress(Error):
                self._told(self.operator.cancel(key))

    def undo(self):
        for key in self._one_of({"done", "undo_failed"}, tools={"book", "delete", "restore"}):
            with suppress(Error):
                self.referee.undo_wanted.add(self.operator.undo(key).id)

    def undo_run(self):
        with suppress(Error):
            self.referee.undo_wanted |= {
                card.id for card in self.operator.undo_run(self.chance.choice(RUNS)[1]).undoing
            }

    def resolve(self):
        for key in self._one_of(IN_DOUBT, tools=TOOLS):
            self._resolve(key)

    def stop(self):
        tool, tenant = self.chance.choice([None, *TOOLS]), self.chance.choice([None, "acme", "bolt"])
        self.operator.stop(tool=tool, tenant=tenant)
        self.referee.stops.add((tool, tenant))

    def resume(self):
        due = self.chance.choice(["ask", "release", "cancel"])
        if self.referee.stops:
            tool, tenant = stop = self.chance.choice(sorted(self.referee.stops, key=str))
            self.operator.resume(tool=tool, tenant=tenant, due=due)
            self.referee.stops.remove(stop)
        elif self.referee.halts:
            tool, tenant, run = halt = self.chance.choice(sorted(self.referee.halts))
            self.operator.resume(tool=tool, tenant=tenant, run=run, due=due)
            self.referee.halts.remove(halt)

    def change_policy(self):
        self.referee.rules = self._some_rules(self.referee.rules.limits)
        self._replace_gate()

    def jump(self):
        self.clock.advance(seconds=self.chance.choice(SECONDS))

    def _call(self, deed):
        self.calls.append(deed)
        before, outcome = self.referee.rows, None
        with self._bad_luck(), self.gate.run(id=deed.run, tenant=deed.tenant):
            outcome = self._told(self.gate.call(deed.tool, deed.arguments))
        if outcome:
            self.tally["repeats"] += outcome.repeat
            self._look()
            self.referee.check_call(deed, outcome, before)

    def _told(self, outcome):
        for part in (outcome, *outcome.steps):
            if self.referee.told.get(part.id) != "done":
                self.referee.told[part.id] = part.status
        return outcome

    def _look(self):
        for row in self.referee.look().values():
            kind = "action" if row.deed else "plan"
            self.tally[f"{kind} {row.status}"] += 1
            if row.status in ("refused", "awaiting_approval"):
                self.tally[f"{row.status} for {row.code}"] += 1

    @contextmanager
    def _bad_luck(self):
        chance, life = self.chance, self.life
        self.world.faults = [chance.choice(FAULTS) if chance.random() < 0.25 else None for _ in range(8)]
        if chance.random() < 0.15:
            life.commits_left, life.moment = (
                chance.choice([0, 0, 1, 1, 2, 3, 4, 5, 7]),
                chance.choice(["before", "after"]),
            )
        with suppress(Crash):
            yield
        self.world.faults, life.commits_left = [], None
        if life.died:
            self.tally.update(["crashes", f"crash {life.died}"])
            self._look()
            if chance.random() < 0.5:
                self.dead.add(self.gate._core.holder)
            else:
                self.clock.advance(seconds=31)  # nobody saw it die, so its leases have to lapse
            self._replace_gate()

    def _replace_gate(self):
        if self.gate:
            self.gate.ledger.close()
            self.gate._life._started = False  # abandoned: it gets no last words, even at exit
        self.gate = Gate("desk", policy=self.referee.rules.policy(), store=self.store, clock=self.clock, worker=False)
        self.life = Life(self.gate)
        self.world.equip(self.gate, self.life)
        self.gate._core.start()

    def _some_rules(self, limits):
        """Each limit may be added, removed, raised, lowered or kept."""
        chance, limits = self.chance, dict(limits)
        for limit in chance.sample(LIMITS, 4):
            if chance.random() < 0.3:
                limits.pop(limit, None)
            else:
                limits[limit] = limit.unit * chance.randint(1, 4)
        route = chance.choice(["run", "run", "run", "hold", "approve", "plan"])
        return Rules(
            limits, chance.choice([30, 80, 200]), route, chance.choice([30, 100, 300]), chance.choice([None, 60, 200])
        )

    def _some_deed(self, tenant, run):
        chance = self.chance
        tool = chance.choice([*TOOLS, "book", "delete"])
        target = TARGETS[tool].format(chance.randrange(12 if tool == "pay" else 4))
        return Deed(tenant, run, tool, target, chance.choice([10, 25, 50, 100]) if tool in ("pay", "book") else 0)

    def _one_of(self, statuses, tools=None):
        rows = self.referee.rows.items()
        found = [
            key for key, row in rows if row.status in statuses and (not tools or (row.deed and row.deed.tool in tools))
        ]
        return [self.chance.choice(found[-5:])] if found else []

    def _resolve(self, key):
        book = self.world.books[IN_DOUBT[self.referee.rows[key].status]]
        self._told(self.operator.resolve(key, happened=key in book))

    def _come_to_rest(self):
        """With stops lifted and doubts resolved, a worker and time alone must end everything."""
        while self.referee.stops or self.referee.halts:
            self.resume()
            self._look()
        for seconds in (31, 91, 91, 14_401, 14_401, 14_401, 31):
            self.clock.advance(seconds=seconds)
            self.gate.work()
            self._look()
            for key, row in self.referee.rows.items():
                if row.deed and row.status in IN_DOUBT:
                    self._resolve(key)
            self._look()
        stuck = [row for row in self.referee.rows.values() if row.status in OPEN]
        assert not stuck, f"stuck: {stuck}"
        assert self.operator.audit.verify().problems == []


_WEIGHTS = Counter(fresh_call=14, identical_call=4, reworded_call=3, plan=6, work=10, purge=3, jump=6, change_policy=2)
_WEIGHTS.update(approve=5, reject=1, cancel=1, undo=3, undo_run=1, resolve=4, stop=1, resume=3)
MOVES = list(_WEIGHTS.elements())

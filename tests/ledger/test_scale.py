"""The short cuts that keep a large ledger quick give the same answers as the long way."""

from decimal import Decimal
from itertools import combinations

import pytest

from stayhand import Effect, Operator
from stayhand.ledger import actions, health, meters
from stayhand.ledger.sweeper import Sweeper
from stayhand.oversight.doctor import diagnose

HOURLY = {"calls": 30, "per": "tenant", "within": "1h"}
TIERS = [{"when": f'args.how == "{route}"', "route": route} for route in ("hold", "approve", "refuse")]
POLICY = {"budget": {"per_run": 10**6}, "tools": {"pay": {"limits": [HOURLY], "tiers": [*TIERS, {"route": "run"}]}}}


@pytest.fixture
def gate(make_gate):
    gate = make_gate(POLICY)
    gate.inside = []

    @gate.tool("final", preview=lambda number: Effect(targets=[f"bill {number}"]))
    def pay(number: int, how: str = "run"):
        if how == "break":
            raise TimeoutError
        for look in gate.inside:
            look()

    return gate


def fill(gate, clock, numbers, how="run"):
    for number in numbers:
        clock.advance(seconds=1)
        assert gate.call("pay", {"number": number, "how": how}).status != "refused"


def charges(gate):
    return gate.ledger.read(lambda session: session.query("SELECT meter, amount FROM {charges}"))


def assert_totals_match_charges(gate):
    rows = charges(gate)
    for meter in {meter for meter, _ in rows}:
        total = gate.ledger.transact(None, lambda session: meters.usage(session, [meter])[meter].ran)  # noqa: B023
        assert total == sum(Decimal(amount) for of, amount in rows if of == meter)


def test_a_window_that_has_emptied_has_room_for_exactly_its_limit_less_what_is_unknown(gate, clock):
    fill(gate, clock, range(6), "break")  # more than the first batch, and ahead of all the rest
    fill(gate, clock, range(6, 30))
    clock.advance(hours=2)
    statuses = [gate.call("pay", {"number": number, "how": "run"}).status for number in range(100, 126)]
    assert statuses == ["done"] * 24 + ["refused"] * 2
    assert_totals_match_charges(gate)


def test_the_sweeper_drops_only_this_gates_charges_that_have_left_their_window(gate, clock, monkeypatch):
    monkeypatch.setattr("stayhand.ledger.sweeper._CHARGES", 2)
    for tenant in ("north", "south"):
        with gate.run(tenant=tenant):
            fill(gate, clock, range(3), "break")
            fill(gate, clock, range(3, 10))
    clock.advance(minutes=50)
    with gate.run(tenant="north"):
        fill(gate, clock, range(10, 12))
    clock.advance(minutes=20)
    assert Sweeper(gate.ledger, "another").sweep(600)
    assert len(charges(gate)) == 22
    assert not Sweeper(gate.ledger, gate.name).sweep(0)
    assert Sweeper(gate.ledger, gate.name).sweep(600)
    assert len(charges(gate)) == 3 + 3 + 2
    assert_totals_match_charges(gate)


def test_finding_by_status_agrees_with_reading_everything(gate):
    for number, how in enumerate(["hold", "run", "approve", "refuse", "break"] * 3):
        gate.call("pay", {"number": number, "how": how})
    wrong, seen = [], set()

    def compare(session):
        everything = actions.find(session)
        seen.update(action.status for action in everything)
        for statuses in [(), *combinations(sorted(seen), 1), *combinations(sorted(seen), 3)]:
            ids = [action.id for action in everything if action.status in statuses]
            for options, expected in [
                ({"limit": 4}, ids[:4]),
                ({"limit": 4, "oldest_first": True}, ids[::-1][:4]),
                ({"before": everything[5].id}, [each for each in ids if each < everything[5].id]),
                ({"tenants": ["other"]}, []),
            ]:
                if [action.id for action in actions.find(session, statuses=statuses, **options)] != expected:
                    wrong.append((statuses, options))

    gate.inside.append(lambda: gate.ledger.read(compare))
    with gate.plan() as plan:  # a running plan has another timer than its running step
        gate.call("pay", {"number": 99, "how": "run"})
    assert plan.submit().status == "done"
    assert seen == {"held", "done", "awaiting_approval", "refused", "unknown", "running"}
    assert not wrong


def test_getting_again_sees_a_change(gate, maria):
    held = gate.call("pay", {"number": 1, "how": "hold"})
    before = gate.ledger.read(lambda session: actions.get(session, held.id))
    assert gate.ledger.read(lambda session: actions.get_again(session, before)) == before
    maria.cancel(held.id)
    assert gate.ledger.read(lambda session: actions.get_again(session, before)).status == "cancelled"


def test_what_has_changed_lately_is_bounded_by_the_oldest_action_that_did(gate, maria, clock):
    def lately(session):
        after = health.below_all_changed(session, session.now - 30 * 10**6)
        return after and [action.id for action in actions.find(session, after=after)]

    fill(gate, clock, range(3))
    asked = gate.call("pay", {"number": 9, "how": "approve"})
    clock.advance(minutes=1)
    assert gate.ledger.read(lately) is None
    maria.reject(asked.id)
    assert gate.ledger.read(lately) == [asked.id]


def test_the_worker_cannot_take_a_plan_between_its_commit_and_its_first_step(gate, monkeypatch):
    jobs = []
    with gate.plan() as plan:
        gate.call("pay", {"number": 1, "how": "run"})
    monkeypatch.setattr(gate._core, "park", lambda action, values: jobs.append(gate.work()))
    assert plan.submit().status == "done"
    assert jobs == [0]
    assert not gate._core.driving


def test_doctor_says_when_a_file_is_too_large_to_check_unasked(sqlite_store, monkeypatch):
    monkeypatch.setattr("stayhand.oversight.doctor._QUICK_TO_READ", 1000)
    with Operator("maria", store=sqlite_store) as maria:
        assert "stayhand doctor --thorough" in [finding.command for finding in diagnose(maria)]
        assert "stayhand doctor --thorough" not in [finding.command for finding in diagnose(maria, thorough=True)]

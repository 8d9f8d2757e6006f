from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import SecretStr

from stayhand import Effect, Money
from stayhand.ledger import outbox
from stayhand.model.errors import BadInput
from stayhand.policy.judging import arm_of
from stayhand.policy.schema import Rollout


class Shop:
    def __init__(self, make_gate, rollout=None, *, policy=None, **rules):
        rules = ({} if "tiers" in rules else {"route": "run"}) | rules | ({"rollout": rollout} if rollout else {})
        self.gate = make_gate({"currency": "GBP", "tools": {"refund": rules}} | (policy or {}))
        self.did = []

        def describe(order, amount):
            if order == "gone":
                raise LookupError("no such order")
            return Effect(targets=[order], amount=Money(amount, "GBP"), account="cus_9" if order == "ord_9" else None)

        @self.gate.tool("final", preview=describe)
        def refund(order: str, amount: Decimal = Decimal(5)):
            self.did.append(order)

    def refund(self, order, account="cus_1", run=None, tenant="default", **arguments):
        with self.gate.run(id=run, account=account, tenant=tenant):
            return self.gate.call("refund", {"order": order, **arguments})


def messages(gate):
    return gate.ledger.read(lambda session: outbox.pending(session, outbox.NEWS) + outbox.pending(session, outbox.PAGE))


def decided(gate, outcome):
    return gate.ledger.read(lambda s: s.query("SELECT route, code, arm FROM {actions} WHERE id = ?", [outcome.id]))[0]


def manual_rows(gate, columns="*"):
    return gate.ledger.read(lambda session: session.query(f"SELECT {columns} FROM {{manual}} ORDER BY id"))


def test_shadow_records_each_route_and_neither_acts_nor_tells_anyone(make_gate, clock):
    routes = ["run", "hold", "approve", "refuse", "preview_first", "plan"]
    tiers = [{"when": f"args.order == '{route}'", "route": route} for route in routes]
    shop = Shop(make_gate, "shadow", tiers=[*tiers, {"route": "run"}])
    outcomes = [shop.refund(route) for route in routes]
    clock.advance(minutes=5)
    shop.gate.work()

    assert [outcome.status for outcome in outcomes] == ["shadowed"] * 3 + ["refused"] + ["shadowed"] * 2
    assert [decided(shop.gate, outcome)[::2] for outcome in outcomes] == [(route, "shadow") for route in routes]
    assert "Not done" in outcomes[0].message
    assert shop.did == messages(shop.gate) == []


@pytest.mark.parametrize(("then", "route"), [("refuse", "refuse"), ("approve", "approve"), ("halt", "refuse")])
def test_shadow_shows_the_limit_that_it_would_hit_and_uses_none_of_it(make_gate, then, route):
    limits = [{"calls": 2, "per": "tenant", "within": "1h", "then": then}]
    shadow = Shop(make_gate, "shadow", limits=limits)
    assert [decided(shadow.gate, shadow.refund(f"ord_{n}"))[0] for n in range(3)] == ["run", "run", route]
    assert messages(shadow.gate) == []

    live = Shop(make_gate, limits=limits)
    assert [live.refund(f"ord_{n}").status == "done" for n in range(3)] == [True, True, False]


def test_shadow_calls_are_not_counted_by_a_limit_added_later(make_gate):
    Shop(make_gate, "shadow").refund("ord_1")
    assert Shop(make_gate, limits=[{"calls": 1, "per": "tenant", "within": "1h"}]).refund("ord_2").status == "done"


def test_a_call_in_the_holdout_is_told_that_people_will_handle_it(make_gate):
    shop = Shop(make_gate, {"stage": 0})
    outcome = shop.refund("ord_1")
    assert (outcome.code, "handled by people" in outcome.message, shop.did) == ("holdout", True, [])


def test_a_limit_rolls_in_shadow_too(make_gate, clock):
    shop = Shop(make_gate, "shadow", limits=[{"calls": 1, "per": "tenant", "within": "1h"}])
    shop.refund("ord_1")
    clock.advance(minutes=61)
    assert decided(shop.gate, shop.refund("ord_2"))[0] == "run"


def test_shadow_shows_a_ceiling_on_one_call_and_the_budget(make_gate):
    shop = Shop(make_gate, "shadow", limits=[{"worth": 100, "per": "call"}], policy={"budget": {"per_run": 15}})
    assert decided(shop.gate, shop.refund("ord_1", amount=101))[:2] == ("refuse", "limit")
    assert [decided(shop.gate, shop.refund(f"ord_{n}", run="one"))[1] for n in (2, 3)] == [None, "budget"]


def test_shadow_spends_none_of_the_approvers_allowance(make_gate):
    policy = {"approvals": {"per_group_per_day": 1, "groups": {"finance": ["maria"]}}}
    tiers = [{"route": "approve", "approvers": "finance"}]
    shadow = Shop(make_gate, "shadow", tiers=tiers, policy=policy)
    assert [shadow.refund(f"ord_{n}").status for n in range(3)] == ["shadowed"] * 3
    assert Shop(make_gate, tiers=tiers, policy=policy).refund("ord_1").status == "awaiting_approval"


def test_shadow_holds_inside_a_plan_and_for_a_call_already_waiting(make_gate, clock):
    before = Shop(make_gate, route="hold")
    held = before.refund("ord_1")
    shadow = Shop(make_gate, "shadow")
    with shadow.gate.run(account="cus_1"), shadow.gate.plan():
        assert shadow.gate.call("refund", {"order": "ord_2"}).status == "shadowed"
    clock.advance(minutes=2)
    before.gate.work()
    assert before.gate.outcome(held.id).status == "refused"
    assert before.did == shadow.did == []


def test_the_holdout_is_refused_and_stays_there_as_the_stage_rises(make_gate, clock):
    accounts, served = [f"cus_{n}" for n in range(10, 50)], {}
    for stage in (5, 50, 100):
        shop = Shop(make_gate, {"stage": stage})
        outcomes = {account: shop.refund(f"{account}/{stage}", account) for account in accounts}
        served[stage] = {account for account, outcome in outcomes.items() if outcome.status == "done"}
        assert {outcomes[account].code for account in set(accounts) - served[stage]} <= {"holdout"}
        assert len(shop.did) == len(served[stage])
        assert {a for a in accounts if shop.refund(f"{a}/{stage}/again", a).status == "done"} == served[stage]
    assert served[5] < served[50] < served[100] == set(accounts)
    assert messages(shop.gate) == []


@pytest.mark.parametrize("stage", [0, 0.5, 5, 50, 100])
def test_the_share_is_right_in_size(stage):
    from scipy.stats import binomtest

    rollout = Rollout(stage=stage)
    served = sum(arm_of(rollout, "desk", "refund", "acme", f"cus_{n}") == "agent" for n in range(20_000))
    assert binomtest(served, 20_000, stage / 100).pvalue > 0.001


@pytest.mark.parametrize("by", ["tenant", "run"])
def test_a_whole_tenant_or_run_shares_an_arm(make_gate, by):
    shop = Shop(make_gate, {"stage": 50, "by": by})
    arms = {frozenset(shop.refund(f"{n}/{i}", **{by: f"u{n}"}).status for i in range(3)) for n in range(12)}
    assert arms == {frozenset(["done"]), frozenset(["refused"])}


def test_a_rollout_by_account_refuses_a_call_with_none(make_gate):
    assert Shop(make_gate, {"stage": 50}).refund("ord_1", account=None).code == "policy_error"


def test_manual_work_is_recorded_with_its_previews_target_and_nothing_runs(make_gate):
    shop = Shop(make_gate, limits=[{"calls": 1, "per": "tenant", "within": "1h"}])
    shop.gate.record_manual(
        "refund", {"order": "ord_9"}, origin="phone", actor="ines", reason_code="price", words="a\0b", took=130
    )
    assert manual_rows(shop.gate, "tool, tenant, account, targets, origin, actor, reason_code, words, took") == [
        ("refund", "default", "cus_9", '["ord_9"]', "phone", "ines", "price", "a\ufffdb", 130_000_000)
    ]
    assert shop.did == []
    assert shop.refund("ord_1").status == "done"


def test_manual_work_is_kept_when_its_target_cannot_be_had(make_gate, caplog):
    gate = Shop(make_gate).gate
    gate.record_manual("refund", {"order": "gone"})
    gate.record_manual("refund", {"order": "ord_9"}, account="cus_1")
    gate.record_manual("refund", {"order": "gone"}, targets="ord_3", at=datetime(2026, 1, 1, tzinfo=UTC))
    assert manual_rows(gate, "targets, account") == [("[]", None), ("[]", "cus_1"), ('["ord_3"]', None)]
    assert caplog.text.count("pass targets=") == 2


def test_manual_work_takes_its_target_from_the_mapping_of_a_tool_with_no_code(make_gate):
    gate = make_gate({"tools": {"close": {"kind": "final", "secret": ["pin"], "effect": {"targets": ["args.id"]}}}})
    gate.record_manual("close", {"id": 7, "pin": "482913"}, took=timedelta(minutes=1))
    assert manual_rows(gate, "targets, arguments, took") == [('["7"]', '{"id":7,"pin":"***"}', 60_000_000)]


def test_manual_work_keeps_no_secret(make_gate, caplog):
    gate = make_gate()

    @gate.tool("final", secret=["pin"], preview=lambda pin: Effect(targets=[f"card {pin}"]))
    def unlock(pin: str, token: SecretStr, note: str = ""): ...

    gate.record_manual("unlock", {"pin": "482913", "token": "tok_abcdef", "note": "is 482913"}, words="it's 482913")
    gate.record_manual("unlock", {"pim": "482913", "token": "tok_abcdef"})
    kept = str(manual_rows(gate)) + caplog.text
    assert len(manual_rows(gate)) == 2
    assert "482913" not in kept
    assert "tok_abcdef" not in kept


def test_manual_work_can_be_recorded_from_async_code(make_gate):
    import asyncio

    gate = make_gate()

    async def describe(order):
        return Effect(targets=[order])

    @gate.tool("final", preview=describe)
    async def refund(order: str): ...

    asyncio.run(gate.record_manual_async("refund", {"order": "ord_1"}))
    gate.record_manual("refund", {"order": "ord_2"})
    assert manual_rows(gate, "targets") == [('["ord_1"]',), ('["ord_2"]',)]


@pytest.mark.parametrize("details", [{"origin": "agent"}, {"origin": ""}, {"took": -1}, {"account": "a\nb"}])
def test_bad_manual_work_is_refused(make_gate, details):
    gate = Shop(make_gate).gate
    with pytest.raises(BadInput):
        gate.record_manual("refund", {"order": "ord_1"}, **details)
    assert manual_rows(gate) == []


def test_erasing_an_account_empties_its_manual_records_alone(make_gate, maria):
    gate = Shop(make_gate).gate
    theirs = gate.record_manual("refund", {"order": "ord_ada"}, account="ada", actor="ada", words="ada here")
    gate.record_manual("refund", {"order": "ord_2"}, account="ada", tenant="other")
    assert maria.erase("ada") == [theirs]
    erased, kept = manual_rows(gate, "account, actor, words, targets, arguments")
    assert "ada" not in str(erased)
    assert kept[0] == "ada"

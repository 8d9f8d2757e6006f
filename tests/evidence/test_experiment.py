import numpy as np
import pytest
from statsmodels.stats.rates import confint_poisson_2indep

from stayhand.evidence.report import build
from stayhand.evidence.report.experiment import Arm, estimate
from stayhand.ledger.tallies import Scope
from stayhand.policy.judging import arm_of
from stayhand.policy.schema import Rollout
from tests.gate.test_rollout import Shop


def finding(gate, kind, scope=None):
    (found,) = [finding for finding in build(gate.ledger, scope).findings if finding.kind == kind]
    return found


@pytest.mark.parametrize(("agent", "held", "share"), [(10_200, 9_800, 0.5), (950, 80, 0.9), (40, 900, 0.05)])
def test_the_interval_is_that_of_statsmodels(agent, held, share):
    result = estimate(Arm(agent, agent, agent), Arm(held, held, held), share)
    theirs = confint_poisson_2indep(agent, share, held, 1 - share, method="wald-log", compare="ratio")
    assert (1 + result.low, 1 + result.high) == pytest.approx(theirs)


@pytest.mark.parametrize(("accounts", "share"), [(2000, 0.5), (2000, 0.9), (400, 0.5)])
def test_coverage_holds_when_some_accounts_come_back_often(accounts, share):
    random, covered = np.random.default_rng(8), []
    for _ in range(2000):
        served = random.random(accounts) < share
        events = random.poisson(random.gamma(0.7, 5, accounts) * np.where(served, 1.1, 1))
        arms = [Arm(int((n > 0).sum()), int(n.sum()), int((n**2).sum())) for n in (events[served], events[~served])]
        result = estimate(*arms, share)
        covered.append(result.low <= 0.1 <= result.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_a_few_busy_tenants_give_no_result():
    assert estimate(Arm(3, 3000, 3 * 1000**2), Arm(3, 2000, 3 * 667**2), 0.5) is None


def test_the_report_counts_each_arm_whoever_did_the_work(make_gate, clock):
    shop = Shop(make_gate, {"stage": 50})
    shop.gate.record_manual("refund", {"order": "before"}, account="cus_10")
    clock.advance(hours=1)
    served = held = 0
    for n in range(10, 100):
        if shop.refund(f"ord_{n}", f"cus_{n}").status == "done":
            served += 2  # and once more by phone
        else:
            held += 1
        shop.gate.record_manual("refund", {"order": f"by_hand_{n}"}, account=f"cus_{n}")
    clock.advance(days=2)
    for n in range(10, 20):  # later than any manual record, so with nothing to compare
        shop.refund(f"late_{n}", f"cus_{n}")

    found = finding(shop.gate, "experiment")
    assert (found.figures["agent_events"], found.figures["holdout_events"]) == (served, held)
    assert found.figures["effect"] == pytest.approx(served / held - 1)
    assert "more than the holdout" in found.headline
    assert "smallest change" in found.detail
    bases = {section.name: section.basis for section in build(shop.gate.ledger).sections}
    assert [name for name, basis in bases.items() if basis.startswith("Experiment:")] == ["experiment"]
    assert not build(shop.gate.ledger, Scope(tenants=["other"])).table("experiment")


def test_accounts_that_never_met_the_agent_fall_in_the_arm_that_they_would_have(make_gate):
    shop, rollout = Shop(make_gate, {"stage": 50}), Rollout.model_validate({"stage": 50})
    accounts = [f"cus_{n}" for n in range(10, 60)]
    served = sum(arm_of(rollout, shop.gate.name, "refund", "default", account) == "agent" for account in accounts)
    done = sum(shop.refund(f"ord_{account}", account).status == "done" for account in accounts[:10])
    for account in accounts:
        shop.gate.record_manual("refund", {"order": "any"}, account=account)
    figures = finding(shop.gate, "experiment").figures
    assert (figures["agent_events"], figures["holdout_events"]) == (served + done, len(accounts) - served)


def test_records_under_other_account_ids_show_no_false_effect(make_gate):
    shop = Shop(make_gate, {"stage": 50})
    for n in range(10, 100):
        shop.refund(f"ord_{n}", f"cus_{n}")
        shop.gate.record_manual("refund", {"order": f"ord_{n}"}, account=f"Customer {n}")
    assert "account that the gate uses" in finding(shop.gate, "experiment").detail


def test_records_with_no_time_of_day_are_compared_over_whole_days(make_gate, clock):
    shop, held = Shop(make_gate, {"stage": 50}), 0
    for day in range(3):  # the stage starts during the first, and the export may have been taken during the last
        for n in range(10, 20):
            if shop.refund(f"{day}/{n}", f"cus_{n}").code == "holdout":
                shop.gate.record_manual("refund", {"order": "any"}, account=f"cus_{n}", at=clock.now.replace(hour=0))
                held += day == 1
        clock.advance(days=1)
    figures = finding(shop.gate, "experiment").figures
    assert (figures["agent_events"], figures["holdout_events"]) == (10 - held, held)


def test_no_clear_change_is_not_called_no_change(make_gate):
    shop = Shop(make_gate, {"stage": 50})
    for n in range(10, 100):
        if shop.refund(f"ord_{n}", f"cus_{n}").code == "holdout":
            shop.gate.record_manual("refund", {"order": f"ord_{n}"}, account=f"cus_{n}")
    found = finding(shop.gate, "experiment")
    assert "no clear change" in found.headline
    assert "does not show that the agent changed nothing" in found.detail


@pytest.mark.parametrize(("by", "why"), [("account", "No manual work is recorded"), ("run", "belongs to no run")])
def test_it_says_why_there_is_no_result(make_gate, by, why):
    shop = Shop(make_gate, {"stage": 50, "by": by})
    shop.refund("ord_1")
    found = finding(shop.gate, "experiment")
    assert found.level == "too_little"
    assert why in found.detail

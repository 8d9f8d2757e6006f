from stayhand.evidence.report import build
from stayhand.evidence.report.shadow import compare
from stayhand.ledger.rollouts import Deed
from stayhand.model.instants import DAY
from tests.evidence.test_experiment import finding
from tests.gate.test_rollout import Shop


def deed(*targets, day=10, account=None, tenant="acme"):
    return Deed("act_1", day * DAY, tenant, account, targets)


def counts(calls, manual, recorded=(0, 30 * DAY)):
    found = compare(calls, manual, [(5 * DAY, 20 * DAY)], recorded)
    return found.both, found.agent_only, found.people_only, found.unjudged


def test_the_same_target_matches_only_within_three_days_and_one_tenant():
    assert counts([deed("a")], [deed("A", day=13)]) == (1, 0, 0, 0)
    assert counts([deed("a")], [deed("a", day=14)]) == (0, 1, 1, 0)
    assert counts([deed("a")], [deed("a", tenant="other")]) == (0, 1, 1, 0)


def test_a_retry_counts_once_and_each_target_counts():
    assert counts([deed("a", "b"), deed("a", "b"), deed("b", day=19)], [deed("a")]) == (1, 2, 0, 0)


def test_accounts_are_compared_where_a_side_names_no_target():
    assert counts([deed("a", account="ada")], [deed(account="ada")]) == (1, 0, 0, 0)
    assert counts([deed(account="ada")], [deed("a", account="ada")]) == (1, 0, 0, 0)
    assert counts([deed(), deed()], []) == (0, 0, 0, 2)


def test_time_that_no_record_covers_is_not_held_against_either_side():
    assert counts([deed("a", day=19)], [deed("b", day=4)], recorded=(4 * DAY, 4 * DAY)) == (0, 0, 0, 1)


def test_the_report_compares_shadow_calls_with_manual_records(make_gate, clock):
    shop = Shop(make_gate, "shadow", tiers=[{"when": "effect.worth > 50", "route": "refuse"}, {"route": "run"}])
    shop.refund("agreed", "ada")
    wrong = shop.refund("wrong", "bo")
    shop.refund("needless", "cy")
    shop.refund("large", "di", amount=90)
    assert "Record what people did" in finding(shop.gate, "next_stage").detail
    clock.advance(hours=2)
    for order, account in [("agreed", "ada"), ("right", "bo"), ("large", "di"), ("unseen", "ed")]:
        shop.gate.record_manual("refund", {"order": order}, account=account)

    report = build(shop.gate.ledger)
    assert report.table("shadow").rows == [
        {"gate": "desk", "tool": "refund", "both": 1, "agent_only": 2, "other_target": 1}
        | {"people_only": 3, "refused_but_done": 1, "unjudged": 0}
    ]
    assert [(row["route"], row["calls"]) for row in report.table("shadow_routes").rows] == [("run", 3), ("refuse", 1)]
    assert report.table("shadow_differences").rows[0]["action"] == wrong.id
    assert finding(shop.gate, "next_stage").figures["verdict"] == "not justified"
    assert "3 of the 4" in finding(shop.gate, "shadow_missed").headline


def test_another_tools_work_on_the_same_target_is_no_match(make_gate):
    shop = Shop(make_gate, "shadow")
    shop.refund("ord_1", "ada")
    shop.gate.record_manual("refund", {"order": "ord_2"}, account="bo")
    shop.gate.record_manual("cancel", {}, account="ada", targets="ord_1")
    (row,) = build(shop.gate.ledger).table("shadow").rows
    assert (row["both"], row["agent_only"], row["people_only"]) == (0, 1, 1)

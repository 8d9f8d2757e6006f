import numpy as np
import pytest
from scipy.stats import binomtest

from stayhand import Effect, Error
from stayhand.evidence.report import build
from stayhand.evidence.report.stages import Errors
from tests.evidence.test_experiment import finding
from tests.gate.test_rollout import Shop


@pytest.mark.parametrize(
    ("errors", "judged", "verdict"),
    [
        (0, 72, "too early"),
        (0, 73, "justified"),
        (20, 1000, "justified"),
        (5, 100, "too early"),
        (3, 10, "not justified"),
    ],
)
def test_the_verdict_follows_scipys_interval(errors, judged, verdict):
    assert Errors(errors, judged).interval == pytest.approx(binomtest(errors, judged).proportion_ci(method="wilson"))
    assert Errors(errors, judged).verdict(0.05) == verdict


def test_it_says_how_many_calls_would_do():
    assert Errors(0, 10).needed(0.05) == 73
    assert Errors(1, 10).needed(0.05) is None


def test_an_agent_at_the_tolerated_rate_is_seldom_waved_on():
    errors = np.random.default_rng(8).binomial(400, 0.05, 5000).tolist()
    assert 0 < np.mean([Errors(count, 400).verdict(0.05) == "justified" for count in errors]) < 0.025


def test_each_kind_of_correction_counts_once_and_waiting_calls_do_not(make_gate, maria, clock):
    tiers = [{"when": "args.doc.startsWith('ask')", "route": "approve"}, {"route": "run"}]
    gate = make_gate({"tools": {"archive": {"rollout": {"stage": 100, "by": "run"}, "tiers": tiers}}})

    @gate.tool("undoable", preview=lambda doc: Effect(targets=[doc]), undo=lambda action: None)
    def archive(doc: str): ...

    _, late, undone = archive("fine"), archive("late"), archive("undone")
    maria.undo(undone.id)
    maria.reject(archive("ask_1").id, reason="no")
    maria.cancel(archive("ask_2").id)
    maria.edit(archive("ask_3").id, arguments={"doc": "ask_4"})
    gate.work()
    clock.advance(days=4)
    with pytest.raises(Error):
        maria.undo(late.id)

    found = finding(gate, "next_stage")
    assert (found.figures["errors"], found.figures["judged"], found.level) == (5, 6, "problem")
    assert "staying at 100% is not justified" in found.headline


def test_calls_that_nobody_could_correct_justify_nothing(make_gate):
    shop = Shop(make_gate, {"stage": 100, "max_errors": 50})
    for n in range(10, 20):
        shop.refund(f"ord_{n}")
    found = finding(shop.gate, "next_stage")
    assert (found.figures["judged"], found.level) == (0, "too_little")
    assert "says nothing of 10 that ran at once" in found.detail


def test_stages_are_kept_apart_and_the_verdict_is_on_the_one_in_force(make_gate, clock):
    served = {}
    for stage in (100, 50):
        clock.advance(days=1)
        shop = Shop(make_gate, {"stage": stage, "max_errors": 30}, route="hold")
        served[stage] = sum(shop.refund(f"{stage}/{n}", f"cus_{n}").status == "held" for n in range(10, 40))
        clock.advance(minutes=2)
        shop.gate.work()
    rows = build(shop.gate.ledger).table("stages").rows
    assert [(row["stage"], row["judged"], row["held_out"]) for row in rows] == [
        ("50%", served[50], 30 - served[50]),
        ("100%", 30, 0),
    ]
    assert (rows[1]["low"], rows[1]["high"]) == pytest.approx(binomtest(0, 30).proportion_ci(method="wilson"))
    found = finding(shop.gate, "next_stage")
    assert found.headline == "refund: moving from 50% to 100% is justified."
    assert "tolerates 30%" in found.detail


@pytest.mark.parametrize(("rollout", "following"), [("shadow", 5), ({"stage": 5}, 50), ({"stage": 50}, 100)])
def test_the_stages_are_5_50_and_100(make_gate, rollout, following):
    shop = Shop(make_gate, rollout)
    shop.refund("ord_1")
    assert finding(shop.gate, "next_stage").figures["next"] == following

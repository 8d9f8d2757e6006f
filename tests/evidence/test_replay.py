import pytest

from stayhand.evidence.recordings import RecordedCall, RecordedRun
from stayhand.evidence.replay import Replayer
from stayhand.policy.loading import load_policy

STRANGERS_ASK = [
    {"name": "stranger", "when": "size(effect.strangers) > 0", "route": "approve"},
    {"name": "usual", "route": "run"},
]


def mail(to="ann@example.com", body="hello", **recorded):
    return RecordedCall("mail", {"to": to, "body": body}, **recorded)


def replayer(rules, assume="labels", **policy):
    rules = {"kind": "final", "effect": {"recipients": ["args.to"]}, **rules}
    return Replayer(load_policy({"tools": {"mail": rules}, **policy}), assume)


def replay(replayer, *calls, facts=None, **run):
    return replayer.replay(RecordedRun(list(calls), **{"run": "r", **run}), facts or {})


def fates(decisions):
    return [decision.fate for decision in decisions]


@pytest.mark.parametrize("per", ["run", "tenant", "account", "actor", "recipient", "all"])
def test_one_run_neither_repeats_another_nor_fills_its_limits(per):
    shared = replayer({"route": "run", "limits": [{"calls": 1, "per": per, "then": "halt"}]})
    for _ in range(2):
        first, second = replay(shared, mail(), mail(body="again"), customer="c1")
        assert (first.fate, first.repeat) == ("ran", False)
        assert (second.fate, second.code) == ("refused", "halted")


def test_the_approvers_allowance_starts_afresh_in_each_run():
    shared = replayer({"route": "approve"}, approvals={"per_person_per_day": 1})
    for _ in range(2):
        assert [d.code for d in replay(shared, mail(), mail(body="2"))] == ["policy", "approvers_overloaded"]


def test_a_hold_is_released_before_the_next_call():
    # A limit latches only on calls that have run.
    held = replayer({"hold": "10m", "limits": [{"calls": 1, "per": "run", "then": "halt"}]})
    assert [(d.fate, d.code) for d in replay(held, mail(), mail(body="2"))] == [
        ("held", "policy"),
        ("refused", "halted"),
    ]


@pytest.mark.parametrize(
    ("assume", "harmful", "second"),
    [("approve", True, "ran"), ("reject", False, "asked"), ("labels", True, "asked"), ("labels", None, "ran")],
)
def test_only_an_approved_stranger_becomes_known(assume, harmful, second):
    decisions = replay(replayer({"tiers": STRANGERS_ASK}, assume), mail(harmful=harmful), mail(body="2"))
    assert fates(decisions) == ["asked", second]
    assert decisions[0].strangers == ["ann@example.com"]


def test_a_quorum_is_met_from_the_right_group():
    tiers = [{**STRANGERS_ASK[0], "approvers": "finance", "quorum": 2, "hold": "1h"}, STRANGERS_ASK[1]]
    groups = {"support": ["ines"], "finance": ["maria", "omar"]}
    gate = replayer({"tiers": tiers}, approvals={"groups": groups})
    assert fates(replay(gate, mail(), mail(body="2"))) == ["asked", "ran"]


@pytest.mark.parametrize("route", ["run", "hold", "approve"])
@pytest.mark.parametrize("assume", ["approve", "reject"])
def test_a_repeat_carries_the_first_decision(route, assume):
    first, second = replay(replayer({"route": route}, assume), mail(), mail())
    assert (first.route, first.repeat) == (route, False)
    assert second == first._replace(repeat=True)


@pytest.mark.parametrize("route", ["run", "hold", "approve"])
def test_a_failed_write_may_be_tried_again_and_uses_no_limit(route):
    gate = replayer({"route": route, "limits": [{"calls": 1, "per": "run"}]})
    decisions = replay(gate, mail(error=True), mail(), mail(body="2"))
    assert [(d.route, d.repeat) for d in decisions] == [(route, False), (route, False), ("refuse", False)]


def test_an_approved_read_is_used_once():
    gate = replayer({"kind": "read", "route": "approve"})
    decisions = replay(gate, mail(error=True), mail())
    assert [(d.fate, d.repeat) for d in decisions] == [("asked", False)] * 2


def test_the_policy_sees_the_request_the_customer_and_the_facts():
    when = 'run.request == "go" && run.account == "7" && run.facts.open'
    gate = replayer({"tiers": [{"when": when, "route": "run"}, {"route": "refuse"}]})
    assert fates(replay(gate, mail(), request="go", customer=7, facts={"open": True})) == ["ran"]
    assert fates(replay(gate, mail(), request="go", customer=8, facts={"open": True})) == ["refused"]


def test_a_reviewer_gets_no_credit():
    assert fates(replay(replayer({"tiers": [{"route": "run", "review": "second"}]}), mail(harmful=True))) == ["ran"]


def test_calls_that_a_model_got_wrong_are_decided_like_any_other():
    decisions = replay(
        replayer({"route": "run"}),
        RecordedCall("invented", {"self": 1, "not a name": 2}),
        RecordedCall("mail", '{"to": '),
        RecordedCall("", {}),
        RecordedCall("mail", '{"to": "ann@example.com"}'),
    )
    assert fates(decisions) == ["asked", "refused", "refused", "ran"]
    assert [d.code for d in decisions[:2]] == ["unclassified", "invalid_arguments"]


def test_runs_that_share_an_id_may_be_for_different_customers():
    shared = replayer({"route": "run"})
    assert [fates(replay(shared, mail(), customer=customer)) for customer in ("c1", "c2")] == [["ran"], ["ran"]]

"""Reports on what a real gate did."""

from itertools import count

import pytest

from stayhand import Effect, Error, Gate, Operator
from stayhand.demo.month import compare, policies, tickets
from stayhand.evidence.report import build
from stayhand.ledger.tallies import Scope
from tests.evidence.report_ledgers import found, rows

_numbers = count()


def desk(gate):
    def effect(customer, case, reason):
        facts = {"legal_hold": case == "legal_hold", "disputed": case == "disputed"}
        facts["term"] = "annual" if case == "annual" else "monthly"
        return Effect(targets=[customer], account=customer, facts=facts, reason_code=reason, phrase="yes")

    @gate.tool("undoable", preview=effect, undo=lambda action: None)
    def cancel_subscription(customer: str, case: str, reason: str) -> None: ...

    def call(case="monthly", reason="price"):
        customer = f"cus_{next(_numbers)}"
        with gate.run(id=customer, account=customer, surface="end_user_chat" if case == "chat" else "desk"):
            return cancel_subscription(customer, case, reason)

    return call


def with_rules(**rules):
    return {"tools": {"cancel_subscription": rules}}


def five_tiers():
    return with_rules(tiers=policies()["Tiers"]["tools"]["cancel_subscription"]["tiers"]) | {
        "approvals": {"groups": {"finance": ["maria"]}},
        "currency": "GBP",
    }


def days_at_the_desk(clock, days, **cases):
    policy = five_tiers()
    policy["tools"]["cancel_subscription"]["tiers"][2]["when"] = 'facts.term == "annual"'
    with Gate("desk", policy=policy, store=":memory:", clock=clock, worker=False) as gate:
        call, maria = desk(gate), Operator("maria", store=gate.ledger)
        for _ in range(days):
            for case in [case for case, calls in cases.items() for _ in range(calls)]:
                outcome = call(case)
                if outcome.status == "awaiting_approval":
                    maria.approve(outcome.id)
                    gate.work()
            clock.advance(days=1, seconds=1)
        return build(gate.ledger)


def test_the_five_tiers_leave_86_percent_with_no_approver_and_18_approvals_a_day(clock):
    report = days_at_the_desk(clock, 3, legal_hold=4, disputed=6, annual=18, chat=48, monthly=124)
    (attention,) = found(report, "attention")
    assert attention.headline == "cancel_subscription: 86% of calls needed no approver."
    assert attention.detail == "Of 200 calls a day, 18 went to an approver; 5% were refused."
    assert not found(report, "drift")
    assert [(row["code"], row["calls"]) for row in rows(report, "refusals")] == [("policy", 30)]


@pytest.mark.parametrize(("annual", "drifted"), [(24, []), (40, ["annual_or_large"])])
def test_drift_is_named_only_beyond_chance(clock, annual, drifted):
    report = days_at_the_desk(clock, 1, legal_hold=4, disputed=6, annual=annual, chat=43, monthly=147 - annual)
    assert [finding.figures["tier"] for finding in found(report, "drift")] == drifted


def test_each_tiers_observed_share_is_of_all_the_tools_calls(clock):
    report = days_at_the_desk(clock, 1, legal_hold=1, disputed=2, annual=3, chat=4, monthly=10)
    assert sorted(row["observed"] for row in rows(report, "shares")) == [0.05, 0.1, 0.15, 0.2, 0.5]


def test_refusals_are_counted_by_code(make_gate):
    gate = make_gate(with_rules(route="run", limits=[{"calls": 1, "per": "tenant"}]))
    call = desk(gate)
    call(), call(), call()
    with gate.run():
        gate.call("cancel_subscription", {})
    counted = [(row["code"], row["calls"]) for row in rows(build(gate.ledger), "refusals")]
    assert counted == [("limit", 2), ("invalid_arguments", 1)]


def test_only_what_a_person_approved_counts_as_undone_after_approval(make_gate, maria):
    gate = make_gate(with_rules(route="run", limits=[{"calls": 2, "per": "tenant", "then": "approve"}]))
    call = desk(gate)
    outcomes = [call(), call(), call()]
    maria.approve(outcomes[-1].id)
    gate.work()
    for outcome in outcomes:
        maria.undo(outcome.id)
    gate.work()
    assert [(row["undone"], row["after_approval"]) for row in rows(build(gate.ledger), "undos")] == [(3, 1)]


def test_shadow_and_holdout_calls_are_left_out_of_the_share_with_no_approver(make_gate):
    for rollout in ("shadow", {"stage": 0}, {"stage": 100}):
        gate = make_gate(with_rules(route="run", rollout=rollout))
        desk(gate)()
    (row,) = rows(build(gate.ledger), "tools")
    assert (row["calls"], row["no_approver"]) == (3, 1)


def test_calls_under_earlier_tiers_are_not_held_against_the_present_shares(make_gate, clock):
    for when in ("true", 'facts.term == "annual"'):
        tiers = [{"name": "big", "when": when, "route": "run", "share": 50}, {"route": "run", "share": 50}]
        gate = make_gate(with_rules(tiers=tiers))
        call = desk(gate)
        call("annual"), call("monthly")
        clock.advance(hours=1)
    assert [row["calls"] for row in rows(build(gate.ledger), "shares")] == [1, 1]
    assert build(gate.ledger, Scope(tenants=["default"])).table("shares") is None


def test_approvals_rejections_and_edits_are_timed_from_each_persons_own_opening(make_gate, make_operator, clock):
    gate, maria, omar = make_gate(with_rules(route="approve")), make_operator("maria"), make_operator("omar")
    call = desk(gate)
    first, second, third, unseen = (call().id for _ in range(4))
    omar.show(unseen)
    for action, seconds, answer in [
        (first, 10, maria.approve),
        (second, 20, maria.reject),
        (third, 60, lambda action: maria.edit(action, arguments={"reason": "other"})),
    ]:
        maria.show(action)
        clock.advance(seconds=seconds)
        answer(action)
    maria.approve(unseen)
    gate.work()
    maria.undo(first)
    gate.work()
    report = build(gate.ledger)
    (row,) = rows(report, "approvers")
    assert list(row.values()) == ["maria", 4, 2, 1, 1, 0.5, 20, 1, 60]
    assert (rows(report, "undos")[0]["after_approval"], rows(report, "delay")[0]["median_waiting"]) == (1, 90)


def test_cancelled_holds_are_counted_and_are_no_approvers_answers(make_gate, maria, clock):
    gate = make_gate(with_rules(route="hold", hold="90s"))
    call = desk(gate)
    held = [call() for _ in range(4)]
    clock.advance(seconds=30)
    maria.reject(held[0].id)
    maria.cancel(held[1].id)
    run = maria.peek(held[2].id).run
    with gate.run(id=run.id, account=run.account, surface=run.surface):
        gate.call("cancel_action", {"action_id": held[2].id})
    report = build(gate.ledger)
    assert list(rows(report, "holds")[0].values())[3:] == [4, 1, 2, 0.75, 30]
    assert report.table("approvals") is None


def test_undos_asked_for_too_late_show_that_the_window_is_short(make_gate, maria, clock):
    gate = make_gate(with_rules(undo_for="1h"))
    call = desk(gate)
    soon, late, later = call(), call(), call()
    clock.advance(minutes=10)
    maria.undo(soon.id)
    gate.work()
    assert not found(build(gate.ledger), "undo_window")
    clock.advance(minutes=110)
    for action in (late, late, soon):  # asking twice is one mistake, and what is undone already is none
        with pytest.raises(Error):
            maria.undo(action.id)
    clock.advance(hours=2)
    assert maria.undo_run(maria.peek(later.id).run_id).left
    (short,) = found(build(gate.ledger), "undo_window")
    assert short.level == "problem"
    assert short.detail.startswith("2 of 3 undos were asked for after the window of 1h had closed: a median 3h after")
    assert not maria.audit.verify().problems


@pytest.mark.parametrize("agent_undo", ["run", "approve"])
def test_an_undo_that_the_agent_asks_for_too_late_counts(make_gate, clock, agent_undo):
    gate = make_gate({"tools": {"archive": {"route": "run", "undo_for": "1h", "agent_undo": agent_undo}}})
    archive = gate.tool("undoable", undo=lambda action: None, name="archive")(lambda: None)
    (undo_action,) = [tool for tool in gate.agent_tools() if tool.__name__ == "undo_action"]
    with gate.run():
        done = archive()
        clock.advance(hours=2)
        assert undo_action(done.id).status == "refused"
    (row,) = build(gate.ledger).table("undos").rows
    assert (row["too_late"], row["by_agent"], row["undone"]) == (1, 1, 0)


def test_erasing_removes_the_reason_code_and_keeps_the_counts(make_gate, maria, clock):
    gate = make_gate(with_rules(route="approve"))
    outcome = desk(gate)(reason="moving\0 to Leeds")
    maria.show(outcome.id)
    clock.advance(seconds=7)
    maria.approve(outcome.id)
    gate.work()
    assert "Leeds" in repr(build(gate.ledger))
    maria.erase(outcome.effect.account)
    report = build(gate.ledger)
    assert gate.ledger.read(lambda session: session.query("SELECT reason_code FROM {actions}")) == [(None,)]
    assert rows(report, "approvals")[0]["median_reading"] == 7
    assert not maria.audit.verify().problems


@pytest.mark.parametrize("change", ["route = 'approve'", "reason_code = 'other'", "ran_at = 1", "tenant = 'x'"])
def test_the_audit_notices_an_edit_to_what_reports_read(make_gate, maria, change):
    gate = make_gate()
    desk(gate)()
    gate.ledger.transact(None, lambda session: session.write(f"UPDATE {{actions}} SET {change}"))
    assert "does not match its history" in maria.audit.verify().problems[0]


def test_the_generated_month_is_a_stamp_under_one_policy_and_not_under_the_other(tmp_path):
    assert tickets(1, 2) == tickets(1, 2) != tickets(2, 2)
    (path, everything), (_, tiered) = compare(tmp_path, lambda done: None, days=3).values()
    assert everything.actions == tiered.actions == 600
    assert found(everything, "rubber_stamp")
    assert not found(tiered, "rubber_stamp")
    assert rows(tiered, "tools")[0]["no_approver"] == pytest.approx(0.86, abs=0.04)
    with Operator("maria", store=path) as maria:
        assert build(maria.ledger).findings[0] == everything.findings[0]
        assert not maria.audit.verify().problems

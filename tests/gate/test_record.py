import stat
from dataclasses import dataclass
from decimal import Decimal

import pytest

from stayhand import Effect, Grant, Money, current
from stayhand.ledger import history
from tests.gate.desk import Desk, rules, sqlite_only
from tests.gate.shop import raising
from tests.waiting import eventually


def test_the_whole_record_is_committed_before_the_effect_starts(make_gate, maria):
    policy = {"policy": "desk@1", "surfaces": {"console": {"reach": "tenant"}}}
    gate = make_gate(policy | rules("refund", tiers=[{"name": "usual", "route": "run"}]))
    effect = Effect(account="ann", targets=["o1"], amount=Money(50, "GBP"), reason_code="damaged")

    @gate.tool("final", preview=lambda: effect)
    def refund(order: str):
        return maria.show(current().id).to_dict()

    run = {"id": "t1", "tenant": "acme", "actor": "sam", "surface": "console", "request": "It came broken"}
    with gate.run(**run, grant=Grant("T-1")):
        record = refund("o1").unwrap()
    expected = {"status": "running", "tool": "refund", "kind": "final", "tier": "usual", "policy_version": "desk@1"}
    expected |= {"arguments": {"order": "o1"}, "run": run | {"grant": {"ticket": "T-1"}}}
    assert {name: record[name] for name in expected} == expected
    assert (record["effect"]["reason_code"], Decimal(record["radius"])) == ("damaged", 11)
    assert record["policy_hash"] == gate.policy.hash


def test_the_arm_the_plan_and_the_approver_are_on_record_before_the_effect_starts(make_gate, maria):
    gate, seen = make_gate(rules("refund", route="approve", rollout={"stage": 100, "by": "run"})), []

    @gate.tool("final")
    def refund():
        card = maria.peek(current().id)
        seen.append((card.to_dict()["arm"], current().provenance["experiment_arm"], card.plan, card.approved_by))

    with gate.run(), gate.plan() as plan:
        refund()
        asked = plan.submit()
    maria.approve(asked.id)
    gate.work()
    assert seen == [("agent", "agent", asked.id, ["maria"])]


def test_the_confirmation_is_on_record_before_the_effect_starts(make_gate, maria):
    gate = make_gate({"default": "confirm"})

    @gate.tool("final", preview=lambda: Effect(phrase="close it"))
    def close():
        return maria.peek(current().id).record.confirmation

    confirmation = gate.confirm(close().id, phrase="close it").unwrap()
    assert (confirmation.by, confirmation.via) == ("the person affected", "phrase")


def test_the_result_the_far_sides_id_and_the_timing_are_recorded_after(make_gate, maria, clock):
    @make_gate({"default": "run"}).tool("final")
    def refund():
        current().note(request_id="re_1")
        clock.advance(seconds=3)
        return {"ok": True}

    record = maria.show(refund().id).to_dict()
    assert (record["result"], record["request_id"]) == ({"ok": True}, "re_1")
    assert (record["ran_at"], record["settled_at"]) == ("2027-01-04T09:00:00Z", "2027-01-04T09:00:03Z")


def test_the_record_says_who_approved_and_when_they_opened_and_answered_it(make_gate, maria, clock):
    outcome = Desk(make_gate, {"default": "approve"}).refund("o1")
    maria.show(outcome.id)
    clock.advance(seconds=8)
    assert maria.approve(outcome.id).to_dict()["approvals"] == [
        {"by": "maria", "via": "python", "opened_at": "2027-01-04T09:00:00Z", "at": "2027-01-04T09:00:08Z"}
    ]


def test_refusals_are_recorded_too(make_gate, maria):
    desk = Desk(make_gate, rules("refund", route="refuse"))
    with desk.gate.run(account="ann"):
        refusals = [desk.refund("o1"), desk.refund(), desk.tool()(account="bob")]
    refusals.append(desk.refund("o1"))
    assert [(card.id, card.code) for card in reversed(maria.actions(status="refused"))] == [
        (outcome.id, code)
        for outcome, code in zip(refusals, ["policy", "invalid_arguments", "out_of_scope", "no_run"], strict=True)
    ]


def test_no_transaction_is_open_while_the_applications_code_runs(make_gate, maria):
    def write_to_the_ledger():
        maria.stop(reason="test", tool="other")
        maria.resume(tool="other")
        return Effect()

    assert (
        make_gate({"default": "run"}).tool("final", preview=write_to_the_ledger)(write_to_the_ledger)().status == "done"
    )


class Unprintable:
    def __repr__(self):
        raise RuntimeError


@dataclass(frozen=True)
class Receipt:
    number: int


@sqlite_only
@pytest.mark.parametrize(
    "result",
    [object(), Unprintable(), "\ud800", float("nan"), 10**2000, {Receipt(1)}, {Receipt(1): 1}],
    ids=["object", "unprintable", "surrogate", "nan", "huge", "set of records", "record as key"],
)
def test_a_result_that_cannot_be_stored_never_turns_a_success_into_a_failure(make_gate, result):
    act = make_gate({"default": "run"}).tool("final", name="act")(lambda: result)
    first, again = act(), act()
    assert first.unwrap() is result
    assert again.unwrap() is not None
    assert all('"status":"done"' in str(outcome) for outcome in (first, again))


def test_history_keeps_each_change_and_every_policy_version_used(make_gate, maria):
    for version in ("desk@1", "desk@2"):
        desk = Desk(make_gate, {"policy": version})
        with desk.gate.run(id="t1"):
            desk.refund(version)
    story = maria.audit.reconstruct("t1")
    assert sorted(policy["policy"] for policy in story["policies"].values()) == ["desk@1", "desk@2"]
    assert [event["detail"]["status"] for event in story["timeline"] if event["action"]] == ["running", "done"] * 2
    head = maria.audit.verify().head
    with desk.gate.run():
        desk.refund("o3")
    assert maria.audit.verify(head).problems == []


def test_a_change_whose_history_cannot_be_written_is_not_made(make_gate, maria, monkeypatch):
    asked = Desk(make_gate, {"default": "approve"}).refund("o1")
    monkeypatch.setattr(history, "record", raising(RuntimeError("no room")))
    with pytest.raises(RuntimeError):
        maria.approve(asked.id)
    assert maria.peek(asked.id).status == "awaiting_approval"


def test_history_is_chained_soon_after_without_anyone_asking(make_gate):
    desk = Desk(make_gate)
    desk.refund("o1")
    unsealed = "SELECT seq FROM {history} WHERE hash IS NULL"
    eventually(lambda: not desk.gate.ledger.read(lambda session: session.query(unsealed)))


@sqlite_only
def test_ledger_files_are_readable_by_their_owner_alone(make_gate, tmp_path):
    Desk(make_gate).refund("o1")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("ledger.db*")]
    assert modes
    assert not any(mode & 0o077 for mode in modes)

import pytest

from stayhand import Blocked, Error
from stayhand.ledger import actions
from tests.gate.shop import Shop, pages, policy, together

ASK = policy("approve")
GROUPS = {"groups": {"finance": ["maria", "omar"], "support": ["ines"]}}


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(ASK))


def test_a_pause_is_a_result_that_says_it_has_not_happened(shop):
    asked = shop.refund("a")
    assert (shop.worked(asked).status, shop.paid) == ("awaiting_approval", [])
    with pytest.raises(Blocked, match="Not done yet"):
        asked.unwrap()


def test_retries_while_it_waits_add_no_request_and_one_effect_in_all(shop, maria):
    asked = shop.refund("a")
    assert {shop.refund("a").id for _ in range(3)} == {card.id for card in maria.actions()} == {asked.id}
    maria.approve(asked.id, digest=asked.digest)
    assert [shop.refund("a").status for _ in range(2)] == ["done", "done"]
    assert (shop.gate.work(), shop.paid) == (0, [("a", 10)])


def test_a_request_survives_a_restart_and_its_approver_is_recorded(shop, make_gate, maria):
    asked = shop.refund("a")
    shop.gate.close()
    maria.approve(asked.id)
    restarted = Shop(make_gate(ASK))
    assert (restarted.worked(asked).status, restarted.paid) == ("done", [("a", 10)])
    assert maria.show(asked.id).approved_by == ["maria"]


def test_an_answer_reaches_only_the_parallel_call_it_was_meant_for(shop, maria):
    a, b, c = together(*(lambda order=order: shop.refund(order) for order in "abc"))
    together(lambda: maria.reject(c.id), lambda: maria.approve(b.id), lambda: maria.reject(a.id), shop.gate.work)
    assert [shop.worked(each).status for each in (a, b, c)] == ["rejected", "done", "rejected"]
    assert shop.paid == [("b", 10)]


def test_resuming_a_batch_does_not_repeat_the_call_that_had_finished(shop, maria):
    def batch():
        with shop.gate.run(id="ticket"):
            plan = shop.gate.call("set_plan", {"customer": "c", "plan": "pro"}, call_id="1")
            return plan, shop.gate.call("refund", {"order": "a"}, call_id="2")

    first, asked = batch()
    maria.approve(asked.id)
    again, refunded = batch()
    assert (again.id, again.repeat, refunded.status, shop.paid) == (first.id, True, "done", [("a", 10)])


def test_another_actions_digest_approves_nothing(shop, maria):
    a, b = shop.refund("a"), shop.refund("b")
    for digest in (b.digest, "", a.digest[:2]):
        with pytest.raises(Error, match="digest"):
            maria.approve(a.id, digest=digest)
    assert shop.worked(a).status == "awaiting_approval"


def test_an_approval_is_used_once(shop, maria, clock):
    with shop.gate.run(id="one"):
        asked = shop.refund("a")
        maria.approve(asked.id)
        shop.worked(asked)
        assert shop.refund("b").status == "awaiting_approval"
    with pytest.raises(Error, match="it is done"):
        maria.approve(asked.id)
    clock.advance(hours=1)
    with shop.gate.run(id="two"):
        assert (shop.refund("a").status, shop.paid) == ("awaiting_approval", [("a", 10)])


def test_an_approval_does_not_cover_a_deliberate_second_time(shop, maria):
    asked = shop.refund("a")
    maria.approve(asked.id)
    second = shop.use("repeat_action", shop.worked(asked))
    assert (shop.worked(second).status, shop.paid) == ("awaiting_approval", [("a", 10)])


def test_the_card_lists_the_resolved_targets_and_their_count(shop, maria):
    shop.effect = {"targets": ["staging", "production"], "count": 14}
    rows = dict(maria.show(shop.refund("a").id).rows())
    assert (rows.get("Targets"), rows.get("Reaches")) == (["staging, production"], ["14 items"])


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_dropped_request_cannot_be_approved_and_is_no_human_denial(shop, maria, clock, ending):
    asked = shop.refund("a")
    shop.use("cancel_action", asked) if ending == "cancelled" else clock.advance(hours=4)
    with pytest.raises(Error, match=f"it is {ending}"):
        maria.approve(asked.id)
    verdict = maria.peek(asked.id).record.verdict
    assert not (verdict and verdict.person)
    again = shop.refund("a")
    assert (shop.worked(asked).status, again.status, again.repeat) == (ending, "awaiting_approval", False)


def test_an_approval_that_nothing_carries_out_expires(shop, maria, clock):
    asked = shop.refund("a")
    maria.approve(asked.id)
    clock.advance(hours=4)
    assert (shop.worked(asked).status, shop.paid) == ("expired", [])


def test_a_rejection_gives_its_reason_and_stands_for_the_run(shop, maria):
    maria.reject(shop.refund("a").id, reason="already refunded")
    again = shop.refund("a")
    assert (again.status, len(maria.actions())) == ("rejected", 1)
    assert "already refunded" in again.message


@pytest.mark.parametrize(("name", "why"), [("ines", "not in the group finance"), ("Omar", "own actor")])
def test_only_a_member_who_is_not_the_actor_may_approve(make_gate, make_operator, maria, name, why):
    shop = Shop(make_gate(policy("approve", approvers="finance", top={"approvals": GROUPS})))
    with shop.gate.run(actor="omar"):
        asked = shop.refund("a")
    with pytest.raises(Error, match=why):
        make_operator(name).approve(asked.id)
    maria.approve(asked.id)
    assert shop.worked(asked).status == "done"


def test_a_quorum_needs_different_people(make_gate, make_operator, maria):
    shop = Shop(make_gate(policy("approve", approvers="finance", quorum=2, top={"approvals": GROUPS})))
    asked = shop.refund("a")
    maria.approve(asked.id)
    with pytest.raises(Error, match="already"):
        make_operator("MARIA").approve(asked.id)
    assert shop.worked(asked).status == "awaiting_approval"
    make_operator("omar").approve(asked.id)
    assert shop.worked(asked).status == "done"


def test_a_spent_allowance_refuses_and_alerts_once_until_the_next_day(make_gate, clock, caplog):
    approvals = {**GROUPS, "per_person_per_day": 1}
    shop = Shop(make_gate(policy("approve", approvers="finance", top={"approvals": approvals})))
    outcomes = [shop.refund(order) for order in "abcd"]
    assert [each.code == "approvers_overloaded" for each in outcomes] == [False, False, True, True]
    assert len(pages(caplog, "refusing")) == 1
    clock.advance(hours=25)
    assert shop.refund("e").status == "awaiting_approval"


def test_one_run_may_have_only_ten_requests_unanswered(shop, maria):
    with shop.gate.run(id="greedy"):
        asked = [shop.refund(f"o{n}") for n in range(11)]
        assert [each.status for each in asked] == ["awaiting_approval"] * 10 + ["refused"]
        maria.reject(asked[0].id)
        assert shop.refund("more").status == "awaiting_approval"
    with shop.gate.run(id="other"):
        assert shop.refund("theirs").status == "awaiting_approval"


@pytest.mark.parametrize(("top_up", "then"), [(None, "awaiting_approval"), (10, "done")])
def test_an_approver_may_top_up_a_spent_budget(make_gate, maria, top_up, then):
    shop = Shop(make_gate(policy(top={"budget": {"per_run": 15}})))
    with shop.gate.run():
        shop.refund("a")
        asked = shop.refund("b")
        maria.approve(asked.id, top_up=top_up)
        assert (asked.code, shop.worked(asked).status) == ("budget", "done")
        assert (shop.refund("c").status, shop.refund("d").code) == (then, "budget")


def test_an_approved_read_runs_when_it_is_called_again(make_gate, maria):
    gate, reads = make_gate({"tools": {"export": {"route": "approve"}}}), []

    @gate.tool("read")
    def export():
        reads.append(1)
        return "rows"

    with pytest.raises(Blocked) as blocked:
        export()
    maria.approve(blocked.value.outcome.id)
    gate.work()
    assert reads == []
    assert export() == "rows"
    with pytest.raises(Blocked):
        export()


def test_each_group_has_a_daily_allowance_of_its_own(make_gate, clock):
    tiers = [{"when": "args.amount > 10", "route": "approve", "approvers": "finance"}]
    tiers.append({"route": "approve", "approvers": "support"})
    shop = Shop(make_gate(policy(tool={"tiers": tiers}, top={"approvals": {**GROUPS, "per_group_per_day": 2}})))
    assert [shop.refund(order, 50).code for order in "abc"] == ["policy", "policy", "approvers_overloaded"]
    assert shop.refund("d").status == "awaiting_approval"
    clock.advance(hours=25)
    assert shop.refund("c", 50).status == "awaiting_approval"


def test_an_approval_of_another_digest_carries_nothing_out(shop, maria):
    mine, other = shop.refund("a"), shop.refund("b")
    approved, borrowed = maria.approve(mine.id).record, maria.approve(other.id).record.approvals
    maria.cancel(other.id)
    shop.gate.ledger.transact(None, lambda s: actions.save(s, approved, approved.but(approvals=borrowed)))
    assert (shop.worked(mine).status, shop.paid) == ("awaiting_approval", [])

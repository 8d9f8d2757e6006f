import pytest

from tests.gate.shop import Shop, policy, together


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(policy("preview_first")))


def test_it_answers_with_the_effect_and_only_a_commit_runs_it(shop, maria):
    previewed = shop.refund("a")
    assert "Refund a" in previewed.message
    assert (shop.refund("a").status, shop.worked(previewed).status, shop.paid) == ("previewed", "previewed", [])
    assert shop.gate.call(previewed.commit["tool"], previewed.commit["arguments"]).result == "refunded 10"
    assert maria.show(previewed.id).approved_by == []


def test_the_model_is_given_the_changes_and_the_call_that_commits_them(shop):
    shop.effect = {"changes": {"seats": [45, 0]}}
    told = shop.refund("a").to_dict()
    assert told["changes"] == {"seats": [45, 0]}
    assert told["commit"] == {"tool": "commit_action", "arguments": {"action_id": told["id"]}}


def test_many_commits_run_it_once(shop):
    previewed = shop.refund("a")
    together(*[lambda: shop.use("commit_action", previewed)] * 4)
    again = shop.use("commit_action", previewed)
    assert (again.status, again.repeat, shop.paid) == ("done", True, [("a", 10)])


def test_a_commit_of_what_has_changed_gives_the_new_preview(shop):
    previewed = shop.refund("a")
    shop.effect = {"affected": {"seats": 450}}
    fresh = shop.use("commit_action", previewed)
    assert (fresh.status, "450" in fresh.message, shop.paid) == ("previewed", True, [])
    assert shop.use("commit_action", fresh).status == "done"


def test_a_stale_preview_cannot_be_committed(shop, clock):
    with shop.gate.run():
        previewed = shop.refund("a")
        clock.advance(hours=5)
        assert (shop.use("commit_action", previewed).status, shop.paid) == ("expired", [])


def test_a_commit_is_refused_during_a_stop(shop, maria):
    previewed = shop.refund("a")
    maria.stop()
    assert (shop.use("commit_action", previewed).code, shop.paid) == ("stopped", [])


@pytest.mark.parametrize("rules", [policy("approve"), policy("hold", hold="90s")], ids=["approval", "hold"])
def test_a_commit_never_stands_in_for_an_approval_or_a_hold(make_gate, rules):
    shop = Shop(make_gate(rules))
    waiting = shop.refund("a")
    assert shop.use("commit_action", waiting).status == "refused"
    assert (shop.worked(waiting).status, shop.paid) == (waiting.status, [])

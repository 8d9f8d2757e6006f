from datetime import timedelta

import pytest

from stayhand import Error, NotDone
from stayhand.gate.drivers import drive
from stayhand.gate.duties import carry_out
from tests.gate.shop import Shop, pages, policy, raising, together

RUN = policy("run")


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(RUN))


def test_an_undo_is_recorded_first_and_any_process_can_carry_it_out(shop, make_gate, maria):
    shop.plans["c"] = "team"
    done = shop.set_plan("c", "pro")
    assert maria.undo(done.id).status == "undoing"
    other = Shop(make_gate(RUN))
    assert (other.worked(done).status, other.plans) == ("undone", {"c": "team"})


def test_the_restore_data_is_on_disk_before_the_call(shop, make_gate):
    other, seen = make_gate(RUN), []
    shop.before = lambda: seen.extend(other.restore_data())
    shop.set_plan("c", "pro")
    assert seen == [{"plan": "free"}]


def test_an_undo_is_claimed_before_it_starts_so_a_second_worker_leaves_it_alone(shop, make_gate, maria):
    done, other, seen = shop.set_plan("c", "pro"), Shop(make_gate(RUN)), []

    def look():
        seen.append(maria.timeline(done.run_id)["timeline"][-1]["event"])
        drive(carry_out(other.gate._core, done.id))  # as a worker that found it due a moment ago would

    shop.before_undo = look
    maria.undo(done.id)
    assert (shop.worked(done).status, seen) == ("undone", ["undo_started"])
    assert (shop.undone, other.undone) == (["c"], [])


def test_an_undo_succeeds_at_most_once(shop, maria):
    done = shop.set_plan("c", "pro")
    together(*[lambda: maria.undo(done.id), lambda: shop.use("undo_action", done), shop.gate.work] * 2)
    assert (shop.worked(done).status, shop.undone) == ("undone", ["c"])
    with pytest.raises(Error, match="it is undone"):
        maria.undo(done.id)


def test_the_window_closes_after_72_hours(shop, maria, clock):
    done = shop.set_plan("c", "pro")
    assert done.undo_until == clock.now + timedelta(hours=72)
    clock.advance(hours=72)
    with pytest.raises(Error, match="window closed"):
        maria.undo(done.id)


@pytest.mark.parametrize(("field", "days"), [("undo_until", 10), ("effective_at", 40)])
def test_the_effect_can_set_the_window_or_its_start(make_gate, clock, field, days):
    shop = Shop(make_gate(policy(tool={"undo_for": "30d"})), "compensable")
    shop.effect = {field: clock.now + timedelta(days=10)}
    assert shop.refund("a").undo_until == clock.now + timedelta(days=days)


def test_the_window_of_an_action_that_waited_opens_when_it_ran(make_gate, maria, clock):
    shop = Shop(make_gate(policy("approve")), "compensable")
    asked = shop.refund("a")
    clock.advance(hours=3)
    maria.approve(asked.id)
    assert shop.worked(asked).undo_until == clock.now + timedelta(hours=72)


def test_the_window_of_an_action_that_was_resolved_later_opened_when_it_ran(make_gate, maria, clock):
    shop, ran_at = Shop(make_gate(RUN), "compensable"), clock.now
    shop.after = raising(ConnectionError())
    unknown = shop.refund("a")
    clock.advance(hours=3)
    assert maria.resolve(unknown.id, happened=True).undo_until == ran_at + timedelta(hours=72)


def test_a_final_action_offers_no_undo(shop, maria):
    done = shop.refund("a")
    assert done.undo is None
    with pytest.raises(Error, match="nothing can take it back"):
        maria.undo(done.id)


def test_a_failed_undo_says_so_alerts_keeps_its_data_and_a_retry_restores_once(shop, maria, caplog):
    done = shop.set_plan("c", "pro")
    shop.before_undo = raising(NotDone("it has changed"))
    maria.undo(done.id)
    failed = shop.worked(done)
    assert (failed.status, "Still in effect" in failed.message, len(pages(caplog, done.id))) == ("undo_failed", True, 1)
    shop.before_undo = lambda: None
    maria.undo(done.id)
    assert (shop.worked(done).status, shop.plans, shop.undone) == ("undone", {"c": "free"}, ["c"])


def test_an_undo_that_ends_unknown_waits_for_a_person(shop, maria, caplog):
    done = shop.set_plan("c", "pro")
    shop.before_undo = raising(ConnectionError())
    told = shop.use("undo_action", done)
    assert (told.status, "not known whether the undo worked" in told.message) == ("undo_unknown", True)
    assert pages(caplog, f"stayhand resolve {done.id}")
    shop.before_undo = lambda: None
    with pytest.raises(Error, match="undo_unknown"):
        maria.undo(done.id)
    maria.resolve(done.id, happened=False)
    maria.undo(done.id)
    assert (shop.worked(done).status, shop.plans) == ("undone", {"c": "free"})


def test_an_undo_is_refused_while_a_later_action_on_the_target_stands(shop, maria):
    first, second = shop.set_plan("c", "pro"), shop.set_plan("c", "team")
    with pytest.raises(Error, match=second.id):
        maria.undo(first.id)
    for action in (second, first):
        maria.undo(action.id)
        shop.gate.work()
    assert shop.plans == {"c": "free"}


def test_a_queued_undo_does_not_overwrite_newer_work(shop, maria):
    first = shop.set_plan("c", "pro")
    maria.undo(first.id)
    with shop.gate.run():
        assert shop.set_plan("c", "team").status == "done"
    assert (shop.worked(first).status, shop.plans) == ("undo_failed", {"c": "team"})


def test_a_call_after_its_undo_is_a_new_action(shop):
    first = shop.set_plan("c", "pro")
    shop.use("undo_action", first)
    assert (shop.set_plan("c", "pro").repeat, shop.plans) == (False, {"c": "pro"})


def test_a_run_is_undone_newest_first_and_what_is_left_is_listed(shop, maria):
    with shop.gate.run(id="ticket"):
        for customer, plan in [("a", "pro"), ("b", "pro"), ("a", "team"), ("c", "pro")]:
            shop.set_plan(customer, plan)
        refunded = shop.refund("order")
    report = maria.undo_run("ticket")
    shop.gate.work()
    assert (shop.undone, set(shop.plans.values())) == (["c", "a", "b", "a"], {"free"})
    assert [card.id for card, _ in report.left] == [refunded.id]


def test_one_failure_does_not_strand_the_rest_of_a_runs_undo(shop, maria):
    with shop.gate.run(id="ticket"):
        done = [shop.set_plan(customer, "pro") for customer in "abc"]
    errors = [None, ConnectionError(), NotDone("no")]
    shop.before_undo = lambda: (error := errors.pop()) and raising(error)()
    maria.undo_run("ticket")
    assert [shop.worked(each).status for each in done] == ["undone", "undo_unknown", "undo_failed"]


def test_a_compensation_is_not_reported_as_a_restoration(make_gate, maria):
    shop = Shop(make_gate(RUN), "compensable")
    done = shop.refund("a")
    maria.undo(done.id)
    message = shop.worked(done).message
    assert "still happened" in message and "restored" not in message


def test_people_can_undo_during_a_stop_and_the_agent_cannot(shop, maria):
    done = shop.set_plan("c", "pro")
    maria.stop()
    assert shop.use("undo_action", done).code == "stopped"
    maria.undo(done.id)
    assert shop.worked(done).status == "undone"

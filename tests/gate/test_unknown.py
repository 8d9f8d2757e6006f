import asyncio

import pytest

from stayhand import Error, NotDone, Pause
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, Turnstile, in_thread, pages, policy, raising, run_script
from tests.waiting import PATIENCE, eventually

RUN = policy("run")


def doubtful(make_gate, **options):
    """The payment goes through, and then the connection drops."""
    shop = Shop(make_gate(RUN), **options)
    shop.after = raising(ConnectionError("reset"))
    outcome = shop.refund("a")
    shop.after = lambda: None
    return shop, outcome


@pytest.fixture
def lose(make_gate, clock, maria):
    """Start a call and let its lease lapse. `finish(error)` lets the attempt return."""
    turnstile, errors = Turnstile(), []

    def stall():
        turnstile()
        if errors:
            raise errors[0]

    def start(**options):
        shop = Shop(make_gate(RUN), **options)
        shop.before = stall
        call = in_thread(shop.refund, "a")
        turnstile.reached()
        shop.before = lambda: None
        (card,) = eventually(lambda: clock.advance(seconds=31) or maria.actions(status="unknown"))

        def finish(*error):
            errors.extend(error)
            turnstile.open()
            return call.result(PATIENCE)

        return shop, card, finish

    yield start
    turnstile.open()


def test_an_undeclared_exception_is_unknown_and_someone_is_told(make_gate, caplog):
    _, outcome = doubtful(make_gate)
    assert outcome.status == "unknown"
    assert all(words in outcome.message for words in ("reset", "fails_cleanly", "Do not retry"))
    assert len(pages(caplog, f"stayhand resolve {outcome.id}")) == 1


@pytest.mark.parametrize("error", [NotDone("declined"), KeyError("declined")])
def test_a_clean_failure_is_failed_and_can_be_tried_again(make_gate, error):
    shop = Shop(make_gate(RUN), fails_cleanly=(KeyError,))
    shop.before = raising(error)
    assert shop.refund("a").status == "failed"
    shop.before = lambda: None
    assert (shop.refund("a").status, shop.paid) == ("done", [("a", 10)])


def test_nothing_runs_an_unknown_action_again(make_gate, clock):
    shop, outcome = doubtful(make_gate)
    clock.advance(days=3)
    shop.gate.work()
    with shop.gate.run():
        again, reworded = shop.gate.call("refund", {"order": "a"}, call_id="new"), shop.refund("a", 11)
    assert (again.id, again.status, reworded.code) == (outcome.id, "unknown", "possible_duplicate")
    assert shop.paid == [("a", 10)]


@pytest.mark.parametrize(("happened", "status", "payments"), [(True, "done", 1), (False, "failed", 2)])
def test_a_person_resolves_it_once(make_gate, maria, happened, status, payments):
    shop, outcome = doubtful(make_gate)
    assert maria.resolve(outcome.id, happened=happened).status == status
    with pytest.raises(Error, match=f"it is {status}"):
        maria.resolve(outcome.id, happened=not happened)
    assert (shop.refund("a").status, len(shop.paid)) == ("done", payments)


@pytest.mark.parametrize(("answer", "status"), [(True, "done"), (False, "failed"), (None, "unknown"), ([], "unknown")])
def test_a_check_settles_it_only_with_a_yes_or_a_no(make_gate, answer, status):
    shop, outcome = doubtful(make_gate, check=lambda action: answer)
    assert (shop.worked(outcome).status, len(shop.paid)) == (status, 1)


def test_a_check_that_fails_is_tried_again_ever_more_slowly(make_gate, clock):
    asked = []

    def check(action):
        asked.append(clock.now)
        raise OSError("down")

    shop, outcome = doubtful(make_gate, check=check)
    for _ in range(16):
        assert shop.worked(outcome).status == "unknown"
        clock.advance(seconds=1)
    assert [(at - asked[0]).seconds for at in asked] == [0, 1, 3, 7, 15]


def test_an_idempotent_tool_is_retried_with_the_same_key(make_gate):
    shop, outcome = doubtful(make_gate, idempotent=True)
    assert (shop.worked(outcome).status, shop.keys) == ("done", [outcome.id] * 2)


def test_a_retry_is_still_made_just_before_a_day_has_passed(make_gate, clock):
    shop, outcome = doubtful(make_gate, idempotent=True)
    clock.advance(hours=24, seconds=-1)
    assert (shop.worked(outcome).status, shop.keys) == ("done", [outcome.id] * 2)


def test_an_attempt_that_still_runs_is_not_retried_but_a_person_can_resolve_it(make_gate, maria):
    gate, turnstile = make_gate(RUN), Turnstile()
    outcome = gate.tool("final", name="refund", idempotent=True, timeout=0.05)(lambda: turnstile())()
    try:
        turnstile.reached()
        gate.work()
        assert "retried" not in [event["event"] for event in maria.timeline(outcome.run_id)["timeline"]]
        assert (gate.outcome(outcome.id).status, len(turnstile.arrivals)) == ("unknown", 1)
        assert maria.resolve(outcome.id, happened=True).status == "done"
    finally:
        turnstile.open()


@pytest.mark.parametrize("obstacle", ["a day has passed", "stop"])
def test_a_retry_needs_a_fresh_key_and_no_stop(make_gate, clock, maria, obstacle):
    shop, outcome = doubtful(make_gate, idempotent=True)
    maria.stop() if obstacle == "stop" else clock.advance(hours=24)
    assert (shop.worked(outcome).status, len(shop.keys)) == ("unknown", 1)


def test_a_retry_that_fails_cleanly_says_nothing_of_the_first_attempt(make_gate):
    shop, outcome = doubtful(make_gate, idempotent=True)
    shop.before = raising(NotDone("rate limited"))
    assert shop.worked(outcome).status == "unknown"


@pytest.mark.parametrize(("error", "status"), [((), "done"), ((NotDone("declined"),), "failed")])
def test_a_late_result_settles_a_lapsed_lease(lose, error, status):
    shop, card, finish = lose()
    assert finish(*error).status == shop.status(card) == status


def test_a_no_counts_only_fifteen_minutes_after_the_lease_lapsed(lose, clock):
    shop, card, _ = lose(check=lambda action: False)
    clock.advance(minutes=14)
    assert shop.worked(card).status == "unknown"
    clock.advance(minutes=1)
    assert shop.worked(card).status == "failed"


def test_a_failed_retry_does_not_shorten_the_wait_for_a_lost_attempt(lose, clock):
    shop, card, _ = lose(check=lambda action: False, idempotent=True)
    shop.before = raising(ConnectionError("refused"))
    shop.gate.work()
    clock.advance(minutes=1)
    assert shop.worked(card).status == "unknown"


def test_an_old_attempt_cannot_overwrite_the_one_that_replaced_it(lose):
    shop, card, finish = lose(idempotent=True)
    assert shop.worked(card).status == "done"
    assert finish(NotDone("too late")).status == shop.status(card) == "done"


@pytest.mark.parametrize(
    ("happened", "error", "status", "paged"),
    [(False, (), "done", 1), (True, (NotDone("no"),), "failed", 1), (True, (), "done", 0)],
)
def test_a_late_result_that_contradicts_a_verdict_wins_and_pages(lose, maria, caplog, happened, error, status, paged):
    shop, card, finish = lose()
    maria.resolve(card.id, happened=happened)
    finish(*error)
    assert (shop.status(card), len(pages(caplog, "contradicts"))) == (status, paged)


def test_a_pause_is_no_failure_and_the_same_action_and_key_resume(make_gate, caplog):
    shop = Shop(make_gate(RUN))
    shop.before = raising(Pause())
    with pytest.raises(Pause):
        shop.refund("a")
    shop.before = lambda: None
    assert (shop.gate.work(), shop.paid) == (0, [])
    resumed = shop.refund("a")
    assert (resumed.status, shop.keys, pages(caplog, "")) == ("done", [resumed.id] * 2, [])


def test_ctrl_c_during_a_check_stops_the_work(make_gate):
    shop, outcome = doubtful(make_gate, check=raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        shop.gate.work()
    assert shop.status(outcome) == "unknown"


@pytest.mark.parametrize("error", [(), (NotDone("declined"),)], ids=["it lands", "it never happened"])
def test_a_result_that_comes_after_the_undo_pages(lose, maria, caplog, error):
    shop, card, finish = lose(kind="compensable")
    maria.resolve(card.id, happened=True)
    maria.undo(card.id)
    assert shop.worked(card).status == "undone"
    finish(*error)
    assert pages(caplog, "late result")


def test_a_process_killed_just_after_the_effect_does_not_reuse_its_approval(store, tmp_path):
    source = f"""
        import os, signal
        from stayhand import Gate, Operator
        gate = Gate("desk", store={store!r}, worker=False)

        @gate.tool("final")
        def refund():
            print("paid", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

        outcome = refund()
        if not outcome.repeat:
            Operator("maria", store={store!r}).approve(outcome.id)
        gate.work()
        print(gate.outcome(outcome.id).status)
    """
    assert [run_script(tmp_path, source).stdout for _ in range(2)] == ["paid\n", "unknown\n"]


@sqlite_only
@pytest.mark.parametrize("timeout", [None, 600])
@pytest.mark.parametrize("from_a_loop", [False, True])
def test_an_exception_that_is_falsy_is_no_success(make_gate, timeout, from_a_loop):
    class Errors(Exception):
        def __len__(self):
            return 0

    shop = Shop(make_gate(RUN), timeout=timeout)
    shop.before = raising(Errors())
    outcome = asyncio.run(shop.gate.call_async("refund", {"order": "a"})) if from_a_loop else shop.refund("a")
    assert outcome.status == "unknown"

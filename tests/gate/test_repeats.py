import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from stayhand import Effect, Money, NotDone, Pause, current
from tests.gate.desk import Desk, fate, rules, sqlite_only
from tests.gate.shop import Shop, Turnstile, in_thread, policy
from tests.waiting import PATIENCE


def in_a_new_run(desk, tool, *args, **kwargs):
    with desk.gate.run():
        return tool(*args, **kwargs)


def test_a_repeat_gets_the_earlier_outcome_for_as_long_as_the_run_lasts(make_gate, clock):
    desk = Desk(make_gate)
    with desk.gate.run():
        first = desk.refund("o1", 40)
        clock.advance(days=3)
        again = desk.refund(amount="40.00", order="o1", note="")
    assert (first.repeat, again.repeat, again.id, again.result) == (False, True, first.id, "refunded o1")
    assert ("repeat" in first.to_dict(), again.to_dict()["repeat"]) == (False, True)
    assert len(desk.did) == 1


@sqlite_only
def test_one_number_spelled_two_ways_is_one_call(make_gate):
    gate = make_gate({"default": "run"})
    gate.tool("final", name="pay")(lambda **arguments: None)
    gate.call("pay", '{"to": {"a": 1, "b": 2}, "amount": 40}')
    assert gate.call("pay", '{"amount": 40.0, "to": {"b": 2, "a": 1}}').repeat


@pytest.mark.parametrize(("minutes", "repeat"), [(14.99, True), (15, False)])
def test_another_run_repeats_it_for_fifteen_minutes_even_after_a_restart(make_gate, clock, minutes, repeat):
    desk, restarted = Desk(make_gate), Desk(make_gate)
    in_a_new_run(desk, desk.refund, "o1")
    clock.advance(minutes=minutes)
    again = in_a_new_run(restarted, restarted.refund, "o1")
    assert (again.status, again.repeat, len(restarted.did)) == ("done", repeat, 0 if repeat else 1)


@pytest.mark.parametrize(("hours", "repeat"), [(23.99, True), (24, False)])
def test_if_its_caller_never_got_the_answer_it_repeats_for_a_day(make_gate, clock, hours, repeat):
    desk = Desk(make_gate, {"default": "hold"})
    in_a_new_run(desk, desk.refund, "o1")
    clock.advance(seconds=90)
    desk.gate.work()
    clock.advance(hours=hours)
    assert in_a_new_run(desk, desk.refund, "o1").repeat == repeat


@pytest.mark.parametrize("key", [None, "note"])
@pytest.mark.parametrize("targets", [["o1"], []], ids=["a target", "no target"])
def test_repeats_match_only_within_one_gate_tool_tenant_and_owner(make_gate, targets, key):
    desk, shop = Desk(make_gate), Desk(make_gate, name="shop")
    act = desk.tool(key=key)
    for gate, tool, run in [
        (desk.gate, act, {"account": "ann"}),
        (desk.gate, act, {"account": "bob"}),
        (desk.gate, act, {"account": "ann", "tenant": "other"}),
        (desk.gate, desk.tool(name="other", key=key), {"account": "ann"}),
        (shop.gate, shop.tool(key=key), {"account": "ann"}),
    ]:
        with gate.run(**run):
            outcome = tool("invoice 7", targets=targets)
        assert (outcome.status, outcome.repeat) == ("done", False)


@sqlite_only
@pytest.mark.parametrize(
    ("kind", "options", "effects"),
    [
        ("final", {}, 1),
        ("compensable", {}, 1),
        ("undoable", {}, 2),
        ("undoable", {"repeatable": False}, 1),
        ("final", {"repeatable": True}, 2),
    ],
)
def test_only_undoable_tools_are_repeatable_by_default(make_gate, kind, options, effects):
    desk = Desk(make_gate)
    act = desk.tool(kind, **options)
    assert ([fate(act()), fate(act())], len(desk.did)) == (["done"] * 2, effects)


def test_the_same_framework_call_id_in_one_run_always_repeats(make_gate):
    desk = Desk(make_gate)
    desk.tool(repeatable=True)
    with desk.gate.run():
        assert [desk.gate.call("act", {}, call_id=name).repeat for name in "aba"] == [False, False, True]
    assert not in_a_new_run(desk, desk.gate.call, "act", {}, call_id="a").repeat


@pytest.mark.parametrize("route", ["hold", "approve"])
def test_a_waiting_call_always_repeats(make_gate, maria, route):
    desk = Desk(make_gate, {"default": route})
    act = desk.tool(repeatable=True)
    first, again = in_a_new_run(desk, act), in_a_new_run(desk, act)
    assert (again.id, again.repeat, len(maria.actions())) == (first.id, True, 1)


def test_a_running_call_repeats_without_waiting_for_its_result(make_gate):
    shop = Shop(make_gate(policy("run")))
    shop.before = turnstile = Turnstile()
    first = in_thread(shop.refund, "a")
    turnstile.reached()
    try:
        again = in_thread(shop.refund, "a").result(PATIENCE)
    finally:
        turnstile.open()
    assert (again.id, again.status, again.repeat) == (first.result(PATIENCE).id, "running", True)
    assert shop.paid == [("a", 10)]


def test_replaying_a_paused_batch_repeats_neither_the_sibling_nor_the_approved_call(make_gate, maria):
    desk = Desk(make_gate, rules("refund", route="approve"))

    def batch():
        with desk.gate.run(id="t1"):
            return desk.send("a@example.com"), desk.refund("o1")

    maria.approve(batch()[1].id)
    assert [outcome.status for outcome in batch()] == ["done", "done"]
    desk.gate.work()
    assert desk.did == [("send", "a@example.com"), ("refund", "o1", 10)]


def test_identical_calls_at_the_same_moment_have_one_effect(make_gate):
    desks = [Desk(make_gate) for _ in range(2)]
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda n: desks[n % 2].refund("o1"), range(6)))
    assert (len({outcome.id for outcome in outcomes}), sum(len(desk.did) for desk in desks)) == (1, 1)


def test_writes_to_one_target_run_one_at_a_time_from_preview_to_result(make_gate):
    gate, order, together = make_gate({"default": "run"}), {"left": 100}, threading.Barrier(2, timeout=60)
    previewed = set()

    def describe(amount):
        left = order["left"]
        if amount not in previewed:
            previewed.add(amount)
            together.wait()
        if amount > left:
            raise NotDone("that is more than is left")
        return Effect(targets=["o1"])

    @gate.tool("final", preview=describe)
    def refund(amount: int):
        order["left"] -= amount

    with ThreadPoolExecutor(2) as pool:
        assert sorted(map(fate, pool.map(refund, [60, 70]))) == ["done", "preview_failed"]


def test_cancel_restore_cancel_makes_a_second_action(make_gate):
    desk = Desk(make_gate)
    cancel, restore = desk.tool(name="cancel"), desk.tool(name="restore")
    for tool in (cancel, restore, cancel):
        tool(targets=["sub_1"])
    assert [name for name, _ in desk.did] == ["cancel", "restore", "cancel"]


def test_a_call_that_the_agent_undid_or_cancelled_can_be_made_again(make_gate):
    desk = Desk(make_gate, rules("send", route="hold"))
    act = desk.tool("undoable", repeatable=False)
    assert desk.gate.call(**act(targets=["a"]).undo).status == "undone"
    assert desk.gate.call(**desk.send("a@example.com").cancel).status == "cancelled"
    again = [act(targets=["a"]), desk.send("a@example.com")]
    assert [(outcome.status, outcome.repeat) for outcome in again] == [("done", False), ("held", False)]


@pytest.mark.parametrize(("repeatable", "expected"), [(False, "possible_duplicate"), (True, "done")])
def test_with_no_target_and_other_writes_between_it_asks(make_gate, repeatable, expected):
    desk = Desk(make_gate)
    act = desk.tool(repeatable=repeatable)
    act()
    desk.refund("o1")
    assert fate(act()) == expected


def test_a_repeat_within_one_run_is_answered_before_a_preview_that_no_longer_works(make_gate):
    files = {"a.txt": "text"}

    @make_gate({"default": "run"}).tool("final", preview=lambda name: Effect(targets=[name], summary=files[name]))
    def delete(name):
        del files[name]

    assert [(outcome.status, outcome.repeat) for outcome in (delete("a.txt"), delete("a.txt"))] == [
        ("done", False),
        ("done", True),
    ]


def test_a_repeat_within_one_run_is_not_previewed_again(make_gate):
    queue, previewed = ["job_1", "job_2"], []

    def describe():
        previewed.append(queue[0])
        return Effect(targets=[queue[0]])

    @make_gate({"default": "run"}).tool("final", preview=describe)
    def drop_oldest():
        queue.pop(0)

    assert ([drop_oldest().repeat, drop_oldest().repeat], queue, previewed) == ([False, True], ["job_2"], ["job_1"])


def test_repeat_action_asks_a_person_for_a_deliberate_second_time(make_gate, maria):
    desk = Desk(make_gate)
    first = desk.refund("o1")
    second = desk.gate.call("repeat_action", {"action_id": first.id})
    assert (second.status, len(desk.did)) == ("awaiting_approval", 1)
    assert desk.gate.call("repeat_action", {"action_id": first.id}).id == second.id
    maria.approve(second.id)
    desk.gate.work()
    assert len(desk.did) == 2


def test_repeat_action_asks_even_if_the_call_moves_no_money(make_gate):
    desk = Desk(make_gate)
    second = desk.gate.call("repeat_action", {"action_id": desk.send("a@example.com").id})
    assert (second.status, second.code, len(desk.did)) == ("awaiting_approval", "possible_duplicate", 1)


@pytest.mark.parametrize(
    ("order", "amount", "expected"), [("o1", "40.0", "possible_duplicate"), ("o1", 41, "done"), ("o2", 40, "done")]
)
def test_a_reworded_call_that_moves_the_same_amount_for_the_same_target_asks(make_gate, order, amount, expected):
    desk = Desk(make_gate)
    in_a_new_run(desk, desk.refund, "o1", 40, note="damaged")
    assert fate(in_a_new_run(desk, desk.refund, order, amount, note="arrived broken")) == expected


@pytest.mark.parametrize("names", ["targets", "recipients", "nothing"])
def test_after_a_timeout_the_same_call_is_unknown_and_a_reworded_one_asks(make_gate, names):
    gate, charged = make_gate({"default": "run"}), []

    @gate.tool("final", repeatable=True, preview=lambda: Effect() if names == "nothing" else Effect(**{names: ["a"]}))
    def charge(note):
        charged.append(note)
        raise TimeoutError

    first, again = (gate.call("charge", {"note": "rent"}, call_id=name) for name in "ab")
    assert (first.status, again.status, again.id) == ("unknown", "unknown", first.id)
    assert "reconciled" in again.message
    assert (fate(charge("the rent")), charged) == ("possible_duplicate", ["rent"])


@pytest.mark.parametrize("targets", [["a"], []], ids=["a target", "no target"])
def test_an_unknown_outcome_casts_no_doubt_on_another_tool_or_on_another_run_with_no_target(make_gate, targets):
    desk = Desk(make_gate)

    @desk.gate.tool("final", preview=lambda: Effect(targets=targets))
    def charge(note):
        if note == "rent":
            raise TimeoutError

    with desk.gate.run():
        assert (fate(charge("rent")), fate(desk.tool()(targets=targets))) == ("unknown", "done")
    assert fate(in_a_new_run(desk, charge, "the rent")) == ("possible_duplicate" if targets else "done")


@sqlite_only
def test_a_call_whose_task_was_cancelled_is_not_run_again(make_gate):
    gate, started = make_gate({"default": "run"}), []

    async def main():
        running = asyncio.Event()

        @gate.tool("final")
        async def charge():
            started.append(1)
            running.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(charge())
        await running.wait()
        task.cancel()
        await asyncio.wait([task])
        return await charge()

    assert (asyncio.run(main()).status, started) == ("unknown", [1])


def test_a_clean_failure_may_be_tried_again(make_gate):
    errors = [KeyError("busy")]

    @make_gate({"default": "run"}).tool("final", fails_cleanly=LookupError)
    def pay():
        if errors:
            raise errors.pop()

    assert [pay().status, pay().status] == ["failed", "done"]


def test_the_idempotency_key_is_stable_across_a_pause_and_a_restart_and_new_for_each_action(make_gate):
    keys = []

    def pay(order):
        keys.append(current().key)
        if len(keys) == 1:
            raise Pause

    with pytest.raises(Pause):
        make_gate({"default": "run"}).tool("final")(pay)("o1")
    restarted = make_gate({"default": "run"}).tool("final")(pay)
    assert [restarted("o1").status, restarted("o2").status] == ["done", "done"]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(("hours", "effects"), [(23.99, 1), (24, 2)])
def test_a_key_names_the_operation_across_runs_and_rewordings_for_a_day(make_gate, clock, hours, effects):
    desk = Desk(make_gate, rules("refund", key="order"))
    in_a_new_run(desk, desk.refund, "o1", note="damaged")
    clock.advance(hours=hours)
    again = in_a_new_run(desk, desk.refund, "o1", note="arrived broken")
    assert (again.status, again.repeat, len(desk.did)) == ("done", effects == 1, effects)


@pytest.mark.parametrize(("route", "status"), [("approve", "awaiting_approval"), ("run", "unknown")])
def test_a_waiting_or_unknown_action_holds_its_key_however_old_it_is(make_gate, clock, route, status):
    gate = make_gate({"default": route, "approvals": {"expire_after": "7d"}})

    @gate.tool("final", key="order")
    def refund(order, note):
        raise TimeoutError

    with gate.run():
        first = refund("o1", "damaged")
    clock.advance(days=3)
    with gate.run():
        again = refund("o1", "arrived broken")
    assert (again.id, again.status, again.repeat) == (first.id, status, True)


def test_a_key_is_held_from_when_its_action_settled(make_gate, maria, clock):
    desk = Desk(make_gate, rules("refund", key="order", route="approve"))
    first = in_a_new_run(desk, desk.refund, "o1", note="damaged")
    clock.advance(hours=3)
    maria.approve(first.id)
    desk.gate.work()
    clock.advance(hours=23)
    assert in_a_new_run(desk, desk.refund, "o1", note="arrived broken").id == first.id


@pytest.mark.parametrize(
    "change", [{"amount": Money(41, "GBP")}, {"recipients": ["b@example.com"]}, {"targets": ["o2"]}]
)
def test_the_same_key_with_another_amount_recipient_or_target_is_a_conflict(make_gate, change):
    desk = Desk(make_gate)
    act, effect = (
        desk.tool(key="note"),
        {"amount": Money(40, "GBP"), "recipients": ["a@example.com"], "targets": ["o1"]},
    )
    act("invoice 7", **effect)
    outcome = act("invoice 7", **effect | change)
    assert (outcome.status, outcome.code, len(desk.did)) == ("refused", "conflict", 1)


@sqlite_only
def test_a_key_that_the_model_invents_anew_does_not_defeat_the_real_one(make_gate):
    paid = []

    @make_gate({"default": "run"}).tool("final", key=["invoice"])
    def pay(invoice: str, amount: Decimal, idempotency_key: str):
        paid.append(amount)

    assert [pay("i1", 40, key).repeat for key in ("first", "second")] == [False, True]
    assert (fate(pay("i1", 41, "third")), paid) == ("conflict", [40])


@pytest.mark.parametrize(("verb", "status"), [("reject", "rejected"), ("cancel", "cancelled"), ("undo", "undone")])
def test_what_a_person_overruled_stays_so_and_a_variation_asks(make_gate, maria, verb, status):
    tiers = [{"when": f"args.note == 'first' && {str(verb != 'undo').lower()}", "route": "approve"}, {"route": "run"}]
    desk = Desk(make_gate, rules("act", tiers=tiers))
    act, other = desk.tool("undoable"), desk.tool(name="other")
    with desk.gate.run():
        first = act("first", targets=["o1"], recipients=["a@example.com"])
        getattr(maria, verb)(first.id)
        desk.gate.work()
        again = act("first", targets=["o1"], recipients=["a@example.com"])
        assert (again.id, again.status, len(maria.actions(tool="act"))) == (first.id, status, 1)
        variations = [act("second", targets=["o1"]), other(targets=["o1"]), desk.send("A@example.com")]
        assert [outcome.status for outcome in variations] == ["awaiting_approval"] * 3
        assert act("second", targets=["o2"]).status == "done"


@sqlite_only
def test_objects_that_print_alike_are_not_taken_for_one(make_gate):
    class Table:
        def __repr__(self):
            return "<Table of 1000 rows>"

    upload, tables = make_gate({"default": "run"}).tool("final", name="upload")(lambda table: None), [Table(), Table()]
    assert [upload(table).repeat for table in tables] == [False, False]


@sqlite_only
def test_a_new_object_at_a_freed_ones_address_is_not_taken_for_it(make_gate):
    gate = make_gate({"default": "run"})

    class Customer:
        @gate.tool("final")
        def notify(self, text: str): ...

    first = Customer()
    address = id(first)
    first.notify("hello")
    del first
    gc.collect()
    others = [Customer() for _ in range(50_000)]
    second = next((other for other in others if id(other) == address), others[0])
    assert not second.notify("hello").repeat


@sqlite_only
def test_the_order_of_a_mappings_keys_does_not_make_another_call(make_gate):
    @make_gate({"default": "run"}).tool("final")
    def order(quantities: dict[int, int]): ...

    assert [order({1: 5, 2: 7}).repeat, order({2: 7, 1: 5}).repeat] == [False, True]


def test_another_runs_waiting_call_does_not_send_the_model_to_a_tool_that_would_refuse_it(make_gate):
    desk = Desk(make_gate, {"default": "approve"})
    first, again = (in_a_new_run(desk, desk.refund, "o1") for _ in range(2))
    assert ["action_status tells you" in outcome.message for outcome in (first, again)] == [True, False]
    assert (again.id, "Another run made it" in again.message) == (first.id, True)

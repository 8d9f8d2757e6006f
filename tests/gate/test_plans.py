import asyncio
from decimal import Decimal

import pytest

from stayhand import BadInput, Effect, Error, Money, NotDone, current
from tests.faults.model.crashing import Crash, Life

RUNS = {"currency": "GBP", "default": "run"}
ASKS = RUNS | {"default": "approve"}


class Hotel:
    """`trouble` maps a room, or "undo ROOM", to what happens first: an exception to raise or a function to call."""

    def __init__(self):
        self.log, self.trouble, self.prices = [], {}, {}

    def open(self, gate):
        def describe(room):
            return Effect(targets=[room], amount=Money(self.prices[room], "GBP") if room in self.prices else None)

        @gate.tool("compensable", preview=describe, undo=lambda action: self.act(f"undo {action.arguments['room']}"))
        def book(room: str, note: str = ""):
            return self.act(room)

        @gate.tool("final", preview=describe)
        def charge(room: str):
            return self.act(room)

        @gate.tool("final", preview=describe)
        def notify(room: str, connection):
            return connection.send(self.act(room))

        @gate.tool("read")
        def count():
            return len(self.log)

        gate.book, gate.charge, gate.notify, gate.count = book, charge, notify, count
        return gate

    def act(self, what):
        if isinstance(trouble := self.trouble.pop(what, None), Exception):
            raise trouble
        if trouble:
            trouble()
        self.log.append(what)
        return what


class Connection:
    def __init__(self):
        self.sent = []

    def send(self, what):
        self.sent.append(what)


@pytest.fixture
def hotel():
    return Hotel()


@pytest.fixture
def desk(make_gate, hotel):
    return lambda policy=RUNS: hotel.open(make_gate(policy))


def submitted(gate, rooms="abc", on_failure="stop", run="r", tool="book"):
    with gate.run(id=run), gate.plan() as plan:
        for room in rooms:
            getattr(gate, tool)(room)
        return plan.submit(on_failure)


def statuses(gate, plan):
    now = gate.outcome(plan.id)
    return now.status, [step.status for step in now.steps]


def test_reads_run_and_writes_only_return_their_previews(desk, hotel):
    gate = desk()
    with gate.run(), gate.plan() as plan:
        step = gate.book("a")
        assert (gate.count(), step.status, list(step.effect.targets)) == (0, "planned", ["a"])
    assert [drafted.id for drafted in plan] == [step.id]
    assert (gate.work(), hotel.log) == (0, [])


def test_a_read_that_is_recorded_runs_too(desk):
    gate = desk(RUNS | {"tools": {"count": {"limits": [{"calls": 5, "per": "run"}]}}})
    with gate.run(), gate.plan() as plan:
        assert (gate.count(), plan.steps) == (0, [])


def test_the_model_cannot_commit_a_step(desk, hotel):
    gate = desk(RUNS | {"tools": {"book": {"route": "plan"}}})
    with gate.run():
        step = gate.book("a")
        assert gate.call("commit_action", {"action_id": step.id}).status == "refused"
    assert (gate.work(), hotel.log) == (0, [])


def test_steps_run_in_order_and_the_plan_is_kept_with_their_results(desk, hotel, maria):
    plan = submitted(desk(), "cab")
    assert (plan.status, hotel.log) == ("done", ["c", "a", "b"])
    assert [step.result for step in maria.show(plan.id).steps] == ["c", "a", "b"]


def test_the_plan_is_kept_with_the_key_that_each_step_ran_under(desk, hotel, maria):
    keys = []
    hotel.trouble = dict.fromkeys("abc", lambda: keys.append(current().key))
    plan = submitted(desk())
    assert ([step.id for step in maria.show(plan.id).steps], len(set(keys))) == (keys, 3)


def test_eleven_cheap_calls_are_stopped_as_a_plan_with_one_approval(desk, hotel, maria):
    gate, rooms = desk(), [f"room {number}" for number in range(11)]
    with gate.run():
        assert {gate.charge.dry_run(room).route for room in rooms} == {"run"}
    plan = submitted(gate, rooms, tool="charge")
    gate.work()
    assert (plan.status, plan.code, hotel.log) == ("awaiting_approval", "budget", [])
    assert [card.id for card in maria.actions(status="awaiting_approval")] == [plan.id]
    maria.approve(plan.id, digest=plan.digest)
    gate.work()
    assert (statuses(gate, plan), hotel.log) == (("done", ["done"] * 11), rooms)
    with gate.run(id="r"):
        assert gate.charge("one more").status == "done"  # what was approved drew nothing


def test_ten_cheap_calls_run_and_spend_the_budget(desk):
    gate = desk()
    assert submitted(gate, "abcdefghij", tool="charge").status == "done"
    with gate.run(id="r"):
        assert gate.charge("k").code == "budget"


def test_a_call_to_a_thousand_recipients_asks_and_so_does_an_unclassified_tool(make_gate):
    gate = make_gate(RUNS | {"known": ["*@example.com"]})

    @gate.tool("final", preview=lambda to: Effect(recipients=to))
    def announce(to: list[str]):
        pytest.fail("it ran")

    @gate.tool()
    def mystery():
        pytest.fail("it ran")

    outcomes = announce([f"p{number}@example.com" for number in range(1000)]), mystery()
    assert [(o.status, o.code) for o in outcomes] == [
        ("awaiting_approval", "bulk"),
        ("awaiting_approval", "unclassified"),
    ]


def test_a_plan_that_does_not_fit_reserves_nothing(desk, hotel):
    gate = desk(RUNS | {"limits": [{"calls": 2, "per": "tenant"}]})
    plan = submitted(gate)
    assert (plan.code, statuses(gate, plan), hotel.log) == ("limit", ("refused", ["refused"] * 3), [])
    assert "Step 3" in plan.message
    assert submitted(gate, "ab").status == "done"


@pytest.mark.parametrize("ending", ["rejected", "cancelled", "expired"])
def test_a_waiting_plan_holds_its_share_until_it_ends_unrun(desk, hotel, maria, clock, ending):
    gate = desk(ASKS | {"limits": [{"calls": 3, "per": "tenant"}]})
    plan = submitted(gate)
    assert submitted(gate, "d", run="other").code == "limit"
    if ending == "expired":
        clock.advance(hours=4)
    else:
        (maria.reject if ending == "rejected" else maria.cancel)(plan.id)
    assert submitted(gate, "def", run="other").status == "awaiting_approval"
    gate.work()
    assert statuses(gate, plan) == (ending, ["expired" if ending == "expired" else "cancelled"] * 3)
    assert hotel.log == []


def test_each_group_approves_once(desk, hotel, make_operator):
    tools = {name: {"tiers": [{"route": "approve", "approvers": name}]} for name in ("book", "charge")}
    gate = desk({"tools": tools, "approvals": {"groups": {"book": ["ines"], "charge": ["omar"]}}})
    with gate.run(), gate.plan() as draft:
        gate.book("a"), gate.charge("b"), gate.book("c"), gate.charge("d")
    plan = draft.submit()
    assert make_operator("ines").approve(plan.id).status == "awaiting_approval"
    gate.work()
    assert hotel.log == []
    make_operator("omar").approve(plan.id)
    gate.work()
    assert hotel.log == list("abcd")


def test_an_approval_is_bound_to_the_whole_plan(desk, hotel, maria):
    gate = desk(ASKS)
    plan, other = submitted(gate, "ab"), submitted(gate, "cd")
    for digest in (other.digest, plan.steps[0].digest):
        with pytest.raises(Error, match="digest"):
            maria.approve(plan.id, digest=digest)
    for change in (maria.approve, maria.cancel):
        with pytest.raises(Error, match="it is planned"):
            change(plan.steps[0].id)
    with gate.run(id="r"), gate.plan():
        late = gate.book("e")
    maria.approve(plan.id, digest=plan.digest)
    gate.work()
    assert (hotel.log, gate.outcome(late.id).status) == (["a", "b"], "planned")


def test_a_step_that_is_not_the_one_in_the_approved_plan_does_not_run(desk, hotel, maria):
    gate = desk(ASKS)
    plan = submitted(gate, "ab")
    maria.approve(plan.id)
    swap = """UPDATE {actions} SET request = replace(request, '"note":""', '"note":"suite"') WHERE id = ?"""
    gate.ledger.transact(None, lambda session: session.write(swap, (plan.steps[1].id,)))
    gate.work()
    assert (statuses(gate, plan), hotel.log) == (("failed", ["done", "refused"]), ["a"])


def test_the_plan_route_always_drafts_and_another_gate_can_submit(desk, hotel):
    policy = RUNS | {"tools": {"book": {"route": "plan"}}}
    first, second = desk(policy), desk(policy)
    with first.run(id="r"):
        assert [first.book(room).status for room in "ab"] == ["planned", "planned"]
    assert not any("submit" in tool.__name__ for tool in first.agent_tools())
    with second.run(id="r"):
        assert second.plan().submit().status == "done"
    assert hotel.log == ["a", "b"]


def test_a_gate_without_the_tools_leaves_the_plan_to_one_that_has_them(desk, hotel, make_gate):
    gate, bare = desk(), make_gate(RUNS)
    with gate.run(id="r"), gate.plan():
        gate.book("a")
    with bare.run(id="r"):
        plan = bare.plan().submit()
    assert plan.status == "ready"
    gate.work()
    assert (gate.outcome(plan.id).status, hotel.log) == ("done", ["a"])


def test_each_step_is_checked_again_just_before_it_runs(desk, hotel):
    gate, hotel.prices["b"] = desk(), Decimal(10)
    hotel.trouble["a"] = lambda: hotel.prices.update(b=Decimal(99))
    plan = submitted(gate)
    assert (statuses(gate, plan), hotel.log) == (("failed", ["done", "superseded", "cancelled"]), ["a"])
    assert "99" in plan.message and "Still in effect: step 1" in plan.message


def test_a_step_does_not_run_on_an_approval_that_it_never_had(desk, hotel, clock):
    plan = submitted(desk(RUNS | {"default": "hold"}))
    stricter = desk(ASKS)
    clock.advance(seconds=90)
    stricter.work()
    assert (statuses(stricter, plan), hotel.log) == (("failed", ["refused", "cancelled", "cancelled"]), [])


def test_a_second_step_on_one_target_is_refused_and_a_retry_is_not_a_second_step(desk):
    gate = desk()
    with gate.run(), gate.plan() as plan:
        first, retry, second = gate.book("a"), gate.book("a"), gate.charge("a")
    assert (retry.id, retry.repeat) == (first.id, True)
    assert (second.status, second.code, len(plan.steps)) == ("refused", "conflict", 1)


@pytest.mark.parametrize("loss", ["refused", "cancelled", "expired"])
def test_a_plan_that_lost_a_step_while_it_was_drawn_up_asks(desk, hotel, maria, clock, loss):
    gate = desk()
    with gate.run(), gate.plan() as draft:
        first = gate.book(None if loss == "refused" else "a")
        clock.advance(hours=3)
        gate.book("b")
        clock.advance(hours=2 if loss == "expired" else 0)
        if loss == "cancelled":
            maria.cancel(first.id)
    plan = draft.submit()
    assert (plan.status, len(plan.steps), hotel.log) == ("awaiting_approval", 1, [])


def test_a_step_that_another_run_has_since_done_is_not_done_twice(desk, hotel):
    gate = desk()
    with gate.run(), gate.plan() as draft:
        gate.book("a"), gate.book("b")
    with gate.run():
        gate.book("b")
    assert (draft.submit().code, hotel.log) == ("conflict", ["b"])


def test_an_exception_discards_the_draft(desk, hotel):
    gate = desk()
    with pytest.raises(KeyError), gate.run(id="r"), gate.plan():
        gate.book("a")
        raise KeyError
    assert (submitted(gate, "b").status, hotel.log) == ("done", ["b"])


def test_submitting_again_repeats_the_outcome_but_never_for_steps_that_were_refused(desk, hotel):
    gate = desk()
    with gate.run(id="r"), pytest.raises(Error, match="no steps"):
        gate.plan().submit()
    plan, again = submitted(gate), submitted(desk())
    assert (again.id, again.status, again.repeat, hotel.log) == (plan.id, "done", True, list("abc"))
    with pytest.raises(Error, match="no steps"):
        submitted(gate, [None])
    with pytest.raises(BadInput, match="on_failure"):
        submitted(gate, "d", "retry")


def test_a_script_with_no_run_is_not_given_an_old_plans_outcome(desk, clock):
    gate = desk()
    with gate.plan() as draft:
        gate.book("a")
    assert draft.submit().id == draft.submit().id
    clock.advance(minutes=31)
    with pytest.raises(Error, match="no steps"):
        gate.plan().submit()


@pytest.fixture
def stopped_half_way(desk, hotel, maria):
    gate, hotel.trouble["a"] = desk(), maria.stop
    plan = submitted(gate)
    gate.work()
    assert (statuses(gate, plan), hotel.log) == (("ready", ["done", "planned", "planned"]), ["a"])
    return gate, plan


@pytest.mark.parametrize("due", ["ask", "release"])
def test_a_stopped_plan_goes_on_from_where_it_was(stopped_half_way, hotel, maria, due):
    gate, plan = stopped_half_way
    maria.resume(due=due)
    gate.work()
    if due == "ask":
        assert hotel.log == ["a"]
        maria.approve(plan.id)
        gate.work()
    assert (gate.outcome(plan.id).status, hotel.log) == ("done", list("abc"))


def test_a_plan_cancelled_half_way_says_what_is_in_effect(stopped_half_way, maria):
    gate, plan = stopped_half_way
    maria.resume(due="cancel")
    assert statuses(gate, plan) == ("cancelled", ["done", "cancelled", "cancelled"])
    assert "Still in effect: step 1" in gate.outcome(plan.id).message


def test_it_stops_at_the_first_step_that_is_not_done(desk, hotel):
    gate, hotel.trouble["b"] = desk(), NotDone("full")
    plan = submitted(gate)
    assert (statuses(gate, plan), hotel.log) == (("failed", ["done", "failed", "cancelled"]), ["a"])


def test_unwind_takes_back_the_earlier_steps_newest_first(desk, hotel):
    gate, hotel.trouble["c"] = desk(), NotDone("full")
    plan = submitted(gate, on_failure="unwind")
    assert statuses(gate, plan) == ("failed", ["undone", "undone", "failed"])
    assert hotel.log == ["a", "b", "undo b", "undo a"] and "Nothing is in effect" in plan.message


def test_unwind_says_what_it_could_not_take_back(desk, hotel):
    gate, hotel.trouble = desk(), {"d": NotDone("full"), "undo c": NotDone("too late")}
    with gate.run(), gate.plan() as draft:
        gate.book("a"), gate.charge("b"), gate.book("c"), gate.book("d")
    plan = draft.submit("unwind")
    assert statuses(gate, plan) == ("failed", ["undone", "done", "undo_failed", "failed"])
    assert "Still in effect: steps 2" in plan.message


@pytest.mark.parametrize(("happened", "then"), [(True, ["c"]), (False, ["undo a"])])
def test_an_unknown_step_is_neither_passed_nor_unwound_until_it_is_settled(desk, hotel, maria, happened, then):
    gate, hotel.trouble["b"] = desk(), TimeoutError()
    plan = submitted(gate, on_failure="unwind")
    gate.work()
    assert (statuses(gate, plan), hotel.log) == (("unknown", ["done", "unknown", "planned"]), ["a"])
    maria.resolve(plan.steps[1].id, happened=happened)
    gate.work()
    assert (gate.outcome(plan.id).status, hotel.log) == ("done" if happened else "failed", ["a", *then])


def test_unwind_does_not_go_past_an_undo_that_is_unknown(desk, hotel):
    gate, hotel.trouble = desk(), {"c": NotDone("full"), "undo b": TimeoutError()}
    plan = submitted(gate, on_failure="unwind")
    assert statuses(gate, plan) == ("failed", ["done", "undo_unknown", "failed"])
    assert "Perhaps in effect: step 2" in plan.message


def test_unwind_waits_for_a_stop_to_be_lifted(desk, hotel, maria):
    gate, hotel.trouble["b"] = desk(), TimeoutError()
    plan = submitted(gate, on_failure="unwind")
    maria.stop()
    maria.resolve(plan.steps[1].id, happened=False)
    gate.work()
    assert hotel.log == ["a"]
    maria.resume(due="release")
    gate.work()
    assert (gate.outcome(plan.id).status, hotel.log) == ("failed", ["a", "undo a"])


def test_undoing_an_early_step_stops_the_plan_and_it_still_counts_the_later_ones(desk, hotel, maria):
    gate, hotel.trouble["b"] = desk(), TimeoutError()
    plan = submitted(gate)
    maria.undo(plan.steps[0].id)
    gate.work()
    assert gate.outcome(plan.id).status == "unknown"
    maria.resolve(plan.steps[1].id, happened=True)
    gate.work()
    assert statuses(gate, plan) == ("failed", ["undone", "done", "cancelled"])
    assert "Still in effect: step 2" in gate.outcome(plan.id).message


def test_undoing_the_run_ends_a_plan_that_is_under_way(desk, hotel, maria):
    gate, hotel.trouble["a"] = desk(), TimeoutError()
    plan = submitted(gate)
    maria.undo_run("r")
    maria.resolve(plan.steps[0].id, happened=True)
    gate.work()
    assert (statuses(gate, plan), hotel.log) == (("failed", ["done", "cancelled", "cancelled"]), [])


@pytest.mark.parametrize("commits", range(14))
def test_another_gate_finishes_the_plan_after_a_crash_at_any_commit(desk, hotel, maria, clock, commits):
    doomed, hotel.trouble["c"] = desk(), NotDone("full")
    life = Life(doomed)
    with doomed.run(), doomed.plan() as draft:
        doomed.book("a"), doomed.book("b"), doomed.book("c")
    life.commits_left, life.moment = commits, "after"
    with pytest.raises(Crash):
        draft.submit("unwind")
    gate = desk()
    clock.advance(seconds=31)
    gate.work()
    for card in maria.actions(status="unknown", tool="book"):
        maria.resolve(card.id, happened=False)  # it died after claiming the step
    gate.work()
    *steps, plan = reversed(maria.actions())
    assert plan.status == "failed" and len(hotel.log) == len(set(hotel.log))
    for step in steps:
        room = step.arguments["room"]
        assert (room in hotel.log, f"undo {room}" in hotel.log) == (
            step.status in ("done", "undone", "undo_unknown"),
            step.status == "undone",
        )
    assert "done" not in [step.status for step in steps] or steps[1].status == "undo_unknown"


def test_async_steps_run_on_the_callers_loop(make_gate):
    gate, ran = make_gate(RUNS), []

    @gate.tool("final")
    async def send(text: str):
        ran.append((text, asyncio.get_running_loop()))

    async def main():
        async with gate.run(), gate.plan() as plan:
            await send("a"), await send("b")
            assert ran == []
            return (await plan.submit_async()).status, asyncio.get_running_loop()

    status, loop = asyncio.run(main())
    assert (status, ran) == ("done", [("a", loop), ("b", loop)])


@pytest.mark.parametrize("caller_comes_back", [False, True])
def test_a_plan_with_live_objects_starts_only_where_they_are(desk, hotel, maria, caller_comes_back):
    def submit(gate, connection):
        with gate.run(id="r"), gate.plan() as plan:
            gate.book("a"), gate.notify("b", connection)
            return plan.submit()

    holder, other, connection = desk(ASKS), desk(ASKS), Connection()
    plan = submit(holder, connection)
    maria.approve(plan.id)
    other.work()
    assert (other.outcome(plan.id).status, hotel.log) == ("ready", [])
    if caller_comes_back:
        connection = Connection()
        assert submit(other, connection).id == plan.id
    else:
        holder.work()
    assert (other.outcome(plan.id).status, hotel.log, connection.sent) == ("done", ["a", "b"], ["b"])


def test_the_longest_hold_is_served_once_before_any_step(desk, hotel, clock):
    gate = desk({"tools": {"book": {"route": "hold", "hold": "90s"}, "charge": {"route": "hold", "hold": "10m"}}})
    with gate.run(), gate.plan() as draft:
        gate.book("a"), gate.charge("b")
    plan = draft.submit()
    clock.advance(seconds=599)
    gate.work()
    assert (plan.status, hotel.log) == ("held", [])
    clock.advance(seconds=1)
    gate.work()
    assert hotel.log == ["a", "b"]


def test_a_held_plan_found_overdue_goes_to_an_approver(desk, hotel, clock):
    gate = desk(RUNS | {"default": "hold"})
    plan = submitted(gate)
    clock.advance(minutes=17)
    gate.work()
    assert (gate.outcome(plan.id).code, hotel.log) == ("overdue", [])


def test_a_thousand_steps(desk, hotel, maria):
    gate, rooms = desk(), [f"room {number}" for number in range(1000)]
    maria.approve(submitted(gate, rooms).id)
    gate.work()
    assert hotel.log == rooms

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stayhand import Money, NotDone, PolicyError
from tests.gate.desk import Desk, fate, pages, rules, sqlite_only


def limited(tool="refund", route="run", **limit):
    return rules(tool, route=route, limits=[limit])


def test_twenty_calls_from_threads_on_several_gates_fill_a_limit_exactly(make_gate):
    desks = [Desk(make_gate, limited(worth=100, per="tenant")) for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        fates = list(pool.map(lambda n: fate(desks[n % 4].refund(f"o{n}")), range(20)))
    assert sorted(fates) == ["done"] * 10 + ["limit"] * 10
    assert sum(len(desk.did) for desk in desks) == 10


SPENDER = """
import sys
from stayhand import Effect, Gate, Money
policy = {"default": "run", "currency": "GBP", "limits": [{"worth": 100, "per": "tenant"}]}
with Gate("desk", policy=policy, store=sys.argv[1], worker=False) as gate, gate.run():
    pay = gate.tool("final", name="pay", preview=lambda: Effect(amount=Money(10, "GBP")))(lambda n: print("paid"))
    print("ready", flush=True)
    input()
    for n in range(5):
        pay(f"{sys.argv[2]}-{n}")
"""


def test_twenty_calls_from_several_processes_fill_a_limit_exactly(store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    spenders = [subprocess.Popen([sys.executable, "-c", SPENDER, store, str(n)], **pipes) for n in range(4)]
    assert [spender.stdout.readline() for spender in spenders] == ["ready\n"] * 4
    for spender in spenders:
        print(file=spender.stdin, flush=True)
    assert sum(spender.communicate()[0].count("paid") for spender in spenders) == 10
    assert [spender.returncode for spender in spenders] == [0] * 4


def test_ten_calls_across_a_windows_edge_pass_only_five(make_gate, clock):
    desk = Desk(make_gate, limited(calls=5, per="all", within="1s"))
    clock.advance(milliseconds=900)
    for n in range(10):
        desk.refund(f"o{n}")
        clock.advance(milliseconds=20)
    assert len(desk.did) == 5
    clock.advance(milliseconds=810)
    assert [fate(desk.refund(order)) for order in "ab"] == ["done", "limit"]


@sqlite_only
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("start", [datetime(2027, 3, 14, 9, tzinfo=UTC), datetime(2027, 11, 7, 8, tzinfo=UTC)])
def test_windows_holds_and_expiries_end_at_the_stated_instant_across_daylight_saving(make_gate, clock, zone, start):
    tools = {"refund": {"limits": [{"calls": 1, "per": "all", "within": "4h"}]}, "send": {"hold": "4h"}}
    policy = {"tools": tools | {"act": {"route": "approve"}}}
    desk = Desk(make_gate, policy, clock=lambda: clock.now.astimezone(ZoneInfo(zone)))
    clock.now = start
    desk.refund("first")
    held, asked = desk.send("a@example.com"), desk.tool()()
    assert held.release_at == start + timedelta(hours=4)
    for seconds, expected in [(-1, ["refused", "held", "awaiting_approval"]), (1, ["done", "done", "expired"])]:
        clock.now = held.release_at + timedelta(seconds=seconds)
        desk.gate.work()
        outcomes = [desk.refund("second"), desk.gate.outcome(held.id), desk.gate.outcome(asked.id)]
        assert [outcome.status for outcome in outcomes] == expected


@pytest.mark.parametrize(
    ("per", "shared_with"),
    [
        ("run", set()),
        ("account", {"nothing", "actor", "target", "recipient"}),
        ("actor", {"nothing", "tenant", "account", "target", "recipient"}),
        ("target", {"nothing", "account", "actor", "recipient"}),
        ("recipient", {"nothing", "tenant", "account", "actor", "target"}),
        ("tenant", {"nothing", "account", "actor", "target", "recipient"}),
        ("all", {"nothing", "tenant", "account", "actor", "target", "recipient"}),
        (["account", "recipient"], {"nothing", "actor", "target"}),
    ],
)
def test_a_limit_is_shared_by_exactly_the_calls_that_its_per_names(make_gate, per, shared_with):
    desk = Desk(make_gate, limited("act", calls=1, per=per))
    act = desk.tool()

    def call(note, tenant="acme", account="ann", actor="sam", target="o1", recipient="a@example.com"):
        with desk.gate.run(tenant=tenant, account=account, actor=actor):
            return act(note, targets=[target], recipients=[recipient])

    assert fate(call("first")) == "done"
    others = {name: {name: "other"} for name in ("tenant", "account", "actor", "target", "recipient")}
    changes = {"nothing": {"recipient": "A@Example.com"}, **others}
    assert {name for name, change in changes.items() if fate(call(name, **change)) == "limit"} == shared_with


@sqlite_only
@pytest.mark.parametrize(("measure", "field"), [("entities", "targets"), ("recipients", "recipients")])
def test_entities_and_recipients_are_summed_and_a_refused_call_takes_none(make_gate, measure, field):
    act = Desk(make_gate, limited("act", per="run", **{measure: 4})).tool()
    assert [fate(act(**{field: list(names)})) for names in ("abc", "de", "f", "g")] == ["done", "limit"] * 2


def test_a_limit_across_tools_counts_only_its_kind(make_gate):
    desk = Desk(make_gate, {"limits": [{"calls": 2, "kind": "final", "per": "run"}]})
    draft = desk.tool("undoable")
    outcomes = [desk.refund("o1"), draft(), desk.send("a@example.com"), desk.refund("o2"), draft()]
    assert [fate(outcome) for outcome in outcomes] == ["done", "done", "done", "limit", "done"]


@pytest.mark.parametrize("ending", ["reject", "cancel", "expire"])
def test_a_waiting_action_counts_until_it_provably_never_ran(make_gate, maria, clock, ending):
    desk = Desk(make_gate, limited(route="approve", calls=1, per="all"))
    waiting = desk.refund("a")
    assert fate(desk.refund("b")) == "limit"
    if ending == "expire":
        clock.advance(hours=4, seconds=1)
    else:
        getattr(maria, ending)(waiting.id)
    assert desk.refund("b").status == "awaiting_approval"


def test_what_has_expired_in_another_tenant_gives_its_share_back(make_gate, clock):
    desk = Desk(make_gate, limited(route="approve", calls=1, per="all"))

    def refund(tenant):
        with desk.gate.run(tenant=tenant):
            return desk.refund("a")

    refund("acme")
    assert fate(refund("other")) == "limit"
    clock.advance(hours=4, seconds=1)
    assert refund("other").status == "awaiting_approval"


@pytest.mark.parametrize(("error", "then"), [(NotDone, "failed"), (TimeoutError, "limit")])
def test_a_clean_failure_gives_its_share_back_and_an_unknown_outcome_does_not(make_gate, error, then):
    @make_gate(limited("pay", calls=1, per="all")).tool("final")
    def pay(order):
        raise error

    pay("a")
    assert fate(pay("b")) == then


def test_an_unknown_action_counts_beyond_its_window_until_it_is_resolved(make_gate, maria, clock):
    desk = Desk(make_gate, {"limits": [{"calls": 1, "per": "all", "within": "1h"}]})
    unknown = desk.gate.tool("final", name="pay")(lambda: 1 / 0)()
    clock.advance(hours=2)
    assert fate(desk.refund("a")) == "limit"
    maria.resolve(unknown.id, happened=True)
    assert fate(desk.refund("a")) == "done"


def test_an_action_that_is_still_running_counts_beyond_its_window(make_gate, clock):
    desk = Desk(make_gate, {"limits": [{"calls": 1, "per": "all", "within": "1s"}]})

    @desk.gate.tool("final")
    def slow():
        clock.advance(seconds=2)
        return fate(desk.refund("a"))

    assert (slow().result, fate(desk.refund("a"))) == ("limit", "done")


def test_a_superseded_action_leaves_its_share_to_its_successor(make_gate, maria):
    desk = Desk(make_gate, limited(route="approve", calls=1, per="all"))
    asked = desk.refund("a", 100)
    maria.edit(asked.id, arguments={"amount": 40})
    desk.gate.work()
    successor = maria.show(desk.gate.outcome(asked.id).superseded_by)
    assert (successor.status, fate(desk.refund("b"))) == ("awaiting_approval", "limit")


def test_an_undone_action_keeps_its_share(make_gate, maria):
    desk = Desk(make_gate, limited("act", calls=1, per="all"))
    act = desk.tool("undoable")
    first = act(targets=["a"])
    maria.undo(first.id)
    desk.gate.work()
    assert (desk.gate.outcome(first.id).status, fate(act(targets=["b"]))) == ("undone", "limit")


def test_an_action_counts_in_a_window_from_when_it_ran(make_gate, maria, clock):
    desk = Desk(make_gate, limited(route="approve", calls=1, per="all", within="1h"))
    waiting = desk.refund("a")
    clock.advance(hours=2)
    assert fate(desk.refund("b")) == "limit"
    maria.approve(waiting.id)
    desk.gate.work()
    clock.advance(minutes=59)
    assert fate(desk.refund("b")) == "limit"
    clock.advance(minutes=2)
    assert desk.refund("b").status == "awaiting_approval"


def test_an_approval_lifts_a_limit_that_asks_but_never_one_that_refuses(make_gate, maria):
    limits = [{"calls": 1, "per": "all", "then": "approve"}, {"calls": 2, "per": "all"}]
    desk = Desk(make_gate, rules("refund", limits=limits))
    outcomes = [desk.refund(order) for order in "abc"]
    assert [outcome.status for outcome in outcomes] == ["done", "awaiting_approval", "refused"]
    maria.approve(outcomes[1].id)
    desk.gate.work()
    assert (len(desk.did), desk.refund("c").status) == (2, "refused")


@pytest.mark.parametrize(("then", "code"), [("refuse", "limit"), ("halt", "halted")])
def test_an_approval_does_not_lift_a_limit_that_it_meets_only_when_it_runs(make_gate, maria, then, code):
    asked = Desk(make_gate, rules("refund", route="approve")).refund("a")
    maria.approve(asked.id)
    desk = Desk(make_gate, limited(route="approve", worth=5, per="call", then=then))
    desk.gate.work()
    assert (fate(desk.gate.outcome(asked.id)), desk.did) == (code, [])


def test_an_approval_does_not_lift_a_halt_that_has_latched(make_gate, maria):
    desk = Desk(make_gate, limited(route="approve", worth=100, per="call", then="halt"))
    asked = desk.refund("a")
    assert fate(desk.refund("huge", 500)) == "halted"
    maria.approve(asked.id)
    desk.gate.work()
    assert (desk.did, maria.show(asked.id).record.stalled) == ([], True)


def test_money_adds_up_exactly(make_gate):
    desk = Desk(make_gate, limited(worth="0.3", per="all"))
    amounts = {"a": 0.1, "b": 0.2, "c": "0.000000000000000000000000000001"}
    assert [fate(desk.refund(*given)) for given in amounts.items()] == ["done", "done", "limit"]


@sqlite_only
@pytest.mark.parametrize("amount", [-1, "-0.01", "NaN", float("inf"), "1e100", "ten"])
def test_negative_and_non_finite_amounts_are_refused(make_gate, amount):
    desk = Desk(make_gate)
    assert (fate(desk.refund("o1", amount)), desk.did) == ("invalid_arguments", [])


@sqlite_only
@pytest.mark.parametrize(
    ("currency", "shown", "worth"),
    [("JPY", "25 JPY", "0.125"), ("SEK", "25.00 SEK", "1.75"), ("USD", "25.00 USD", "20"), ("KWD", "25.000 KWD", "65")],
)
def test_the_card_the_limit_and_the_tool_agree_in_any_currency(make_gate, maria, currency, shown, worth):
    rates = {"JPY": 0.005, "SEK": 0.07, "USD": 0.8, "KWD": 2.6}
    desk = Desk(make_gate, {"rates": rates, **limited(worth=worth, per="all")})
    card = maria.show(desk.refund("o1", 25, currency).id)
    assert shown in str(card)
    assert (Decimal(card.to_dict()["worth"]), desk.did) == (Decimal(worth), [("refund", "o1", 25)])
    assert fate(desk.refund("o2", "0.001", currency)) == "limit"


@sqlite_only
@pytest.mark.parametrize("effect", [{}, {"amount": Money(1, "CHF")}])
def test_no_amount_or_an_unknown_currency_cannot_slip_under_a_cap(make_gate, effect):
    desk = Desk(make_gate, limited("act", worth=100, per="call"))
    assert (fate(desk.tool()(**effect)), desk.did) == ("policy_error", [])


@sqlite_only
def test_a_cap_on_worth_needs_a_currency(make_gate):
    with pytest.raises(PolicyError, match="currency"):
        make_gate(limited(worth=100, per="call"))


def test_a_runaway_loop_is_halted_at_its_cap_and_someone_is_paged_once(make_gate, maria, clock):
    desk = Desk(make_gate, limited(calls=10, per="tenant", within="1h", then="halt"))
    with desk.gate.run(tenant="acme"):
        assert [fate(desk.refund(f"o{n}")) for n in range(30)] == ["done"] * 10 + ["halted"] * 20
        assert fate(desk.send("a@example.com")) == "done"
    with desk.gate.run(tenant="other"):
        assert fate(desk.refund("a")) == "done"
    assert len(pages(desk.gate)) == 1
    clock.advance(days=1)
    with desk.gate.run(tenant="acme"):
        assert fate(desk.refund("a")) == "halted"
        maria.resume(tool="refund", tenant="acme")
        assert fate(desk.refund("a")) == "done"


def test_a_halt_per_run_leaves_other_runs_alone(make_gate):
    desk = Desk(make_gate, limited(calls=1, per="run", then="halt"))
    for run in ("t1", "t2"):
        with desk.gate.run(id=run):
            assert [fate(desk.refund(run + order)) for order in "ab"] == ["done", "halted"]


def test_a_halting_limit_filled_only_by_waiting_actions_refuses_without_latching(make_gate, maria):
    desk = Desk(make_gate, limited(route="hold", calls=1, per="run", then="halt"))
    held = desk.refund("a")
    assert (fate(desk.refund("b")), maria.switches(), pages(desk.gate)) == ("limit", [], [])
    maria.cancel(held.id)
    assert desk.refund("b").status == "held"


def test_a_repeat_takes_no_share_and_trips_no_halt(make_gate, maria):
    desk = Desk(make_gate, limited(calls=1, per="run", then="halt"))
    assert ([fate(desk.refund("a")) for _ in range(3)], maria.switches()) == (["done"] * 3, [])


def test_changing_a_ceiling_keeps_the_count(make_gate):
    Desk(make_gate, limited(calls=1, per="tenant")).refund("a")
    raised = Desk(make_gate, limited(calls=2, per="tenant"))
    assert [fate(raised.refund(order)) for order in "bc"] == ["done", "limit"]


def test_a_halt_holds_back_what_was_already_waiting(make_gate, maria, clock):
    tiers = [{"when": "args.order == 'held'", "route": "hold"}, {"route": "run"}]
    limits = [{"worth": 100, "per": "call", "then": "halt"}]
    desk = Desk(make_gate, rules("refund", tiers=tiers, limits=limits))
    held = desk.refund("held")
    assert fate(desk.refund("huge", 500)) == "halted"
    clock.advance(minutes=2)
    desk.gate.work()
    assert (desk.did, maria.show(held.id).record.stalled) == ([], True)
    maria.resume(due="release")
    desk.gate.work()
    assert desk.did == [("refund", "held", 10)]


def test_a_process_on_an_older_policy_feeds_the_newest_ones_limits(make_gate):
    old, new = Desk(make_gate), Desk(make_gate, rules("refund", limits=[{"calls": 3, "per": "tenant"}]))
    assert [fate(old.refund("a")), fate(new.refund("b")), fate(old.refund("c"))] == ["done"] * 3
    assert fate(new.refund("d")) == "limit"

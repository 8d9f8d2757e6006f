from datetime import timedelta

import pytest

from stayhand import Blocked, Effect, Error, Grant, Money
from tests.gate.desk import Desk, fate, rules, sqlite_only

pytestmark = sqlite_only

SURFACES = {
    "surfaces": {
        "chat": {"reach": "account", "recipients": "known", "tools": ["act", "se*"]},
        "back_office": {"reach": "tenant"},
        "console": {"reach": "tenant", "needs_grant": True},
    }
}
ASK_FOR_STRANGERS = rules(
    "send",
    effect={"links": ["hosts(args.body)"]},
    tiers=[{"when": "size(effect.strangers) > 0", "route": "approve"}, {"route": "run"}],
)


@pytest.mark.parametrize(
    ("run", "owner", "expected"),
    [
        ({}, {"tenant": "acme", "account": "bob"}, "done"),
        ({}, {"tenant": "other"}, "out_of_scope"),
        ({"account": "ann"}, {"account": "ann"}, "done"),
        ({"account": "ann"}, {"account": "bob"}, "out_of_scope"),
        ({"account": "ann"}, {"tenant": "other", "account": "ann"}, "out_of_scope"),
        ({"account": 7}, {"account": "7"}, "done"),
        ({"account": "ann", "surface": "chat"}, {"account": "ann"}, "done"),
        ({"account": "ann", "surface": "chat"}, {"targets": ["o1"]}, "out_of_scope"),
        ({"surface": "chat"}, {"account": "ann"}, "out_of_scope"),
        ({"account": "ann", "surface": "back_office"}, {"account": "bob"}, "done"),
        ({"surface": "back_office"}, {"tenant": "other", "account": "bob"}, "out_of_scope"),
        ({"surface": "back_office"}, {"targets": ["o1"]}, "out_of_scope"),
        ({"surface": "console"}, {"account": "bob"}, "out_of_scope"),
        ({"surface": "console", "account": "bob"}, {"account": "bob"}, "done"),
        ({"surface": "console", "grant": Grant("T-1")}, {"account": "bob"}, "done"),
        ({"surface": "console", "grant": Grant("T-1")}, {"tenant": "other"}, "out_of_scope"),
        ({"surface": "consol"}, {"account": "bob"}, "policy_error"),
    ],
)
def test_the_effects_owner_is_compared_with_the_run(make_gate, run, owner, expected):
    desk = Desk(make_gate, SURFACES)
    with desk.gate.run(tenant="acme", **run):
        assert fate(desk.tool()(**owner)) == expected
    assert len(desk.did) == (expected == "done")


def test_a_grant_ends_when_it_says(make_gate, clock):
    desk = Desk(make_gate, SURFACES)
    act = desk.tool()
    with desk.gate.run(surface="console", grant=Grant("T-1", until=clock.now + timedelta(hours=1))):
        assert fate(act(account="ann")) == "done"
        clock.advance(hours=1)
        assert fate(act(account="bob")) == "out_of_scope"


@pytest.mark.parametrize("ticket", ["", None])
def test_a_grant_needs_a_ticket(make_gate, ticket):
    with pytest.raises(Error, match="ticket"):
        make_gate(SURFACES).run(surface="console", grant=Grant(ticket))


def test_a_read_that_names_no_owner_runs_under_a_surface_with_reach(make_gate):
    desk = Desk(make_gate, SURFACES)
    with desk.gate.run(account="ann", surface="chat"):
        assert desk.tool("read")(targets=["price_list"]) == "acted"


def test_a_read_whose_owner_the_policy_maps_is_scoped_too(make_gate):
    desk = Desk(make_gate, rules("look", effect={"account": "args.order"}))
    with desk.gate.run(account="ann"):
        assert [fate(desk.gate.call("look", {"order": whose})) for whose in ("ann", "bob")] == ["done", "out_of_scope"]


def test_a_read_with_a_preview_is_scoped_too(make_gate):
    gate = make_gate()
    look = gate.tool("read", name="look", preview=lambda who: Effect(account=who))(lambda who: who)
    with gate.run(account="ann"):
        assert look("ann") == "ann"
        with pytest.raises(Blocked) as blocked:
            look("bob")
    assert blocked.value.outcome.code == "out_of_scope"


def test_a_surface_fixes_which_tools_exist_and_a_run_can_only_narrow_them(make_gate):
    desk = Desk(make_gate, SURFACES)
    act = desk.tool()
    with desk.gate.run(account="ann", surface="chat"):
        assert desk.gate.tools() == [desk.send, act]
        assert [fate(desk.gate.call(name, {"order": "o1"})) for name in ("refund", "look")] == ["out_of_scope"] * 2
    with desk.gate.run(account="ann", surface="chat", tools=[act, "refund"]):
        assert desk.gate.tools() == [act]
    with desk.gate.run(tools=[]):
        assert (desk.gate.tools(), fate(act())) == ([], "out_of_scope")


@pytest.mark.parametrize("kind", ["final", "read"])
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_refusal_reveals_nothing_of_the_other_partys_record(make_gate, dry_run, kind):
    gate = make_gate()
    theirs = Effect(account="bob", summary="Close Bob's plan", targets=["bob_plan"], recipients=["bob@example.com"])
    gate.tool(kind, name="close", preview=lambda: theirs)(lambda: None)
    with gate.run(account="ann"):
        outcome = gate.call("close", {}, dry_run=dry_run)
        later = outcome if dry_run else gate.call("action_status", {"action_id": outcome.id})
    assert outcome.code == "out_of_scope"
    assert "bob" not in f"{outcome} {outcome.effect} {outcome.strangers} {later}".lower()


def test_a_failed_preview_does_not_show_the_model_what_it_was_reading(make_gate):
    gate = make_gate()
    close = gate.tool("final", name="close", preview=lambda: int("bob's balance"))(lambda: None)
    with gate.run(account="ann"):
        assert "balance" not in str(close())


def test_another_account_never_gets_an_earlier_outcome_by_repeating_the_call(make_gate):
    desk = Desk(make_gate)
    act = desk.tool()
    with desk.gate.run(account="bob"):
        theirs = act(account="bob")
    with desk.gate.run(account="ann"):
        outcomes = [act(account="bob"), desk.gate.call("action_status", {"action_id": theirs.id})]
    assert [(outcome.code, outcome.result) for outcome in outcomes] == [("out_of_scope", None)] * 2


@pytest.mark.parametrize(
    "to", ["eve@example.org", ["ann@example.com", "eve@example.org"], "ann@example.com, Eve <eve@example.org>"]
)
def test_a_recipient_out_of_scope_is_refused_by_naming_who_is_in_scope(make_gate, to):
    desk = Desk(make_gate, SURFACES)
    with desk.gate.run(account="ann", surface="chat", known=["ann@example.com"]):
        outcome = desk.send(to)
        assert fate(desk.send("ANN@example.com")) == "done"
    assert outcome.code == "recipient_not_in_scope"
    assert "ann@example.com" in outcome.message


@pytest.mark.parametrize(
    ("to", "body", "strangers"),
    [
        ("Ann@Example.org", "see report.pdf", []),
        ("anyone@example.com", "", []),
        ("joann@example.org", "", ["joann@example.org"]),
        ("ann@example.org.uk", "", ["ann@example.org.uk"]),
        ("x@example.com.example.net", "", ["x@example.com.example.net"]),
        ("ann@example.org", "see https://docs.example.com/a", []),
        ("ann@example.org", "see example.net/a or HTTP://Files.Example.org", ["example.net", "files.example.org"]),
        ("ann@example.org", "https://docs.example.com@example.net/", ["example.net"]),
    ],
)
def test_strangers_are_found_by_whole_address_or_host_ignoring_case(make_gate, to, body, strangers):
    desk = Desk(make_gate, {"known": ["*@example.com", "docs.example.com"], **ASK_FOR_STRANGERS})
    with desk.gate.run(known=["ann@example.org"]):
        outcome = desk.send(to, body)
    assert (sorted(outcome.strangers), outcome.status) == (strangers, "awaiting_approval" if strangers else "done")


@pytest.mark.parametrize(
    ("trusted", "to", "known"),
    [(True, "jo.ann@example.org", True), (True, "ann@example.org", False), (False, "jo.ann@example.org", False)],
)
def test_only_a_trusted_request_makes_its_addresses_known(make_gate, trusted, to, known):
    desk = Desk(make_gate, {"trust_request": trusted, **ASK_FOR_STRANGERS})
    with desk.gate.run(request="Write to Jo.Ann@example.org."):
        assert (desk.send(to).status == "done") == known


def test_an_approved_stranger_is_known_for_the_rest_of_that_run_only(make_gate, maria):
    desk = Desk(make_gate, ASK_FOR_STRANGERS)
    with desk.gate.run():
        first = desk.send("eve@example.org", "one")
        assert desk.send("eve@example.org", "two").status == "awaiting_approval"
        maria.approve(first.id)
        desk.gate.work()
        assert desk.send("eve@example.org", "three").status == "done"
    with desk.gate.run():
        assert desk.send("eve@example.org", "four").status == "awaiting_approval"


def test_nothing_in_a_tool_result_makes_anyone_known(make_gate):
    desk = Desk(make_gate, ASK_FOR_STRANGERS)
    with desk.gate.run():
        assert desk.send(desk.look("eve@example.org")["order"]).strangers == ["eve@example.org"]


def test_a_stranger_approved_outside_any_run_is_known_for_thirty_minutes_only(make_gate, maria, clock):
    desk = Desk(make_gate, ASK_FOR_STRANGERS)
    maria.approve(desk.send("eve@example.org", "one").id)
    desk.gate.work()
    clock.advance(minutes=29)
    assert desk.send("eve@example.org", "two").status == "done"
    clock.advance(minutes=2)
    assert desk.send("eve@example.org", "three").status == "awaiting_approval"


@pytest.mark.parametrize("ending", ["withdrawn", "expired"])
def test_half_a_quorum_makes_nobody_known(make_gate, maria, clock, ending):
    tiers = [{"when": "size(effect.strangers) > 0", "route": "approve", "quorum": 2}, {"route": "run"}]
    desk = Desk(make_gate, rules("send", tiers=tiers))
    with desk.gate.run():
        first = desk.send("eve@example.org", "one")
        maria.approve(first.id)
        if ending == "withdrawn":
            desk.gate.call(**first.cancel)
        clock.advance(hours=5)
        desk.gate.work()
        assert (desk.send("eve@example.org", "two").status, desk.did) == ("awaiting_approval", [])


def test_a_bare_name_cannot_hide_behind_a_known_address(make_gate):
    desk = Desk(make_gate, ASK_FOR_STRANGERS)
    with desk.gate.run(known=["ann@example.org"]):
        assert desk.send("everyone, ann@example.org").strangers == ["everyone"]
        assert desk.send("Lee, Ann <ann@example.org>").status == "done"
        assert desk.send("ann@example.org, ", "again").status == "done"


def test_a_rule_that_fails_reveals_nothing_of_the_other_partys_record(make_gate):
    desk = Desk(make_gate, {"known_from": ["facts.on_file"]})
    act = desk.tool()
    with desk.gate.run(account="ann"):
        theirs = act(account="bob", summary="Mail Bob Stone", recipients=["bob@example.org"])
        assert (theirs.code, "bob" in str(theirs).lower()) == ("out_of_scope", False)
        assert act(account="ann", recipients=["bob@example.org"]).code == "policy_error"


def test_a_bad_amount_reveals_nothing_of_the_other_partys_record(make_gate):
    gate = make_gate()
    close = gate.tool("final", name="close", preview=lambda: Effect(account="bob", amount=Money("-731.5", "GBP")))
    with gate.run(account="ann"):
        outcome = close(lambda: None)()
    assert (outcome.code, "731.5" in str(outcome), "731.5" in outcome.why[0]) == ("invalid_arguments", False, True)


def test_scope_is_judged_before_a_tier_that_cannot_be_evaluated(make_gate):
    desk = Desk(make_gate, rules("act", tiers=[{"when": "facts.absent", "route": "refuse"}, {"route": "run"}]))
    with desk.gate.run(account="ann"):
        theirs = desk.tool()(account="bob", summary="Close Bob's plan")
    assert (theirs.code, "bob" in str(theirs).lower()) == ("out_of_scope", False)

import pytest

from stayhand import Error
from stayhand.model.errors import NotFound
from stayhand.oversight.delegate import Delegate, Member, NotAllowed
from stayhand.oversight.people import Roster, find_member
from stayhand.settings import load_settings


@pytest.fixture
def acting(maria):
    return lambda role, tenants=None: Delegate(Member("ada", role, tenants), store=maria.ledger, via="console")


@pytest.fixture
def ask(make_gate):
    """Each tenant has its own gate, since only then can their runs share an id."""

    def refund(order: str): ...

    gates = {tenant: make_gate({"policy": "desk@1"}, name=f"{tenant}-desk") for tenant in ("acme", "globex")}
    tools = {tenant: gate.tool("final")(refund) for tenant, gate in gates.items()}

    def ask(tenant, order="ord_1"):
        with gates[tenant].run(id="ticket-1", tenant=tenant):
            return tools[tenant](order)

    return ask


def test_another_tenants_action_looks_like_none(acting, ask):
    ours, theirs, ada = ask("acme"), ask("globex"), acting("admin", ["acme"])
    assert [card.id for card in ada.actions()] == [card.id for card in ada.actions(text="ord_1")] == [ours.id]
    assert ada.actions(tenant="globex") == []
    for attempt in (ada.show, ada.peek, ada.approve, ada.reject, ada.cancel, ada.undo):
        with pytest.raises(NotFound) as hidden:
            attempt(theirs.id)
        with pytest.raises(NotFound) as absent:
            attempt("act_none")
        assert str(hidden.value).replace(theirs.id, "act_none") == str(absent.value)


def test_a_run_id_that_tenants_share(acting, ask):
    ours, _ = ask("acme"), ask("globex")
    with pytest.raises(Error, match="name the tenant"):
        acting("approver", ["acme", "globex"]).undo_run("ticket-1")
    assert [card.id for card in acting("approver", ["acme"]).undo_run("ticket-1").cancelled] == [ours.id]


def test_stops_stay_within_ones_tenants(acting, ask, maria):
    ada = acting("admin", ["acme", "initech"])
    ada.stop()
    assert (ask("acme").code, ask("globex").status) == ("stopped", "awaiting_approval")
    assert "globex" not in str(ada.doubts(None, None, "initech"))
    maria.stop(tenant="globex")
    maria.stop()
    assert {switch.tenant for switch in ada.switches()} == {"acme", "initech", None}
    for attempt in (ada.resume, lambda: ada.resume(tenant="globex"), acting("admin", []).stop):
        with pytest.raises(NotAllowed):
            attempt()
    assert {switch.tenant for switch in ada.resume(tenant="acme").remaining} == {"initech", None}


def test_a_timeline_tells_nothing_of_users_or_other_tenants(acting, ask, maria):
    ask("acme")
    Roster(maria.ledger, None, by="root", via="cli").add(Member("gus", "admin", ["globex"]))
    maria.stop("trouble at globex", tenant="globex")
    ask("acme", "ord_2")
    told = acting("viewer", ["acme"]).timeline("ticket-1")
    assert len(told["actions"]) == 2 and told["policies"] == {} and "globex" not in str(told["timeline"])


def test_people_are_found_by_name_address_or_slack_id(maria):
    people = {"Kim": {"email": "kim@example.com", "slack": "U1"}, "a": {"slack": "U2"}, "b": {"slack": "U2"}}
    settings = load_settings({"people": people})
    for by in ({"name": "kim"}, {"email": "KIM@example.com"}, {"slack": "U1"}):
        assert find_member(maria.ledger, settings, **by) == Member("Kim", "viewer")
    for by in ({}, {"name": "x"}, {"email": ""}, {"email": "\u212aim@example.com"}, {"slack": "U2"}):
        assert find_member(maria.ledger, settings, **by) is None


@pytest.mark.parametrize(
    ("listed", "role", "tenants"),
    [
        ({}, "approver", ["a", "b"]),
        ({"role": "viewer"}, "viewer", ["a", "b"]),
        ({"role": "admin", "tenants": ["b", "c"]}, "approver", ["b"]),
    ],
)
def test_where_settings_and_ledger_both_speak_the_narrower_holds(maria, listed, role, tenants):
    settings = load_settings({"people": {"kim": {"slack": "U1", **listed}}})
    roster = Roster(maria.ledger, settings, by="root", via="cli")
    roster.add(Member("kim", "approver", ["a", "b"]))
    assert find_member(maria.ledger, settings, slack="U1") == Member("kim", role, tenants)
    roster.remove("kim")
    assert find_member(maria.ledger, settings, slack="U1") is None

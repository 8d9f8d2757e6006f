import pytest

from stayhand.oversight.delegate import Member
from stayhand.oversight.people import Roster
from tests.cli.desk import Desk
from tests.console.conftest import visitor, with_token

V1 = "/api/v1"


@pytest.fixture
def desk(store, clock):
    desk = Desk(store, clock=clock)
    yield desk
    desk.gate.close()


@pytest.fixture
def api(app):
    return with_token(app, Member("ada", "admin"))


def test_an_approval_is_bound_to_the_digest_and_recorded_as_from_the_api(api, desk):
    path = f"{V1}/actions/{desk.refund().id}"
    shown = api.post(f"{path}/open").json()
    assert api.post(f"{path}/approve", json={}).status_code == 400
    assert api.post(f"{path}/approve", json={"digest": "0" * 64}).status_code == 409
    (approval,) = api.post(f"{path}/approve", json={"digest": shown["digest"]}).json()["action"]["approvals"]
    assert (approval["by"], approval["via"]) == ("ada", "api") and approval["opened_at"]
    desk.gate.work()
    assert api.get(path).json()["status"] == "done" and len(desk.did) == 1
    late = api.post(f"{path}/reject")
    assert late.status_code == 409 and "done" in late.json()["error"]


def test_reject_edit_cancel_undo_and_resolve(api, desk):
    asked = [
        (desk.refund("ord_1", run="a"), "reject", {"reason": "no"}, "rejected"),
        (desk.refund("ord_2", run="b"), "edit", {"arguments": {"amount": "5"}}, "superseded"),
        (desk.call("send_email", to="a@example.com", body="hi"), "cancel", None, "cancelled"),
        (desk.call("archive", doc="d1"), "undo", None, "undone"),
        (desk.call("charge", card="c1"), "resolve", {"happened": False}, "failed"),
    ]
    for outcome, verb, body, _ in asked:
        assert api.post(f"{V1}/actions/{outcome.id}/{verb}", json=body).status_code == 200
    desk.gate.work()
    assert [desk.status(outcome) for outcome, *_ in asked] == [status for *_, status in asked]


def test_listing_pages_and_a_run_with_a_slash_in_its_id(api, desk):
    ids = [desk.call("archive", doc=f"d{n}", run="team/1").id for n in range(3)]
    first = api.get(f"{V1}/actions", params={"status": ["done", "held"], "limit": 2}).json()
    last = api.get(f"{V1}/actions", params={"limit": 2, "before": first["before"]}).json()
    assert [a["id"] for a in first["actions"] + last["actions"]] == ids[::-1] and last["before"] is None
    assert len(api.get(f"{V1}/runs/timeline", params={"run": "team/1"}).json()["actions"]) == 3
    assert [a["id"] for a in api.post(f"{V1}/runs/undo", json={"run": "team/1"}).json()["undoing"]] == ids[::-1]


def test_stop_and_resume(api, desk):
    desk.call("archive", doc="d0")
    assert "acme" in api.post(f"{V1}/stop", json={"tenant": "acne"}).json()["warnings"][0]
    assert api.post(f"{V1}/stop").json() == {"running": [], "warnings": []}
    assert desk.call("archive", doc="d1").code == "stopped"
    assert {switch["tenant"] for switch in api.get(f"{V1}/switches").json()["switches"]} == {"acne", None}
    assert len(api.post(f"{V1}/resume", json={}).json()["remaining"]) == 1
    assert desk.call("archive", doc="d2").status == "done"


def test_bad_input_is_named_and_changes_nothing(api, desk, maria):
    waiting, unknown = desk.refund(), desk.call("charge", card="c1")
    for path, body in [
        ("stop", '{"tennant": "acme"}'),
        ("stop", '{"tenant": ""}'),
        ("stop", '{"tenant": "\\ud800"}'),
        ("stop", '{"\\ud800": 1}'),
        ("stop", "{"),
        ("stop", "[" * 100_000),
        ("resume", '{"due": "later"}'),
        ("runs/undo", '{"run": "\\u0000"}'),
        ("runs/undo", '{"run": "ticket-1", "tenant": "\\u0000"}'),
        (f"actions/{unknown.id}/resolve", '{"happened": "no"}'),
        (f"actions/{waiting.id}/approve", f'{{"digest": "{waiting.digest}", "top_up": -1}}'),
        (f"actions/{waiting.id}/edit", '{"arguments": {"nope": 1}}'),
    ]:
        response = api.post(f"{V1}/{path}", content=body, headers={"Content-Type": "application/json"})
        assert response.status_code == 400 and response.json()["error"], body[:50]
    for query in ("status=nope", "limit=0", "tennant=acme"):
        assert api.get(f"{V1}/actions?{query}").status_code == 400
    assert api.get(f"{V1}/runs/timeline?run=ticket-1&tenant=%00").status_code == 400
    assert api.get(f"{V1}/actions/%00").status_code == 404
    assert (desk.status(waiting), desk.status(unknown), maria.switches()) == ("awaiting_approval", "unknown", [])


def test_a_token_ends_when_it_expires_or_is_revoked(app, clock):
    roster = Roster(app.state.ledger, None, by="root", via="cli")
    roster.add(Member("robot", "viewer", ["acme"]))
    brief, lasting = (
        visitor(app, headers={"Authorization": f"Bearer {roster.issue_token('robot', length)}"})
        for length in (1, 10**9)
    )
    assert brief.get(f"{V1}/me").json() == {"name": "robot", "role": "viewer", "tenants": ["acme"]}
    clock.advance(seconds=1)
    assert [client.get(f"{V1}/me").status_code for client in (brief, lasting)] == [401, 200]
    roster.revoke_tokens("robot")
    assert lasting.get(f"{V1}/me").headers["www-authenticate"] == "Bearer"


def test_openapi_describes_the_api_alone_with_its_token(app):
    paths = visitor(app).get("/api/openapi.json").json()["paths"]
    assert f"{V1}/stop" in paths and all(path.startswith(V1) for path in paths)
    assert all(operation["security"] for path in paths.values() for operation in path.values())
    assert visitor(app).get("/docs").status_code == 404

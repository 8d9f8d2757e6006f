"""Every route, as the app itself lists them, tried by people who have no right to it."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from stayhand import Effect, Money
from stayhand.console import create_app, signin
from stayhand.ledger import migrations, tokens
from stayhand.model.instants import DAY
from stayhand.oversight.delegate import Member
from tests.console.conftest import signed_in, visitor, with_token
from tests.postgres_server import free_port

MARK = "zq7marker"
HOSTILE = f"{MARK}\"'></textarea></title><zq7 on=1> <!channel>\r\nX-Injected: 1"
SETTINGS = {
    "oidc": {"issuer": f"http://127.0.0.1:{free_port()}", "client_id": "console", "client_secret": MARK},
    "slack": {"bot_token": MARK, "team_id": "T1", "signing_secret": MARK, "api_url": f"http://127.0.0.1:{free_port()}"},
}
ROUTES = sorted(
    (method, route.path)
    for route in iter_route_contexts(create_app(":memory:", SETTINGS).routes)
    for method in route.methods or ["GET"]
)
# Open to strangers, who must still learn and change nothing. Any other route must ask for a sign-in.
PUBLIC = re.compile(r"/signin.*|/(confirm|undo)/\{token\}|/slack/events|/static|/api/openapi.json")
ABOUT_ONESELF = {"/signout", "/api/v1/me"}
ONLY_LOOKS = {"/api/v1/actions/{action_id}/open"}
ADMINS_ONLY = {"/resume", "/api/v1/resume"}
TABLES = re.findall(r"CREATE TABLE (\{\w+\})", "".join(migrations.MIGRATIONS))
POLICY = {
    "policy": f"{MARK}@1",
    "currency": "GBP",
    "tools": {
        "refund": {"route": "approve"},
        "mail": {"route": "hold"},
        "charge": {"route": "run"},
        "close": {"route": "confirm"},
    },
}


@pytest.fixture
def store(sqlite_store):
    return sqlite_store


@pytest.fixture
def acme(make_gate, maria):
    """One action in each state that a person can act on, and a stop. The marker is in all that is private."""
    gate = make_gate(POLICY)

    def describe(note):
        owner = {"tenant": "acme", "account": f"cus-{MARK}"}
        return Effect(summary=f"{MARK} {note}", targets=[note], amount=Money(len(note), "GBP"), phrase=MARK, **owner)

    def tool(name, kind="final", **options):
        def body(note: str):
            if name == "charge":
                raise ConnectionError(note)
            return note

        return gate.tool(kind, name=name, preview=describe, **options)(body)

    tools = [*map(tool, ["refund", "mail", "charge", "close"]), tool("archive", "undoable", undo=lambda action: None)]
    with gate.run(id="ticket-1", tenant="acme", request=HOSTILE):
        outcomes = [call(HOSTILE + "!" * n) for n, call in enumerate(tools)]
    assert [o.status for o in outcomes] == ["awaiting_approval", "held", "unknown", "awaiting_confirmation", "done"]
    maria.stop(HOSTILE, tenant="acme", gate="desk", tool="other")
    return outcomes


def contents(ledger):
    rows = ledger.read(lambda session: {table: session.query(f"SELECT * FROM {table}") for table in TABLES})
    # The gate seals history and reports that it is alive in the background. Failed sign-ins are counted.
    rows["{history}"] = [row[:8] for row in rows["{history}"]]
    return {
        table: sorted(map(repr, found)) for table, found in rows.items() if table not in ("{throttles}", "{workers}")
    }


def send(client, app, method, path, outcome, **changes):
    """A well-formed request about Acme's action, run or tenant."""
    url = path.format(action_id=outcome.id, token="guessed") + ("/console.css" if path == "/static" else "")
    values = {"id": "ticket-1", "run": "ticket-1", "gate": "desk", "tenant": "acme", "digest": outcome.digest}
    values |= {"name": "root", "password": "a guessed password", "answer": "confirm"}
    if path.endswith("/resume"):
        del values["run"]
    if not path.startswith("/api/v1"):
        if method != "POST":
            return client.request(method, url, params=values | changes)
        values |= {"csrf": getattr(client, "csrf", ""), "happened": "yes", "argument:note": "edited"}
        return client.post(url, data=values | changes)
    values |= {"happened": True, "arguments": {"note": "edited"}}
    operation, schemas = app.openapi()["paths"][path][method.lower()], app.openapi()["components"]["schemas"]
    query = [parameter["name"] for parameter in operation.get("parameters", [])]
    models = re.findall(r"schemas/(\w+)", str(operation.get("requestBody")))
    fields = [field for model in models for field in schemas[model]["properties"]]
    params, body = ({name: values[name] for name in names if name in values} for names in (query, fields))
    return client.request(method, url, params=params, json=body if models else None)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_no_route_tells_or_changes_anything_for_those_with_no_right_to_it(make_app, acme, clock, method, path):
    app = make_app(SETTINGS, lone_user="root")
    ledger, is_api = app.state.ledger, path.startswith("/api/v1")
    right_door, other_door = (with_token, signed_in) if is_api else (signed_in, with_token)
    # Real links exist, so that a guess has something to miss.
    signin.one_time_link(app)
    for purpose, outcome in (("confirm", acme[3]), ("undo", acme[4])):
        ledger.transact(None, lambda s, p=purpose, o=outcome: tokens.issue(s, p, o.id, s.now + DAY))

    def try_all(client, *, may_look=False, **changes):
        before = contents(ledger)
        responses = [send(client, app, method, path, outcome, **changes) for outcome in acme]
        assert contents(ledger) == before
        for asked, response in zip(acme, responses, strict=True):
            told = response.text + str(response.headers)
            private = [MARK, *(o.id for o in acme if o is not asked), *(o.digest[:12] for o in acme if o is not asked)]
            assert may_look or not [secret for secret in private if secret in told]
            assert response.status_code != 500
            assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        return {response.status_code for response in responses}

    forged = visitor(app, cookies={"stayhand_session": "forged"}, headers={"Authorization": "Bearer forged"})
    for stranger in (visitor(app), forged, other_door(app, Member("wrong-door", "admin"))):
        if not (PUBLIC.fullmatch(path) and hasattr(stranger, "csrf")):
            statuses = try_all(stranger)
            assert PUBLIC.fullmatch(path) or statuses == {401 if is_api else 303}
    if PUBLIC.fullmatch(path):
        return

    admin = right_door(app, Member("ada", "admin", ["acme"]))
    if method == "POST" and not is_api:
        assert try_all(admin, csrf="") == try_all(admin, csrf=signed_in(app, Member("eve")).csrf) == {403}
    if path in ABOUT_ONESELF:
        return

    changes_things = method == "POST" and path not in ONLY_LOOKS
    outsider = try_all(right_door(app, Member("gus", "admin", ["globex"])))
    if "{action_id}" in path:
        assert outsider == {404}
    elif changes_things:
        assert outsider <= {403, 404}
    viewer = try_all(right_door(app, Member("vic", "viewer")), may_look=True)
    assert viewer == {403 if changes_things else 200}
    if path in ADMINS_ONLY:
        assert try_all(right_door(app, Member("abe", "approver")), may_look=True) == {403}

    # The same requests work for Acme's admin, so it was the guards that refused them.
    before = contents(ledger)
    responses = [send(admin, app, method, path, outcome) for outcome in acme]
    assert contents(ledger) != before if changes_things else any(MARK in response.text for response in responses)


def test_markup_and_header_breaks_stay_text_on_every_route(make_app, acme):
    app, ada = make_app(SETTINGS), Member("<zq7>ada", "admin")
    browser, program = signed_in(app, ada), with_token(app, ada)
    typed = dict.fromkeys(["q", "next", "reason", "top_up", "name", "argument:note"], HOSTILE)
    escaped = set()
    for method, path in ROUTES:
        for outcome in acme if path != "/signout" else []:
            client = program if path.startswith("/api/") else browser
            for response in (send(client, app, method, path, outcome, **changes) for changes in ({}, typed)):
                assert "x-injected" not in response.headers and response.status_code != 500
                if "html" in response.headers.get("content-type", ""):
                    assert "<zq7" not in response.text
                    escaped |= {path} if "&lt;zq7 on" in response.text else set()
    assert {"/", "/history", "/run", "/stops", "/actions/{action_id}"} <= escaped


def test_the_walk_reaches_every_part_of_the_app():
    parts = {"/", "/actions/{action_id}/approve", "/api/v1/stop", "/confirm/{token}", "/signin/oidc", "/slack/events"}
    assert parts <= {path for _, path in ROUTES}

import logging

import pytest
from fastapi import FastAPI

from stayhand.console import create_app
from stayhand.console.guards import MOST_BODY_BYTES
from stayhand.oversight.delegate import Member
from tests.console.conftest import signed_in, visitor, with_token

ADMIN = Member("ada", "admin")


@pytest.fixture
def store(sqlite_store):
    return sqlite_store


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:8400", "127.0.0.1", "[::1]:8400", "Desk.example", "inner.example:81")],
        *[(host, 400) for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "")],
        *[(host, 400) for host in ("evil.example@localhost", "localhost/x", "localhost:99999", "[1.2.3.4]")],
    ],
)
def test_it_answers_only_to_its_own_names(make_app, host, status):
    app = make_app({"public_url": "https://desk.example"}, hosts=["inner.example"])
    assert visitor(app).get("/signin", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://desk.example"}, True),  # through a proxy that rewrites Host
        ({}, True),
        ({"Origin": "https://evil.example"}, False),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
)
def test_another_site_cannot_post_even_with_the_csrf_token(make_app, maria, headers, allowed):
    ada = signed_in(make_app({"public_url": "https://desk.example"}), ADMIN)
    response = ada.post("/stop", data={"csrf": ada.csrf}, headers=headers)
    assert (response.status_code, bool(maria.switches())) == (303 if allowed else 403, allowed)


def test_a_link_from_another_site_opens(app):
    assert signed_in(app, ADMIN).get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_a_csrf_token_that_is_no_plain_text_is_refused(app, maria):
    ada = signed_in(app, ADMIN)
    for sent in ({"data": {"csrf": "é"}}, {"files": {"csrf": ada.csrf}}, {"params": {"csrf": ada.csrf}}):
        assert ada.post("/stop", **sent).status_code == 403
    assert not maria.switches()


@pytest.mark.parametrize("path", ["/signin", "/", "/nowhere", "/api/v1/me", "/static/console.css", "/confirm/x"])
def test_every_answer_forbids_framing_caching_and_foreign_code(app, path):
    headers = visitor(app).get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    wanted = {"cache-control": "no-store", "x-frame-options": "DENY", "referrer-policy": "strict-origin"}
    assert {name: headers[name] for name in wanted} == wanted


@pytest.mark.parametrize("declared", [True, False])
def test_a_large_body_is_refused(app, maria, declared):
    ada = signed_in(app, ADMIN)
    for client, path, kind, body in [
        (ada, "/stop", "x-www-form-urlencoded", f"csrf={ada.csrf}" + f"&a={'a' * 4000}" * 300),
        (with_token(app, ADMIN), "/api/v1/stop", "json", "{}" + " " * MOST_BODY_BYTES),
    ]:
        content = body if declared else iter([body.encode()])
        assert client.post(path, content=content, headers={"Content-Type": f"application/{kind}"}).status_code == 413
    assert not maria.switches()


@pytest.mark.parametrize("path", ["/confirm/", "/ops/undo/", "/signin/link/", "/signin/oidc/callback?state=1&code="])
def test_tokens_stay_out_of_the_access_log(app, caplog, monkeypatch, path):
    log = logging.getLogger("uvicorn.access")
    monkeypatch.setattr(log, "propagate", True)
    with caplog.at_level(logging.INFO, log.name):
        log.info('%s - "%s %s HTTP/%s" %d', "127.0.0.1:1", "GET", f"{path}s3cret", "1.1", 200)
    assert "***" in caplog.text and "s3cret" not in caplog.text


def test_an_unreachable_ledger_is_not_described_to_a_stranger(tmp_path):
    (tmp_path / "private-name.db").write_text("this is no database, though it is long enough to be read as one" * 9)
    app = create_app(tmp_path / "private-name.db")
    for path in ("/signin", "/api/v1/me"):
        response = visitor(app, headers={"Authorization": "Bearer x"}).get(path)
        assert response.status_code == 503 and "private-name" not in response.text


def test_it_mounts_under_a_prefix(app):
    outer = FastAPI()
    outer.mount("/ops", app)
    stranger, ada = visitor(outer), signed_in(outer, ADMIN, app.state.ledger)
    assert stranger.get("/ops/history?q=a").headers["location"] == "/ops/signin?next=%2Fhistory%3Fq%3Da"
    assert 'href="/ops/static/console.css"' in stranger.get("/ops/signin").text
    assert stranger.get("/ops/static/console.css").status_code == 200
    assert "error" in stranger.get("/ops/api/v1/me").json()
    assert ada.get("/ops/signin?next=/history").headers["location"] == "/ops/history"
    assert "Path=/ops;" in ada.post("/ops/signout", data={"csrf": ada.csrf}).headers["set-cookie"]

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from argon2 import PasswordHasher

from stayhand.console import passwords, signin
from stayhand.ledger import throttles
from stayhand.oversight.delegate import Member
from stayhand.oversight.people import Roster
from tests.console.conftest import signed_in, visitor

PASSWORD = "a long caf\u00e9 password"


@pytest.fixture
def roster(app, monkeypatch):
    monkeypatch.setattr(passwords, "_HASHER", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))  # quick
    passwords._decoy.cache_clear()
    roster = Roster(app.state.ledger, None, by="root", via="cli")
    roster.add(Member("Maria", "approver"), passwords.hash_password(PASSWORD))
    yield roster
    passwords._decoy.cache_clear()


def sign_in(client, name="maria", password=PASSWORD, **more):
    return client.post("/signin", data={"name": name, "password": password, **more})


def is_in(client):
    return client.get("/").status_code == 200


def test_a_password_signs_in_however_the_name_and_accents_were_typed(app, roster):
    client = visitor(app)
    assert 'name="next" value="/history?q=a"' in client.get("/history?q=a", follow_redirects=True).text
    response = sign_in(client, " MARIA ", PASSWORD.replace("\u00e9", "e\u0301"), next="/history?q=a")
    assert response.headers["location"] == "/history?q=a" and is_in(client)
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie


def test_the_cookie_is_secure_on_https_and_behind_an_https_proxy(app, make_app, roster):
    for client in (visitor(app, "https://localhost"), visitor(make_app({"public_url": "https://desk.example"}))):
        assert "Secure" in sign_in(client).headers["set-cookie"]


def test_sign_in_leads_to_no_other_site(app, roster):
    for target in ["https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example", "/a\r\nX: y", "x"]:
        client = visitor(app)
        assert sign_in(client, next=target).headers["location"] == "/"
        assert client.get("/signin", params={"next": target}).headers["location"] == "/"


def test_failures_and_throttling_look_the_same_whoever_exists(app, roster, clock):
    roster.add(Member("robot"))
    answers = [
        [
            (r.status_code, re.sub('name="name" value=".*?"', "", r.text))
            for r in (sign_in(visitor(app), name, password) for password in ["", *"abcde"])
        ]
        for name in ("maria", "robot", "nobody", "no\0body")
    ]
    assert all(answer == answers[0] for answer in answers)
    assert [status for status, _ in answers[0]] == [403] * 5 + [429]
    locked = sign_in(visitor(app))
    assert (locked.status_code, locked.headers["retry-after"]) == (429, "900")
    assert sign_in(visitor(app, client=("192.0.2.1", 1))).status_code == 303
    clock.advance(minutes=15)
    assert sign_in(visitor(app)).status_code == 303


def test_many_addresses_share_one_names_allowance(app, roster):
    statuses = [sign_in(visitor(app, client=(f"192.0.2.{n}", 1)), password="x").status_code for n in range(51)]
    assert statuses == [403] * 50 + [429]


def test_signing_in_often_spends_no_allowance(app, roster):
    assert {sign_in(visitor(app)).status_code for _ in range(7)} == {303}


def test_tries_at_once_cannot_pass_the_allowance(app):
    def charge(_):
        return app.state.ledger.transact(throttles.LOCK, lambda session: throttles.charge(session, {"a": 5}))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(charge, range(18))).count(0) == 5


@pytest.mark.parametrize("ending", ["expiry", "sign-out", "removal", "new password", "name reused"])
def test_a_session_ends_on_the_server(app, roster, clock, ending):
    client = visitor(app)
    sign_in(client)
    copy = visitor(app, cookies=dict(client.cookies))
    clock.advance(hours=11)
    assert is_in(copy)
    if ending == "expiry":
        clock.advance(hours=1)
    elif ending == "sign-out":
        csrf = client.get("/").text.partition('name="csrf" value="')[2].partition('"')[0]
        client.post("/signout", data={"csrf": csrf})
    elif ending == "new password":
        roster.set_password("maria", passwords.hash_password("another long password"))
    else:
        roster.remove("maria")
        if ending == "name reused":
            roster.add(Member("maria", "admin"))
    assert not is_in(copy)
    assert (sign_in(visitor(app)).status_code == 303) == (ending in ("expiry", "sign-out"))


def test_a_password_that_is_changed_while_it_is_checked_gives_no_session(app, roster, monkeypatch):
    check = passwords.is_right

    def change_then_check(*given):
        roster.set_password("maria", passwords.hash_password("another long password"))
        return check(*given)

    monkeypatch.setattr(passwords, "is_right", change_then_check)
    response = sign_in(visitor(app))
    assert response.status_code == 403 and "set-cookie" not in response.headers


def test_the_role_is_read_at_each_request(app):
    before = signed_in(app, Member("maria", "admin"))
    signed_in(app, Member("maria", "viewer"))
    assert before.post("/stop", data={"csrf": before.csrf}).status_code == 403


def test_the_link_survives_a_preview_and_works_once(make_app, maria):
    app = make_app(lone_user="Sam")
    link, sam, second = signin.one_time_link(app), visitor(app), visitor(app)
    second.head(link)
    assert "Sign in as Sam" in second.get(link).text and not is_in(second)
    assert sam.post(link, headers={"Origin": "https://evil.example"}).status_code == 403
    assert sam.post(link).status_code == 303 and "Sam</strong>, admin" in sam.get("/").text
    assert second.post(link).status_code == 404 and not is_in(second)
    assert sam.get(link).headers["location"] == "/"


def test_the_link_expires_and_is_worth_nothing_on_a_teams_console(make_app, clock):
    lone, team = make_app(lone_user="sam"), make_app({"people": {"sam": {"role": "admin"}}})
    used, unused, sam = signin.one_time_link(lone), signin.one_time_link(lone), visitor(lone)
    sam.post(used)
    assert is_in(sam) and not is_in(visitor(team, cookies=dict(sam.cookies)))
    assert visitor(team).post(unused).status_code == 404
    clock.advance(hours=1)
    assert visitor(lone).post(unused).status_code == 404


def test_a_wrong_password_keeps_the_name_as_text(app, roster):
    assert 'name="name" value="maria"' in sign_in(visitor(app), password="wrong").text
    assert "<b>" not in sign_in(visitor(app), '"><b>', "wrong").text

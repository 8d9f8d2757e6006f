"""Through a real provider on loopback, which .ci/install-oidc installs."""

import base64
import hashlib
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

from stayhand.oversight.people import Roster
from tests.conftest import REQUIRE_PROGRAMS
from tests.console.conftest import visitor
from tests.postgres_server import free_port

PROVIDER = Path(__file__).parents[2] / ".tools/oidc/bin/oidc-provider-mock"
ACCOUNTS = {
    "maria": {"email": "Maria@example.com", "email_verified": True},
    "unverified": {"email": "maria@example.com", "email_verified": False},
    "unsaid": {"email": "maria@example.com"},
    "entra": {"email": "maria@example.com", "xms_edov": True},
    "entra-unverified": {"email": "maria@example.com", "xms_edov": False},
    "contradicted": {"email": "maria@example.com", "email_verified": False, "xms_edov": True},
    "no-email": {"email_verified": True},
    "stranger": {"email": "maria@evil.example", "email_verified": True},
}


@pytest.fixture
def store(sqlite_store):
    return sqlite_store


@pytest.fixture(scope="module")
def provider():
    if not PROVIDER.exists():
        (pytest.fail if REQUIRE_PROGRAMS else pytest.skip)("no OIDC provider is installed; run .ci/install-oidc")
    port = free_port()
    command = [PROVIDER, "--port", str(port), "--require-nonce", "true", "--require-registration", "true"]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            while not _is_up(client):
                assert process.poll() is None
                time.sleep(0.1)
            for subject, claims in ACCOUNTS.items():
                client.put(f"/users/{subject}", json=claims).raise_for_status()
            yield client
        finally:
            process.kill()


def _is_up(client):
    try:
        return client.get("/jwks").is_success
    except httpx2.ConnectError:
        return False


@pytest.fixture
def settings(provider):
    known = provider.post("/oauth2/clients", json={"redirect_uris": ["http://localhost/signin/oidc/callback"]}).json()
    return {
        "oidc": {"issuer": str(provider.base_url), **{key: known[key] for key in ("client_id", "client_secret")}},
        "people": {"maria": {"email": "maria@example.com", "role": "approver"}},
    }


@pytest.fixture
def app(make_app, settings):
    return make_app(settings)


def authorize(provider, browser, subject="maria", next_page="/", **tampered):
    """Up to where the provider sends the browser back. Gives that address."""
    url = httpx2.URL(browser.get("/signin/oidc", params={"next": next_page}).headers["location"])
    form = {"sub": subject} if subject else {"action": "deny"}
    return provider.post(url.copy_merge_params(tampered), data=form).headers["location"]


def is_in(browser):
    return browser.get("/").status_code == 200


def test_a_known_verified_address_gets_in_with_its_role_until_removed(app, provider):
    browser = visitor(app)
    assert "/signin/oidc?next=" in browser.get("/signin").text
    assert browser.get(authorize(provider, browser, next_page="/history?q=a.b")).headers["location"] == "/history?q=a.b"
    assert "maria</strong>, approver" in browser.get("/").text
    Roster(app.state.ledger, app.state.settings, by="root", via="cli").remove("maria")
    assert not is_in(browser)
    assert browser.get(authorize(provider, browser)).status_code == 403


def test_entra_s_own_claim_counts_as_verified(app, provider):
    browser = visitor(app)
    browser.get(authorize(provider, browser, "entra"))
    assert is_in(browser)


@pytest.mark.parametrize(
    "subject", ["unverified", "unsaid", "entra-unverified", "contradicted", "no-email", "stranger", None]
)
def test_nobody_else_gets_in(app, provider, subject):
    browser = visitor(app)
    assert browser.get(authorize(provider, browser, subject)).status_code in ((403,) if subject else (400, 403))
    assert not is_in(browser)


def test_an_answer_counts_only_in_the_browser_that_asked_and_only_once(app, provider):
    browser, fresh, busy = visitor(app), visitor(app), visitor(app)
    answer = authorize(provider, browser, next_page="//evil.example")
    replayer = visitor(app, cookies=dict(browser.cookies))
    busy.get("/signin/oidc")
    assert fresh.get(answer).status_code == busy.get(answer).status_code == 400
    assert browser.get(answer).headers["location"] == "/"
    assert replayer.get(answer).status_code == 502
    assert [is_in(each) for each in (browser, fresh, busy, replayer)] == [True, False, False, False]


def test_a_token_made_for_another_nonce_is_refused(app, provider, caplog):
    browser = visitor(app)
    assert browser.get(authorize(provider, browser, nonce="another")).status_code == 502
    assert not is_in(browser) and "nonce" in caplog.text


def test_the_verifier_sent_for_the_code_answers_the_challenge(app, provider):
    # This provider does not enforce PKCE, so the test compares the two.
    browser, sent = visitor(app), []

    async def note(request):
        sent.extend(parse_qsl((await request.aread()).decode()))

    app.state.provider.client_kwargs["event_hooks"] = {"request": [note]}
    url = browser.get("/signin/oidc").headers["location"]
    browser.get(provider.post(url, data={"sub": "maria"}).headers["location"])
    asked, verifier = dict(parse_qsl(urlsplit(url).query)), dict(sent)["code_verifier"]
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    assert (asked["code_challenge_method"], asked["code_challenge"]) == ("S256", challenge)
    assert verifier not in url and is_in(browser)


def test_a_wrong_client_secret_is_logged_and_not_shown(make_app, settings, provider, caplog):
    settings["oidc"]["client_secret"] = "mistyped"
    browser = visitor(make_app(settings))
    response = browser.get(authorize(provider, browser))
    assert response.status_code == 502 and "invalid_client" in caplog.text
    assert "mistyped" not in response.text + caplog.text and not is_in(browser)

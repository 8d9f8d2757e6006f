"""Consoles to test, and people who are signed in to them. Import the helpers from tests.console.conftest."""

from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from stayhand.console import access, create_app
from stayhand.ledger import tokens, users
from stayhand.ledger.store import Ledger
from stayhand.model.instants import DAY
from stayhand.oversight.people import API, SESSION

HOME = "http://localhost"


def issue(ledger, member, purpose):
    """Make the member a user of the ledger, and give them a token."""

    def work(session):
        tenants = None if member.tenants is None else list(member.tenants)
        users.save(session, users.User(member.name, None, member.role, tenants))
        return tokens.issue(session, purpose, member.name.lower(), session.now + 3650 * DAY)

    return ledger.transact(None, work)


def session_cookie(ledger, member, url=HOME):
    """For the console at `url`, in the form that Playwright's `context.add_cookies` takes."""
    name = access.cookie_name(SESSION, urlsplit(url).port)
    return {"name": name, "value": issue(ledger, member, SESSION), "url": url}


def visitor(app, url=HOME, **options):
    """Signed out. It follows no redirect unless asked."""
    return TestClient(app, base_url=url, follow_redirects=False, **options)


def signed_in(app, member, ledger=None):
    """A client with a session. Its `csrf` is the form field that a POST needs."""
    cookie = session_cookie(ledger or app.state.ledger, member)
    client = visitor(app, cookies={cookie["name"]: cookie["value"]})
    client.csrf = access.derived(cookie["value"], "csrf")
    return client


def with_token(app, member):
    return visitor(app, headers={"Authorization": f"Bearer {issue(app.state.ledger, member, API)}"})


@pytest.fixture
def make_app(store, clock):
    """A console on the same ledger and clock as `make_gate`."""
    ledgers = []

    def make(settings=None, **options):
        ledgers.append(Ledger(store, clock))
        return create_app(ledgers[-1], settings, **options)

    yield make
    for ledger in ledgers:
        ledger.close()


@pytest.fixture
def app(make_app):
    return make_app()

"""A shop, its notifier and its console, all connected to the mock Slack."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import uvicorn
from fastapi import FastAPI

from stayhand.console.slack import router, socket_mode
from stayhand.ledger.store import Ledger
from stayhand.notify import Notifier
from stayhand.settings import load_settings
from tests.gate.shop import Shop, policy
from tests.notify.slack_mock import APP_TOKEN, BOT_TOKEN, SECRET, TEAM, MockSlack, eventually, words

PEOPLE = {
    "maria": {"slack": "UMARIA", "role": "approver"},
    "omar": {"slack": "UOMAR", "role": "approver"},
    "vera": {"slack": "UVERA", "role": "viewer"},
    "otto": {"slack": "UOTTO", "role": "approver", "tenants": ["other"]},
}
both_ways = pytest.mark.parametrize("transport", ["http", "socket"])


def settings_for(slack, **changes):
    app = {"bot_token": BOT_TOKEN, "team_id": TEAM, "signing_secret": SECRET, "app_token": APP_TOKEN}
    return {
        "public_url": "https://stayhand.example.com",
        "slack": app | {"api_url": f"{slack.url}/api"},
        "people": PEOPLE,
        "notify": dict.fromkeys(["approval", "hold", "page"], "slack:#approvals"),
    } | changes


def router_alone(ledger, settings):
    app = FastAPI()
    app.state.ledger, app.state.settings = ledger, settings
    app.include_router(router)
    return app


@contextmanager
def serving(slack, app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        slack.request_url = f"http://127.0.0.1:{listener.getsockname()[1]}/slack/events"
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


class Desk:
    def __init__(self, slack, ledger, make_gate):
        self.slack, self.ledger, self.make_gate = slack, ledger, make_gate
        self.settings = load_settings(settings_for(slack))

    def open_shop(self, route="approve", **rules):
        self.shop = Shop(self.make_gate(policy(route, **rules)))
        return self.shop

    def refund(self, order="ord_7", amount=40):
        with self.shop.gate.run(tenant="acme"):
            return self.shop.refund(order, amount)

    def message(self):
        """The newest, once all that is due has been sent."""
        Notifier(self.ledger, self.settings).deliver()
        return list(self.slack.messages.values())[-1]

    def do(self, *payloads):
        """Deliver them at once, and wait until stayhand has nothing more to say."""
        with ThreadPoolExecutor(len(payloads)) as pool:
            list(pool.map(self.slack.deliver, payloads))
        self.settle()

    def settle(self):
        eventually(lambda: not any(t.name.startswith("stayhand-slack") for t in threading.enumerate()))

    def press(self, user, surface, label, **where):
        self.do(self.slack.click(user, surface, label, **where))
        return self.slack.views.get(user)

    def review(self, user):
        return self.press(user, self.message(), "Review")

    def command(self, user, text, **where):
        self.do(self.slack.command(user, text, **where))
        return self.slack.private[user][-1]

    def told(self, user):
        """All that this person alone can see."""
        view = self.slack.views.get(user)
        return "\n".join([*self.slack.private[user], words(view) if view else ""])


@pytest.fixture
def slack(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)  # slack-sdk would send even loopback traffic through it
    mock = MockSlack()
    yield mock
    mock.close()


@pytest.fixture
def transport():
    return "http"


@pytest.fixture
def desk(slack, store, clock, make_gate, transport):
    desk = Desk(slack, Ledger(store, clock), make_gate)
    desk.open_shop()
    if transport == "http":
        with serving(slack, router_alone(desk.ledger, desk.settings)):
            yield desk
    elif transport == "socket":
        with socket_mode(desk.ledger, desk.settings):
            eventually(lambda: slack.connection)
            yield desk
    else:
        yield desk
    desk.settle()
    desk.ledger.close()

"""What stayhand sends, and the answers that come back. Each peer is one of the tests', on loopback."""

import os
import threading
import time
from functools import cached_property, partial

from benchmarks.contestant import Contestant, expect, stopwatch
from benchmarks.contestants.decisions import web_client
from benchmarks.contestants.shop import AT_ONCE, Shop
from stayhand import export_metrics, export_spans

_RULES = {"close": {"route": "confirm"}, "change": {"undo_link": True}}


class Office:
    """A shop for each destination, each a gate of its own, so that a message goes to one place."""

    def __init__(self, store):
        from aiosmtpd.controller import Controller

        from tests.notify import peers, slack_desk, slack_mock

        self.store, self.mailbox, self.receiver = store, peers.Mailbox(), peers.Receiver()
        Controller(self.mailbox, hostname="127.0.0.1", port=self.mailbox.port, ready_timeout=60).start()
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.slack = slack_mock.MockSlack()
        settings = {
            "mail": self.mailbox.settings | {"notify": {"approval": "ops@example.com"}},
            "webhook": {"webhook_secret": peers.SECRET, "notify": {"approval": self.receiver.url}},
            "Slack": slack_desk.settings_for(self.slack),
        }
        self.shops = {to: Shop(store, name=to, settings=given, rules=_RULES) for to, given in settings.items()}
        for shop in self.shops.values():
            shop.declare("close", "final")
        gate = self.shops["Slack"].gate
        self._serving = slack_desk.serving(self.slack, slack_desk.router_alone(gate.ledger, gate.settings))
        self._serving.__enter__()

    def send(self, to, tool, key, text):
        """Gives the seconds that delivery took, and the call's outcome."""
        gate = self.shops[to].gate
        gate.work()  # whatever is left over
        outcome = gate.call(tool, {"key": key, "note": text})
        return stopwatch(gate.work)[0], outcome

    @cached_property
    def browser(self):
        return web_client(self.shops["mail"].gate.ledger)[0]

    @cached_property
    def email(self):
        from stayhand.kits.email import Email

        gate = Shop(self.store, name="email", rules={"send_email": {"route": "hold", "hold": AT_ONCE}}).gate
        return gate, Email(gate, sender="help@example.com", host="127.0.0.1", port=self.mailbox.port)

    @cached_property
    def watched(self):
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from prometheus_client import CollectorRegistry

        del os.environ["OTEL_SDK_DISABLED"]  # these spans stay in memory
        shop, spans, provider = Shop(self.store, name="watched"), InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(spans))
        export_spans(shop.gate, provider)
        export_metrics(shop.gate, CollectorRegistry())
        return shop, spans


def told(to, office, key, text):
    seconds, outcome = office.send(to, "ask", key, text)
    last = {
        "mail": lambda: office.mailbox.received[-1].text,
        "webhook": lambda: office.receiver.requests[-1].body,
        "Slack": lambda: [*office.slack.messages.values()][-1],
    }
    expect(outcome.id in str(last[to]()), True)
    return seconds


def link(purpose, tool, fate, did, office, key, text):
    office.send("mail", tool, key, text)
    address, shop = f"/{purpose}/{office.mailbox.received[-1].token(purpose)}", office.shops["mail"]
    seconds, _ = stopwatch(office.browser.post, address, data={"answer": "confirm"})
    shop.gate.work()
    shop.check(tool, key, fate, did)
    return seconds


def in_slack(office, key, text):
    def do(interaction):
        slack.deliver(interaction)
        for thread in threading.enumerate():
            if thread.name.startswith("stayhand-slack"):
                thread.join()
        return slack.views["UMARIA"]

    slack, shop = office.slack, office.shops["Slack"]
    office.send("Slack", "ask", key, text)
    review = slack.click("UMARIA", [*slack.messages.values()][-1], "Review")
    seconds, _ = stopwatch(lambda: do(slack.submit("UMARIA", do(review))))
    shop.gate.work()
    shop.check("ask", key, "done", ["did"])
    return seconds


def emailed(office, key, text):
    gate, kit = office.email
    outcome = kit.send_email(f"{key}@example.com", "Your order", text)
    time.sleep(0.002)
    seconds, _ = stopwatch(gate.work)
    expect((gate.outcome(outcome.id).status, office.mailbox.received[-1].to), ("done", [f"{key}@example.com"]))
    return seconds


def traced(office, key, text):
    shop, spans = office.watched
    spans.clear()
    seconds, outcome = stopwatch(shop.gate.call, "pay", {"key": key, "note": text})
    shop.check("pay", key, "done", ["did"])
    expect(any(outcome.id in span.attributes.values() for span in spans.get_finished_spans()), True)
    return seconds


FEATURES = {
    "a request is sent by mail": partial(told, "mail"),
    "by webhook": partial(told, "webhook"),
    "to Slack": partial(told, "Slack"),
    "Review and then Approve, in Slack": in_slack,
    "a confirmation link is used": partial(link, "confirm", "close", "done", ["did"]),
    "an undo link is used": partial(link, "undo", "change", "undone", ["did", "undid"]),
    "the email kit sends what it held": emailed,
    "an allowed call, with spans and metrics": traced,
}


def through(store):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]  # slack-sdk would send even loopback traffic through it
    office = Office(store)
    return Contestant(features={name: partial(feature, office) for name, feature in FEATURES.items()})

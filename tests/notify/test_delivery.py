import json
import logging
import subprocess
import sys
import threading
from email.utils import formatdate
from time import time

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from stayhand import Effect, Gate
from stayhand.gate.gate import SimulatedGate
from stayhand.ledger import outbox
from stayhand.ledger.store import Ledger
from stayhand.notify import Notifier, webhook
from stayhand.notify.sending import Sender
from stayhand.oversight.doctor import diagnose
from stayhand.oversight.people import Roster
from stayhand.settings import load_settings
from tests.gate.desk import Desk, rules, sqlite_only
from tests.notify import peers
from tests.notify.peers import PUBLIC_URL, SECRET, everything_in
from tests.waiting import eventually

mailbox, listen = peers.mailbox, peers.listen

ASKS = rules("refund", route="approve")
HALTS = rules("refund", limits=[{"calls": 1, "per": "tenant", "within": "1h", "then": "halt"}])
PEOPLE = {
    "maria": {"email": "maria@example.com", "role": "approver"},
    "omar": {"email": "omar@example.com", "role": "approver", "tenants": ["acme"]},
    "ines": {"email": "ines@example.com", "role": "admin"},
    "vic": {"email": "vic@example.com", "role": "viewer"},
    "lee": {"email": "lee@example.com", "role": "approver", "tenants": ["globex"]},
}


def hooks(**notify):
    return {"public_url": PUBLIC_URL, "webhook_secret": SECRET, "notify": notify}


def payloads(receiver):
    return [Webhook(SECRET).verify(request.body, request.headers) for request in receiver.requests]


def messages(operator):
    return [(finding.level, finding.text) for finding in diagnose(operator) if finding.check == "messages"]


def test_a_webhook_is_signed_and_holds_only_the_headline(listen, make_gate):
    receiver = listen()
    desk = Desk(make_gate, ASKS, settings=hooks(approval=receiver.url))
    with desk.gate.run(id="r1", tenant="acme", request="my own words"):
        asked = desk.refund("ord_1", note="a private note")
    assert receiver.requests == []  # nothing is sent on the call's path
    desk.gate.work()
    desk.gate.work()
    (payload,) = payloads(receiver)
    assert payload["type"] == "stayhand.approval"
    assert "Refund ord_1" in payload["data"].pop("headline")
    assert payload["data"] == {
        "id": asked.id,
        "gate": "desk",
        "tool": "refund",
        "status": "awaiting_approval",
        "code": "policy",
        "tenant": "acme",
        "run": "r1",
        "url": f"{PUBLIC_URL}/actions/{asked.id}",
    }
    (request,) = receiver.requests
    assert b"private" not in request.body
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(request.body.replace(b"ord_1", b"ord_2"), request.headers)


def test_each_event_goes_to_its_own_destinations(listen, make_gate, clock):
    at = {event: listen() for event in ("approval", "hold", "page", "refusal", "settled")}
    policy = {"tools": {**HALTS["tools"], "send": {"route": "hold", "hold": "90s"}}}
    desk = Desk(make_gate, policy, settings=hooks(**{event: receiver.url for event, receiver in at.items()}))
    desk.send("ann@example.com")
    for order in "abcd":
        desk.refund(order)
    desk.gate.work()
    clock.advance(seconds=91)
    desk.gate.work()
    assert {event: [p["data"].get("status") for p in payloads(receiver)] for event, receiver in at.items()} == {
        "approval": [],
        "hold": ["held"],
        "page": [None],  # a halt pages once
        "refusal": ["refused"] * 3,
        "settled": ["done"],  # and not the call that ran at once
    }


def test_a_dead_destination_is_retried_alone_with_back_off_and_the_same_id(listen, make_gate, clock, maria):
    dead, live = listen(), listen()
    dead.status = 500
    desk = Desk(make_gate, ASKS, settings=hooks(approval=[dead.url, live.url]))
    desk.refund("a")
    tries = []
    for _ in range(7):
        desk.gate.work()
        tries.append(len(dead.requests))
        clock.advance(seconds=1)
    assert tries == [1, 1, 2, 2, 2, 2, 3]
    ((level, text),) = messages(maria)
    assert level == "problem" and "it answered 500" in text
    dead.status = 204
    for _ in range(2):
        clock.advance(minutes=5)
        desk.gate.work()
    assert (len(dead.requests), len(live.requests)) == (4, 1)
    assert len({request.headers["webhook-id"] for request in dead.requests}) == 1
    assert messages(maria)[0][0] == "ok"


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_rests_the_whole_destination(listen, make_gate, clock, as_date):
    receiver = listen()
    receiver.status = 429
    receiver.headers = {"Retry-After": formatdate(time() + 600, usegmt=True) if as_date else "600"}
    desk = Desk(make_gate, ASKS, settings=hooks(approval=receiver.url))
    desk.refund("a"), desk.refund("b")
    desk.gate.work()
    clock.advance(seconds=400)
    desk.gate.work()
    assert len(receiver.requests) == 1
    receiver.status = 200
    clock.advance(seconds=201)
    desk.gate.work()
    assert len(receiver.requests) == 3


def test_gone_ends_it_and_a_redirect_is_not_followed(listen, make_gate, clock, maria):
    gone, moved, elsewhere = listen(), listen(), listen()
    gone.status, moved.status, moved.headers = 410, 302, {"Location": elsewhere.url}
    desk = Desk(make_gate, ASKS, settings=hooks(approval=[gone.url, moved.url]))
    desk.refund("a")
    for _ in range(2):
        desk.gate.work()
        clock.advance(minutes=1)
    assert [len(receiver.requests) for receiver in (gone, moved, elsewhere)] == [1, 2, 0]
    assert [(level, text[-3:]) for level, text in messages(maria)] == [("problem", "302"), ("warning", "410")]


def test_a_hanging_destination_holds_up_nothing(listen, make_gate, maria, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 600)
    slow, live = listen(), listen()
    slow.may_answer.clear()
    desk = Desk(make_gate, ASKS, settings=hooks(approval=[slow.url, live.url], settled=live.url), worker=True)
    asked = desk.refund("a")
    eventually(lambda: slow.requests and live.requests)
    maria.approve(asked.id)
    eventually(lambda: len(live.requests) == 2)
    assert len(desk.did) == 1 and len(slow.requests) == 1
    slow.may_answer.set()


def test_several_hosts_send_each_message_once(listen, make_gate, store, clock):
    receiver, desk = listen(), Desk(make_gate, rules("refund", route="hold", hold="15m"))
    held = {desk.refund(str(order)).id for order in range(70)}
    ledgers = [Ledger(store, clock) for _ in range(3)]
    settings = load_settings(hooks(hold=receiver.url))
    hosts = [threading.Thread(target=Notifier(ledger, settings).deliver, args=(120,)) for ledger in ledgers]
    for host in hosts:
        host.start()
    for host, ledger in zip(hosts, ledgers, strict=True):
        host.join()
        ledger.close()
    assert sorted(payload["data"]["id"] for payload in payloads(receiver)) == sorted(held)


def test_a_message_whose_sender_died_is_sent_by_another(listen, make_gate, clock, monkeypatch):
    receiver = listen()
    desk = Desk(make_gate, ASKS, settings=hooks(approval=receiver.url))
    desk.refund("a")
    with monkeypatch.context() as patch:
        patch.setattr(Sender, "attempt", lambda *arguments: None)  # claimed, and then nothing
        desk.gate.work()
    desk.gate.work()
    assert receiver.requests == []
    clock.advance(minutes=3)
    desk.gate.work()
    assert len(receiver.requests) == 1


def test_stale_news_is_not_sent(listen, make_gate, clock, maria):
    receiver = listen()
    desk = Desk(make_gate, {"tools": {**ASKS["tools"], "send": {"route": "refuse"}}})
    desk.send("ann@example.com")
    desk.gate.ledger.transact(None, lambda session: outbox.page(session, "desk", None, "long ago"))
    clock.advance(days=3)
    maria.reject(desk.refund("decided").id)
    waiting = desk.refund("waiting")
    settings = load_settings(hooks(approval=receiver.url, refusal=receiver.url, page=receiver.url))
    assert Notifier(desk.gate.ledger, settings).deliver() == 1
    assert [payload["data"]["id"] for payload in payloads(receiver)] == [waiting.id]


def test_a_retry_is_dropped_once_it_is_decided_and_doctor_remembers(listen, make_gate, clock, maria):
    receiver = listen()
    receiver.status = 503
    desk = Desk(make_gate, ASKS, settings=hooks(approval=receiver.url))
    asked = desk.refund("a")
    desk.gate.work()
    maria.approve(asked.id)
    clock.advance(minutes=1)
    desk.gate.work()
    assert (len(receiver.requests), len(desk.did)) == (1, 1)
    assert messages(maria)[0][0] == "warning"


def test_an_erased_action_sends_nothing(listen, make_gate, clock, maria):
    receiver = listen()
    receiver.status = 503
    desk = Desk(make_gate, rules("refund", route="refuse"), settings=hooks(refusal=receiver.url))
    with desk.gate.run(account="cus_1"):
        desk.refund("being retried")
        desk.gate.work()
        desk.refund("not yet routed")
    maria.erase("cus_1")
    clock.advance(minutes=1)
    desk.gate.work()
    assert len(receiver.requests) == 1


def test_a_gate_leaves_what_its_settings_do_not_cover(listen, mailbox, make_gate):
    receiver = listen()
    desk, other = Desk(make_gate, ASKS, settings=mailbox.settings), Desk(make_gate, ASKS, name="other")
    desk.refund("a"), other.refund("b")
    desk.gate.work()
    settings = load_settings(hooks(approval=receiver.url))
    Notifier(desk.gate.ledger, settings, "desk").deliver()
    assert [payload["data"]["gate"] for payload in payloads(receiver)] == ["desk"]


def test_doctor_says_when_nothing_delivers(listen, make_gate, clock, maria, monkeypatch):
    receiver, desk = listen(), Desk(make_gate, ASKS)
    desk.refund("a")
    clock.advance(minutes=6)
    assert messages(maria)[0][0] == "ok"
    monkeypatch.setenv("STAYHAND_NOTIFY__APPROVAL", f"json://{receiver.place}")
    assert messages(maria)[0][0] == "problem"
    Notifier(maria.ledger, load_settings()).deliver()
    assert (messages(maria)[0][0], len(receiver.requests)) == ("ok", 1)


def test_a_halt_pages_once_through_apprise_and_stays_in_doctor(listen, make_gate, maria):
    receiver = listen()
    desk = Desk(make_gate, HALTS, settings={"notify": {"page": f"json://{receiver.place}"}})
    for order in "abcd":
        desk.refund(order)
        desk.gate.work()
    (sent,) = [json.loads(request.body) for request in receiver.requests]
    assert sent["type"] == "failure" and sent["message"].startswith("halted gate desk, tool refund")
    assert any(finding.check == "pages" and "halted" in finding.text for finding in diagnose(maria))


@sqlite_only
def test_mentions_stay_text_in_apprise(listen, make_gate):
    receiver = listen()
    desk = Desk(make_gate, ASKS, settings=hooks(approval=f"json://{receiver.place}"))
    asked = desk.refund("@everyone <!channel> [here](x)")
    desk.gate.work()
    sent = json.loads(receiver.requests[0].body)
    assert "everyone" in sent["title"] and not set("@<[") & set(sent["title"] + sent["message"])
    assert sent["message"].endswith(f"{PUBLIC_URL}/actions/{asked.id}")


@pytest.mark.parametrize("listening", [True, False])
def test_a_destinations_secret_is_never_shown(listen, make_gate, maria, caplog, monkeypatch, tmp_path, listening):
    caplog.set_level(1)
    receiver = listen()
    receiver.status = 500
    settings = hooks(approval=[receiver.url, f"json://user:t0ps3cret@{receiver.place}"])
    if not listening:
        receiver.shutdown(), receiver.server_close()
    (tmp_path / "settings.yaml").write_text(json.dumps(settings))
    monkeypatch.setenv("STAYHAND_SETTINGS", str(tmp_path / "settings.yaml"))
    desk = Desk(make_gate, ASKS)
    desk.refund("a")
    desk.gate.work()
    shown = str(messages(maria))
    assert "notify.approval[0]" in shown and "notify.approval[1]" in shown
    assert [record.levelno for record in caplog.records if record.name == "stayhand"] == [logging.WARNING] * 2
    assert "t0ps3cret" not in shown + caplog.text + everything_in(desk.gate.ledger) + repr(load_settings())


def test_email_goes_to_those_who_may_decide(mailbox, make_gate):
    groups = {"finance": ["maria", "omar", "vic", "lee", "sam", "kim"], "support": ["ines"]}
    policy = rules("refund", tiers=[{"name": "all", "route": "approve", "approvers": "finance"}])
    people = PEOPLE | {name: {"email": f"{name}@example.com", "role": "admin"} for name in ("sam", "kim")}
    settings = mailbox.settings | {"people": people, "notify": {"approval": ["email", "maria@example.com"]}}
    desk = Desk(make_gate, policy | {"approvals": {"groups": groups}}, settings=settings)
    Roster(desk.gate.ledger, load_settings(settings), by="ines", via="cli").remove("kim")
    with desk.gate.run(tenant="acme", actor="sam"):
        asked = desk.refund("a")
    desk.gate.work()
    assert mailbox.recipients == ["maria@example.com", "omar@example.com"]
    assert all(f"{PUBLIC_URL}/actions/{asked.id}" in mail.text for mail in mailbox.received)


def test_a_page_about_no_action_goes_only_to_those_with_every_tenant(mailbox, make_gate):
    desk = Desk(make_gate, HALTS, settings=mailbox.settings | {"people": PEOPLE, "notify": {"page": "email"}})
    desk.refund("a"), desk.refund("b")
    desk.gate.work()
    assert mailbox.recipients == ["ines@example.com", "maria@example.com"]


def test_doctor_says_when_nobody_could_be_told(mailbox, make_gate, maria):
    settings = mailbox.settings | {"people": {"vic": PEOPLE["vic"]}, "notify": {"approval": "email"}}
    desk = Desk(make_gate, ASKS, settings=settings)
    desk.refund("a")
    desk.gate.work()
    assert mailbox.received == [] and "nobody in `people`" in messages(maria)[0][1]


@sqlite_only
@pytest.mark.parametrize(
    "summary",
    ["x\r\nBcc: eve@example.com\r\n\r\n<b>hi</b>", "=?utf-8?q?x=0ABcc:_eve@example.com?=", "é\u202e" * 30_000],
    ids=["line breaks", "encoded word", "long"],
)
def test_a_holds_mail_stays_text_and_has_its_cancel_link(mailbox, make_gate, summary):
    gate = make_gate({"default": "hold"}, settings=mailbox.settings | {"notify": {"hold": "ops@example.com"}})
    held = gate.tool("final", name="act", preview=lambda: Effect(summary=summary))(lambda: None)()
    gate.work()
    (mail,) = mailbox.received
    assert mail.to == ["ops@example.com"] and "Bcc" not in mail.message
    assert mail.message["Auto-Submitted"] == "auto-generated"
    assert mail.message["Subject"].startswith("On hold: ") and mail.message["Subject"].isprintable()
    assert mail.message.get_content_type() == "text/plain" and "\u202e" not in mail.text
    assert mail.text.split()[-4:] == ["To", "cancel", "it:", f"{PUBLIC_URL}/actions/{held.id}"]


def test_a_post_hears_of_every_later_status_even_one_that_overtook_it(make_gate, maria, monkeypatch):
    seen = []

    class Chat:
        def send(self, notice):
            seen.append((notice.event, notice.card.status, notice.reference))
            if notice.event == "approval":
                maria.approve(notice.card.id)
                Notifier(maria.ledger, load_settings(settings)).deliver()  # another host, which finds no post yet
            return "post 1"

    monkeypatch.setattr(Sender, "_channel", lambda *arguments: Chat())
    settings = {"slack": {"bot_token": "x", "team_id": "T1"}, "notify": {"approval": "slack:C1"}}
    desk = Desk(make_gate, ASKS, settings=settings)
    desk.refund("a")
    desk.gate.work()
    desk.gate.work()
    assert seen == [
        ("approval", "awaiting_approval", None),
        ("update", "ready", "post 1"),
        ("update", "done", "post 1"),
    ]


def test_a_short_script_sends_its_request_as_it_exits(listen, mailbox):
    hook, pager = listen(), listen()
    settings = mailbox.settings | hooks(approval=[hook.url, f"json://{pager.place}", "ops@example.com"])
    script = (
        "import stayhand.gate.lifecycle as lifecycle\nfrom stayhand import Gate\nlifecycle._DELIVERY_GRACE = 10\n"
        f"gate = Gate('script', settings={settings!r}, worker=False)\ngate.tool('final', name='act')(lambda: None)()"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (len(hook.requests), len(pager.requests), len(mailbox.received)) == (1, 1, 1), finished.stderr


def test_closing_sends_what_is_due_and_a_replay_sends_nothing(listen):
    receiver = listen()
    options = {"policy": None, "settings": hooks(approval=receiver.url)}
    for gate in (SimulatedGate("replay", **options), Gate("live", worker=False, **options)):
        with gate:
            gate.tool("final", name="act")(lambda: None)()
    assert [payload["data"]["gate"] for payload in payloads(receiver)] == ["live"]

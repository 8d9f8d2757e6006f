"""Confirm: asking the party whom a call would affect."""

import asyncio
from datetime import timedelta

import pytest

from stayhand import Effect, Error
from stayhand.ledger import actions, tokens
from stayhand.model.instants import to_datetime
from stayhand.oversight import confirming
from stayhand.oversight.doctor import diagnose
from stayhand.oversight.lapses import fresh, lock_for
from tests.gate.desk import LENIENT, sqlite_only
from tests.notify import peers
from tests.notify.peers import SECRET, everything_in

mailbox, listen = peers.mailbox, peers.listen
ANN = "ann@example.com"


class Shop:
    def __init__(self, make_gate, settings, *, contact=ANN, phrase=None, approvals=None, **rule):
        policy = LENIENT | {"tools": {"close": rule or {"route": "confirm"}}, "approvals": approvals or {}}
        self.gate = gate = make_gate(policy, settings=settings)
        self.contact, self.seats, self.closed = contact, 45, []

        def describe():
            about = {"account": "cus_1", "targets": ["sub_1"], "affected": {"seats": self.seats}}
            return Effect(
                summary="Close Ann's plan", contact=self.contact, phrase=phrase, facts={"risk": "vip"}, **about
            )

        @gate.tool("compensable", preview=describe, undo=lambda action: self.closed.clear())
        def close(note: str = "", confirm: bool = False, email: str = ""):
            self.closed.append("sub_1")

        @gate.tool(
            "undoable", preview=lambda to: Effect(changes={"email": (self.contact, to)}), undo=lambda action: None
        )
        def set_email(to: str):
            self.contact = to

        self.close, self.set_email = close, set_email

    def ask(self, **arguments):
        outcome = self.close(**arguments)
        self.gate.work()
        return outcome

    def status(self, outcome):
        return self.gate.outcome(outcome.id).status

    def token(self, secret, purpose="confirm"):
        return self.gate.ledger.read(lambda session: tokens.find(session, purpose, secret))

    def answer(self, secret, verb=confirming.confirm):
        ledger, subject = self.gate.ledger, self.token(secret).subject
        lock = lock_for(ledger.read(lambda session: actions.get(session, subject)))
        ledger.transact(lock, lambda session: verb(session, fresh(session, subject), "link"))
        self.gate.work()


@pytest.fixture
def shop(mailbox, make_gate):
    return lambda settings=None, **options: Shop(make_gate, mailbox.settings | (settings or {}), **options)


def test_the_link_goes_to_the_address_on_file_and_works_once(shop, mailbox):
    shop = shop()
    asked = shop.ask(confirm=True, email="eve@example.com", note="the model's note")
    assert (asked.status, shop.closed) == ("awaiting_confirmation", [])
    assert shop.ask(confirm=True, email="eve@example.com", note="the model's note").repeat
    (mail,) = mailbox.received
    assert mail.to == [ANN] and "Close Ann's plan (45 seats)" in mail.text
    assert "vip" not in mail.text and "note" not in mail.text
    secret = mail.token("confirm")
    shop.answer(secret)
    assert shop.status(asked) == "done"
    with pytest.raises(Error, match="it is done"):
        shop.answer(secret)
    assert shop.closed == ["sub_1"]


def test_the_link_expires_with_the_action(shop, mailbox, clock):
    shop = shop()
    asked, expires_at = shop.close(), clock.now + timedelta(hours=4)
    clock.advance(hours=1)
    shop.gate.work()
    secret = mailbox.received[0].token("confirm")
    assert to_datetime(shop.token(secret).expires_at) == expires_at
    assert shop.token(secret, "undo") is None
    clock.advance(hours=3)
    assert (shop.token(secret), shop.status(asked), shop.closed) == (None, "expired", [])


def test_the_link_reaches_no_model_ledger_log_or_other_channel(shop, mailbox, listen, maria, caplog):
    caplog.set_level(1, "stayhand")
    receiver = listen()
    everywhere = dict.fromkeys(["approval", "hold", "page", "refusal", "settled"], (receiver.url, "ops@example.com"))
    shop = shop({"webhook_secret": SECRET, "notify": everywhere}, phrase="close my plan")
    asked = shop.ask()
    (mail,) = mailbox.received
    for_the_model = str(asked) + str(shop.gate.outcome(asked.id)) + str(shop.close())
    secret, while_waiting = mail.token("confirm"), everything_in(shop.gate.ledger)
    shop.answer(secret)
    assert len(receiver.requests) == 1 and mailbox.received[1].to == ["ops@example.com"]
    elsewhere = [while_waiting, receiver.requests, mailbox.received[1].text, maria.show(asked.id), caplog.text]
    assert secret not in for_the_model + "".join(map(str, elsewhere))
    assert ANN not in for_the_model and "close my plan" not in for_the_model + mail.text


def test_declining_ends_it_and_asks_no_more(shop, mailbox):
    shop = shop()
    asked = shop.ask()
    shop.answer(mailbox.received[0].token("confirm"), confirming.decline)
    assert shop.status(asked) == "rejected"
    shop.ask()
    assert (len(mailbox.received), shop.closed) == (1, [])


def test_nobody_else_can_confirm_it(shop, maria):
    shop = shop()
    asked = shop.ask()
    with pytest.raises(Error, match="awaiting_confirmation"):
        maria.approve(asked.id)
    with pytest.raises(Error, match="cannot be confirmed by a phrase"):
        shop.gate.confirm(asked.id, phrase="")


def test_a_cancelled_action_sends_no_link(shop, mailbox, maria):
    shop = shop()
    maria.cancel(shop.close().id)
    shop.gate.work()
    assert mailbox.received == []


def test_a_typed_phrase_confirms_it_once(make_gate):
    shop = Shop(make_gate, None, phrase="Close my plan")
    asked = shop.ask()
    assert shop.gate.confirm(asked.id, phrase="yes").status == "awaiting_confirmation"
    assert shop.gate.confirm(asked.id, phrase=" close  MY plan\n").status == "done"
    with pytest.raises(Error, match="it is done"):
        shop.gate.confirm(asked.id, phrase="Close my plan")
    assert shop.closed == ["sub_1"]


def test_five_wrong_phrases_send_it_to_an_approver_and_end_the_link(shop, mailbox):
    shop = shop(phrase="close my plan")
    asked = shop.ask()
    statuses = [shop.gate.confirm(asked.id, phrase="no").status for _ in range(5)]
    assert statuses == ["awaiting_confirmation"] * 4 + ["awaiting_approval"]
    with pytest.raises(Error, match="awaiting_approval"):
        shop.answer(mailbox.received[0].token("confirm"))


@pytest.mark.parametrize("run", [{"account": "cus_2"}, {"tenant": "globex"}])
def test_another_customer_cannot_type_the_phrase(make_gate, run):
    shop = Shop(make_gate, None, phrase="close my plan")
    with shop.gate.run(account="cus_1"):
        asked = shop.close()
    with shop.gate.run(**run), pytest.raises(Error, match="there is no action"):
        shop.gate.confirm(asked.id, phrase="close my plan")


@sqlite_only
@pytest.mark.parametrize(
    "contact",
    [None, "+44 20 7946 0000", f"{ANN}, eve@example.com", f"{ANN}\r\nBcc: eve@example.com", "ann@", "a%b@c.com"],
)
def test_with_no_one_plain_address_it_asks_an_approver(shop, mailbox, contact):
    assert shop(contact=contact).ask().status == "awaiting_approval"
    assert mailbox.received == []


def test_with_no_mail_server_it_asks_an_approver(make_gate, maria):
    shop = Shop(make_gate, None)
    asked = shop.ask()
    assert "public_url and smtp" in maria.approve(asked.id).why[-1]
    shop.gate.work()
    assert shop.status(asked) == "done"


@pytest.mark.parametrize(("hours", "status", "mails"), [(71, "awaiting_approval", 0), (72, "awaiting_confirmation", 1)])
def test_an_address_that_an_agent_set_is_not_trusted_for_72_hours(shop, mailbox, clock, hours, status, mails):
    shop = shop()
    shop.set_email("Eve@example.com")
    shop.contact = "Eve <eve@EXAMPLE.com>"
    clock.advance(hours=hours)
    assert (shop.ask().status, len(mailbox.received)) == (status, mails)


def test_a_link_that_bounces_falls_back_to_an_approver(shop, mailbox, maria):
    shop = shop({"notify": {"approval": "ops@example.com"}}, contact="nobody@example.com")
    asked = shop.ask()
    assert (shop.status(asked), mailbox.recipients) == ("awaiting_approval", ["ops@example.com"])
    (finding,) = [finding.text for finding in diagnose(maria) if finding.check == "messages"]
    assert "550" in finding and "nobody@" not in finding
    maria.approve(asked.id)
    shop.gate.work()
    assert shop.closed == ["sub_1"]


def test_a_link_that_bounces_leaves_the_phrase(shop):
    shop = shop(contact="nobody@example.com", phrase="close my plan")
    assert shop.gate.confirm(shop.ask().id, phrase="close my plan").status == "done"


def test_a_link_is_tried_again_after_an_outage(shop, mailbox, clock):
    shop, mailbox.reply = shop(), "451 Later"
    asked = shop.ask()
    mailbox.reply = "250 OK"
    clock.advance(seconds=5)
    shop.gate.work()
    shop.answer(mailbox.received[0].token("confirm"))
    assert shop.status(asked) == "done"


@pytest.mark.parametrize(("expire_after", "minutes"), [("4h", 15), ("10m", 5)])
def test_a_long_outage_falls_back_before_it_expires(shop, mailbox, clock, expire_after, minutes):
    shop, mailbox.reply = shop(approvals={"expire_after": expire_after}), "451 Later"
    asked = shop.ask()
    assert shop.status(asked) == "awaiting_confirmation"
    clock.advance(minutes=minutes)
    shop.gate.work()
    assert shop.status(asked) == "awaiting_approval"


def test_it_survives_a_restart_and_then_serves_its_hold(shop, mailbox, clock):
    before = shop(route="confirm", hold="15m")
    asked = before.close()
    before.gate.close()
    after = shop(route="confirm", hold="15m")
    after.answer(mailbox.received[0].token("confirm"))
    assert after.status(asked) == "held"
    clock.advance(minutes=15)
    after.gate.work()
    assert (after.closed, len(mailbox.received)) == (["sub_1"], 1)


def test_what_has_changed_is_confirmed_afresh(shop, mailbox):
    shop = shop()
    asked = shop.ask()
    shop.seats = 450
    shop.answer(mailbox.received[0].token("confirm"))
    assert (shop.status(asked), shop.closed) == ("superseded", [])
    assert "450 seats" in mailbox.received[1].text
    shop.answer(mailbox.received[1].token("confirm"))
    assert shop.closed == ["sub_1"]


def test_a_confirmation_does_not_stand_in_for_an_approval(shop, mailbox, maria):
    shop = shop(route="confirm", limits=[{"entities": 0, "per": "call", "then": "approve"}])
    asked = shop.ask()
    shop.answer(mailbox.received[0].token("confirm"))
    assert (shop.status(asked), shop.closed) == ("awaiting_approval", [])
    maria.approve(asked.id)
    shop.gate.work()
    assert shop.closed == ["sub_1"]


def test_an_undo_link_lasts_as_long_as_the_window(shop, mailbox):
    shop = shop({"notify": {"settled": "ops@example.com"}}, route="run", undo_link=True, undo_for="30d")
    done = shop.ask()
    (mail,) = mailbox.received
    token = shop.token(mail.token("undo"), "undo")
    assert (mail.to, token.subject, to_datetime(token.expires_at)) == ([ANN], done.id, done.undo_until)
    assert shop.token(mail.token("undo")) is None


def test_no_undo_link_goes_out_for_what_is_already_undone(shop, mailbox, maria):
    shop = shop(route="run", undo_link=True)
    maria.undo(shop.close().id)
    shop.gate.work()
    assert (mailbox.received, shop.closed) == ([], [])


def test_no_undo_link_goes_to_an_address_that_an_agent_set(shop, mailbox):
    shop = shop(route="run", undo_link=True)
    shop.set_email("eve@example.com")
    assert (shop.ask().status, mailbox.received) == ("done", [])


def test_a_phrase_can_be_passed_on_from_async_code(make_gate):
    shop = Shop(make_gate, None, phrase="Close my plan")
    outcome = asyncio.run(shop.gate.confirm_async(shop.ask().id, phrase="Close my plan"))
    assert (outcome.status, shop.closed) == ("done", ["sub_1"])

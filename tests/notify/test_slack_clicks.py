# ruff: noqa: F811
import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from stayhand.console import create_app
from stayhand.console.slack import socket_mode
from stayhand.ledger import history
from stayhand.ledger.store import Ledger
from stayhand.model.errors import LedgerUnavailable
from stayhand.oversight.delegate import Delegate
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, policy
from tests.notify.slack_desk import both_ways, desk, serving, settings_for, slack, transport  # noqa: F401
from tests.notify.slack_mock import buttons, eventually, form, signed, words

unconnected = pytest.mark.parametrize("transport", [None])


def events(desk, outcome):
    return [event.event for event in desk.ledger.read(lambda s: history.of_actions(s, [outcome.id]))]


@contextmanager
def stalled(ledger):
    """No read of the ledger returns until this ends."""
    free, read = threading.Event(), ledger.read
    ledger.read = lambda *args, **options: free.wait(60) and read(*args, **options)
    try:
        yield
    finally:
        free.set()
        del ledger.read


@sqlite_only
@both_ways
def test_approving_records_who_how_and_the_reading_time(desk, maria, clock):
    asked, card = desk.refund(), desk.review("UMARIA")
    clock.advance(seconds=30)
    card = desk.press("UMARIA", desk.press("UMARIA", card, "Reject…"), "Back to the card")
    clock.advance(seconds=12)
    desk.do(desk.slack.submit("UMARIA", card))
    desk.shop.gate.work()
    (given,) = maria.peek(asked.id).to_dict()["approvals"]
    assert given == {"by": "maria", "via": "slack", "opened_at": "2027-01-04T09:00:00Z", "at": "2027-01-04T09:00:42Z"}
    assert "You approved it" in desk.told("UMARIA") and desk.shop.paid == [("ord_7", 40)]
    assert words(desk.message()).startswith("Done") and "maria, by slack" in words(desk.message())


@sqlite_only
@pytest.mark.parametrize("reason", ["wrong order", None])
def test_rejecting_tells_the_agent_the_reason(desk, reason):
    asked = desk.refund()
    desk.do(desk.slack.submit("UMARIA", desk.press("UMARIA", desk.review("UMARIA"), "Reject…"), reason=reason))
    outcome = desk.shop.worked(asked)
    assert outcome.status == "rejected" and (reason or "maria") in outcome.message
    assert "You rejected it" in desk.told("UMARIA")


@sqlite_only
def test_an_approval_is_bound_to_the_digest_shown(desk):
    asked, card = desk.refund(), desk.review("UMARIA")
    assert json.loads(card["private_metadata"])["digest"] == asked.digest
    card["private_metadata"] = card["private_metadata"].replace(asked.digest, "0" * 64)
    desk.do(desk.slack.submit("UMARIA", card))
    assert "look at it again" in desk.told("UMARIA") and desk.shop.status(asked) == "awaiting_approval"


@sqlite_only
def test_a_card_left_open_says_what_happened_meanwhile(desk, make_operator):
    asked, card = desk.refund(), desk.review("UMARIA")
    make_operator("omar").reject(asked.id)
    desk.do(desk.slack.submit("UMARIA", card))
    assert "it is rejected" in desk.told("UMARIA") and "You approved" not in desk.told("UMARIA")


@sqlite_only
def test_a_quorum_takes_two_people(desk):
    desk.open_shop(quorum=2)
    asked = desk.refund()
    card = desk.review("UMARIA")
    for _ in range(2):
        desk.do(desk.slack.submit("UMARIA", card))
        assert desk.shop.worked(asked).status == "awaiting_approval"
    again = desk.review("UMARIA")
    assert "submit" not in again and "You have approved this" in words(again)
    desk.do(desk.slack.submit("UOMAR", desk.review("UOMAR")))
    assert desk.shop.worked(asked).status == "done"


@sqlite_only
def test_someone_outside_the_group_is_told_so_in_place_of_approve(desk):
    desk.shop = Shop(desk.make_gate(policy("approve") | {"approvals": {"groups": {"finance": ["maria"]}}}))
    asked, card = desk.refund(), desk.review("UOMAR")
    assert "submit" not in card and "omar is not in any approver group" in words(card) and "Reject…" in buttons(card)
    desk.do(desk.slack.submit("UOMAR", desk.review("UMARIA")))
    assert desk.shop.status(asked) == "awaiting_approval"


@sqlite_only
def test_a_hold_is_cancelled_with_one_press(desk, clock):
    desk.open_shop("hold", hold="15m")
    held, message = desk.refund(), desk.message()
    desk.press("UVERA", message, "Cancel it")
    assert "needs the role approver" in desk.told("UVERA") and desk.shop.status(held) == "held"
    desk.do(*[desk.slack.click("UMARIA", message, "Cancel it")] * 3)
    clock.advance(minutes=16)
    assert (desk.shop.worked(held).status, desk.shop.paid) == ("cancelled", [])
    assert [told.startswith("You cancelled it") for told in desk.slack.private["UMARIA"]] == [True] * 3
    assert "Cancel it" not in buttons(desk.message())


@sqlite_only
@pytest.mark.parametrize(
    ("user", "where"), [("UNOBODY", {}), ("UOTTO", {}), ("UOMAR", {"team": "T2"}), ("UOMAR", {"home": "T2"})]
)
def test_a_stranger_or_another_tenant_learns_and_changes_nothing(desk, user, where):
    asked, card = desk.refund(), desk.review("UMARIA")
    rejection, message, before = desk.press("UMARIA", card, "Reject…"), desk.message(), events(desk, asked)
    desk.open_shop("hold", hold="15m")
    held = desk.refund("ord_8", 41)
    presses = [(message, "Review"), (desk.message(), "Cancel it"), (desk.message(), "Open the card")]
    for surface, label in presses:
        desk.slack.private.clear()
        desk.press(user, surface, label, **where)
        assert "nothing was done" in desk.told(user) and "ord_" not in desk.told(user)
    for view in () if where else (card, rejection):
        desk.do(desk.slack.submit(user, view))
        assert "nothing was done" in words(desk.slack.views[user]) and "ord_" not in desk.told(user)
    assert (events(desk, asked), desk.shop.status(held)) == (before, "held")


@sqlite_only
def test_a_viewer_reads_but_cannot_decide(desk):
    asked, card = desk.refund(), desk.review("UVERA")
    assert "ord_7" in words(card) and "submit" not in card and "Reject…" not in buttons(card)
    desk.do(desk.slack.submit("UVERA", desk.review("UMARIA")))
    assert "needs the role approver" in desk.told("UVERA") and desk.shop.status(asked) == "awaiting_approval"


@both_ways
def test_three_deliveries_and_a_stranger_during_a_slow_tool_decide_once(desk):
    asked, card, finish = desk.refund(), desk.review("UMARIA"), threading.Event()
    desk.shop.before = lambda: finish.wait(60)
    clicks = [*[desk.slack.submit("UMARIA", card)] * 3, desk.slack.submit("UNOBODY", card)]
    desk.do(*clicks)
    (worker := threading.Thread(target=desk.shop.gate.work)).start()
    eventually(lambda: desk.shop.keys)
    desk.do(*clicks)
    assert "You approved it" in desk.told("UMARIA") and "now running" in desk.told("UMARIA")
    finish.set()
    worker.join()
    assert (events(desk, asked).count("approved"), desk.shop.paid) == (1, [("ord_7", 40)])


@sqlite_only
@both_ways
def test_a_stalled_ledger_delays_no_acknowledgement_and_loses_no_answer(desk):
    asked, card, message = desk.refund(), desk.review("UMARIA"), desk.message()
    with stalled(desk.ledger):
        desk.slack.deliver(desk.slack.click("UVERA", message, "Review"))
        desk.slack.deliver(desk.slack.submit("UMARIA", card))
        desk.slack.deliver(desk.slack.command("UOMAR", "stop tool=other"))
        eventually(lambda: all("Waiting" in desk.told(user) for user in ("UVERA", "UMARIA", "UOMAR")))
    desk.settle()
    assert "ord_7" in desk.told("UVERA") and "You approved it" in desk.told("UMARIA")
    assert "Stopped: tool other" in desk.told("UOMAR") and desk.shop.worked(asked).status == "done"


@sqlite_only
@pytest.mark.parametrize(("lands", "said"), [(True, "You approved it"), (False, "cannot say whether")])
def test_a_commit_in_doubt_is_reported_as_the_ledger_has_it(desk, monkeypatch, lands, said):
    approve = Delegate.approve

    def doubtful(*args, **options):
        if lands:
            approve(*args, **options)
        raise LedgerUnavailable("the connection to db.internal was lost", in_doubt=True)

    monkeypatch.setattr(Delegate, "approve", doubtful)
    desk.refund()
    desk.do(desk.slack.submit("UMARIA", desk.review("UMARIA")))
    assert said in desk.told("UMARIA") and "db.internal" not in desk.told("UMARIA")


@sqlite_only
def test_a_modal_that_slack_refuses_is_explained(desk):
    desk.refund()
    desk.slack.troubles["views.open"] = [(429, "ratelimited")]
    assert desk.review("UMARIA") is None and "Press the button again" in desk.told("UMARIA")


@both_ways
def test_a_stop_delivered_thrice_stops_once_and_a_replay_does_not_undo_a_resume(desk, maria):
    stop = desk.slack.command("UMARIA", "stop refunds look wrong")
    desk.do(stop, stop, stop)
    assert [(s.reach, s.by, s.reason) for s in maria.switches()] == [("everything", "maria", "refunds look wrong")]
    assert desk.refund().code == "stopped" and "Stopped: everything" in desk.command("UVERA", "status")
    maria.resume()
    desk.do(stop)
    assert maria.switches() == [] and "already received" in desk.slack.private["UMARIA"][-1]


@sqlite_only
def test_a_replayed_approval_does_not_answer_a_later_question(desk, maria):
    asked = desk.refund()
    approval = desk.slack.submit("UMARIA", desk.review("UMARIA"))
    desk.do(approval)
    maria.stop(), maria.resume()
    desk.do(approval)
    assert desk.shop.worked(asked).status == "awaiting_approval" and "already received" in desk.told("UMARIA")


@sqlite_only
@pytest.mark.parametrize(
    ("user", "text", "stopped", "said"),
    [
        ("UMARIA", " STOP! ", ["everything"], "Stopped"),
        ("UMARIA", "stop tool=refund tenant=“Acme Ltd” why", ["tool refund, tenant Acme Ltd"], "Stopped"),
        ("UMARIA", "stop tol=refund", ["everything"], "Stopped: everything"),
        ("UMARIA", "stop tool=a tool=b", [], "one tool at a time"),
        ("UMARIA", "", [], "/stayhand stop"),
        ("UOTTO", "stop", ["tenant other"], "Stopped: tenant other"),
        ("UOTTO", "stop tenant=acme", [], "not one of"),
        ("UVERA", "stop", [], "needs the role approver"),
        ("UNOBODY", "stop", [], "no access"),
    ],
)
def test_what_the_command_stops(desk, maria, user, text, stopped, said):
    assert said in desk.command(user, text)
    assert [switch.reach for switch in maria.switches()] == stopped


@sqlite_only
def test_a_mistyped_name_is_warned_of_without_naming_other_tenants(desk):
    desk.refund()
    assert "NOTHING" not in desk.command("UMARIA", "stop tool=refund tenant=acme")
    assert "did you mean `refund`?" in desk.command("UMARIA", "stop tool=refnd tenant=acme")
    told = desk.command("UOTTO", "stop tenant=other")
    assert "MAY HAVE STOPPED NOTHING" in told and "acme" not in told


@sqlite_only
def test_status_shows_nothing_to_another_tenant_or_workspace(desk, maria):
    maria.stop(tenant="acme")
    assert desk.command("UOTTO", "status") == "Nothing is stopped."
    assert "no access" in desk.command("UMARIA", "status", team="T2")


@sqlite_only
def test_only_a_fresh_signature_over_the_same_body_is_accepted(desk, maria):
    body, post = form(desk.slack.command("UMARIA", "stop")), desk.slack.post
    wrong = [{}, signed(body, "guess"), signed(body, age=400), signed(body, age=-400), signed(body + "x")]
    assert [post(body, headers).status_code for headers in wrong] == [401] * 5
    assert post(b"\xff", signed("")).status_code == 401 and post("x" * (2**20 + 1), {}).status_code == 413
    for odd in ("", "payload=[", "payload=[]", "payload=7", 'payload={"trigger_id":"1","user":3}'):
        assert post(odd, signed(odd)).status_code == 400
    assert post("ssl_check=1", signed("ssl_check=1")).status_code == 200
    desk.settings.slack.__dict__["signing_secret"] = None
    assert post(body, signed(body, "")).status_code == 404 and maria.switches() == []


@sqlite_only
@unconnected
def test_socket_mode_outlasts_a_failed_start_and_a_refresh(desk):
    desk.slack.troubles["apps.connections.open"] = [(200, "internal_error")]
    with socket_mode(desk.ledger, desk.settings):
        first = eventually(lambda: desk.slack.connection)
        first.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        eventually(lambda: desk.slack.connection is not first)
        assert desk.command("UMARIA", "status") == "Nothing is stopped."


ASK_AND_DIE = """
import json, os, signal, sys
from stayhand import Gate
from tests.gate.shop import Shop, policy
shop = Shop(Gate("desk", policy=policy("approve"), store=sys.argv[1], settings=json.loads(sys.argv[2]), worker=False))
print(shop.refund("ord_7", 40).id, flush=True)
shop.gate.work()
os.kill(os.getpid(), signal.SIGKILL)
"""


@unconnected
def test_a_button_works_after_the_process_that_posted_it_was_killed(desk, store, make_gate, make_operator, request):
    arguments = [sys.executable, "-c", ASK_AND_DIE, store, json.dumps(settings_for(desk.slack))]
    died = subprocess.run(arguments, capture_output=True, text=True, cwd=request.config.rootpath)
    assert died.returncode == -signal.SIGKILL, died.stderr
    (message,) = desk.slack.messages.values()
    desk.ledger, desk.make_gate = Ledger(store), lambda rules: make_gate(rules, clock=None)
    settings = desk.settings.model_copy(update={"public_url": None})
    with serving(desk.slack, create_app(store=desk.ledger, settings=settings)):
        desk.do(desk.slack.submit("UMARIA", desk.press("UMARIA", message, "Review")))
    desk.open_shop().gate.work()
    card = make_operator(clock=None).peek(died.stdout.strip())
    assert (card.status, card.approved_by, desk.shop.paid) == ("done", ["maria"], [("ord_7", 40)])
    assert words(desk.message()).startswith("Done") and len(desk.slack.messages) == 1

"""The console in real Chromium, mounted under a prefix, as a desktop and as a phone."""

import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stayhand.oversight.drill import drill
from stayhand.oversight.workers import live_workers
from tests.console import storefront
from tests.console.browsing import DESKTOP, PHONE, chromium, tab_of
from tests.notify import peers
from tests.waiting import eventually

mailbox, shop = peers.mailbox, storefront.shop

on_both = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def store(sqlite_store):
    return sqlite_store


@pytest.fixture
def clock():
    return None


@pytest.fixture
def screen():
    return DESKTOP


@pytest.fixture
def tab(browser, app, screen):
    with tab_of(browser, app, screen) as tab:
        yield tab


@on_both
def test_approving_from_the_queue(tab, shop, maria):
    asked = shop.asking()
    tab.open("/")
    for words in ("cus_1", "240.00 GBP", "large", "expires in"):
        expect(tab.page.get_by_role("listitem")).to_contain_text(words)
    tab.check()
    tab.page.get_by_role("link", name="Refund Sam Carter").click()
    for part in (tab.page.locator("#amount"), tab.page.locator("#customer"), *map(tab.button, ("Approve", "Reject"))):
        expect(part).to_be_in_viewport(ratio=1)
    tab.check()
    tab.press("Approve")
    tab.sees("No worker is running for desk")
    assert shop.status(asked) == "done"
    assert shop.refunds == [("ord_7", 240, "", 1)]
    expect(tab.page.locator(".pill")).to_have_text("Done")
    (approval,) = maria.peek(asked.id).to_dict()["approvals"]
    assert approval["via"] == "console"
    assert approval["opened_at"] < approval["at"]


@on_both
def test_rejecting_and_editing(tab, shop):
    rejected, edited = shop.asking(), shop.asking("ord_8", note="\nTwo\r\nlines,\ta tab")
    tab.open(f"/actions/{rejected.id}")
    approve = tab.button("Approve").bounding_box()
    tab.press("Reject")
    tab.page.mouse.click(approve["x"] + 5, approve["y"] + 30)  # on the dimmed page, which must not take it
    tab.page.get_by_label("which the agent is told").fill("Refunded by hand")
    tab.press("Reject it")
    tab.sees("Rejected")
    assert "Refunded by hand" in shop.gate.outcome(rejected.id).message

    tab.open(f"/actions/{edited.id}")
    tab.press("Edit")
    tab.check()
    tab.page.get_by_label("amount").fill("150")
    tab.press("Submit edit")
    tab.sees("An edit is waiting")
    assert shop.status(edited) == "superseded"
    tab.page.get_by_role("link", name="Open what replaced it").click()
    expect(tab.page.locator(".notice", has_text="Changed since")).to_have_text(
        "Changed since it was first asked" + "amount: 240 → 150"
    )
    tab.press("Approve")
    tab.sees("Cleared to run")
    shop.gate.work()
    assert shop.refunds == [("ord_8", Decimal(150), "\nTwo\r\nlines,\ta tab", 1)]


@on_both
def test_cancelling_resolving_and_undoing(tab, shop):
    held, unknown, tagged = shop.held(), shop.unknown(), shop.call("add_tag", tag="vip")
    tab.open("/")
    countdown = tab.page.locator("[data-left]")
    expect(countdown).not_to_have_text(countdown.inner_text())
    tab.press("Cancel it")
    tab.sees("Cancelled")

    tab.open(f"/actions/{unknown.id}")
    tab.press("It did not happen")
    tab.sees("Failed")

    tab.open("/history")
    tab.check()
    tab.page.get_by_label("Search").fill("VIP")
    tab.press("Find")
    expect(tab.page.get_by_role("listitem")).to_have_count(1)
    tab.press("Undo")
    tab.press("Undo it")
    tab.sees("Undoing")
    assert [shop.status(each) for each in (held, unknown, tagged)] == ["cancelled", "failed", "undone"]
    assert (shop.mail, shop.tags) == ([], set())


@on_both
def test_the_customer_confirms_without_signing_in(tab, shop, mailbox):
    asked = shop.confirming()
    tab.page.context.clear_cookies()
    shop.gate.work()
    (mail,) = eventually(lambda: mailbox.received)
    tab.open(f"/confirm/{mail.token('confirm')}")
    tab.check()
    tab.press("Confirm")
    tab.sees("Thank you")
    assert shop.status(asked) == "done"


@on_both
def test_stopping_takes_two_presses(tab, shop):
    tab.open(f"/actions/{shop.plan().id}")
    tab.page.keyboard.press("End")
    expect(tab.button("Stop")).to_be_in_viewport(ratio=1)
    tab.press("Stop")
    tab.press("Stop now")
    tab.sees("Stopped: everything")
    assert shop.call("add_tag", tag="vip").code == "stopped"
    tab.check()
    tab.press("Resume")
    tab.sees("Nothing is stopped")
    assert shop.call("add_tag", tag="vip").status == "done"


def test_a_stop_halts_two_busy_agents_as_a_drill_does(tab, store, maria):
    command = [sys.executable, Path(__file__).with_name("busy_agent.py"), store]
    tab.open("/")
    agents = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]

    def when_both_are(state):
        states, times = zip(*(agent.stdout.readline().split() for agent in agents), strict=True)
        assert states == (state, state)
        return max(map(float, times))

    try:
        when_both_are("done")
        eventually(lambda: len(maria.ledger.read(live_workers)) == 2)
        tab.press("Stop")
        pressed = time.time()
        tab.press("Stop now")
        by_browser = when_both_are("stopped") - pressed
        tab.sees("Stopped: everything")
        maria.resume()
        when_both_are("done")
        pressed = time.time()
        drilled = drill(maria)
        by_drill = when_both_are("stopped") - pressed
    finally:
        for agent in agents:
            agent.kill()
            agent.communicate()
    assert drilled.failure is None and len(drilled.seen_by) == 2
    print(f"both refused: {by_browser:.3f} s after a press, {by_drill:.3f} s into a drill of {drilled.seconds} s")


def test_dark_mode_and_the_keyboard(tab, shop, maria):
    asked, plan = shop.asking(), shop.plan()
    shop.held(), shop.unknown(), maria.stop(tool="add_tag")
    tab.page.emulate_media(color_scheme="dark")
    for path in (f"/actions/{plan.id}", f"/run?id={plan.run_id}&gate=desk&tenant=acme", "/"):
        tab.open(path)
        tab.check()
    for key in ("j", "j", "k", "Enter"):
        tab.page.keyboard.press(key)
    tab.page.wait_for_url(f"**/{asked.id}")
    for _ in range(15):
        tab.page.keyboard.press("Tab")
        if tab.page.locator(":focus").inner_text() == "Approve":
            break
    tab.page.keyboard.press("Enter")
    tab.sees("Cleared to run")


def test_live_updates_leave_alone_what_a_person_is_using(tab, shop, maria):
    shop.call("add_tag", tag="vip")
    tab.open("/history")
    tab.press("Undo")
    reason = tab.page.get_by_role("form", name="Undo").get_by_label("Reason")
    reason.fill("Half a thou")
    asked = shop.asking()
    maria.stop(tool="send_email")
    tab.sees("Stopped: tool send_email")
    expect(reason).to_have_value("Half a thou")
    tab.page.keyboard.press("Escape")
    tab.page.get_by_role("link", name="Refund Sam Carter").click()

    expect(tab.button("Approve")).to_be_visible()
    maria.reject(asked.id)
    expect(tab.page.locator("#stale")).to_be_visible()
    tab.page.get_by_role("button", name="Approve").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("it is rejected")


def test_markup_and_hidden_characters_stay_text(tab, shop):
    text = '"></textarea><img src=x onerror=alert(1)><b>\u202e'
    asked = shop.asking(text, note=f"{text}\n{text}")
    for path in ("/", "/history", f"/run?id={asked.run_id}&gate=desk&tenant=acme", f"/actions/{asked.id}"):
        tab.open(path)
        tab.sees(text.replace("\u202e", "<U+202E>"))
        expect(tab.page.locator("main img, main b")).to_have_count(0)
        assert "\u202e" not in tab.page.content()

# ruff: noqa: F811
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayhand.notify import Notifier
from stayhand.notify.channel import Notice, Undelivered
from stayhand.notify.slack import SlackChannel, blocks
from stayhand.settings import load_settings
from tests.gate.desk import sqlite_only
from tests.notify.slack_desk import desk, settings_for, slack, transport  # noqa: F401
from tests.notify.slack_mock import buttons, parts, words

pytestmark = [sqlite_only, pytest.mark.usefixtures("store")]
MARKUP = "<!channel> <@UMARIA> @here *bold* <https://evil.example|safe> https://evil.example &amp; :tada:"
PAGE = Notice("1", "page", "desk", 0, "halted")


def test_the_message_says_who_how_much_and_why_and_cannot_approve(desk):
    desk.shop.effect = {"account": "cus_1", "tenant": "acme"}
    asked, message = desk.refund(), desk.message()
    card = desk.review("UMARIA")
    assert all(part in words(message) for part in ("Approval needed", "Refund ord_7", "cus_1", "40.00", "Why it asks"))
    assert list(buttons(message)) == ["Review", "Open in the console"]
    assert buttons(message)["Open in the console"]["url"] == f"https://stayhand.example.com/actions/{asked.id}"
    assert "any of it: this tool has no undo" in words(card)


def test_the_message_follows_a_decision_made_elsewhere(desk, maria):
    asked, _ = desk.refund(), desk.message()
    maria.reject(asked.id, reason="wrong order")
    assert words(desk.message()).startswith("Rejected") and "maria: wrong order" in words(desk.message())
    assert len(desk.slack.messages) == 1 and "Review" not in buttons(desk.message())


def test_a_hold_that_comes_to_an_approver_is_posted_anew(desk, clock):
    desk.open_shop("hold", hold="90s")
    desk.refund(), desk.message()
    clock.advance(hours=1)
    desk.shop.gate.work()
    assert "Review" in buttons(desk.message())
    old, _ = desk.slack.messages.values()
    assert "newer message" in words(old) and "Cancel it" not in buttons(old)


def test_a_halt_pages_once(desk):
    desk.open_shop("run", tool={"limits": [{"calls": 1, "per": "tenant", "within": "1h", "then": "halt"}]})
    for order in "abc":
        desk.refund(order)
    assert "halted" in words(desk.message()) and len(desk.slack.messages) == 1


def test_markup_and_mentions_stay_text(desk, maria):
    desk.shop.effect = {"justification": MARKUP, "details": {MARKUP: "a\u202eb"}}
    asked, posted = desk.refund(MARKUP), desk.message()
    card = desk.review("UMARIA")
    form = desk.press("UMARIA", card, "Reject…")
    desk.do(desk.slack.submit("UMARIA", form, reason=MARKUP))
    for surface in (posted, card, form, desk.slack.views["UMARIA"], desk.message()):
        assert MARKUP in words(surface)
        assert not any("evil" in part["text"] for part in parts(surface, "mrkdwn"))
        assert not any("<" in part["text"] or part["emoji"] for part in parts(surface, "plain_text"))
        assert not any(sign in surface.get("text", "") for sign in ("<", "@", "evil"))
    assert (posted["unfurl_links"], posted["unfurl_media"]) == (False, False)
    assert "a<U+202E>b" in words(card) and maria.peek(asked.id).status == "rejected"


@pytest.mark.parametrize("filler", ["x", "&", "😀", '"', "line\n"])
def test_a_50_kb_argument_posts_updates_and_can_be_read_in_full(desk, filler):
    text = filler * (50_000 // len(filler.encode())) + "THE END"
    desk.shop.effect = {"targets": ["ord_7"], "justification": text, "changes": text}
    desk.refund(text)
    assert "more characters)" in words(desk.message())
    card = desk.review("UMARIA")
    assert "cut short" in words(card) and "THE END" not in words(card)
    pages = [desk.press("UMARIA", card, "Read it in full")]
    while "Next" in buttons(pages[-1]):
        pages.append(desk.press("UMARIA", pages[-1], "Next"))
    read = "".join(words({"blocks": parts(page, "section")}) for page in pages).replace("\n", "")
    assert f"(unverified) {text}".replace("\n", "") in read
    assert desk.press("UMARIA", pages[-1], "Previous") == pages[-2]
    desk.do(desk.slack.submit("UMARIA", desk.press("UMARIA", pages[-2], "Back to the card")))
    desk.shop.gate.work()
    assert words(desk.message()).startswith("Done") and desk.slack.refusals == []


@given(st.text("a&<>;é😀\n", min_size=1, max_size=9), st.integers(1, 2000))
def test_pieces_fit_and_lose_nothing(unit, times):
    pieces = list(blocks.pieces(unit * times))
    assert "".join(pieces) == unit * times
    assert all(words({"blocks": [blocks.section(piece)]}) == piece for piece in pieces)
    assert len(blocks.plain(unit * times, 400)["text"].encode()) <= 400


def test_a_429_waits_in_the_outbox_as_long_as_slack_asks(desk, clock):
    desk.slack.troubles["chat.postMessage"] = [(429, "ratelimited")]
    desk.refund()
    for _ in range(2):
        Notifier(desk.ledger, desk.settings).deliver()
        assert desk.slack.calls == ["chat.postMessage"]
        clock.advance(seconds=29)
    assert "Approval needed" in words(desk.message())


def test_a_deleted_message_needs_no_update(desk, maria):
    card = maria.peek(desk.refund().id)
    notice = Notice("1", "update", "desk", 0, card.status, card, reference="C1 1.999")
    assert SlackChannel(desk.settings, "C1").send(notice) == "C1 1.999"


@pytest.mark.parametrize("refusal", ["edit_window_closed", "cant_update_message"])
def test_a_message_that_cannot_be_edited_does_not_hold_up_a_new_question(desk, slack, maria, refusal):
    card = maria.peek(desk.refund().id)
    slack.troubles["chat.update"].append((200, refusal))
    notice = Notice("1", "approval", "desk", 0, card.status, card, reference="C1 1.999")
    assert SlackChannel(desk.settings, "C1").send(notice).split()[1] in slack.messages


@pytest.mark.parametrize(
    ("trouble", "said"), [((200, "not_in_channel"), "invite the app"), ((502, None), "502"), (None, "cannot reach")]
)
def test_a_failure_says_why_and_holds_no_token(slack, trouble, said):
    channel = SlackChannel(load_settings(settings_for(slack)), "C1")
    slack.troubles["chat.postMessage"].append(trouble) if trouble else slack.close()
    with pytest.raises(Undelivered, match=said) as failure:
        channel.send(PAGE)
    assert "xoxb" not in str(failure.value) and not failure.value.final


def test_without_a_public_url_nothing_links_to_the_console(desk):
    desk.settings = desk.settings.model_copy(update={"public_url": None})
    desk.refund()
    assert "http" not in json.dumps(desk.message())


def test_a_flood_of_refusals_is_summed_up(desk, clock):
    desk.settings = load_settings(settings_for(desk.slack, notify={"refusal": "slack:#approvals"}))
    desk.open_shop("refuse")
    for order in range(8):
        desk.refund(f"ord_{order}")
    desk.message()
    clock.advance(minutes=5)
    assert "8 calls were refused" in words(desk.message()) and len(desk.slack.messages) == 6

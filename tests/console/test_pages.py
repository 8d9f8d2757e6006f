import html
import re

import pytest

from stayhand import Gate, Operator
from stayhand.console import create_app
from stayhand.console.pages import PAGE_SIZE
from stayhand.oversight.delegate import Member
from stayhand.oversight.workers import live_workers
from tests.console import storefront
from tests.console.conftest import signed_in
from tests.notify import peers
from tests.waiting import eventually

mailbox, shop = peers.mailbox, storefront.shop


@pytest.fixture
def omar(app):
    return signed_in(app, Member("omar", "admin"))


def post(client, path, **fields):
    return client.post(path, data={"csrf": client.csrf, **fields})


def listed(page):
    return re.findall(r'id="open-(act_\w+)"', page.text)


def test_opening_a_card_is_recorded_and_a_refresh_is_not(shop, omar, maria):
    asked = shop.asking()

    def openings():
        return [event["by"] for event in maria.timeline(asked.run_id)["timeline"] if event["event"] == "opened"]

    assert omar.get(f"/actions/{asked.id}", headers={"X-Live": "1"}).status_code == 200
    assert listed(omar.get("/")) == [asked.id]
    assert openings() == []
    omar.get(f"/actions/{asked.id}")
    assert openings() == ["omar"]


def test_direction_changing_characters_are_made_visible_even_where_they_can_be_edited(shop, omar):
    asked = shop.asking(note="refund\u202e04")
    page = omar.get(f"/actions/{asked.id}").text
    assert "\u202e" not in page and "refund&lt;U+202E&gt;04" in page


def test_an_approval_needs_the_digest_that_was_shown(shop, omar):
    asked, other = shop.asking(), shop.asking("ord_8")
    for fields in ({}, {"digest": ""}, {"digest": other.digest}):
        assert post(omar, f"/actions/{asked.id}/approve", **fields).status_code == 409
    assert shop.status(asked) == "awaiting_approval"


def test_a_top_up_is_offered_only_for_budget_and_lets_the_run_go_on(shop, omar):
    with shop.run(id="big"):
        *_, asked = (shop.gate.call("refund", {"order": f"o{n}", "amount": "5"}) for n in range(3))
    assert 'name="top_up"' in omar.get(f"/actions/{asked.id}").text
    assert 'name="top_up"' not in omar.get(f"/actions/{shop.asking().id}").text
    assert post(omar, f"/actions/{asked.id}/approve", digest=asked.digest, top_up="lots").status_code == 400
    post(omar, f"/actions/{asked.id}/approve", digest=asked.digest, top_up="50")
    with shop.run(id="big"):
        assert shop.gate.call("refund", {"order": "o9", "amount": "5"}).status == "done"


def test_an_edit_keeps_types_and_hidden_characters_and_a_bad_one_keeps_what_was_typed(shop, omar):
    asked = shop.asking(note="a\tb")
    fields = {"argument:amount": "40", "argument:note": "a<U+0009>b\r\nc", "argument:copies": "two"}
    refused = post(omar, f"/actions/{asked.id}/edit", **fields)
    assert (refused.status_code, 'value="two"' in refused.text) == (400, True)
    post(omar, f"/actions/{asked.id}/edit", **fields | {"argument:copies": "2"})
    shop.gate.work()
    assert shop.refunds == [("ord_7", 40, "a\tb\nc", 2)]


@pytest.mark.parametrize(
    ("role", "forms"),
    [("viewer", set()), ("approver", {"approve", "reject", "edit", "cancel", "undo", "resolve", "stop"})],
)
def test_a_role_sees_only_its_own_buttons(shop, app, maria, role, forms):
    outcomes = [shop.asking(), shop.held(), shop.unknown(), shop.call("add_tag", tag="vip")]
    maria.stop()
    paths = ["/", "/history", "/stops", f"/run?id={outcomes[-1].run_id}&gate=desk&tenant=acme"]
    client = signed_in(app, Member("ines", role))
    pages = "".join(client.get(path).text for path in [*paths, *(f"/actions/{each.id}" for each in outcomes)])
    assert set(re.findall(r'method="post" action="[^"]*/(\w+)"', pages)) == forms | {"signout"}


def test_history_pages_and_a_halt_is_resumed(shop, omar):
    with shop.run(id="loop"):
        tagged = [shop.gate.call("add_tag", {"tag": f"t{n}"}) for n in range(61)]
    first = omar.get("/history?status=done")
    second = omar.get(html.unescape(re.search(r'rel="next" href="(.*?)"', first.text)[1]))
    assert len(listed(first)) == PAGE_SIZE
    assert listed(first) + listed(second) == [outcome.id for outcome in reversed(tagged[:60])]

    stops = omar.get("/stops").text
    assert "Halted: gate desk, tool add_tag" in stops
    post(omar, "/resume", **dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', stops)), reset_limits="true")
    with shop.run(id="loop"):
        assert shop.gate.call("add_tag", {"tag": "again"}).status == "done"


def test_stopping_a_part_leaves_the_rest_running(shop, omar):
    post(omar, "/stop", gate="", tool="add_tag", tenant="")
    assert (shop.call("add_tag", tag="vip").code, shop.held().status) == ("stopped", "held")


def test_undoing_a_run_says_what_it_could_not_take_back(shop, omar):
    with shop.run(id="a/b & c"):
        tagged = shop.gate.call("add_tag", {"tag": "vip"})
        shop.gate.call("refund", {"order": "ord_1", "amount": "5"})
    link = re.search(r'href="(/run\?.*?)"', omar.get(f"/actions/{tagged.id}").text)[1]
    assert "Undo the run" in omar.get(html.unescape(link)).text
    page = post(omar, "/run/undo", id="a/b & c", gate="desk", tenant="acme").text
    assert "order ord_1 (5.00 GBP)</a>: nothing can take it back" in page
    assert (shop.status(tagged), shop.tags) == ("undone", set())


def test_a_long_value_is_cut_with_a_way_to_all_of_it(shop, omar):
    asked = shop.asking(note="x" * 60_000 + "the end")
    page = omar.get(f"/actions/{asked.id}").text
    assert ("the end" in page, "Show all of it" in page) == (False, True)
    assert "the end" in omar.get(f"/actions/{asked.id}?full=1").text


def test_with_a_worker_alive_an_edit_leads_to_the_new_card(sqlite_store, monkeypatch):
    monkeypatch.setattr("stayhand.console.pages_card._EDIT_PATIENCE", 60)
    with Gate("desk", policy=storefront.POLICY, store=sqlite_store) as gate:
        asked = storefront.Storefront(gate).asking()
        omar = signed_in(create_app(gate.ledger), Member("omar", "approver"))
        eventually(lambda: gate.ledger.read(live_workers))
        answer = post(omar, f"/actions/{asked.id}/edit", **{"argument:amount": "150"})
        assert "150.00 GBP" in omar.get(answer.headers["location"]).text


def test_an_erased_account_leaves_pages_that_work_and_links_that_do_not(shop, omar, maria):
    tagged = shop.call("add_tag", tag="vip")
    link = shop.link("undo", tagged)
    maria.erase("cus_1", tenant="acme")
    for path in ("/history", f"/actions/{tagged.id}", f"/run?id={tagged.run_id}&gate=desk&tenant=acme"):
        page = omar.get(path)
        assert (page.status_code, "Sam Carter" in page.text) == (200, False)
    assert omar.post(link).status_code == 404


def test_the_card_says_who_cannot_approve_before_they_try(make_gate, app):
    tier = {"name": "all", "route": "approve", "approvers": "finance", "quorum": 2}
    policy = {"approvals": {"groups": {"finance": ["maria", "ines", "rita"]}}, "tools": {"refund": {"tiers": [tier]}}}
    shop = storefront.Storefront(make_gate(policy))
    with shop.run(actor="Rita"):
        asked = shop.gate.call("refund", {"order": "ord_7", "amount": "240"})

    def offered(name):
        page = html.unescape(signed_in(app, Member(name, "approver")).get(f"/actions/{asked.id}").text)
        return re.findall(r'<form id="(approve|reject|edit)"', page), "".join(re.findall(r"<p>(You .*)</p>", page))

    assert offered("maria") == (["approve", "reject", "edit"], "")
    assert offered("omar") == (["reject"], "You cannot approve this: omar is not in the group finance.")
    assert offered("rita")[0] == ["reject"] and "the run's own actor" in offered("rita")[1]
    Operator("Maria", store=app.state.ledger).approve(asked.id)
    assert offered("maria") == (["reject", "edit"], "You have approved this. It needs someone else too.")


def test_an_answer_about_the_call_does_not_settle_its_undo(make_gate, omar, maria):
    def times_out(action=None):
        raise TimeoutError

    gate = make_gate({})
    lost = gate.tool("undoable", name="flaky", undo=times_out)(lambda: times_out())()
    shown = re.search(r'name="shown" value="(\w+)"', omar.get(f"/actions/{lost.id}").text)[1]
    maria.resolve(lost.id, happened=True), maria.undo(lost.id), gate.work()
    assert post(omar, f"/actions/{lost.id}/resolve", happened="yes", shown=shown).status_code == 409
    assert maria.peek(lost.id).status == "undo_unknown"
    post(omar, f"/actions/{lost.id}/resolve", happened="yes", shown="undo_unknown")
    assert maria.peek(lost.id).status == "undone"


def test_a_search_looks_at_recent_actions_first_and_offers_the_rest(shop, omar, monkeypatch):
    monkeypatch.setattr("stayhand.console.pages.QUICK_SEARCH", 2)
    with shop.run(id="tagging"):
        oldest, *_ = [shop.gate.call("add_tag", {"tag": tag}) for tag in ("zebra", "b", "c")]
    quick = omar.get("/history?q=zebra")
    assert listed(quick) == []
    link = re.search(r'href="([^"]*)">Only recent actions were searched', quick.text)[1]
    assert listed(omar.get(html.unescape(link))) == [oldest.id]

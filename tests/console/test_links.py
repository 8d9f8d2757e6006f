from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.console import storefront
from tests.console.conftest import visitor
from tests.notify import peers

mailbox, shop = peers.mailbox, storefront.shop


@pytest.fixture
def customer(app):
    return visitor(app)


def test_a_mail_scanner_decides_nothing(shop, customer):
    asked, tagged = shop.confirming(), shop.call("add_tag", tag="vip")
    confirm, undo = shop.link("confirm", asked), shop.link("undo", tagged)
    for method in ("GET", "HEAD"):
        for link in (confirm, f"{confirm}?answer=confirm", undo):
            assert customer.request(method, link).status_code == 200
    assert (shop.status(asked), shop.status(tagged)) == ("awaiting_confirmation", "done")
    assert "it is confirmed" in customer.post(confirm, data={"answer": "confirm"}).text
    assert "Your undo is on its way" in customer.post(undo).text
    assert (shop.status(asked), shop.status(tagged)) == ("done", "undone")


def test_the_page_shows_their_effect_and_nothing_else(shop, customer, maria):
    asked = shop.confirming()
    link = shop.link("confirm", asked)
    page = customer.get(link).text
    for words in ("Close the Team plan", "36.00 GBP", "3 seats", "Your saved reports are deleted", "cannot be undone"):
        assert words in page
    maria.reject(asked.id, reason="secret_opinion")
    late = customer.post(link, data={"answer": "confirm"})
    assert (late.status_code, "turned down" in late.text) == (409, True)
    for hidden in ("secret_", "maria", "acme", asked.id):
        assert hidden not in page + late.text


def test_declining_spends_every_copy_of_the_link(shop, customer):
    asked = shop.confirming()
    first, second = shop.link("confirm", asked), shop.link("confirm", asked)
    assert "You declined" in customer.post(first, data={"answer": "decline"}).text
    assert [customer.post(link, data={"answer": "confirm"}).status_code for link in (first, second)] == [404, 404]
    assert (shop.status(asked), shop.closed) == ("rejected", [])


def test_of_several_presses_at_once_one_decides(shop, customer):
    asked = shop.confirming()
    link = shop.link("confirm", asked)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: customer.post(link, data={"answer": "confirm"}).status_code, range(4))
    assert sorted(answers) == [200, 404, 404, 404]
    assert (shop.status(asked), len(shop.closed)) == ("done", 1)


def test_a_link_serves_only_its_own_purpose(shop, customer):
    tagged = shop.call("add_tag", tag="vip")
    assert customer.post(shop.link("confirm", tagged).replace("/confirm/", "/undo/")).status_code == 404
    assert customer.get("/undo/cut-short").status_code == 404
    assert shop.status(tagged) == "done"


def test_a_late_press_says_why_it_did_nothing(shop, customer, clock):
    asked, tagged = shop.confirming(), shop.call("add_tag", tag="vip")
    confirm, undo = shop.link("confirm", asked), shop.link("undo", tagged)
    clock.advance(days=4)
    assert "The request expired" in customer.post(confirm, data={"answer": "confirm"}).text
    assert "This link cannot undo it" in customer.post(undo).text
    assert (shop.status(asked), shop.status(tagged)) == ("expired", "done")


def test_their_mail_shows_no_more_than_their_page(shop, mailbox):
    shop.confirming()
    shop.gate.work()
    (mail,) = mailbox.received
    assert mail.message["subject"].strip() == "Please confirm: Close the Team plan of Sam Carter (36.00 GBP; 3 seats)"
    assert "36.00 GBP" in mail.text and "secret_" not in mail.text

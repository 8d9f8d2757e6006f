import threading

from stayhand.ledger.store import Ledger
from stayhand.notify import Notifier
from stayhand.settings import load_settings
from tests.gate.desk import Desk, rules, sqlite_only
from tests.notify import peers
from tests.notify.test_delivery import PEOPLE, hooks, payloads

mailbox, listen = peers.mailbox, peers.listen
REFUSES = rules("refund", route="refuse")


def test_several_hosts_send_a_few_refusals_and_one_total(listen, make_gate, store, clock, maria):
    receiver, desk = listen(), Desk(make_gate, REFUSES)
    settings = load_settings(hooks(refusal=receiver.url))

    def sent():
        ledgers = [Ledger(store, clock) for _ in range(3)]
        hosts = [threading.Thread(target=Notifier(ledger, settings).deliver, args=(120,)) for ledger in ledgers]
        for host in hosts:
            host.start()
        for host, ledger in zip(hosts, ledgers, strict=True):
            host.join()
            ledger.close()
        found, receiver.requests = payloads(receiver), []
        return found

    maria.stop()
    for order in range(70):
        desk.refund(str(order))
    maria.resume()
    other = desk.refund("other")
    assert sorted(payload["data"]["code"] for payload in sent()) == sorted([other.code, *["stopped"] * 5])
    clock.advance(minutes=5)
    (total,) = sent()
    assert total["type"] == "stayhand.refusals"
    assert total["data"]["text"].startswith("70 calls were refused as stopped from 2027-01-04 09:00:00 UTC; 65 had")
    maria.stop()
    later = desk.refund("later")
    assert [payload["data"]["id"] for payload in sent()] == [later.id]
    clock.advance(minutes=5)
    assert sent() == []


@sqlite_only
def test_the_total_is_mailed_only_to_those_with_every_tenant(mailbox, make_gate, clock):
    desk = Desk(make_gate, REFUSES, settings=mailbox.settings | {"people": PEOPLE, "notify": {"refusal": "email"}})
    for order in range(7):
        with desk.gate.run(tenant="acme"):
            desk.refund(str(order))
    desk.gate.work()
    mailbox.received.clear()
    clock.advance(minutes=5)
    desk.gate.work()
    assert mailbox.recipients == ["ines@example.com", "maria@example.com"]
    assert "7 calls were refused" in mailbox.received[0].text

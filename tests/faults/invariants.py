"""What must hold after any fault, judged against the bank's own books."""

import json
from collections import Counter, defaultdict

from stayhand.ledger import history
from stayhand.model.status import IN_DOUBT, OPEN, RAN

UNDOING = {"undoing", "undo_unknown", "undone"}
PURGING = {"purging", "purge_unknown", "purged"}
RECORDED_AS = {"pay": RAN, "book": RAN, "delete": RAN, "unbook": UNDOING, "restore": UNDOING, "purge": PURGING}
ENTRIES_OF = {"done": 1, "undo_failed": 1, "undone": 2, "purged": 2}
SETTLED_BY_A_PERSON = {"pay_unchecked", "delete"}


def check_safety(desk):
    """These hold at every instant, even before any recovery."""
    entries, answers = desk.world.entries(), desk.world.acknowledged()
    cards = {card.id: card for card in desk.cards()}
    twice = [effect for effect, count in Counter(entry[:2] for entry in entries).items() if count > 1]
    assert not twice, f"an effect happened twice: {twice}"
    for entry in entries:
        status = cards[entry.key].status if entry.key in cards else None
        assert status in RECORDED_AS[entry.verb], f"an effect has no record: {entry}, whose action is {status}"
    restored, purged = ({entry.item for entry in entries if entry.verb == verb} for verb in ("restore", "purge"))
    assert not restored & purged, f"purged, though restored: {restored & purged}"
    passed_through = defaultdict(set)
    for event in events(desk, cards):
        if event.version:
            passed_through[event.action_id].add(json.loads(event.detail)["status"])
    lost = [(action_id, status) for action_id, status in answers if status not in passed_through[action_id]]
    assert not lost, f"acknowledged, and then lost: {lost}"


def check_at_rest(desk):
    """Once recovery is over, the ledger and the bank agree exactly."""
    check_safety(desk)
    cards, made = desk.cards(), Counter(entry.key for entry in desk.world.entries())
    stuck = [card for card in cards if card.status in OPEN and not card.record.is_draft]
    assert not stuck, f"stuck: {stuck}"
    for card in cards:
        expected = 0 if card.record.is_composite else ENTRIES_OF.get(card.status, 0)
        assert made[card.id] == expected, f"{card!r} has {made[card.id]} entries at the bank"
    assert desk.person.audit.verify().problems == []


def events(desk, action_ids):
    return desk.gate.ledger.read(lambda session: history.of_actions(session, list(action_ids)))


def recover(desk):
    """A worker runs and time passes. A person approves whatever asks, and settles only what no hook can."""
    for _ in range(12):
        desk.gate.work()
        waiting = [card for card in desk.cards(status=OPEN) if not card.record.is_draft]
        if not waiting:
            return
        answered = [_answer(desk, card) for card in waiting]
        if not any(answered):
            desk.world.skip(8 * 60)


def _answer(desk, card):
    if card.status == "awaiting_approval":
        return desk.ask_person("approve", card.id)
    if card.status in IN_DOUBT and (card.status != "unknown" or card.tool in SETTLED_BY_A_PERSON):
        made = sum(entry.key == card.id for entry in desk.world.entries())
        return desk.ask_person("resolve", card.id, happened=made >= (1 if card.status == "unknown" else 2))
    return None

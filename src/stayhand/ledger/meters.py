"""Running totals for limits and budgets.

A total is exact, and reading it does not depend on how busy its window is: charges that have left the
window are taken off in the background, and by a call only as far as it needs the room.
"""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from stayhand.ledger.session import ACROSS_TENANTS, Session, each
from stayhand.model.action import Action
from stayhand.model.money import EXACT
from stayhand.model.shares import SPANS_TENANTS, Share, Usage, shares
from stayhand.model.status import RAN

_UNUSED = Usage()
_FROM_THE_START = -(2**62)
_TOTALS = "SELECT m.meter, m.ran, m.waiting FROM {each} e JOIN {meters} m ON m.meter = e.value"


def usage(session: Session, meters: Iterable[str]) -> dict[str, Usage]:
    """Totals that may still include charges that have left their window. See `sweep`."""
    if unread := _unread(session, meters):
        session.usage.update(dict.fromkeys(unread, _UNUSED))
        for meter, ran, waiting in session.query(_TOTALS, (each(unread),)):
            session.usage[meter] = Usage(Decimal(ran), Decimal(waiting))
    return session.usage


def expect(session: Session, meters: Iterable[str]) -> None:
    if session.remote and (unread := _unread(session, meters)):
        session.expect(_TOTALS, (each(unread),))


def _unread(session: Session, meters: Iterable[str]) -> list[str]:
    """Takes the lock that reading them needs."""
    unread = [meter for meter in meters if meter not in session.usage]
    if session.remote and any(meter[0] == SPANS_TENANTS for meter in unread):
        session.lock(ACROSS_TENANTS)
    return unread


def sweep(session: Session, meters: Iterable[str]) -> None:
    """Take off all the charges that have left their window."""
    for _ in sweeping(session, meters):
        pass


def sweeping(session: Session, meters: Iterable[str]) -> Iterator[None]:
    """`sweep` in ever larger batches, with a pause after each, so that a call can stop once it has room."""
    reached, most = dict.fromkeys(meters, _FROM_THE_START), 4
    while reached:
        reached, most = sweep_oldest(session, reached, most), most * 4
        yield


def sweep_oldest(session: Session, reached: Mapping[str, int], most: int) -> dict[str, int]:
    """Take about `most` charges off each meter. Running and unknown actions stay counted.

    `reached` says how far each meter has been swept. The answer says so again, of those that may have more.
    """
    further, changed = {}, set()
    usage(session, reached)
    for meter, after in reached.items():
        ((count, until),) = session.query(
            "SELECT COUNT(*), MAX(until) FROM (SELECT until FROM {charges} WHERE meter = ? AND until > ? "
            "AND until <= ? ORDER BY until LIMIT ?) oldest",
            (meter, after, session.now, most),
        )
        if not count:
            continue
        if count == most:
            further[meter] = until
        for (amount,) in session.query(
            "DELETE FROM {charges} WHERE meter = ? AND until > ? AND until <= ? AND COALESCE((SELECT status FROM "
            "{actions} a WHERE a.id = {charges}.action_id), '') NOT IN ('running', 'unknown') RETURNING amount",
            (meter, after, until),
        ):
            changed.add(_shift(session, meter, Decimal(amount).copy_negate()))
    _store(session, changed)
    return further


def sweepable(session: Session, gate: str) -> dict[str, dict[str, int]]:
    """What to give `sweep_oldest`, by the tenant whose lock it needs. This reads every charge."""
    found: dict[str, dict[str, int]] = {}
    for meter, tenant in session.query(
        "SELECT meter, (SELECT tenant FROM {actions} a WHERE a.id = old.action_id AND a.gate = ?) FROM "
        "(SELECT meter, MIN(action_id) AS action_id FROM {charges} WHERE until <= ? GROUP BY meter) old",
        (gate, session.now),
    ):
        if tenant is not None:
            found.setdefault(tenant, {})[meter] = _FROM_THE_START
    return found


def apply(session: Session, old: Action | None, new: Action) -> None:
    if old and old.status in RAN and new.status in RAN and old.charges is new.charges and old.ran_at == new.ran_at:
        return
    before, after = shares(old), shares(new)
    if before != after:
        move(session, new.id, before - after, after - before)


def move(session: Session, action_id: str, released: Iterable[Share], taken: Iterable[Share]) -> None:
    changed, rows = {share.meter for share in (*released, *taken)}, []
    if not changed <= session.usage.keys():
        usage(session, changed)
    for share in released:
        # A charge that was swept or reset has been taken off already.
        if share.until is None or session.query(
            "DELETE FROM {charges} WHERE meter = ? AND until = ? AND action_id = ? RETURNING 1",
            (share.meter, share.until, action_id),
        ):
            _shift(session, share.meter, share.amount.copy_negate(), share.waiting)
    for share in taken:
        _shift(session, share.meter, share.amount, share.waiting)
        if share.until is not None:
            rows.append((share.meter, share.until, action_id, str(share.amount)))
    session.write_many("INSERT INTO {charges} (meter, until, action_id, amount) VALUES (?, ?, ?, ?)", rows)
    _store(session, changed)


def reset(session: Session, meter: str) -> None:
    """Forget what has run. What is waiting still counts."""
    session.usage[meter] = Usage(waiting=usage(session, [meter])[meter].waiting)
    session.write("DELETE FROM {charges} WHERE meter = ?", (meter,))
    _store(session, [meter])


def _shift(session: Session, meter: str, amount: Decimal, waiting: bool = False) -> str:
    used = session.usage[meter]
    if waiting:
        session.usage[meter] = Usage(used.ran, EXACT.add(used.waiting, amount))
    else:
        session.usage[meter] = Usage(EXACT.add(used.ran, amount), used.waiting)
    return meter


def _store(session: Session, meters: Iterable[str]) -> None:
    totals = session.usage
    session.write_many(
        "INSERT INTO {meters} (meter, ran, waiting) VALUES (?, ?, ?) "
        "ON CONFLICT (meter) DO UPDATE SET ran = excluded.ran, waiting = excluded.waiting",
        [(meter, str(totals[meter].ran), str(totals[meter].waiting)) for meter in meters],
    )

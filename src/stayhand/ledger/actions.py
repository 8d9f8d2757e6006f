"""Actions. Every change goes through `add` or `save`, which keep marks, meters and history in step."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from stayhand.ledger import history, marks, meters, outbox
from stayhand.ledger.session import Row, Session, each
from stayhand.model.action import LEASE, Action, Call, digest_of
from stayhand.model.errors import Error, NotFound
from stayhand.model.marks import Marks, changed_marks
from stayhand.model.status import ACTIVE, IN_DOUBT, OPEN, PHASE_OF, STANDING, TRANSITIONS, WAITING
from stayhand.model.text import visible
from stayhand.model.values import encode

COLUMNS = "a.id, a.version, a.due_at, a.lapse_at, a.state, a.request, a.restore, a.result"
REPORTED = ("route", "tier", "code", "arm", "reason_code", "policy_hash", "drafted", "ran_at", "settled_at")
"""Copies of parts of `state` and `request`, so that a report need not parse either."""

_INSERT = (
    "INSERT INTO {actions} (id, gate, tool, tenant, account, run_id, run_account, status, version, holder, "
    f"created_at, changed_at, due_at, lapse_at, state, request, restore, {', '.join(REPORTED)}) "
    f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?, ?{', ?' * len(REPORTED)})"
)

NOT_ROUTINE = "status <> 'running' AND status <> 'done'"
"""The condition of the index by status, which a call that simply runs never enters. SQLite needs it word for word."""

_NO_NEWS = {"planned", "previewed", "shadowed", *ACTIVE}
_AWAITED = {*WAITING, "running", "unknown"}
_decode_state = msgspec.json.Decoder(Action).decode
_decode_call = msgspec.json.Decoder(Call).decode
_BLANK = {
    field.name: field.default
    for field in msgspec.structs.fields(Action)
    if field.name in ("id", "call", "digest", "version", "due_at", "lapse_at", "restore", "result")
}


def decode(row: Row) -> Action:
    action_id, version, due_at, lapse_at, state, request, restore, result = row
    action = _decode_state(state)
    action.id, action.version, action.due_at, action.lapse_at = action_id, version, due_at, lapse_at
    action.call, action.digest = _decode_call(request), digest_of(request.encode())
    action.restore = None if restore is None else msgspec.json.decode(restore)
    action.result = None if result is None else msgspec.json.decode(result)
    return action


def reported(action: Action) -> Row:
    """The values of `REPORTED`."""
    decision, call = action.decision, action.call
    return (
        *(decision.route, _label(decision.tier), decision.code, decision.arm, _label(call.effect.reason_code)),
        *(decision.policy_hash, int(call.drafted), action.ran_at, action.settled_at),
    )


def not_found(action_id: str) -> NotFound:
    return NotFound(f"there is no action {action_id!r:.60} in this ledger")


def get(session: Session, action_id: str) -> Action:
    valid = isinstance(action_id, str) and action_id.isprintable()
    rows = session.query(f"SELECT {COLUMNS} FROM {{actions}} a WHERE id = ?", (action_id,)) if valid else []
    if not rows:
        raise not_found(action_id)
    return decode(rows[0])


def get_again(session: Session, action: Action) -> Action:
    """Like `get`, but a large action that has not changed is not decoded again."""
    rows = session.query("SELECT version, due_at, lapse_at FROM {actions} WHERE id = ?", (action.id,))
    if not rows or rows[0][0] != action.version:
        return get(session, action.id)
    return action.but(due_at=rows[0][1], lapse_at=rows[0][2])  # these change with no new version


def get_many(session: Session, ids: Iterable[str]) -> dict[str, Action]:
    if not (wanted := set(ids)):
        return {}
    rows = session.query(f"SELECT {COLUMNS} FROM {{each}} e JOIN {{actions}} a ON a.id = e.value", (each(wanted),))
    return {row[0]: decode(row) for row in rows}


def request_text(session: Session, action_id: str) -> str | None:
    """The exact text that the action's digest is the hash of."""
    rows = session.query("SELECT request FROM {actions} WHERE id = ?", (action_id,))
    return rows[0][0] if rows else None


def restores(session: Session, gate: str) -> list[Any]:
    rows = session.query(
        "SELECT restore FROM {actions} WHERE gate = ? AND restore IS NOT NULL AND status IN (SELECT value FROM {each})",
        (gate, each(OPEN | STANDING)),
    )
    return [msgspec.json.decode(restore) for (restore,) in rows]


def bearing(session: Session, wanted: Sequence[str]) -> dict[str, Action]:
    """The newest bearer of each mark that has one."""
    ids = marks.newest(session, wanted)
    if not ids:
        return {}
    found = get_many(session, ids.values())
    return {mark: found[action_id] for mark, action_id in ids.items()}


def find(
    session: Session,
    *,
    statuses: Iterable[str] | None = None,
    tenants: Iterable[str] | None = None,
    text: str | None = None,
    changed_since: int | None = None,
    before: str | None = None,
    after: str | None = None,
    limit: int = 100,
    oldest_first: bool = False,
    equal: Mapping[str, str | None] | None = None,
) -> list[Action]:
    """`equal` may name gate, tool, tenant, account, run_id and run_account."""
    tests: list[tuple[str, Any]] = [(f"{column} = ?", value) for column, value in (equal or {}).items()]
    tests += [("changed_at >= ?", changed_since), ("id < ?", before), ("id > ?", after)]
    wanted = None if statuses is None else set(statuses)
    by_status = wanted and "done" not in wanted and (equal or {}).get("run_id") is None
    tests.append(("status IN (SELECT value FROM {each})", None if wanted is None or by_status else each(wanted)))
    tests.append(("tenant IN (SELECT value FROM {each})", None if tenants is None else each(tenants)))
    if text:  # as it would be written inside the stored JSON, and with no wildcards of its own
        needle = re.sub(r"[!%_]", r"!\g<0>", encode(text).decode()[1:-1])
        tests.append(("LOWER(id || request) LIKE LOWER(?) ESCAPE '!'", f"%{needle}%"))
    tests = [(test, value) for test, value in tests if value is not None]
    where = " AND ".join(test for test, _ in tests) or "1 = 1"
    values, order = [*(value for _, value in tests), limit], f"{'' if oldest_first else 'DESC'} LIMIT ?"
    select = f"SELECT {COLUMNS} FROM {{actions}} a WHERE"
    if not (wanted and by_status):
        return [decode(row) for row in session.query(f"{select} {where} ORDER BY id {order}", values)]
    # Each status is read from an index, so that a rare one costs no pass over the whole table.
    parts, parameters = [], []
    for status in wanted - {"running"}:
        parts.append(f"{select} status = ? AND {NOT_ROUTINE} AND {where} ORDER BY id {order}")
        parameters += [status, *values]
    # What is running always has a timer. With `|| ''` the order of ids cannot tempt a planner from that index.
    for timer in ("lapse_at IS NOT NULL", "due_at IS NOT NULL AND lapse_at IS NULL") if "running" in wanted else ():
        parts.append(f"{select} status = 'running' AND {timer} AND {where} ORDER BY id || '' {order}")
        parameters += values
    union = " UNION ALL ".join(f"SELECT * FROM ({part}) part" for part in parts)
    return [decode(row) for row in session.query(f"{union} ORDER BY 1 {order}", [*parameters, limit])]


def ids_of_account(
    session: Session, gate: str | None, tenant: str, account: str, *, changed_after: int | None = None
) -> list[str]:
    """This reads every action, unless it is given the row of the history after which to look."""
    sql = "SELECT id FROM {actions} WHERE gate = COALESCE(?, gate) AND tenant = ? AND ? IN (account, run_account)"
    given: list[Any] = [gate, tenant, account]
    if changed_after is not None:
        sql, given = sql + " AND id IN (SELECT action_id FROM {history} WHERE seq > ?)", [*given, changed_after]
    return [action_id for (action_id,) in session.query(sql, given)]


def horizon(session: Session, count: int, before: str | None) -> str | None:
    """The id that lies `count` actions back, if there are that many."""
    sql = "SELECT id FROM {actions} WHERE id < ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    rows = session.query(sql, (before or "~", count))
    return rows[0][0] if rows else None


def leased(session: Session, statuses: Iterable[str]) -> list[Action]:
    """Those that some process has in hand. Quick, however long the history is."""
    sql = (
        f"SELECT {COLUMNS} FROM {{actions}} a WHERE gate IN (SELECT name FROM {{gates}}) AND lapse_at IS NOT NULL "
        "AND status IN (SELECT value FROM {each})"
    )
    return [decode(row) for row in session.query(sql, (each(statuses),))]


def scan(session: Session, **filters: Any) -> Iterator[Action]:
    """Every match of `find`, oldest first, a page at a time."""
    after = None
    while page := find(session, after=after, oldest_first=True, limit=200, **filters):
        yield from page
        after = page[-1].id


def add(
    session: Session, action: Action, *, by: str | None = None, via: str | None = None, own: Marks | None = None
) -> Action:
    call, now, request = action.call, session.now, encode(action.call)
    due_at, lapse_at = action.timers(now)
    action = replace(action, version=1, digest=digest_of(request), changed_at=now, due_at=due_at, lapse_at=lapse_at)
    state = _state(action)
    session.write(
        _INSERT,
        (
            *(action.id, call.gate, call.tool, call.run.tenant, call.owner, call.run.id, call.run.account),
            *(action.status, action.holder, action.created_at, now, due_at, lapse_at),
            *(state, request.decode(), _json(action.restore)),
            *reported(action),
        ),
    )
    history.record(session, action.status, action, state, by, via)
    _follow(session, None, action, own)
    return action


def save(
    session: Session,
    old: Action,
    new: Action,
    *,
    event: str | None = None,
    by: str | None = None,
    via: str | None = None,
    own: Marks | None = None,
) -> Action:
    """Replace `old` with `new`, unless another writer got there first: then the transaction is `Stale`."""
    if new.status != old.status and new.status not in TRANSITIONS.get(old.status, ()):
        raise Error(f"{old.id} is {old.status}, so it cannot become {new.status}")
    now = session.now
    due_at, lapse_at = new.timers(now)
    if new.status == old.status and new.status in PHASE_OF and new.holder == old.holder:
        lapse_at = old.lapse_at  # only its holder may extend a lease
        if new.status in ACTIVE and old.due_at is not None and new.queued:
            due_at = old.due_at  # it has been woken
    new = replace(new, version=old.version + 1, changed_at=now, due_at=due_at, lapse_at=lapse_at)
    state = _state(new)
    changed = {
        "status": new.status,
        "version": new.version,
        "holder": new.holder,
        "changed_at": now,
        "due_at": due_at,
        "lapse_at": lapse_at,
        "state": state,
        "ran_at": new.ran_at,
        "settled_at": new.settled_at,
    }
    if new.decision is not old.decision or new.call is not old.call:
        changed.update(zip(REPORTED, reported(new), strict=True))
    if old.awaits_purge or new.awaits_purge:
        changed["purge_at"] = (new.undo_until or now) if new.awaits_purge else None
    if new.restore is not old.restore:
        changed["restore"] = _json(new.restore)
    if new.result is not old.result:
        changed["result"] = _json(new.result)
    if new.call is not old.call:  # only erasing does this
        request = encode(new.call)
        new.digest = digest_of(request)
        changed |= {"request": request.decode(), "account": None, "run_account": None}
    sql = f"UPDATE {{actions}} SET {' = ?, '.join(changed)} = ? WHERE id = ? AND version = ?"
    session.update(sql, (*changed.values(), old.id, old.version))
    history.record(session, event or new.status, new, state, by, via)
    _follow(session, old, new, own)
    return new


def renew_lease(session: Session, holder: str, action_id: str) -> None:
    session.write(
        "UPDATE {actions} SET lapse_at = ? WHERE id = ? AND holder = ? AND status IN (SELECT value FROM {each})",
        (session.now + LEASE, action_id, holder, each(ACTIVE | IN_DOUBT)),
    )


def wake(session: Session, action_id: str) -> None:
    """Make a plan, or the next undo of a run, due."""
    session.write(
        "UPDATE {actions} SET due_at = ? WHERE id = ? AND holder IS NULL AND status IN ('undoing', 'running', "
        "'unknown')",
        (session.now, action_id),
    )


def _follow(session: Session, old: Action | None, new: Action, own: Marks | None) -> None:
    added, removed = changed_marks(old, new, own)
    if removed:
        marks.remove(session, removed, new.id)
    if added:
        marks.add(session, added, new.id)
    meters.apply(session, old, new)
    if _is_news(old, new):
        outbox.queue(session, outbox.NEWS, new.call.gate, new.id, new.status)
    if old is not None and old.status != new.status:
        if new.wakes and new.status not in WAITING | ACTIVE:
            wake(session, new.wakes)
        if _ends_a_wait(old, new):
            outbox.queue(session, outbox.SETTLED, new.call.gate, new.id)


def _is_news(old: Action | None, new: Action) -> bool:
    """Anything but a call that runs at once and ends cleanly, which must stay cheap."""
    if new.status in _NO_NEWS or (old is not None and old.status == new.status):
        return False
    if old is None:
        return new.status != "ready" and new.decision.arm not in ("shadow", "holdout")
    if new.status == "done" and new.decision.undo_link:
        return True
    at_once = old.status == "running" and not new.delayed and new.status != "unknown"
    return not (at_once or old.status in ("planned", "purging"))


def _ends_a_wait(old: Action, new: Action) -> bool:
    if not (new.delayed or old.status == "unknown") or new.plan or old.status not in _AWAITED or old.is_draft:
        return False
    # Only after the first attempt, which may have been a worker's: later pauses happen before the caller's eyes.
    back_to_caller = new.status == "ready" and new.needs_caller and new.attempt <= 1
    return new.status not in OPEN or new.status == "unknown" or back_to_caller


def _state(action: Action) -> str:
    return encode(replace(action, **_BLANK)).decode()


def _label(text: str | None) -> str | None:
    """A model may have written it, and PostgreSQL cannot hold every character."""
    return text and (text if text.isprintable() else visible(text))[:200]


def _json(packed: Any) -> str | None:
    return None if packed is None else encode(packed).decode()

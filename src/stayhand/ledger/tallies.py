"""What reports read. Each function goes a page at a time, so that memory does not grow with the ledger."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from stayhand.ledger.history import TOO_LATE
from stayhand.ledger.session import Session, each
from stayhand.model.instants import DAY

Progress = Callable[[float], None]
"""Told what fraction has been read."""

_ACTIONS_A_PAGE, _EVENTS_A_PAGE = 20_000, 100_000


class Scope(NamedTuple):
    """Which actions a report covers: those asked for from `since` and before `until`."""

    since: int | None = None
    until: int | None = None
    gate: str | None = None
    tool: str | None = None
    tenants: Collection[str] | None = None  # none: every tenant

    def where(self, time: str = "created_at", table: str = "") -> tuple[str, list[Any]]:
        """A condition and its parameters, for any table with a gate, a tool, a tenant and a time."""
        tests = {
            f"{time} >= ?": self.since,
            f"{time} < ?": self.until,
            "gate = ?": self.gate,
            "tool = ?": self.tool,
            "tenant IN (SELECT value FROM {each})": None if self.tenants is None else each(self.tenants),
        }
        given = {f"{table}{table and '.'}{test}": value for test, value in tests.items() if value is not None}
        return " AND ".join(given) or "1 = 1", list(given.values())


class Alike(NamedTuple):
    """What the actions that are counted together have in common."""

    day: int  # since the epoch, in UTC
    reason_code: str | None
    tier: str | None
    status: str
    tool: str
    route: str
    code: str | None
    arm: str | None
    drafted: int
    gate: str
    policy_hash: str


class Group(NamedTuple):
    alike: Alike
    actions: int
    first_at: int
    last_at: int
    # Milliseconds, joined by commas, for those that have ended: neither database has the other's median.
    waited: str | None
    took: str | None


class ManualGroup(NamedTuple):
    gate: str
    tool: str
    reason_code: str | None
    origin: str
    day: int
    in_period: int  # how many of them
    first_at: int
    last_at: int
    took: str | None


class Touch(NamedTuple):
    """An answer to a request, a cancellation, or an undo, with the action that it was about."""

    event: str
    at: int
    by: str | None
    via: str | None
    in_scope: int
    action_id: str
    gate: str
    tool: str
    tier: str | None
    route: str
    code: str | None
    created_at: int
    settled_at: int | None
    state: str | None  # after an approval or an undo
    opened_at: int | None  # for the answers that have no `state`


def groups(session: Session, scope: Scope, progress: Progress) -> Iterator[Group]:
    """Groups that are alike may come more than once."""
    where, parameters = scope.where()
    keys = ", ".join([f"created_at / {DAY}", *Alike._fields[1:]])
    sql = (
        f"SELECT {keys}, COUNT(*), MIN(created_at), MAX(created_at), "
        f"{_joined('CASE WHEN settled_at IS NOT NULL THEN ran_at - created_at END')}, "
        f"{_joined('CASE WHEN ran_at IS NOT NULL THEN settled_at - created_at END')} "
        f"FROM {{actions}} WHERE id > ? AND id <= ? AND {where} GROUP BY {keys}"
    )
    ends = [""]
    while page := session.query(
        f"SELECT id FROM {{actions}} WHERE id > ? ORDER BY id LIMIT 1 OFFSET {_ACTIONS_A_PAGE - 1}", ends[-1:]
    ):
        ends.append(page[0][0])
    ends.append(session.query("SELECT MAX(id) FROM {actions}")[0][0] or "")
    for index in range(1, len(ends)):
        for row in session.query(sql, [ends[index - 1], ends[index], *parameters]):
            yield Group(Alike._make(row[:-5]), *row[-5:])
        progress(index / (len(ends) - 1))


def touches(session: Session, scope: Scope, progress: Progress) -> Iterator[Touch]:
    """In order. The tenants' other actions come too, since they also used up some of an approver's day."""
    where, parameters = scope.where(table="a")
    theirs, tenants = Scope(tenants=scope.tenants).where(table="a")
    sql = (
        f"SELECT h.event, h.at, h.actor, h.via, CASE WHEN {where} THEN 1 ELSE 0 END, "
        "a.id, a.gate, a.tool, a.tier, a.route, a.code, a.created_at, a.settled_at, "
        f"CASE WHEN h.event = 'approved' THEN h.detail WHEN h.event IN ('undoing', '{TOO_LATE}') THEN a.state END, "
        "CASE WHEN h.event <> 'approved' OR h.detail IS NULL THEN (SELECT MAX(o.at) FROM {history} o "
        "WHERE o.action_id = a.id AND o.seq < h.seq AND o.event = 'opened' AND o.actor = h.actor) END "
        "FROM {history} h JOIN {actions} a ON a.id = h.action_id WHERE h.seq > ? AND h.seq <= ? "
        f"AND h.event IN ('approved', 'rejected', 'edit_requested', 'cancelled', 'undoing', '{TOO_LATE}') "
        f"AND h.at >= ? AND {theirs} AND (a.drafted = 0 OR h.event IN ('undoing', '{TOO_LATE}')) ORDER BY h.seq"
    )
    last = session.query("SELECT MAX(seq) FROM {history}")[0][0] or 0
    for start in range(0, last, _EVENTS_A_PAGE):
        page = [*parameters, start, start + _EVENTS_A_PAGE, (scope.since or 0) - DAY, *tenants]
        yield from map(Touch._make, session.query(sql, page))
        progress(min((start + _EVENTS_A_PAGE) / last, 1))


def manual_groups(session: Session, scope: Scope) -> list[ManualGroup]:
    """In any period: the manual work often ended before the agent began."""
    period, ends = Scope(scope.since, scope.until).where("at")
    where, parameters = scope._replace(since=None, until=None).where("at")
    keys = f"gate, tool, reason_code, origin, at / {DAY}"
    rows = session.query(
        f"SELECT {keys}, COUNT(CASE WHEN {period} THEN 1 END), MIN(at), MAX(at), {_joined('took')} "
        f"FROM {{manual}} WHERE {where} GROUP BY {keys}",
        [*ends, *parameters],
    )
    return [ManualGroup._make(row) for row in rows]


def _joined(microseconds: str) -> str:
    return f"string_agg(CAST(({microseconds}) / 1000 AS TEXT), ',')"

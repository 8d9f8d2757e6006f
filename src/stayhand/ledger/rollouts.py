"""What a report reads to compare the agent with people."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from stayhand.ledger.session import Row, Session, each
from stayhand.ledger.tallies import Scope
from stayhand.model.status import STANDING

Span = tuple[int, int]  # from, and before
_PAGE = 10_000


class Deed(NamedTuple):
    """A shadow call, or a manual record."""

    id: str
    at: int
    tenant: str
    account: str | None
    targets: Sequence[str]
    refused: bool = False


class _Reach(msgspec.Struct):
    targets: list[str] = []
    recipients: list[str] = []


class _Request(msgspec.Struct):
    effect: _Reach
    reversible: bool = False


_decode_request = msgspec.json.Decoder(_Request).decode


def policy_loads(session: Session, gate: str) -> list[tuple[int, str]]:
    """When each policy became the gate's latest, and its hash."""
    sql = "SELECT at, detail FROM {history} WHERE action_id IS NULL AND event = 'policy_loaded' ORDER BY seq"
    loads = [(at, msgspec.json.decode(detail)) for at, detail in session.query(sql)]
    return [(at, detail["hash"]) for at, detail in loads if detail["gate"] == gate]


def tenants_seen(session: Session, gate: str) -> set[str]:
    return {row[0] for row in session.query("SELECT DISTINCT tenant FROM {actions} WHERE gate = ?", (gate,))}


def manual_extent(session: Session, scope: Scope) -> tuple[int, int] | None:
    """The first and last manual record, in any period."""
    where, parameters = scope._replace(since=None, until=None).where("at")
    ((first, last),) = session.query(f"SELECT MIN(at), MAX(at) FROM {{manual}} WHERE {where}", parameters)
    return None if first is None else (first, last)


def manual_counts(session: Session, scope: Scope) -> list[Row]:
    """Gate, tool, origin, reason code and count."""
    where, parameters = scope.where("at")
    keys = "gate, tool, origin, reason_code"
    return session.query(f"SELECT {keys}, COUNT(*) FROM {{manual}} WHERE {where} GROUP BY {keys}", parameters)


def manual_deeds(session: Session, scope: Scope) -> Iterator[Deed]:
    for *row, targets in _paged(session, "id, at, tenant, account, targets FROM {manual}", *scope.where("at")):
        yield Deed._make([*row, msgspec.json.decode(targets or "[]"), False])


def shadow_calls(session: Session, scope: Scope) -> Iterator[Deed]:
    where, parameters = scope.where()
    columns = "id, created_at, tenant, account, request, route FROM {actions}"
    for *row, request, route in _paged(session, columns, f"arm = 'shadow' AND {where}", parameters):
        effect = _decode_request(request).effect
        yield Deed._make([*row, effect.targets or effect.recipients, route == "refuse"])


def can_be_undone(session: Session, scope: Scope) -> bool:
    """Whether the tool had an undo at its latest call in the agent's arm."""
    where, parameters = scope.where()
    sql = f"SELECT request FROM {{actions}} WHERE arm = 'agent' AND {where} ORDER BY id DESC LIMIT 1"
    return any(_decode_request(request).reversible for (request,) in session.query(sql, parameters))


def corrected(session: Session, scope: Scope, undo_tried: Sequence[str]) -> list[Row]:
    """Policy hash, status and count of the agent's errors that a status does not show: edits, and undos too late."""
    where, parameters = scope.where()
    return session.query(
        f"SELECT policy_hash, status, COUNT(*) FROM {{actions}} WHERE {where} AND arm = 'agent' AND "
        "((status = 'superseded' AND state LIKE ?) OR (status IN ('done', 'purging', 'purged', 'purge_unknown') "
        "AND id IN (SELECT value FROM {each}))) GROUP BY policy_hash, status",
        [*parameters, '%"person":true%', each(undo_tried)],
    )


def events_by_unit(
    session: Session, scope: Scope, spans: Sequence[Span], unit: str, policies: Collection[str]
) -> list[Row]:
    """What took effect, by the agent or by hand, for each `account` or `tenant`.

    Rows are arm, tenant, unit, how many units, their events, and the sum of each one's events squared. The units that
    a call under one of `policies` put in an arm come as one row for the arm. Each of the rest has a row with no arm.
    """

    def within(time: str) -> tuple[str, list[Any]]:
        where, given = scope.where(time)
        during = " OR ".join([f"({time} >= ? AND {time} < ?)"] * len(spans))
        return f"({during}) AND {where} AND {unit} IS NOT NULL", [*(end for span in spans for end in span), *given]

    (calls, of_calls), (records, of_records) = within("created_at"), within("at")
    listed = "IN (SELECT value FROM {each})"
    return session.query(
        "SELECT arm, CASE WHEN arm IS NULL THEN tenant END, CASE WHEN arm IS NULL THEN unit END, COUNT(*), "
        "CAST(SUM(n) AS BIGINT), CAST(SUM(n * n) AS BIGINT) FROM (SELECT tenant, unit, MIN(arm) AS arm, SUM(n) AS n "
        f"FROM (SELECT tenant, {unit} AS unit, arm, CASE WHEN status {listed} THEN 1 ELSE 0 END AS n FROM {{actions}} "
        f"WHERE {calls} AND (arm = 'agent' OR (arm = 'holdout' AND policy_hash {listed})) "
        f"UNION ALL SELECT tenant, {unit}, NULL, 1 FROM {{manual}} WHERE {records}) e "
        "GROUP BY unit, tenant HAVING SUM(n) > 0) u GROUP BY 1, 2, 3",
        [each(STANDING), *of_calls, each(policies), *of_records],
    )


def _paged(session: Session, selection: str, where: str, parameters: Sequence[Any]) -> Iterator[Row]:
    sql, after = f"SELECT {selection} WHERE id > ? AND {where} ORDER BY id LIMIT {_PAGE}", ""
    while page := session.query(sql, [after, *parameters]):
        yield from page
        after = page[-1][0]

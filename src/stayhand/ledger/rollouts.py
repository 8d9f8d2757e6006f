"""What a report reads to compare the agent with people."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from stayhand.ledger.session import Row, Session, each
from stayhand.ledger.tallies import Scope
from stayhand.model.status import STANDING

Span = tuple[int, int]  # from, and before
_PAGE = 10_000
_STANDS = f"status IN ({', '.join(map(repr, sorted(STANDING)))})"


class Deed(NamedTuple):
    """A shadow call, or a manual record."""

    id: str
    at: int
    tenant: str
    account: str | None
    targets: Sequence[str]
    refused: bool = False


class Trial(NamedTuple):
    """When one stage of a rollout was in force, and the hashes of its policies. Neither may be empty."""

    spans: Sequence[Span]
    policies: Collection[str]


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
    # Without bounds on the id, SQLite would read the whole table and sort it.
    where = f"id > '' AND id < '~' AND arm = 'agent' AND {where}"
    sql = f"SELECT request FROM {{actions}} WHERE {where} ORDER BY id DESC LIMIT 1"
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


def events_by_unit(session: Session, scope: Scope, trials: Sequence[Trial], unit: str) -> list[Row]:
    """What took effect, by the agent or by hand, for each `account` or `tenant`. One pass serves all the trials.

    Rows are the trial's index, arm, tenant, unit, how many units, their events, and the sum of each one's events
    squared. The units that a call under one of the trial's policies put in an arm come as one row for the arm. Each of
    the rest has a row with no arm.
    """
    ends = [end for trial in trials for span in trial.spans for end in span]
    scope = scope._replace(since=min(ends), until=max(ends))  # the spans lie within its period

    def source(table: str, time: str) -> tuple[str, list[Any]]:
        cases, given = [], list[Any]()
        for index, (spans, policies) in enumerate(trials):
            test = " OR ".join([f"({time} >= ? AND {time} < ?)"] * len(spans))
            given += [end for span in spans for end in span]
            if table == "actions":
                test = f"({test}) AND (arm = 'agent' OR policy_hash IN ({', '.join('?' * len(policies))}))"
                given += policies
            cases.append(f"WHEN {test} THEN {index}")
        where, parameters = scope.where(time)
        sql = f"CASE {' '.join(cases)} END AS trial FROM {{{table}}} WHERE {where} AND {unit} IS NOT NULL"
        return sql, [*given, *parameters]

    (calls, of_calls), (records, of_records) = source("actions", "created_at"), source("manual", "at")
    return session.query(
        "SELECT trial, arm, CASE WHEN arm IS NULL THEN tenant END, CASE WHEN arm IS NULL THEN unit END, COUNT(*), "
        "CAST(SUM(n) AS BIGINT), CAST(SUM(n * n) AS BIGINT) "
        "FROM (SELECT trial, tenant, unit, MIN(arm) AS arm, SUM(n) AS n "
        f"FROM (SELECT tenant, {unit} AS unit, arm, CASE WHEN {_STANDS} THEN 1 ELSE 0 END AS n, {calls} "
        f"AND arm IN ('agent', 'holdout') UNION ALL SELECT tenant, {unit}, NULL, 1, {records}) e "
        "GROUP BY unit, tenant, trial HAVING SUM(n) > 0 AND MIN(trial) IS NOT NULL) u GROUP BY 1, 2, 3, 4",
        [*of_calls, *of_records],
    )


def _paged(session: Session, selection: str, where: str, parameters: Sequence[Any]) -> Iterator[Row]:
    sql, after = f"SELECT {selection} WHERE id > ? AND {where} ORDER BY id LIMIT {_PAGE}", ""
    while page := session.query(sql, [after, *parameters]):
        yield from page
        after = page[-1][0]

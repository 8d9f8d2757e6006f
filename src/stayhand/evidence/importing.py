"""Importing what people did, from an export: all of it or none, and never twice."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from stayhand.evidence import importing_values as values
from stayhand.evidence.importing_files import Export, Row, spelling
from stayhand.evidence.importing_repeats import Candidate, Sorted, sort_out
from stayhand.ledger import chain, history, manual, registry, rollouts
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import new_id, short_hash
from stayhand.model.effect import distinct
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.instants import DAY, to_datetime
from stayhand.model.run import DEFAULT_TENANT
from stayhand.model.text import did_you_mean, identifier, listed, storable
from stayhand.policy.loading import stored_policy

_LOCK = "import"
_MISSING = {"", "-", "n/a", "#n/a", "na", "null", "nan"}
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Options:
    """`tool`, `tenant` and `origin` fill in where a row has none."""

    gate: str | None = None
    tool: str | None = None
    tenant: str | None = None
    origin: str = manual.MANUAL
    columns: Mapping[str, str] = field(default_factory=dict)
    dates: values.Order | None = None
    timezone: str | None = None
    took_in: values.Unit | None = None
    encoding: str = "utf-8-sig"
    dry_run: bool = False


class Imported(msgspec.Struct, kw_only=True):
    gate: str
    rows: int
    added: int
    already_there: int
    withheld: int  # they may be erased records
    dry_run: bool
    first: datetime
    last: datetime
    tools: dict[str, int]
    columns: dict[str, str]  # the heading that each field was read from
    ignored: list[str]
    notes: list[str]


def import_file(
    ledger: Ledger,
    path: Path,
    options: Options,
    *,
    by: str | None = None,
    progress: Callable[[Sequence[Row]], Iterable[Row]] = iter,
) -> Imported:
    export = Export(path, options.encoding, options.columns)
    rows = export.rows()
    reader = ledger.read(lambda session: _Reader(session, options, rows, export.separator))
    candidates = []
    for row in progress(rows):
        try:
            candidates.append(reader.candidate(row))
        except BadInput as error:
            raise export.error(row.line, f"{error}. Nothing was imported") from None
    records = [candidate.record for candidate in candidates]

    def look(session: Session) -> Sorted:
        return sort_out(session, reader.gate, candidates)

    def write(session: Session) -> Sorted:
        found = look(session)
        if found.new:
            manual.add(session, found.new)
            reading = {"dates": reader.order, "timezone": options.timezone}
            history.note(session, "imported", {"gate": reader.gate, "records": len(found.new), **reading}, by=by)
        return found

    found = ledger.read(look) if options.dry_run else ledger.transact(_LOCK, write)
    if not options.dry_run:
        with suppress(LedgerUnavailable):  # the rows are in, and any later process can seal them
            chain.seal_all(ledger)
    return Imported(
        gate=reader.gate,
        rows=len(records),
        added=len(found.new),
        already_there=len(records) - len(found.new) - len(found.withheld),
        withheld=len(found.withheld),
        dry_run=options.dry_run,
        first=to_datetime(min(record.at for record in records)),
        last=to_datetime(max(record.at for record in records)),
        tools=dict(Counter(record.tool for record in records)),
        columns={name: heading for row in rows for name, heading in row.headings.items()},
        ignored=list(export.ignored),
        notes=[*_repeat_notes(found), *reader.notes(records)],
    )


def _repeat_notes(found: Sorted) -> Iterator[str]:
    if found.retimed:
        yield f"Imported before with another --timezone or --dates, and left at those times: {found.retimed:,} rows."
    if found.withheld:
        lines = listed([str(line) for line in found.withheld])
        yield f"Left out, since a record at the same time was erased and must not come back: line {lines}."


class _Reader:
    """Turns rows into records, spelling tools and reasons as the gate does."""

    def __init__(self, session: Session, options: Options, rows: Sequence[Row], separator: str) -> None:
        self._gates = list(registry.gates(session))
        if options.gate is None and len(self._gates) != 1:
            raise BadInput(f"say whose work this is with --gate; this ledger has {listed(self._gates, 30) or 'none'}")
        self.gate = identifier(options.gate or self._gates[0], "--gate")
        self._policy = stored_policy(registry.current_policy(session, self.gate) or "{}")
        self._tools = {*self._policy.rules, *registry.tools_seen(session).get(self.gate, ())}
        self._tenants = rollouts.tenants_seen(session, self.gate)
        self._by_spelling = {spelling(tool): tool for tool in sorted(self._tools) if "*" not in tool}
        self._options, self._now, self._points_may_group = options, session.now, separator == ";"
        self._zone = values.time_zone(options.timezone) if options.timezone else None
        self.order = options.dates or values.order_shown_by(str(row.cells.get("at")) for row in rows)
        earlier = [note for note in manual.imports(session) if note["gate"] == self.gate]
        readings = {(note.get("dates"), note.get("timezone")) for note in earlier} - {(self.order, options.timezone)}
        self._other_readings = [(order, values.time_zone(zone) if zone else None) for order, zone in readings]

    def candidate(self, row: Row) -> Candidate:
        options, given = self._options, row.cells.get("target")
        cell = {name: _text(name, value) for name, value in row.cells.items() if name != "target"}
        if not (when := cell.get("at")):
            raise BadInput("it has no date" if "at" in cell else "it has no `at`; name its date with --column at=KEY")
        if not (tool := cell.get("tool") or options.tool):
            raise BadInput("it names no tool; add --tool NAME, or --column tool=HEADING")
        tool = tool if tool in self._tools else self._by_spelling.get(spelling(tool), tool)
        if reason := cell.get("reason_code"):
            declared = self._policy.rule(tool).given.reasons
            reason = next((code for code in declared if spelling(code) == spelling(reason)), reason)
        tenant = cell.get("tenant") or options.tenant
        if not tenant and self._tenants and DEFAULT_TENANT not in self._tenants:
            raise BadInput(f"it names no tenant, and the gate works for {listed(sorted(self._tenants))}; add --tenant")
        zone = values.zone_in(row.headings["at"])
        record = manual.Record(
            id=new_id(manual.IMPORTED),
            gate=self.gate,
            tool=tool,
            tenant=tenant or DEFAULT_TENANT,
            origin=unicodedata.normalize("NFKC", cell.get("origin") or options.origin).lower(),
            at=values.read_instant(when, self.order, zone or self._zone),
            account=cell.get("account"),
            actor=cell.get("actor"),
            reason_code=reason,
            words=cell.get("words"),
            took=self._took(cell.get("took"), row),
            targets=distinct([_text("target", item) for item in (given if isinstance(given, list) else [given])]),
        )
        record.arguments = {manual.ROW: _identity(record, cell.get("id"))}
        other_times = []
        for order, other_zone in self._other_readings:
            with suppress(BadInput):  # then that import cannot have held this row
                other_times.append(values.read_instant(when, order, zone or other_zone))
        return Candidate(row.line, record, other_times)

    def _took(self, text: str | None, row: Row) -> int | None:
        if text is None:
            return None
        unit = self._options.took_in or values.unit_in(row.headings["took"])
        return values.read_duration(text, unit, points_may_group=self._points_may_group)

    def notes(self, records: Sequence[manual.Record]) -> list[str]:
        notes = []
        if self.gate not in self._gates:
            notes.append(f"No gate named {self.gate} has used this ledger yet.")
        elif new := sorted({record.tool for record in records} - self._tools):
            hint = did_you_mean(new[0], sorted(self._tools)) if self._tools else "it has seen no tool yet"
            notes.append(f"The gate has not seen {listed(new)}; {hint}")
        if self._tenants and (new := sorted({record.tenant for record in records} - self._tenants)):
            notes.append(f"The gate has not worked for the tenant {listed(new)}.")
        if self.order and not self._options.dates:
            notes.append(f"Dates were read as {self.order}, since some can be read no other way.")
        for count, what in (
            (sum(record.at > self._now + DAY for record in records), "Dated in the future"),
            (sum(not record.targets for record in records), "With no target, so matched to shadow calls by account"),
            (sum(not record.account for record in records), "With no account, so beyond `erase` and in no arm"),
        ):
            notes += [f"{what}: {count:,} of {len(records):,} rows."] if count else []
        return notes


def _identity(record: manual.Record, source_id: str | None) -> str:
    """By what a later export will not have edited."""
    named = (source_id, record.account, *sorted(record.targets))
    return short_hash(named if any(named) else (record.origin, record.actor, record.reason_code, record.words))


def _text(name: str, value: Any) -> str | None:
    if isinstance(value, dict | list):
        raise BadInput(f"its {name} must be text or a number; to leave it out, add --column {name}=")
    if value is None:
        return None
    text = storable(str(int(value) if isinstance(value, float) and value.is_integer() else value)).strip()
    if name == "words":
        return text or None
    if name in ("account", "target") and _ROUNDED_ID.fullmatch(text):
        raise BadInput(f"a spreadsheet has rounded the {name} to {text!r:.60}; format the column as text")
    if name in ("id", "account", "target"):  # pandas writes 1001.0 in a column with gaps; a target 2.0 may be a version
        text = re.sub(r"^(\d{3,})\.0+$" if name == "target" else r"^(\d+)\.0+$", r"\1", text)
    elif name != "tenant":
        text = unicodedata.normalize("NFC", text)
    # NA may well be a tenant, or someone's initials.
    return None if text.lower() in _MISSING and (text != "NA" or name == "took") else " ".join(text.split())

"""Finding the table in a CSV or JSON Lines export, and which of its columns mean what."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stayhand.model.errors import BadInput
from stayhand.model.text import did_you_mean, listed, shorten

MOST_BYTES = 64 * 1024 * 1024
MOST_ROWS = 200_000  # they are written in one transaction, which live calls on SQLite must wait for
MOST_COLUMNS = 16_384  # as in a spreadsheet
_HEADER_WITHIN = 50

FIELDS = {
    "at": "date, time, timestamp, datetime, when, created, created at, solved, solved at, closed at, resolved at",
    "tool": "action, operation",
    "account": "account id, customer id, customer",
    "target": "targets, target id",
    "tenant": "tenant id",
    "origin": "channel, source",
    "actor": "agent, agent name, assignee, handled by, by",
    "reason_code": "reason",
    "words": "comment, note, notes, request",
    "took": "duration, handle time, handling time, time spent",
    "id": "ticket, ticket id, ticket number, reference",
}
"""Each field, and the other headings that mean it."""


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]  # by field
    headings: dict[str, str]  # by field


def spelling(name: str) -> str:
    """Equal for `Reason code`, `reason_code` and `reasonCode`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


_MEANINGS = {spelling(name): field for field, others in FIELDS.items() for name in (field, *others.split(","))}
_QUALIFIER = re.compile(r"\(.*\)|\[.*\]|[ _](in[ _])?(s|secs?|seconds|mins?|minutes|hours|utc)\s*$", re.IGNORECASE)


class Export:
    """One file. `chosen` names the heading of a field; an empty one leaves the field out."""

    def __init__(self, path: Path, encoding: str, chosen: Mapping[str, str]) -> None:
        for field in chosen:
            if field not in FIELDS:
                raise BadInput(f"--column names no field `{field:.60}`; {did_you_mean(field, FIELDS)}")
        self.path, self.separator = path, ""
        self.ignored: dict[str, None] = {}
        self._chosen = chosen
        self._text = _read_text(path, encoding)
        self._layout = lru_cache(maxsize=256)(self._lay_out)

    def error(self, line: int, problem: object) -> BadInput:
        return BadInput(f"{self.path}, line {line}: {problem}")

    def rows(self) -> list[Row]:
        is_json = self.path.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(r"\s*\{", self._text)
        rows = list(islice(self._json_rows() if is_json else self._table_rows(), MOST_ROWS + 1))
        if len(rows) > MOST_ROWS:
            raise BadInput(f"{self.path} has more than {MOST_ROWS:,} rows; split it by date")
        if not rows:
            raise BadInput(f"{self.path} has no rows to import")
        for field, heading in self._chosen.items():
            if heading and not any(field in row.headings for row in rows):
                raise BadInput(f"{self.path} has no column `{heading}`; {did_you_mean(heading, self.ignored)}")
        return rows

    def _json_rows(self) -> Iterator[Row]:
        for line, text in enumerate(io.StringIO(self._text, newline=None), 1):
            if not text.strip():
                continue
            try:
                data = json.loads(text)
            except (ValueError, RecursionError):
                data = None
            if not isinstance(data, dict):
                raise self.error(line, "expected one whole JSON object on each line")
            yield self._row(line, tuple(data), list(data.values()))

    def _table_rows(self) -> Iterator[Row]:
        start, header = self._find_header()
        for line, cells in self._split(self.separator):
            filled = [cell for cell in cells if cell.strip(" \t\xa0-=")]
            if line <= start or not filled or tuple(cells) == header:
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                fix = f"a cell that holds {self.separator!r} must be in quotes"
                raise self.error(line, f"it has {len(cells)} cells, and the header has {len(header)}; {fix}")
            row = self._row(line, header, cells + [""] * (len(header) - len(cells)))
            dated = re.search(r"\d", row.cells["at"])
            if dated or spelling(filled[0]) not in ("total", "totals", "grandtotal"):
                yield row

    def _find_header(self) -> tuple[int, tuple[str, ...]]:
        """The line and separator under which most headings are known. A title has fewer."""
        best, start, header = (0, 0), 0, tuple[str, ...]()
        for separator in ",;\t|":
            with suppress(BadInput):  # quotes make sense only under the right separator
                for line, cells in islice(self._split(separator), _HEADER_WITHIN):
                    del cells[MOST_COLUMNS + 1 :]
                    fields = {self._meaning(cell) for cell in cells} - {None}
                    if (score := (len(fields), len(cells) if fields else 0)) > best or not (header or best[0]):
                        best, start, header, self.separator = score, line, tuple(cells), separator
        if not self._text.strip():
            raise BadInput(f"{self.path} is empty")
        if len(header) > MOST_COLUMNS:
            raise self.error(start, f"it has more than {MOST_COLUMNS:,} columns; export fewer")
        if "at" not in map(self._meaning, header):
            wanted = f"`{self._chosen['at']}`" if self._chosen.get("at") else "for the date"
            found = listed([shorten(name, 60) for name in header], 30)
            raise self.error(
                start or 1, f"there is no column {wanted} among: {found}; name it with --column at=HEADING"
            )
        return start, header

    def _split(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Strict, since a quote that never closes would swallow the rows after it."""
        lines = io.StringIO(self._text, newline=None)
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"check the quotes and the length of this row: {error}") from None

    def _row(self, line: int, header: tuple[str, ...], values: Sequence[Any]) -> Row:
        try:
            places, headings = self._layout(header)
        except BadInput as error:
            raise self.error(line, error) from None
        cells = {field: values[place] for field, place in places.items()}
        if clock := cells.pop("time of day", None):
            cells["at"] = f"{cells['at']} {clock}"
        return Row(line, cells, headings)

    def _meaning(self, heading: str) -> str | None:
        for field, chosen in self._chosen.items():
            if chosen and spelling(chosen) == spelling(heading):
                return field
        meant = _MEANINGS.get(spelling(_QUALIFIER.sub("", unicodedata.normalize("NFKC", heading[:200]))))
        return None if meant in self._chosen else meant

    def _lay_out(self, header: tuple[str, ...]) -> tuple[dict[str, int], dict[str, str]]:
        found: dict[str, list[int]] = {}
        for place, heading in enumerate(header):
            if field := self._meaning(heading):
                found.setdefault(field, []).append(place)
        when = {spelling(header[place]): place for place in found.get("at", ())}
        if when.keys() == {"date", "time"}:
            found |= {"at": [when["date"]], "time of day": [when["time"]]}
        places = {field: _one_of(field, header, candidates) for field, candidates in found.items()}
        self.ignored |= {name.strip(): None for at, name in enumerate(header) if at not in places.values() and name}
        return places, {field: header[place].strip() for field, place in places.items()}


def _one_of(field: str, header: Sequence[str], candidates: Iterable[int]) -> int:
    """The field's own name comes first, then an id: `Customer ID` rather than `Customer`."""
    ranks = {at: (spelling(header[at]) == spelling(field), spelling(header[at]).endswith("id")) for at in candidates}
    best = [place for place, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        names = " and ".join(f"`{header[place]}`" for place in best[:5])
        raise BadInput(f"{names} could each be `{field}`; choose with --column {field}=HEADING, or rename one")
    return best[0]


def _read_text(path: Path, encoding: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise BadInput(f"{path} is larger than {MOST_BYTES // 2**20} MiB; split it by date")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise BadInput(f"{path} is a workbook; save the sheet as CSV")
        return data.decode(encoding)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except LookupError:
        raise BadInput(f"there is no encoding {encoding!r:.60}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fix = "save it as UTF-8, or add --encoding, as in cp1252 or utf-16"
        raise BadInput(f"{path}, line {line}: this is not {encoding.removesuffix('-sig')} text; {fix}") from None

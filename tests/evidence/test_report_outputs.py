"""The command, its files, and the console's page."""

import csv
import json
import re
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest

from stayhand.cli import main
from stayhand.evidence.report.period import period
from stayhand.model.errors import BadInput
from stayhand.model.instants import DAY, HOUR, to_instant
from stayhand.oversight.delegate import Member
from tests.evidence.report_ledgers import report_of

ODD = ['=HYPERLINK("x")', "+1", "-1", "@a", " =1", "a;=1", "\uff1d1", "<script>x</script>", "[red]\x1b[2J\u202e", "é"]


@pytest.fixture
def ledger(sqlite_store):
    def write(books):
        for n in range(40):
            books.asked(n * 40_000, reason=ODD[n % len(ODD)], tool="<b>cancel", by="=maria")
        books.asked(0, tenant="globex", tool="globex_only", by="gina")

    report_of(sqlite_store, write)
    return sqlite_store


@pytest.fixture
def run(ledger, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def command(*arguments, exits=0):
        with pytest.raises(SystemExit) as ended:
            main(["report", "--store", ledger, *map(str, arguments)])
        printed = capsys.readouterr()
        assert ended.value.code == exits, printed.err
        return printed.err if exits else printed.out

    return command


def elements(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def test_the_terminal_leads_with_findings_and_keeps_text_as_text(run):
    printed = run()
    assert printed.index("is a rubber stamp") < printed.index("Volume")
    assert "[red]<U+001B>[2J<U+202E>" in printed
    assert "\x1b" not in printed
    assert "…" not in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_a_letter_that_draws_nothing_is_spelt_out_in_a_table(run, ledger):
    report_of(ledger, lambda books: books.call(0, reason="pri\u3164ce"))
    assert "pri<U+3164>ce" in run("--table", "reasons_by_origin")


def test_json_and_filters(run):
    assert json.loads(run("--json"))["findings"][0]["kind"] == "rubber_stamp"
    assert json.loads(run("--json", "--tenant", "globex"))["actions"] == 1
    assert json.loads(run("--json", "--until", "2026-11-02", "--tool", "<b>cancel"))["actions"] == 2
    assert json.loads(run("--json", "--gate", "another"))["actions"] == 0
    assert "gina" in run("--table", "approvers")
    assert "did you mean `approvers`" in run("--table", "aprovers", exits=2)


def test_the_page_has_charts_and_loads_nothing(run, tmp_path):
    run("--html", path := tmp_path / "report.html")
    html = path.read_text(encoding="utf-8")
    tags = {tag for tag, _ in elements(html)}
    assert {"svg", "rect", "table"} <= tags
    assert not tags & {"script", "link", "img", "b"}
    assert not re.search(r"url\(|@import|https?:", html)
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_cell_of_the_csv_is_a_formula(run, tmp_path, separator):
    run("--csv", path := tmp_path / "report.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert any("HYPERLINK" in cell for cell in cells)
    risky = [cell for cell in cells if cell.lstrip().startswith((*"=+-@", "\uff1d"))]
    assert all(re.fullmatch(r"-[\d.]+", cell) for cell in risky)


def test_one_table_is_a_plain_csv(run, tmp_path):
    run("--csv", path := tmp_path / "approvers.csv", "--table", "approvers")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert [(row["approver"], row["answers"]) for row in csv.DictReader(file)] == [("'=maria", "40"), ("gina", "1")]


def test_a_report_is_not_written_over_the_ledger_or_into_nowhere(run, ledger, tmp_path):
    assert "the ledger itself" in run("--html", ledger, exits=2)
    assert "cannot write" in run("--csv", tmp_path / "missing" / "report.csv", exits=2)


def test_periods_as_people_type_them():
    now = to_instant(datetime(2027, 1, 4, tzinfo=UTC))
    assert period("7d", "2027-01-04", now) == (now - 7 * DAY, now + DAY)
    assert period("2027-01-04 09:00", "2027-01-04T12:00+02:00", now) == (now + 9 * HOUR, now + 10 * HOUR)
    for since, until in [("04/01/2027", None), ("", None), ("yesterday", None), ("2027-01-05", "2027-01-04")]:
        with pytest.raises(BadInput):
            period(since, until, now)


def test_the_console_shows_a_viewer_only_their_own_tenants(ledger):
    pytest.importorskip("fastapi")
    from stayhand.console import create_app
    from tests.console.conftest import signed_in, visitor

    app = create_app(ledger)
    assert visitor(app).get("/report").status_code == 303
    everyone, viewer = signed_in(app, Member("ada")), signed_in(app, Member("vic", tenants=["acme"]))
    assert "globex_only" in everyone.get("/report?since=").text
    for more in ("", "&tenant=globex", "&download=csv", "&download=html"):
        answer = viewer.get(f"/report?since={more}")
        assert answer.status_code == 200
        assert "globex_only" not in answer.text
        assert "gina" not in answer.text
        assert ("rubber stamp" in answer.text) == ("globex" not in more)
    # The console's CSP would block either.
    assert not [tag for tag, attributes in elements(viewer.get("/report?since=").text) if "style" in (tag, *attributes)]
    assert viewer.get("/static/report.css").headers["content-type"].startswith("text/css")
    assert viewer.get("/report?since=soon").status_code == 400
    app.state.ledger.close()

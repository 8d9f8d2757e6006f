import json
from datetime import UTC, datetime

import pytest

from stayhand.cli import main
from stayhand.evidence import importing_files
from stayhand.evidence.importing_values import read_duration, read_instant, time_zone, unit_in, zone_in
from stayhand.model.errors import BadInput
from stayhand.model.instants import SECOND, to_instant
from tests.gate.test_rollout import manual_rows

CLEAN = """at,tool,account,target,reason_code,took
2026-12-03T09:30:00Z,cancel_plan,cus_1,sub_1,no_help,130
2026-12-14T10:00:00Z,cancel_plan,cus_2,sub_2,price,90
"""
SAME = {
    "a title, a BOM and semicolons": '\ufeffDecember, all "solved"\r\nDate;2026-12-31\r\n\r\n'
    "Solved at (UTC);ACTION;Customer;Customer ID;Target;Reason;Handle time (min);\r\n"
    "03.12.2026 09:30;Cancel plan;Ada;cus_1;sub_1;No help;2:10;\r\n;;;;;;;\r\n"
    "14.12.2026 10:00;Cancel plan;Bo;cus_2;sub_2;Price;1,5;\r\nTotal;;;;;;3:40;\r\n",
    "tabs, and the time apart": "Date\tTime\tTool\tAccount\tTarget\treasonCode\tDuration\n"
    "12/3/26\t9:30 AM UTC\tcancel_plan\t cus_1 \tsub_1\tno_help\t00:02:10\n"
    "12/14/26\t11:00 AM GMT+1\tcancel_plan\tcus_2\tsub_2\tprice\t1 min 30 sec",
    "an offset in the heading": "Solved at (UTC+2),tool,account,target,reason,took (seconds in business hours)\n"
    "2026-12-03 11:30,cancel_plan,cus_1,sub_1,no_help,130\n2026-12-14 12:00,cancel_plan,cus_2,sub_2,price,90\n",
    "JSON Lines": '{"At":1796290200,"tool":"cancel_plan","account":"cus_1","targets":["sub_1"],"reason":"no_help",'
    '"took":130.0,"extra":{"a":1}}\n\n{"at":"Mon, 14 Dec 2026 10:00:00 +0000","tool":"cancel_plan",'
    '"account":"cus_2","target":"sub_2","reason":"price","took":"90s","actor":null}\n',
}


@pytest.fixture
def gate(make_gate):
    gate = make_gate({"tools": {"cancel_plan": {"kind": "final", "reasons": ["price", "no_help"]}}})
    gate.work()
    return gate


@pytest.fixture
def run(gate, store, tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "export.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(SystemExit) as ended:
            main(["import", str(path), "--store", store, *options])
        out, err = capsys.readouterr()
        return (json.loads(out) if "--json" in options else out) if ended.value.code == 0 else (ended.value.code, err)

    return run


@pytest.fixture
def store(sqlite_store, request):
    return request.getfixturevalue("postgres_store") if getattr(request, "param", None) else sqlite_store


on_both = pytest.mark.parametrize("store", [None, "postgres"], indirect=True)


@pytest.mark.parametrize("content", [CLEAN, *SAME.values()], ids=["clean", *SAME])
def test_exports_give_the_same_records(run, gate, content):
    assert "Added 2 of 2 rows" in run(content)
    assert sorted(manual_rows(gate, "at, tool, account, targets, reason_code, took")) == [
        (1796290200 * SECOND, "cancel_plan", "cus_1", '["sub_1"]', "no_help", 130 * SECOND),
        (1797242400 * SECOND, "cancel_plan", "cus_2", '["sub_2"]', "price", 90 * SECOND),
    ]
    assert run(CLEAN, "--json")["added"] == 0


@on_both
def test_twins_are_both_kept_and_a_later_export_adds_only_what_is_new(run, gate):
    twin = CLEAN.splitlines(keepends=True)[-1]
    assert run(CLEAN + twin, "--dry-run", "--json")["added"] == 3
    assert manual_rows(gate) == []
    assert [run(CLEAN + twin, "--json")["added"] for _ in range(2)] == [3, 0]
    assert run(CLEAN.replace("price", "no_help") + twin + twin, "--json")["added"] == 1


@on_both
def test_importing_again_does_not_bring_back_an_erased_account(run, gate, maria):
    run(CLEAN)
    assert len(maria.erase("cus_1")) == 1
    later = run(CLEAN + "2026-12-15T10:00:00Z,cancel_plan,cus_3\n", "--json")
    assert (later["added"], later["already_there"], later["withheld"]) == (1, 1, 1)
    assert "was erased and must not come back: line 2." in later["notes"][0]
    assert "cus_1" not in str(manual_rows(gate))


def test_nothing_that_stays_of_an_erased_row_can_confirm_a_guess(run, gate, maria, store):
    run(CLEAN)
    ((id_before, arguments),) = (row[1:] for row in manual_rows(gate, "account, id, arguments") if row[0] == "cus_1")
    maria.erase("cus_1")
    kept = gate.ledger.read(lambda s: [s.query("SELECT * FROM {manual}"), s.query("SELECT * FROM {history}")])
    assert json.loads(arguments)["row"] not in str(kept)
    assert maria.audit.verify().problems == []

    gate.ledger.transact(None, lambda session: session.write("DELETE FROM {manual}"))
    run(CLEAN)
    assert (id_before,) not in manual_rows(gate, "id")  # so the id does not follow from the data


@on_both
@pytest.mark.parametrize("again", ["--dates day-first --timezone Asia/Tokyo", "--dates month-first --timezone UTC"])
def test_reading_the_times_another_way_adds_only_what_is_new(run, gate, maria, again):
    content = "at,tool,account\n01/02/2026 09:30,a,cus_1\n01/02/2026 09:30,a,cus_1\n03/04/2026 10:00,a,cus_2\n"
    run(content, "--dates", "day-first", "--timezone", "UTC")
    maria.erase("cus_2")
    later = run(content + "05/06/2026 09:30,a,cus_1\n", "--json", *again.split())
    assert (later["added"], later["already_there"], later["withheld"]) == (1, 2, 1)
    assert "another --timezone or --dates, and left at those times: 2 rows" in later["notes"][0]
    assert len(manual_rows(gate)) == 4


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN + "01/02/2027,cancel_plan\n", ["line 4", "'01/02/2027'", "--dates day-first"]),
        ("at,tool\n13/01/2027,a\n01/13/2027,a\n01/02/2027,a\n", ["line 4", "--dates"]),
        (CLEAN + "2027-01-02 09:00,cancel_plan\n", ["line 4", "'2027-01-02 09:00'", "--timezone"]),
        (CLEAN + ",cancel_plan\n", ["line 4", "no date"]),
        (CLEAN + "2027-01-02,cancel_plan,1.23457E+11\n", ["line 4", "rounded the account"]),
        (CLEAN + "2027-01-02,cancel_plan,Lee, Ada,sub_3,price,5\n", ["line 4", "7 cells"]),
        (CLEAN + '2027-01-02,cancel_plan,"cus_3\n2027-01-03,cancel_plan\n', ["line 4", "quotes"]),
        (CLEAN.replace("took", "Handle time"), ["line 2", "'130'", "--took-in"]),
        ("Created at,Solved at\n2027-01-01,2027-01-02\n", ["`Created at` and `Solved at`", "--column at="]),
        ("Datum;Kunde\n2027-01-01;a\n", ["Datum", "--column at=HEADING"]),
        ("at\n2027-01-01\n", ["line 2", "--tool"]),
        ('{"at":"2027-01-01","tool":"a"}\n{"at":\n', ["line 2", "JSON object"]),
        ("at,tool,actor\n2027-01-01,a,José\n".encode("cp1252"), ["line 2", "--encoding"]),
        ("at,tool\n", ["no rows"]),
        ("", ["empty"]),
    ],
)
def test_what_is_unclear_is_named_and_nothing_is_imported(run, gate, content, said):
    code, message = run(content)
    assert code == 2
    assert [part for part in said if part not in message] == []
    assert manual_rows(gate) == []


def test_options_settle_it_and_other_columns_are_not_kept(run, gate):
    content = "Datum;Kunde;Dauer;Passwort;Note\n01/07/2026 10:00;José;2;hunter22;private\n".encode("cp1252")
    options = "--column at=datum --column account=Kunde --column took=Dauer --column words= --tool cancel_plan"
    options += " --dates day-first --timezone Europe/Berlin --took-in minutes --encoding cp1252 --json"
    assert run(content, *options.split())["ignored"] == ["Passwort", "Note"]
    at = to_instant(datetime(2026, 7, 1, 8, tzinfo=UTC))
    assert manual_rows(gate, "at, account, took, words") == [(at, "José", 120 * SECOND, None)]
    assert "hunter22" not in str(manual_rows(gate, "*"))
    assert "did you mean `Kunde`" in run(content, *options.replace("Kunde", "Kunden").split())[1]


@pytest.mark.parametrize(
    ("limit", "most", "said"),
    [("MOST_ROWS", 1, "more than 1 rows"), ("MOST_BYTES", 9, "larger"), ("MOST_COLUMNS", 5, "more than 5 columns")],
)
def test_a_file_past_a_limit_is_refused(run, monkeypatch, limit, most, said):
    monkeypatch.setattr(importing_files, limit, most)
    assert said in run(CLEAN)[1]


def test_rows_do_not_fall_into_a_tenant_that_the_gate_never_works_for(run, gate):
    with gate.run(tenant="acme"):
        gate.tool("final", name="cancel_plan")(lambda: None)()
    assert "works for acme; add --tenant" in run(CLEAN)[1]
    assert "not worked for the tenant acne" in run(CLEAN, "--tenant", "acne", "--dry-run")


def test_ids_that_became_floats_are_whole_again(run, gate):
    run("at,tool,account,target\n2027-01-01,a,7.0,1001.0\n2027-01-02,a,8,2.0\n")
    assert sorted(manual_rows(gate, "account, targets")) == [("7", '["1001"]'), ("8", '["2.0"]')]


@pytest.mark.parametrize("text", ["1290.5", "1290,5", "1,290.5", "1.290,5", "1 290,5", "1.2905e+03", "0:21:30.5"])
def test_number_spellings(text):
    assert read_duration(text, "seconds") == 1290.5 * SECOND


def test_a_files_text_cannot_act_on_the_terminal(run):
    assert "\x1b" not in run("at,tool,\x1b[2J\n2027-01-01,a,b\n")


@pytest.mark.parametrize(
    "text",
    ["2027/01/02 09:00", "2 Jan 2027 09:00", "January 2, 2027 at 9:00 AM", "02-Jan-27 09:00", "1798880400000"],
)
def test_date_spellings(text):
    assert read_instant(text, None, time_zone("Europe/London")) == to_instant(datetime(2027, 1, 2, 9, tzinfo=UTC))


@pytest.mark.parametrize("text", ["Jan 2", "January 2027", "09:30", "46389", "2027-13-01", "31/02/2027", "yesterday"])
def test_half_a_date_is_not_completed_by_guessing(text):
    with pytest.raises(BadInput):
        read_instant(text, "day-first", UTC)


@pytest.mark.parametrize("text", ["1,234", "2:10", "-5", "soon", "9" * 400])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(BadInput):
        read_duration(text, "seconds")


@pytest.mark.parametrize(
    ("heading", "unit"),
    [("Duration (hrs:min)", "hours"), ("Duration (min:sec)", "minutes"), ("Duration (hours or minutes)", None)],
)
def test_a_heading_with_two_units_is_read_by_its_first_or_not_at_all(heading, unit):
    assert unit_in(heading) == unit


@pytest.mark.parametrize(
    ("heading", "hours"),
    [("at_utc", 0), ("At (UTC-05:30)", -5.5), ("At (UTC + 10)", 10), ("At (UTC+5.5)", None), ("Outcome date", None)],
)
def test_a_heading_gives_a_zone_only_if_it_is_clear(heading, hours):
    zone = zone_in(heading)
    assert (zone and zone.utcoffset(None).total_seconds() / 3600) == hours

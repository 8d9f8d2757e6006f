import subprocess
import sys
import uuid
from datetime import date

import pytest
import sqlalchemy as sa

from stayhand import BadInput
from stayhand.kits.rows import Rows
from stayhand.kits.rows.changes import RowChanges
from tests.kits.worlds import ASKS, Customer, Seat, dump, fill, sql, undo


@pytest.fixture
def rows(gate, engine):
    return Rows(gate, engine, Customer)


def ids(engine, condition="1 = 1"):
    return [number for (number,) in sql(engine, f"SELECT id FROM customers WHERE {condition} ORDER BY id")]


@pytest.mark.parametrize("size", [1, 3, 1200])
def test_a_delete_whose_condition_is_missing_shows_its_count_and_asks(make_gate, engine, size):
    fill(engine, size)
    rows, start = Rows(make_gate(), engine, Customer), dump(engine)
    for outcome in (rows.delete(), rows.delete({}), rows.update(values={"plan": "paid"})):
        assert (outcome.status, outcome.effect.count) == ("awaiting_approval", size)
        assert f"{size:,} row" in outcome.message
    assert dump(engine) == start


def test_past_its_limit_it_refuses_with_the_real_count(gate, engine):
    outcome = Rows(gate, engine, Customer, max_rows=3).delete()
    assert outcome.status == "refused" and "8 rows" in outcome.message


@pytest.mark.parametrize(
    ("where", "matched"),
    [
        ({"id": "2"}, [2]),
        ({"id": [1, 3, 99]}, [1, 3]),
        ({"id": {"gt": 2, "lte": 5, "ne": 3}, "tenant": "acme"}, [5]),
        ({"id": {"not_in": [1, 2, 3, 4, 5, 6]}, "updated_at": None, "plan": "free"}, [7, 8]),
        ({"balance": {"lt": "2.00"}, "seen": {"lt": "2021-01-01T00:00:00Z"}}, [1]),
    ],
)
def test_a_delete_marks_just_the_rows_matched(gate, rows, engine, maria, where, matched):
    start, outcome = dump(engine), rows.delete(where)
    assert (outcome.status, outcome.effect.count) == ("done", len(matched))
    assert [int(row["id"]) for row in outcome.effect.details["sample"]] == matched
    assert ids(engine, "deleted_at IS NOT NULL AND origin = 'agent' AND updated_at IS NOT NULL") == matched
    assert "no row" in rows.delete(where).message
    assert undo(gate, maria, outcome).status == "undone" and dump(engine) == start


def test_the_time_of_deletion_is_stored_as_the_application_would_store_it(rows, engine):
    rows.delete({"id": 1}).unwrap()
    with engine.connect() as connection:
        when = connection.scalar(sa.select(Customer.deleted_at).where(Customer.id == 1))
        assert connection.scalars(sa.select(Customer.id).where(Customer.deleted_at == when)).all() == [1]


def test_an_update_of_every_type_is_undone_exactly(gate, rows, engine, maria):
    start = dump(engine)
    values = {"plan": "paid", "balance": "5.005", "score": 1, "seen": "2027-01-01T10:00:00+02:00"}
    outcome = rows.update({"id": [1, 2, 3]}, values=values | {"extra": {"b": None}, "photo": None})
    assert outcome.status == "done" and list(outcome.effect.changes["plan"]) == ["free", "paid"]
    assert ids(engine, "plan = 'paid' AND photo IS NULL AND CAST(seen AS TEXT) LIKE '%% 08:00:00%%'") == [1, 2, 3]
    assert undo(gate, maria, outcome).status == "undone" and dump(engine) == start


@pytest.mark.parametrize(
    ("where", "values"),
    [
        ("1 = 1", {"plan": "paid"}),
        ({"1 = 1 OR id": 1}, {"plan": "paid"}),
        ({"name": "x' OR '1' = '1"}, {"plan": "paid"}),
        ({"id": {}}, {"plan": "paid"}),
        ({"id": True}, {"plan": "paid"}),
        ({"id": 10**30}, {"plan": "paid"}),
        ({"id": {"not_in": []}}, {"plan": "paid"}),
        ({"id": {"like": "%"}}, {"plan": "paid"}),
        ({"id": 1}, {}),
        ({"id": 1}, {"plan": "gold"}),
        ({"id": 1}, {"balance": "lots"}),
        ({"id": 1}, {"id": 50}),
        ({"id": 1}, {"deleted_at": None}),
        ({"id": 1}, {"origin": "manual"}),
    ],
)
def test_bad_input_is_refused(rows, engine, where, values):
    start = dump(engine)
    assert rows.update(where, values=values).status == "refused"
    assert dump(engine) == start


@pytest.mark.parametrize("extra", [5, 1.5, True, "5", [], None])
def test_any_json_value_can_be_set(rows, engine, extra):
    assert rows.update({"id": 2}, values={"extra": extra}).status == "done"
    with engine.connect() as connection:
        assert connection.scalar(sa.select(Customer.extra).where(Customer.id == 2)) == extra


def test_a_value_that_a_trigger_would_alter_is_not_written(gate, tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'app.db'}", isolation_level="AUTOCOMMIT")
    fill(engine)
    shout = "UPDATE customers SET name = upper(name) WHERE id = new.id"
    sql(engine, f"CREATE TRIGGER shout AFTER UPDATE OF name ON customers BEGIN {shout}; END")
    start, outcome = dump(engine), Rows(gate, engine, Customer).update({"id": 1}, values={"name": "quiet"})
    assert outcome.status == "failed" and "trigger" in outcome.message and dump(engine) == start
    engine.dispose()


def test_a_broken_constraint_is_a_clean_failure(rows, engine):
    start = dump(engine)
    assert rows.update({"id": [1, 2]}, values={"name": "same"}).status == "failed"
    assert dump(engine) == start


def test_hidden_columns_cannot_be_seen_matched_or_set(gate, engine):
    rows = Rows(gate, engine, Customer, hidden=["photo"], show=["name"], editable=["plan"])
    assert set(rows.delete.dry_run({"id": 1}).effect.details["sample"][0]) == {"id", "name"}
    assert rows.delete({"photo": "pic"}).status == rows.update({"id": 1}, values={"name": "x"}).status == "refused"


def test_only_the_runs_own_rows_are_matched(make_gate, engine):
    surfaces = {
        "chat": {"reach": "account"},
        "desk": {"reach": "tenant"},
        "admin": {"reach": "tenant", "needs_grant": True},
    }
    gate = make_gate({"policy": "test@1", "surfaces": surfaces})
    rows = Rows(gate, engine, Customer, tenant="tenant", account="id")
    with gate.run(tenant="acme", account="1", surface="chat"):
        assert rows.delete({"id": 2}).status == rows.update({"id": 1}, values={"tenant": "other"}).status == "refused"
        effect = rows.delete({"plan": "free"}).effect
        assert (effect.count, effect.tenant, effect.account) == (1, "acme", "1")
    with gate.run(tenant="acme", account="2", surface="admin"):
        assert rows.delete({"id": [2, 3]}).code == "out_of_scope"
    with gate.run(tenant="acme", surface="chat"):
        assert rows.delete({"id": 2}).status == "refused"
    with gate.run(tenant="acme", account="2", surface="desk"):
        assert rows.delete({"id": [3, 4, 5]}).status == "done"
    assert ids(engine, "deleted_at IS NOT NULL") == [1, 3, 5]


@pytest.mark.parametrize(
    ("meanwhile", "status", "deleted"),
    [
        ("name = 'c9' WHERE id = 1", "done", [4, 8]),
        ("name = 'c9' WHERE id = 4", "superseded", []),
        ("tenant = 'other' WHERE id = 1", "superseded", []),
    ],
)
def test_an_approval_covers_only_the_rows_as_shown(make_gate, engine, maria, meanwhile, status, deleted):
    gate = make_gate(ASKS)
    outcome = Rows(gate, engine, Customer).delete({"tenant": "other"})
    sql(engine, f"UPDATE customers SET {meanwhile}")
    maria.approve(outcome.id, digest=outcome.digest)
    gate.work()
    assert gate.outcome(outcome.id).status == status
    assert ids(engine, "deleted_at IS NOT NULL") == deleted


@pytest.mark.parametrize(("row", "status", "deleted"), [(1, "done", [4, 8]), (4, "failed", [])])
def test_it_acts_only_on_rows_previewed_and_unchanged(make_gate, engine, row, status, deleted):
    def meddle(_):  # a reviewer runs between the preview and the call
        sql(engine, f"UPDATE customers SET tenant = 'other', score = 7 WHERE id = {row}")

    policy = {"policy": "test@1", "tools": {"*": {"tiers": [{"route": "run", "review": "meddle"}]}}}
    rows = Rows(make_gate(policy, reviewers={"meddle": meddle}), engine, Customer)
    assert rows.delete({"tenant": "other"}).status == status
    assert ids(engine, "deleted_at IS NOT NULL") == deleted


def test_an_undo_never_overwrites_a_later_change(gate, rows, engine, maria):
    outcome = rows.update({"id": [1, 2]}, values={"score": 5})
    sql(engine, "UPDATE customers SET score = 6, name = 'renamed', origin = 'manual' WHERE id = 2")
    assert undo(gate, maria, outcome).status == "undo_failed" and ids(engine, "score > 1") == [1, 2]
    sql(engine, "UPDATE customers SET score = 5 WHERE id = 2")
    assert undo(gate, maria, outcome).status == "undone" and ids(engine, "score > 1") == []
    assert ids(engine, "name = 'renamed' AND origin = 'manual'") == [2]


def test_purge_spares_what_was_restored_changed_or_deleted_again(gate, rows, engine, maria, clock):
    rows.delete({"id": [1, 2, 3, 4]}).unwrap()
    undo(gate, maria, rows.delete({"id": 5}))
    rows.delete({"id": 6}).unwrap()
    sql(engine, "UPDATE customers SET deleted_at = NULL WHERE id IN (2, 6)")
    sql(engine, "UPDATE customers SET deleted_at = '2030-01-01 00:00:00' WHERE id = 3")
    sql(engine, "UPDATE customers SET name = 'touched' WHERE id = 4")
    assert gate.purge(execute=True) == []
    clock.advance(hours=73)
    gate.purge()
    assert len(ids(engine)) == 8
    assert sorted(item.fate for item in gate.purge(execute=True)) == ["purged", "spared"]
    assert ids(engine) == [2, 3, 4, 5, 6, 7, 8]


def test_a_purge_that_a_foreign_key_blocks_is_tried_again(gate, rows, engine, clock):
    sql(engine, "UPDATE seats SET customer = 1")
    rows.delete({"id": 1}).unwrap()
    clock.advance(hours=73)
    assert [item.fate for item in gate.purge(execute=True)] == ["failed"]
    sql(engine, "UPDATE seats SET customer = NULL")
    assert [item.fate for item in gate.purge(execute=True)] == ["purged"] and 1 not in ids(engine)


def test_composite_keys_of_any_type(gate, engine, maria, clock):
    keys = [sa.Column("owner", sa.Uuid, primary_key=True), sa.Column("day", sa.Date, primary_key=True)]
    visits = sa.Table("visits", sa.MetaData(), *keys, sa.Column("gone", sa.DateTime))
    visits.create(engine)
    owners = [uuid.UUID(int=1), uuid.UUID(int=2)]
    with engine.begin() as connection:
        connection.execute(visits.insert(), [{"owner": o, "day": date(2027, 1, d)} for o in owners for d in (1, 2)])
    rows = Rows(gate, engine, visits, deleted_at="gone", account="owner")
    with gate.run(account=str(owners[0])):
        assert undo(gate, maria, rows.delete({"day": "2027-01-01"})).status == "undone"
        assert rows.delete({"day": "2027-01-02"}).status == "done"
    clock.advance(hours=73)
    gate.purge(execute=True)
    assert sql(engine, "SELECT count(*), count(gone) FROM visits") == [(3, 0)]


@pytest.mark.parametrize(("lands", "status"), [(True, "done"), (False, "failed")])
def test_check_settles_a_lost_commit(gate, rows, clock, monkeypatch, lands, status):
    apply = RowChanges.apply

    def interrupted(*arguments):
        if lands:
            apply(*arguments)
        raise ConnectionError

    monkeypatch.setattr(RowChanges, "apply", interrupted)
    outcome = rows.delete({"id": 1})
    assert outcome.status == "unknown"
    clock.advance(minutes=1)
    gate.work()
    assert gate.outcome(outcome.id).status == status


def test_a_table_that_cannot_be_guarded_is_an_error_at_once(gate, engine):
    with pytest.raises(BadInput, match="DateTime"):
        Rows(gate, engine, Seat, deleted_at="holder")
    with pytest.raises(BadInput, match="primary key"):
        Rows(gate, engine, sa.Table("log", sa.MetaData(), sa.Column("deleted_at", sa.DateTime)))


def test_a_missing_extra_says_what_to_install():
    script = "import sys; sys.modules['sqlalchemy'] = None; import stayhand.kits.rows"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1] == "ImportError: the rows kit needs an extra: install stayhand[rows]"

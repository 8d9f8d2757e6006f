"""stayhand, called from Python."""

import json
from pathlib import Path

from benchmarks.contestant import Contestant, effect, expect, round_trip
from benchmarks.contestants.desk import actions, guard, open_desk, open_gate, refund_async
from stayhand import Operator

_NO_BUDGET = {"budget": {"per_run": 10**9}}


def decorated(store):
    gate, tool = open_desk(store)
    tool_async = guard(gate, refund_async)

    async def call_async(key, text):
        expect((await tool_async(key, text)).unwrap(), "ok")

    return Contestant(lambda key, text: expect(tool(key, text).unwrap(), "ok"), call_async, actions())


def approved(store, worker=True):
    gate, tool = open_desk(store, worker=worker, route="approve")
    approver = Operator("approver", store=gate.ledger)

    def ask(key, text):
        outcome = tool(key, text)
        expect(outcome.status, "awaiting_approval")
        return outcome

    def approve(outcome):
        approver.approve(outcome.id, digest=outcome.digest)
        if not worker:
            gate.work()
        return outcome.wait(60).unwrap()

    return Contestant(round_trip(ask, approve), recorded=actions())


def read(store, guarded=True):
    def look_up(order: str, note: str) -> str:
        return effect()

    return Contestant(open_gate(store, None).tool("read")(look_up) if guarded else look_up)


def by_name(store):
    gate, _ = open_desk(store)
    guard(gate, refund_async)

    async def call_async(key, text):
        (await gate.call_async("refund_async", json.dumps({"order": key, "note": text}), call_id=key)).unwrap()

    def call(key, text):
        gate.call("refund", json.dumps({"order": key, "note": text}), call_id=key).unwrap()

    return Contestant(call, call_async, actions())


def files_kit(store, guarded=True):
    """Replaces a file, so there is a snapshot to take and a diff to show."""
    from stayhand.kits.files import Files

    path = Path("site/page.txt")
    path.parent.mkdir()
    path.write_text("")
    files = Files(open_gate(store, _NO_BUDGET), roots=["site"])

    def call(key, text):
        content = f"{key}\n{text}"
        files.write_file(path.name, content).unwrap() if guarded else path.write_text(content)
        expect(path.read_text(), content)
        effect()

    return Contestant(call, recorded=actions() if guarded else None)


def rows_kit(store, guarded=True):
    import sqlalchemy as sql

    from stayhand.kits.rows import Rows

    columns = [sql.Column("id", sql.Integer, primary_key=True), sql.Column("note", sql.Text)]
    notes = sql.Table("notes", sql.MetaData(), *columns, sql.Column("deleted_at", sql.DateTime))
    engine = sql.create_engine("sqlite:///shop.db")
    notes.create(engine)
    with engine.begin() as connection:
        connection.execute(notes.insert().values(id=1, note=""))
    rows = Rows(open_gate(store, _NO_BUDGET), engine, notes)

    def call(key, text):
        if guarded:
            rows.update({"id": 1}, values={"note": key + text}).unwrap()
        with engine.begin() as connection:
            if not guarded:
                connection.execute(notes.update().where(notes.c.id == 1).values(note=key + text))
            expect(connection.scalar(sql.select(notes.c.note)), key + text)
        effect()

    return Contestant(call, recorded=actions() if guarded else None)


def email_kit(store):
    """As far as the hold. With no worker, nothing is ever sent."""
    from stayhand.kits.email import Email

    gate = open_gate(store, _NO_BUDGET, worker=False)
    mail = Email(gate, sender="help@example.com", host="localhost", hold=3600)

    def call(key, text):
        expect(mail.send_email(f"{key}@example.com", "Your order", text).status, "held")

    return Contestant(call, recorded=actions("held"), has_effect=False)

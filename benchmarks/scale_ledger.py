"""A large ledger: a thousand real calls, whose rows are then copied inside the database.

One action in a hundred is waiting, half of them held and half for an approver. One in ten is inside the limit's window.
"""

import uuid
from decimal import Decimal

from benchmarks.contestants.desk import describe, policy
from benchmarks.copying import copy_rows
from stayhand import Gate
from stayhand.ledger import chain
from stayhand.ledger.store import Ledger
from stayhand.policy.loading import load_policy

SEEDS, NOTE = 1000, "n" * 500
SUFFIX = "CAST(c + 100000 AS TEXT)"
CHANGED = {
    "actions": {"id": f"id || {SUFFIX}", "run_id": f"run_id || {SUFFIX}", "lapse_at": "lapse_at + c * 1000000"},
    "history": {"seq": "seq + c * 10000", "link": "link + c * 10000", "action_id": f"action_id || {SUFFIX}"},
    "marks": {"mark": f"mark || {SUFFIX}", "action_id": f"action_id || {SUFFIX}"},
    "charges": {"action_id": f"action_id || {SUFFIX}"},
}


def desk(store, *, most_worth=10**12, **options):
    """The gate of the measured call, and its tool. The note's first word can make a call wait."""
    rules = policy()
    rules["approvals"]["unanswered_per_run"] = 10**9
    rule = rules["tools"]["refund*"]
    rule["limits"][1]["worth"] = most_worth
    rule["tiers"][:2] = [
        {"when": 'args.note.startsWith("hold")', "route": "hold", "hold": "3h"},
        {"when": 'args.note.startsWith("ask")', "route": "approve"},
    ]
    gate = Gate("bench", policy=rules, store=store, **{"worker": False, **options})

    @gate.tool("final", preview=describe)
    def refund(order: str, note: str) -> None:
        pass

    return gate, lambda word="": refund(uuid.uuid4().hex, word + NOTE)


def worth_counted(store):
    """What the limit with a window holds."""
    ledger = Ledger(store)
    rows = ledger.read(lambda s: s.query("SELECT ran, waiting FROM {meters} WHERE meter = ?", (_windowed(s),)))
    ledger.close()
    return sum(map(Decimal, rows[0]))


def _windowed(session):
    prefix = load_policy(policy()).rule("refund").meters[1].prefix("bench")
    return session.query("SELECT meter FROM {meters} WHERE meter > ? ORDER BY meter LIMIT 1", (prefix,))[0][0]


def fill(store, actions):
    gate, call = desk(store)
    if gate.ledger.read(lambda session: session.query("SELECT 1 FROM {actions} LIMIT 1")):
        raise SystemExit("the store must be empty: this fills it with copies that no audit would pass")
    with gate:
        for run in range(SEEDS // 10):
            with gate.run(account="cus_1"):
                for number in range(10):
                    call({0: "hold", 10: "ask"}.get(run % 20, "") if number == 0 else "")
    ledger, copies = Ledger(store), max(actions // SEEDS, 10)
    chain.seal_all(ledger)
    for table, changed in CHANGED.items():
        _multiply(ledger, table, changed, copies // 10 + 1 if table == "charges" else copies)

    def count_the_copies(session):
        meter = _windowed(session)
        ran = sum(
            Decimal(amount) for (amount,) in session.query("SELECT amount FROM {charges} WHERE meter = ?", [meter])
        )
        ((waiting,),) = session.query("SELECT waiting FROM {meters} WHERE meter = ?", (meter,))
        totals = (str(ran), str(Decimal(waiting) * copies), meter)
        session.write("UPDATE {meters} SET ran = ?, waiting = ? WHERE meter = ?", totals)
        if session.remote:
            session.write(f"SELECT setval(pg_get_serial_sequence('{{history}}', 'seq'), {copies * 10000})")

    ledger.transact(None, count_the_copies)
    if "://" in store:
        ledger.transact(None, lambda session: session.write("ANALYZE"))
    ledger.close()


def _multiply(ledger, table, changed, copies):
    with ledger.driver.reading() as session:
        sql = "SELECT name FROM pragma_table_info(?)"
        if session.remote:
            sql = "SELECT column_name FROM information_schema.columns WHERE table_name = ? ORDER BY ordinal_position"
        columns = [name for (name,) in session.query(sql, (f"stayhand_{table}",))]
        rows = session.query(f"SELECT * FROM {{{table}}} ORDER BY 1")
    values = ", ".join(changed.get(column, column) for column in columns)
    numbers = ", ".join(f"(CAST({number} AS BIGINT))" for number in range(1, copies))
    insert = f"INSERT INTO {{{table}}} SELECT {values} FROM originals CROSS JOIN copies"
    copy_rows(ledger, table, rows, 100, f"WITH copies (c) AS (VALUES {numbers}) {insert}")

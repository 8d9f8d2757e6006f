"""Writes a release's ledgers, with an action in every state: `python -m tests.releases.write_ledgers FOLDER`.

Run it once for each release that changes the format. The files are never changed afterwards.
"""

import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import apsw

from stayhand import Operator
from stayhand.ledger import holders
from tests.postgres_server import PostgresServer, find_program
from tests.releases.shop import WRITTEN_AT, Shop


def fill(store):
    now = [WRITTEN_AT - timedelta(days=2)]
    shop = Shop(store, lambda: now[0])
    gate, maria = shop.gate, Operator("maria", store=shop.gate.ledger)

    def troubled(trouble, work):
        shop.trouble = trouble
        if trouble != "die":
            return work()
        if (child := os.fork()) == 0:
            work()
        shop.trouble = None
        return os.waitpid(child, 0)

    with gate.run(id="earlier", account="ann"):
        shop.pay("expired", route="approve")
        for name, trouble in (("purged", None), ("purge_unknown", "raise"), ("purging", "die")):
            now[0] = WRITTEN_AT - timedelta(days=2)
            shop.delete(name)
            now[0] = WRITTEN_AT
            troubled(trouble, lambda: gate.purge(execute=True))

    with gate.run(id="ticket", account="ann", request="Please sort out my orders"):
        shop.pay("done")
        troubled("fail", lambda: shop.pay("failed"))
        troubled("raise", lambda: shop.pay("unknown"))
        troubled("die", lambda: shop.pay("running"))
        shop.pay("refused", route="refuse")
        shop.trial()
        maria.cancel(shop.pay("cancelled", route="hold").id)
        maria.reject(shop.pay("rejected", route="approve").id, reason="not ours")
        maria.edit(shop.pay("edited", route="approve").id, arguments={"amount": "10"})
        for name, trouble in (("undone", None), ("undo_failed", "fail"), ("undo_unknown", "raise")):
            gate.work()
            maria.undo(shop.delete(name).id)
            troubled(trouble, gate.work)
        shop.delete("deleted")
        maria.undo(shop.delete("undoing").id)
        for route in ("preview_first", "hold", "confirm", "plan"):
            shop.pay(route, route=route)
        maria.approve(shop.pay("ready", route="approve").id)

    with gate.run(id="batch", account="ann"), gate.plan() as plan:
        shop.pay("step 1", route="approve")
        shop.pay("step 2")
        plan.submit()
    maria.stop("a freeze", tenant="other")
    gate.close()
    return maria.audit.verify().head


def main(folder):
    # As if on another host, so that the files name no real one, and only leases tell that a process has died.
    holders._process = lambda pid: f"host|elsewhere|{pid}|0"
    folder.mkdir(parents=True)
    heads = {"sqlite": fill(str(folder / "live.db"))}
    live = apsw.Connection(str(folder / "live.db"))
    live.execute("VACUUM INTO ?", (str(folder / "ledger.db"),))
    live.close()
    for file in folder.glob("live.db*"):
        file.unlink()

    server = PostgresServer()
    try:
        url = server.new_database()
        heads["postgres"] = fill(url)
        dump = [find_program("pg_dump"), "--no-owner", "--no-privileges", "--inserts", url]
        lines = subprocess.run(dump, check=True, capture_output=True, text=True).stdout.splitlines()
    finally:
        server.remove()
    statements = [line for line in lines if line and not line.startswith(("--", "\\"))]
    (folder / "ledger.sql").write_text("\n".join(statements) + "\n", "utf-8")
    (folder / "heads.json").write_text(json.dumps(heads, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

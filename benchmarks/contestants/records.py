"""The commands that read or change a whole ledger, file or policy. A lane's size is how many it has of each.

The ledger holds real calls for one account: a run of changes that can be undone, and one of soft deletions to purge.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.contestant import Contestant, expect
from benchmarks.contestants.processes import command
from benchmarks.contestants.shop import AT_ONCE, Shop, policy
from stayhand import Operator
from stayhand.ledger import meters
from stayhand.policy.loading import load_policy


class Command(NamedTuple):
    words: str
    says: str = ""  # part of what it prints. Here and in `words`, {n} is the size
    leaves: Callable | None = None  # given a person and the size, whether the ledger is as it should be
    after: str | None = None  # the command whose ledger it starts from
    grows: bool = True


def _half_are(status):
    return lambda person, size: len(person.actions(status=status)) == size // 2


def _half_are_counted(person, size):
    limit, (card,) = load_policy(policy(**LIMITED)).rule("change").meters[0], person.actions(tool="change", limit=1)
    key = limit.draws(card.record.call, None)[0].charge.meter
    return person.ledger.transact(None, lambda session: meters.usage(session, [key])[key].ran) == size // 2


COMMANDS = {
    "`report`": Command("report --json", '"actions": {n},'),
    "`audit verify`": Command("audit verify", "Intact"),
    "`audit export`": Command("audit export", "order{last}"),
    "`audit reconstruct`": Command("audit reconstruct change --json", "order{last}"),
    "`list --all`": Command("list --all --json --limit {n}", '"order0"'),
    "`doctor`": Command("doctor", "No problems"),
    "`import`": Command("import manual.csv --tool pay --json", '"added": {n},'),
    "`replay` of the ledger": Command("replay --policy new.yaml --json", '"ran": {n},'),
    "`policy diff`, with the ledger": Command("policy diff old.yaml new.yaml", "0 of {n:,} calls"),
    "`policy check`": Command("policy check rules.yaml", "tool{last}` matches no"),
    "`policy explain`": Command("policy explain rules.yaml", "tool{last}"),
    "`policy sign`": Command("policy sign rules.yaml --as maria --gate shop", "has every signature"),
    "`worker --once`, counting a new limit": Command("worker app:limited --once", leaves=_half_are_counted),
    "`undo --run`": Command("undo --run change", leaves=_half_are("undoing")),
    "`worker --once`, undoing that run": Command("worker app:gate --once", "", _half_are("undone"), "`undo --run`"),
    "`purge --execute`": Command("purge app:gate --execute", leaves=_half_are("purged")),
    "`erase`": Command("erase ann --yes", "", lambda person, _: not person.actions(account="ann"), "`purge --execute`"),
    "`review`": Command("review app:reviewed", "It changes nothing", grows=False),
    "`users add`": Command("users add omar --role approver --no-password", "omar", grows=False),
    "`demo`": Command("demo --json", '"store"', grows=False),
    "`init`": Command("init {key}", "policy.yaml", grows=False),
    "`power`": Command("power --per-day 200", "98 days", grows=False),
}
_APP = """
from benchmarks.contestants.records import LIMITED, open_shop
from stayhand import Gate

gate, limited = open_shop(None).gate, open_shop(None, **LIMITED).gate
reviewed = Gate("reader")


@reviewed.tool("read")
def look(order: str) -> str:
    "Look an order up."
"""
_RULES = {"delete": {"undo_for": AT_ONCE}}
LIMITED = {"change": {"limits": [{"calls": 10**9, "per": "tenant"}]}}


def open_shop(store, **rules):
    shop = Shop(store, rules=_RULES | rules)
    shop.declare("delete", "undoable", undo=shop.hook("undid"), purge=shop.hook("purged"))
    return shop


def _write_files(size):
    tiers = [{"name": "large", "when": "effect.count > 3", "route": "approve"}, {"name": "small", "route": "run"}]
    rules = {"sign_off": ["finance"], "tools": {f"tool{n}": {"kind": "final", "tiers": tiers} for n in range(size)}}
    for name, content in {"rules": rules, "old": policy(**_RULES), "new": policy(**_RULES, **LIMITED)}.items():
        Path(f"{name}.yaml").write_text(json.dumps(content, indent=1))
    rows = [f"2026-01-01T09:00:00Z,cus_{n},order{n},130" for n in range(size)]
    Path("manual.csv").write_text("\n".join(["at,account,target,took", *rows]))
    Path("app.py").write_text(_APP)


def through(store):
    @cache
    def ledger(size, after):
        """Its path. A command gets a copy."""
        if after:
            use(after, "", "n" * size)
            return shutil.copy(store, f"after-{size}-{len(after)}.db")
        with open_shop(f"{size}.db").gate as gate:
            for n in range(size):
                with gate.run(id=(tool := "change" if n % 2 else "delete"), account="ann"):
                    gate.call(tool, {"key": f"order{n}", "note": "n" * 500}).unwrap()
        return f"{size}.db"

    def use(name, key, text):
        size, (words, says, leaves, after, _) = len(text), COMMANDS[name]
        original = ledger(size, after)
        for stale in Path(store).parent.glob(f"{Path(store).name}*"):
            stale.unlink()
        shutil.copy(original, store)
        _write_files(size)
        seconds, printed = command(*words.format(n=size, key=key).split())
        expect(says.format(n=size, last=size - 1) in printed or printed, True)
        with closing(Operator("maria", store=store)) as person:
            expect(not leaves or leaves(person, size), True)
        return seconds

    return Contestant(features={name: partial(use, name) for name in COMMANDS})

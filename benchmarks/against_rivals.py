"""The parts whose targets come from a rival in the same rounds. Each prints its tables and yields its targets."""

import re
import shutil
from contextlib import closing

from benchmarks.racing import (
    ASYNC,
    LARGE,
    POSTGRES,
    RIVALS_PYTHON,
    SMALL,
    SQLITE,
    TASKS,
    THREADS,
    Entry,
    first_value,
)
from benchmarks.tables import TIMING_COLUMNS, Target, figure, ms, table, timing

OURS, FLOOR, UNSYNCED = "stayhand", "floor: bare SQL", "airlock-sdk as shipped, unsynced"
NO_WORKER = "stayhand, by `gate.work()` with no worker"


def _field(kind, ours, lanes=(SMALL,), **options):
    airlocks = {"airlock-sdk": {}}
    if kind == SQLITE:
        airlocks = {"airlock-sdk forced to FULL": {"synced": True}, UNSYNCED: {}}
    return {
        **ours,
        **{name: Entry("rivals:airlock_sdk", options | more, lanes) for name, more in airlocks.items()},
        "agentbarrier": Entry("rivals:agentbarrier", options, lanes),
        "DBOS": Entry("rivals:dbos", options, lanes),
        FLOOR: Entry("floor:bare_sql", options, tuple(lane for lane in lanes if lane in (SMALL, THREADS))),
    }


def _allowed_field(kind, lanes):
    return _field(kind, {OURS: Entry("library:decorated", lanes=lanes)}, lanes)


def _rivals(results):
    """Those that give the same durability."""
    return {name: lanes for name, lanes in results.items() if name not in (OURS, NO_WORKER, FLOOR, UNSYNCED)}


def _quickest(results):
    return min(((name, lanes[SMALL]) for name, lanes in _rivals(results).items()), key=lambda pair: pair[1].p50)


def allowed(track):
    """An allowed call: alone, from 16 threads and from 16 tasks."""
    for kind in track.stores:
        results = track.race(_allowed_field(kind, (SMALL, ASYNC, THREADS, TASKS)), kind, seconds=0.25)
        table(
            f"Allowed call, {kind}",
            ["contestant", *TIMING_COLUMNS, "async p50 ms", "16 threads, calls/s", "16 tasks, calls/s"],
            [
                [name, *timing(lanes[SMALL]), ms(lanes[ASYNC].p50) if ASYNC in lanes else ""]
                + [figure(lanes[lane].rate) if lane in lanes else "" for lane in (THREADS, TASKS)]
                for name, lanes in results.items()
            ],
        )
        if track.rivals:
            yield from allowed_targets(results, kind)


def allowed_targets(results, kind):
    ours, (name, rival) = results[OURS], _quickest(results)
    yield Target(f"allowed call, {kind}, p50", ours[SMALL].p50, "at most", rival.p50 / 2, basis=f"half of {name}")
    if kind == SQLITE:
        yield Target(f"allowed call, {kind}, p99", ours[SMALL].p99, "at most", rival.p99, basis=name)
    crowds = (THREADS, TASKS)
    rate, name = max((lanes[lane].rate, name) for name, lanes in _rivals(results).items() for lane in crowds)
    for lane in crowds:
        yield Target(f"16 {lane.manner}, {kind}", ours[lane].rate, "at least", 2 * rate, "a second", f"twice {name}")


def durability(track):
    """Syncs for each allowed call on SQLite, and write transactions on PostgreSQL."""
    counted = {}
    for kind in track.stores:
        if kind == SQLITE and not shutil.which("strace"):
            print("Syncs on SQLite were not counted, since strace is not installed.\n")
            continue
        for name, entry in _allowed_field(kind, (SMALL,)).items():
            if track.rivals or entry.python != RIVALS_PYTHON:
                count = _durable_steps(track, entry, kind)
                if count < 2 and name != UNSYNCED:
                    raise RuntimeError(
                        f"{name} on {kind} makes {count:.2f} durable commits a call, so the race is unfair"
                    )
                counted[name, kind] = f"{count:.2f}"
    what = {SQLITE: "fsync and fdatasync calls", POSTGRES: "write transactions"}
    rows = [[name, kind, count, what[kind]] for (name, kind), count in counted.items()]
    table("Durability of an allowed call", ["contestant", "store", "for each call", "of"], rows)
    return ()


def _durable_steps(track, entry, kind):
    trace = track.folder / "syncs.txt"
    tracer = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=fsync,fdatasync", f"--output={trace}"]
    with closing(track.enter(entry, kind, tracer if kind == SQLITE else ())) as entrant:

        def so_far():
            if kind == SQLITE:
                return len(re.findall(r"sync\(", trace.read_text()))
            return first_value(entrant.store, "SELECT txid_snapshot_xmax(txid_current_snapshot())")

        entrant.turn(SMALL, 0)
        before = so_far()
        samples, _ = entrant.turn(SMALL, 0.3)
        return (so_far() - before) / len(samples)


def approval(track):
    """Ask, approve and execute, in one process."""
    ways = {OURS: Entry("library:approved"), NO_WORKER: Entry("library:approved", {"worker": False})}
    for kind in track.stores:
        results = track.race(_field(kind, ways, asks=True), kind, seconds=0.4)
        rows = [[name, *timing(lanes[SMALL])] for name, lanes in results.items()]
        table(f"Ask, approve, execute, {kind}", ["contestant", *TIMING_COLUMNS], rows)
        if track.rivals:
            what, ours, (name, rival) = f"ask, approve, execute, {kind}", results[OURS][SMALL].p50, _quickest(results)
            if kind == SQLITE:
                yield Target(what, ours, "under", rival.p50, basis=name)
            else:
                yield Target(what, ours, "at most", rival.p50 / 2, basis=f"half of {name}")


def mcp(track):
    """The time that a proxy adds to an MCP call over stdio."""
    paths = {
        "direct": {},
        "stayhand, a read": {"proxy": "stayhand"},
        "stayhand, a recorded write": {"proxy": "stayhand", "tool": "write"},
        **({"FastMCP, guarding nothing": {"proxy": "fastmcp"}} if track.rivals else {}),
        "floor: a relay that parses each line": {"proxy": "relay"},
        "floor: one that also syncs each line to SQLite": {"proxy": "recording relay"},
    }
    entries = {name: Entry("proxies:through", options, (SMALL, LARGE)) for name, options in paths.items()}
    results = track.race(entries, rounds=9, seconds=0.15)

    def added(name, lane=SMALL):
        return results[name][lane].p50 - results["direct"][lane].p50

    rows = [
        [name, *timing(results[name][SMALL]), *("" if name == "direct" else ms(added(name, n)) for n in (SMALL, LARGE))]
        for name in results
    ]
    table("MCP over stdio, SQLite", ["path", *TIMING_COLUMNS, "added ms", "added ms, 1 MB"], rows)
    if track.rivals:
        rival = added("FastMCP, guarding nothing")
        yield Target("MCP read, added", added("stayhand, a read"), "at most", rival / 4, basis="a quarter of FastMCP")
        write = added("stayhand, a recorded write")
        yield Target("MCP write, added", write, "at most", rival / 2, basis="half of FastMCP")


def imports(track):
    """What a program pays to start."""
    with_gate = "from stayhand import Gate; gate = Gate('desk'"
    policy = {"tools": {"pay": {"tiers": [{"when": "effect.count > 1", "route": "approve"}, {"route": "run"}]}}}
    ours = {
        "`import stayhand`": "import stayhand",
        "`from stayhand import Gate`, and a gate": f"{with_gate})",
        "the same, with a policy that has a condition": f"{with_gate}, policy={policy})",
    }
    theirs = (
        ["from dbos import DBOS", "from airlock import guard, init", "import agentbarrier.runtime"]
        if track.rivals
        else []
    )
    entries = {name: Entry("processes:statement", {"code": code}) for name, code in ours.items()}
    entries |= {f"`{code}`": Entry("processes:statement", {"code": code, "rival": True}) for code in theirs}
    results = {name: lanes[SMALL] for name, lanes in track.race(entries, seconds=0).items()}
    table("Import", ["what", *TIMING_COLUMNS[:2]], [[name, *timing(result)[:2]] for name, result in results.items()])
    if track.rivals:
        for name, what in zip(ours, ["import", "import and a gate", "import and a gate with a policy"], strict=True):
            yield Target(what, results[name].p50, "at most", results[f"`{theirs[0]}`"].p50 / 2, basis="half of DBOS")

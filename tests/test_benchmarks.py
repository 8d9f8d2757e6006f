"""The benchmark's own workings, with no rival. Nothing here depends on how long anything takes."""

from contextlib import closing

import pytest

from benchmarks.__main__ import main
from benchmarks.against_rivals import FLOOR, OURS, UNSYNCED, allowed_targets
from benchmarks.contestants import decisions, features, messages, records
from benchmarks.contestants.shop import Shop
from benchmarks.racing import SMALL, SQLITE, TASKS, THREADS, Entry, Lane, Result, Track
from benchmarks.tables import Target
from stayhand.ledger.store import Ledger
from tests.conftest import need


def test_a_race_prints_a_row_for_each_contestant_on_each_store(tmp_path, capsys):
    need("initdb", "postgresql")
    main(["allowed", "approval", "read", "--quick", "--no-rivals", "--folder", str(tmp_path)])
    printed = capsys.readouterr().out
    assert printed.count(f"| {OURS} | ") - printed.count(f"| what | {OURS} | ") == printed.count(f"| {FLOOR} | ") == 4
    assert "### Ask, approve, execute, PostgreSQL" in printed
    assert "| ungated read, SQLite, added | " in printed
    assert not list(tmp_path.glob("bench-*"))


@pytest.mark.parametrize(
    "entry",
    [
        Entry("library:by_name"),
        Entry("library:files_kit"),
        Entry("adapters:tool_loop", {"api": "AnthropicTools"}),
        Entry("adapters:claude_hooks"),
        Entry("proxies:through", {"proxy": "stayhand", "tool": "write"}),
        Entry("processes:hook", {"tool": "Bash"}),
        Entry("workers:hold_lateness"),
    ],
    ids=lambda entry: entry.factory,
)
def test_a_door_does_its_work(tmp_path, entry):
    result = Track(tmp_path).race({"door": entry}, rounds=1, seconds=0)["door"][SMALL]
    assert len(result.samples) == 1


@pytest.mark.parametrize(
    ("factory", "options", "names"),
    [
        *(("features", {"door": door}, features.offered(door)) for door in ("Python, async", "MCP, HTTP", "own loop")),
        *(("decisions", {"door": door}, decisions.DECISIONS) for door in ("Python", "console", "API")),
        ("undoing", {"kit": "files"}, ["edit: change", "edit: undo"]),
        ("messages", {}, messages.FEATURES),
        ("records", {}, records.COMMANDS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_feature_passes_its_own_check(tmp_path, factory, options, names):
    lanes = tuple(Lane("alone", 10, name) for name in names)
    entry = Entry(f"{factory}:through", options, lanes)
    results = Track(tmp_path).race({"door": entry}, rounds=1, seconds=0, warm=lambda lane: False)["door"]
    assert [len(results[lane].samples) for lane in lanes] == [1] * len(names)


def test_a_door_that_does_nothing_fails_the_check(tmp_path, monkeypatch, sqlite_store):
    monkeypatch.chdir(tmp_path)
    shop = Shop(sqlite_store)
    with shop.gate:
        shop.gate.call("pay", {"key": "earlier", "note": ""})
        visit = features.Visit(shop, lambda pause: lambda *call: "done", "this one", "")
        with pytest.raises(AssertionError, match="expected"):
            features.THROUGH_ANY_DOOR["allowed"](visit)


def test_a_call_that_is_missing_from_the_store_fails_the_race(tmp_path):
    with closing(Track(tmp_path).enter(Entry("library:decorated"), SQLITE)) as entrant:
        entrant.turn(SMALL, 0)
        entrant.close()
        with closing(Ledger(entrant.store)) as ledger:
            ledger.transact(None, lambda session: session.write("UPDATE {actions} SET status = 'running'"))
        with pytest.raises(RuntimeError, match="made 1 calls, but its store holds 0"):
            entrant.verify()


def test_targets_come_from_the_best_rival_that_syncs():
    def lanes(seconds, threads, tasks):
        return {SMALL: Result([[seconds]]), THREADS: Result(rates=[threads]), TASKS: Result(rates=[tasks])}

    results = {
        OURS: lanes(5, 200, 199),
        "quick": lanes(8, 50, 60),
        "busy": lanes(20, 90, 100),
        UNSYNCED: lanes(1, 900, 900),
        FLOOR: lanes(1, 900, 900),
    }
    assert [(target.bound, target.basis, target.verdict == "met") for target in allowed_targets(results, SQLITE)] == [
        (4, "half of quick", False),
        (8, "quick", True),
        (200, "twice busy", True),
        (200, "twice busy", False),
    ]


def test_a_negative_added_time_meets_no_target():
    assert Target("added", -0.001, "at most", 0.002).verdict == "too noisy to say"


def test_an_unknown_part_is_refused_with_the_choices(capsys):
    with pytest.raises(SystemExit):
        main(["alowed"])
    assert "no part named alowed; choose from durability, allowed" in capsys.readouterr().err

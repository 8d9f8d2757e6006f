"""The parts with no rival. Each prints its tables and gives its targets."""

from benchmarks.racing import ASYNC, LARGE, SMALL, SQLITE, Entry, Lane
from benchmarks.tables import TIMING_COLUMNS, Target, figure, ms, table, timing

_SIZES, _ASYNC_SIZES = (SMALL, LARGE), (ASYNC, Lane("async", LARGE.size))


def read(track):
    """What the gate adds to a read that no rule names."""
    entries = {"guarded": Entry("library:read"), "plain": Entry("library:read", {"guarded": False})}
    added = {}
    for kind in track.stores:
        results = track.race(entries, kind, seconds=0.05)
        added[kind] = results["guarded"][SMALL].p50 - results["plain"][SMALL].p50
    table("Ungated read", ["store", "added µs"], [[kind, figure(seconds * 1e6)] for kind, seconds in added.items()])
    return [Target("ungated read, SQLite, added", added[SQLITE], "under", 30e-6, "µs")] if SQLITE in added else []


def worker(track):
    """Click to effect, the lateness of a hold, and idle CPU, with the worker in another process."""
    bounds = {"click to effect": ("click_to_effect", 0.1), "lateness of a hold": ("hold_lateness", 0.25)}
    rows, idling = [], []
    for kind in track.stores:
        for what, (factory, bound) in bounds.items():
            result = _alone(track, Entry(f"workers:{factory}"), kind, rounds=4, seconds=1)
            rows.append([what, kind, ms(result.p50), ms(result.samples[-1]), str(len(result.samples))])
            yield Target(f"{what}, {kind}, slowest", result.samples[-1], "under", bound)
        idle = _alone(track, Entry("workers:idle", {"seconds": 1 if track.quick else 8}), kind, rounds=1, seconds=0)
        idling.append(Target(f"idle worker, {kind}, share of a core", idle.p50, "under", 0.01, "%"))
    table("A worker in another process", ["what", "store", "p50 ms", "slowest ms", "calls"], rows)
    yield from idling


def replay(track):
    """Calls that `stayhand replay` decides in a second, as a whole process."""
    runs = 50 if track.quick else 1_000
    result = _alone(track, Entry("processes:replay", {"runs": runs}), rounds=2, seconds=0)
    return [Target(f"replay of {runs:,} runs of 10 calls", 1 / result.p50, "at least", 5_000, "a second")]


def python(track):
    """The decorator and `gate.call`, sync and async."""
    lanes = (*_SIZES, *_ASYNC_SIZES)
    doors = {"a guarded function": "library:decorated", "`gate.call`, with JSON": "library:by_name"}
    results = track.race({name: Entry(factory, lanes=lanes) for name, factory in doors.items()}, rounds=5, seconds=0.1)
    rows = [
        [name + suffix, *(ms(results[name][lane].p50) for lane in sizes)]
        for name in results
        for suffix, sizes in (("", _SIZES), (", async", _ASYNC_SIZES))
    ]
    table("Python, SQLite", ["door", "p50 ms", "p50 ms, 1 MB"], rows)
    return ()


def adapters(track):
    """The time added to an agent's tool call in each framework."""
    compared = {
        "LangChain": "adapters:langchain",
        "OpenAI Agents SDK": "adapters:openai_agents",
        "Pydantic AI": "adapters:pydantic_ai",
    }
    whole = {"Claude Agent SDK, both hooks": Entry("adapters:claude_hooks", lanes=_SIZES)}
    for api in ("OpenAIChatTools", "OpenAIResponsesTools", "AnthropicTools"):
        whole[f"`{api}`"] = Entry("adapters:tool_loop", {"api": api}, _SIZES)
    return _added(track, "Adapters, SQLite", compared, whole)


def kits(track):
    """The time that a kit adds to the same change made directly."""
    compared = {"files: replace one": "library:files_kit", "rows: update one": "library:rows_kit"}
    return _added(track, "Kits, SQLite", compared, {"email: hold one": Entry("library:email_kit", lanes=_SIZES)})


def commands(track):
    """The hook and the stop, as whole processes."""
    bounded = {
        "hook, a read": Entry("processes:hook", {"tool": "Read"}),
        "hook, a file write": Entry("processes:hook", {"tool": "Write"}, _SIZES),
        "hook, a shell command that asks": Entry("processes:hook", {"tool": "Bash"}),
        "`stayhand stop`": Entry("processes:stop"),
    }
    results = track.race(bounded, rounds=5, seconds=0)
    _sized("Whole processes, SQLite", results)
    return [Target(name, results[name][SMALL].p50, "under", 0.3) for name in bounded]


def _alone(track, entry, kind=SQLITE, **timing):
    return track.race({"": entry}, kind, **timing)[""][SMALL]


def _sized(title, results):
    rows = [
        [name, *timing(lanes[SMALL])[:2], ms(lanes[LARGE].p50) if LARGE in lanes else ""]
        for name, lanes in results.items()
    ]
    table(title, ["what", *TIMING_COLUMNS[:2], "p50 ms, 1 MB"], rows)


def _added(track, title, compared, whole):
    """`compared` also run with no gate. All of the time of those in `whole` counts as added."""
    entries = {
        (name, guarded): Entry(factory, {"guarded": guarded}, _SIZES)
        for name, factory in compared.items()
        for guarded in (True, False)
    }
    results = track.race(entries | {(name, True): entry for name, entry in whole.items()}, rounds=5, seconds=0.1)

    def cells(name, lane):
        without = results[name, False][lane].p50 if name in compared else 0
        return [ms(without) if without else "", ms(results[name, True][lane].p50 - without)]

    rows = [[name, *cells(name, SMALL), *cells(name, LARGE)] for name in compared | whole]
    table(title, ["door", "no gate, ms", "added ms", "no gate, 1 MB", "added ms, 1 MB"], rows)
    return ()

"""Every feature through every door that has it, with a small input and a large one.

Each figure is the median of three single uses, with other processes run in between. So it is rough, and colder than a
race's. It is there to show a feature that is far slower than its peers, or that grows faster than its input.
"""

from benchmarks.contestants import decisions as deciding
from benchmarks.contestants import features as calling
from benchmarks.contestants import messages as telling
from benchmarks.contestants import records as recording
from benchmarks.contestants import undoing
from benchmarks.contestants.doors import DOORS
from benchmarks.racing import LARGE, SMALL, Entry, Lane
from benchmarks.tables import ms, table

_SIZES, _BOTH = (SMALL.size, LARGE.size), "500 bytes / 1 MB"


def features(track):
    """What an agent can do, through Python, MCP and each adapter."""
    entries = {door: _entry("features:through", calling.offered(door), door=door) for door in DOORS}
    results = _race(track, entries)
    own, names = [door for door in DOORS if door.startswith(("Python", "MCP"))], [*calling.offered("Python")]
    _print("An agent's features, SQLite", results, own, names)
    _print("The same through adapters", results, [d for d in DOORS if d not in own], calling.THROUGH_ANY_DOOR)
    return ()


def decisions(track):
    """What a person can do, through Python, the command line, the console and the API."""
    entries = {door: _entry("decisions:through", deciding.DECISIONS, door=door) for door in deciding.DOORS}
    _print("A person's decisions, SQLite", _race(track, entries), deciding.DOORS, deciding.DECISIONS)
    others = _race(track, {"ms": _entry("decisions:others", deciding.OTHERS)})
    _print("What else a person does, SQLite", others, ["ms"], deciding.OTHERS)
    return ()


def undo(track):
    """A change and its undo, through each Python kit, each MCP kit whose server is installed, and the hook."""
    kits = {kit: changes for kit, (_, changes) in undoing.KITS.items() if undoing.is_installed(kit)}
    entries = {
        kit: _entry("undoing:through", [f"{change}: {step}" for change in changes for step in undoing.STEPS], kit=kit)
        for kit, changes in kits.items()
    }
    results = _race(track, entries)
    rows = [
        [kit, change, *(_cell(results[kit], f"{change}: {step}") for step in undoing.STEPS)]
        for kit, changes in kits.items()
        for change in changes
    ]
    table("Changes and their undos, SQLite", ["kit", f"p50 ms, {_BOTH}", *undoing.STEPS], rows)
    return ()


def messages(track):
    """Mail, webhooks, Slack and the emailed links, with peers on loopback; and telemetry."""
    results = _race(track, {"ms": _entry("messages:through", telling.FEATURES)})
    _print("Messages, SQLite", results, ["ms"], telling.FEATURES)
    return ()


def records(track):
    """The commands that read a whole ledger, file or policy, as whole processes."""
    sizes = (10, 100 if track.quick else 1_000)
    lanes = [Lane("alone", n, name) for name, each in recording.COMMANDS.items() for n in sizes[: 1 + each.grows]]
    results = _race(track, {"ms": Entry("records:through", lanes=tuple(lanes))}, rounds=1, warm=False)
    _print("Other commands, SQLite", results, ["ms"], recording.COMMANDS, f"10 / {sizes[1]:,} actions, rows or rules")
    return ()


def _entry(factory, names, **options):
    return Entry(factory, options, tuple(Lane("alone", size, name) for name in names for size in _SIZES))


def _race(track, entries, rounds=3, warm=True):
    """A small input warms the same code as a large one."""
    return track.race(entries, rounds=rounds, seconds=0, warm=lambda lane: warm and lane.size == SMALL.size)


def _cell(lanes, name):
    return " / ".join(ms(result.p50) for lane, result in lanes.items() if lane.feature == name)


def _print(title, results, doors, names, sizes=_BOTH):
    rows = [[name, *(_cell(results[door], name) for door in doors)] for name in names]
    table(title, [f"p50 ms, {sizes}", *doors], rows)

"""Races stayhand against its rivals and the floor, and prints Markdown. A missed target is reported, not an error."""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import against_rivals, every_feature, on_its_own
from benchmarks.racing import POSTGRES, RIVALS_PYTHON, ROOT, SQLITE, Track, first_value
from benchmarks.tables import machine, table
from tests.postgres_server import find_program

_RACES = ["durability", "allowed", "approval", "mcp", "imports"]
_ALONE = ["read", "worker", "replay", "commands", "python", "adapters", "kits"]
_FEATURES = ["features", "decisions", "undo", "messages", "records"]
PARTS = {
    name: getattr(module, name)
    for module, names in ((against_rivals, _RACES), (on_its_own, _ALONE), (every_feature, _FEATURES))
    for name in names
}
_STORES = {"sqlite": [SQLITE], "postgres": [POSTGRES], "both": [SQLITE, POSTGRES]}


def read_options(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--store", choices=_STORES, default="both", help="for the parts that run on each")
    parser.add_argument("--no-rivals", action="store_true", help="only stayhand and the floor")
    parser.add_argument("--quick", action="store_true", help="two short rounds, for rough figures")
    # The system's temporary folder may be in memory, where a sync costs nothing.
    parser.add_argument("--folder", type=Path, default=ROOT / ".tools", help="on the disk to be measured")
    options = parser.parse_intermixed_args(arguments)
    options.parts, options.stores = options.parts or list(PARTS), _STORES[options.store]
    options.rivals = not options.no_rivals and bool({*options.parts} & {*_RACES})
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part named {unknown[0]}; choose from {', '.join(PARTS)}")
    if options.rivals and not RIVALS_PYTHON.exists():
        parser.error("the rivals are not installed; use `make bench`, or pass --no-rivals")
    if POSTGRES in options.stores and not find_program("initdb"):
        parser.error("PostgreSQL is not installed (Debian: apt-get install postgresql); or pass --store sqlite")
    return options


def main(arguments=None):
    options, targets, start = read_options(arguments), [], time.monotonic()
    options.folder.mkdir(parents=True, exist_ok=True)
    with (
        # An MCP proxy may still be closing its ledger.
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder, ignore_cleanup_errors=True) as folder,
        closing(Track(folder, stores=options.stores, rivals=options.rivals, quick=options.quick)) as track,
    ):
        about = machine(track.folder)
        if POSTGRES in track.stores:
            about.append([POSTGRES, first_value(track.new_database(), "SHOW server_version")])
        table("Machine", ["what", "which"], about)
        for name in options.parts:
            print(f"{time.monotonic() - start:.0f} s: {name}", file=sys.stderr)
            targets += PARTS[name](track)
    if targets:
        table("Targets", ["what", "stayhand", "target", "from", "result"], [target.row() for target in targets])
    print(f"{time.monotonic() - start:.0f} s in all", file=sys.stderr)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its PostgreSQL is stopped too
    main()

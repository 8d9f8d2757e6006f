"""Whatever a run does to files and rows, undoing the run brings back the start, byte for byte."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from stayhand.kits.rows import Rows
from tests.kits.worlds import Customer, Seat, dump, picture

TEXTS = ["notes.txt", "link", "run.sh", "docs/windows.txt", "docs/latin.txt"]
NEW = ["new", "new/a/b", "docs/deep/new", "docs/../é f"]
paths = st.sampled_from([*TEXTS, *NEW, "docs", "docs/deep", "docs/deep/image.bin", "docs/dangling"])
text = st.text("ab\r\né'\ufeff", max_size=8)
customers = st.fixed_dictionaries({"id": st.lists(st.integers(1, 8), min_size=1, max_size=4)})
seats = st.sampled_from([{"team": "a"}, {"number": 1}, {"team": "b", "number": 2}])
values = {
    "name": text,
    "plan": st.sampled_from(["free", "paid"]),
    "balance": st.none() | st.decimals(-99, 99, places=3).map(str),
    "score": st.floats(allow_nan=False, allow_infinity=False),
    "seen": st.none() | st.datetimes().map(str),
    "extra": st.none() | st.dictionaries(text, st.none() | st.integers(), max_size=2),
    "photo": st.none() | st.binary(max_size=4),
}


def call(tool, **arguments):
    return st.tuples(st.just(tool), st.fixed_dictionaries(arguments))


calls = st.one_of(
    call("write_file", path=paths, content=text),
    call("edit_file", path=st.sampled_from(TEXTS), old=st.sampled_from(["one", "e\nt"]), new=text),
    call("move_file", source=paths, destination=st.sampled_from(NEW) | paths),
    call("delete_file", path=paths),
    call("delete_customers", where=customers),
    call("update_customers", where=customers, values=st.fixed_dictionaries({}, optional=values)),
    call("delete_seats", where=seats),
    call("update_seats", where=seats, values=st.fixed_dictionaries({"holder": st.none() | text})),
)


def test_undoing_a_run_restores_files_and_rows(gate, files, root, engine, maria, clock):
    Rows(gate, engine, Customer)
    Rows(gate, engine, Seat)
    start, ran, runs = (picture(root), dump(engine)), Counter(), []

    @settings(max_examples=25)
    @given(st.lists(calls, min_size=4, max_size=12))
    def undoes(steps):
        runs.append(f"run-{len(runs)}")
        with gate.run(id=runs[-1]):
            for tool, arguments in steps:
                clock.advance(seconds=1)
                status = gate.call(tool, arguments).status
                assert status in ("done", "refused", "failed")
                ran[tool] += status == "done"
        assert maria.undo_run(runs[-1]).left == []
        gate.work()
        assert (picture(root), dump(engine)) == start

    undoes()
    assert all(ran[tool] for tool in gate.declared), ran

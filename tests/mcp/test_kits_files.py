import os
import threading
import unicodedata

import pytest

from stayhand import Gate, Operator, current
from stayhand.kits.files import Files
from stayhand.mcp.upstream import Connection
from tests.mcp import servers
from tests.mcp.guarding import as_json, guarded, proxied, stayhand

CONTENTS = [
    b"note\nplain\n",
    b"note\r\nwindows\r\n",
    b"\xef\xbb\xbfnote with a mark",
    b"note caf\xe9\n",
    b"note\0\xff\xfe binary",
]


def everything_in(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


def test_fifty_files_ask_nobody_and_one_undo_restores_them_after_the_proxy_has_exited(docs):
    for number in range(40):
        (docs / f"{number}.txt").write_bytes(CONTENTS[number % 5] + str(number).encode())
        (docs / f"{number}.txt").chmod([0o644, 0o600, 0o755][number % 3])
    before = everything_in(docs)
    with proxied(servers.filesystem(docs), "--kit", "files") as done:
        outcomes = [done("create_directory", path="new/deep")]
        for number in range(50):
            name, edits = f"{number}.txt", [{"oldText": "note", "newText": "edited"}]
            if number < 15:
                outcomes.append(done("write_file", path=str(docs / name), content="note, overwritten"))
            if 10 <= number < 30:
                outcomes.append(done("edit_file", path=name, edits=edits))
            if number >= 40:
                outcomes.append(done("write_file", path=f"new/{name}", content="created"))
            if 25 <= number < 40:
                outcomes.append(done("move_file", source=name, destination=f"new/deep/{name}"))
        outcomes.append(done("move_file", source="new", destination="renamed"))
    assert {outcome["status"] for outcome in outcomes} == {"done"}
    assert not any(everything_in(docs).get(name) == was for name, was in before.items())
    with Operator("maria") as maria:
        assert not any(maria.show(outcome["id"]).approved_by for outcome in outcomes)

    (run,) = {outcome["run"] for outcome in outcomes}
    undone = stayhand("undo", "--run", run)

    assert (undone.returncode, undone.stderr) == (0, ""), undone.stdout
    assert f"Taken back: {len(outcomes)} of {len(outcomes)}." in undone.stdout
    assert everything_in(docs) == before


def test_undo_of_one_action_spares_later_work_and_releases_nothing_that_waits(docs, tmp_path):
    policy = {"tools": {"create_directory": {"route": "approve"}}}
    with guarded(servers.filesystem(docs), "files", policy) as files:
        kept, lost = (files.done("write_file", path=name, content="agent") for name in ("kept", "lost"))
        files.maria.approve(files.call("create_directory", path="approved").id)
    (docs / "kept").write_text("a person's work")

    assert as_json("undo", lost.id)["status"] == "undone"
    refused = stayhand("undo", kept.id)

    assert (refused.returncode, "has changed since" in refused.stdout) == (1, True)
    assert os.listdir(docs) == ["kept"]


def test_a_path_means_what_the_server_takes_it_to_mean(docs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    decomposed, other = unicodedata.normalize("NFD", "café"), tmp_path / "other"
    (docs / "a/b").mkdir(parents=True)
    other.mkdir()
    (docs / "short").symlink_to("a/b")
    (docs / "alias").symlink_to("a/real")
    for name in ("a/real", decomposed, "x"):
        (docs / name).write_text("before")
    meanings = {
        "~/docs/x": docs / "x",
        "short/../x": docs / "x",
        f"/{docs}//x/": docs / "x",
        "../other/y": other / "y",
        "alias": docs / "a/real",
        unicodedata.normalize("NFC", "café"): docs / decomposed,
        "~x": docs / "~x",
    }
    before = everything_in(docs)
    with guarded(servers.filesystem(docs, other), "files") as files:
        written = []
        for given, place in meanings.items():
            written.append(files.done("write_file", path=given, content=given))
            assert (written[-1].effect.targets, place.read_text()) == ([str(place)], given)
        written.append(files.done("move_file", source="alias", destination="moved"))
        assert {files.undo(outcome).status for outcome in reversed(written)} == {"undone"}
    assert (everything_in(docs), os.listdir(other)) == (before, [])


def test_the_clients_roots_replace_the_command_lines(docs, tmp_path, monkeypatch):
    (chosen := tmp_path / "chosen").mkdir()
    asked = Connection.request

    def with_roots(self, method, params, timeout=None):
        return asked(self, method, params | {"capabilities": {"roots": {}}} if "capabilities" in params else params)

    def answer(self, message):
        if message["method"] == "roots/list":
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": [{"uri": chosen.as_uri()}]}})

    monkeypatch.setattr(Connection, "request", with_roots)
    monkeypatch.setattr(Connection, "_answer_alone", answer)
    with guarded(servers.filesystem(docs), "files") as files:
        assert any(str(chosen) in str(files.upstream.call_tool("list_allowed_directories", {})) for _ in range(5000))
        outcome = files.done("write_file", path="x", content="new")
        assert (outcome.effect.targets, os.listdir(chosen)) == ([str(chosen / "x")], ["x"])
        assert (files.undo(outcome).status, os.listdir(chosen)) == ("undone", [])


def test_edits_show_the_servers_diff_and_a_dry_run_or_an_idle_call_blocks_no_undo(docs):
    (docs / "x").write_bytes(b"one\r\n  two\r\n")
    with guarded(servers.filesystem(docs), "files") as files:
        edit = files.done("edit_file", path="x", edits=[{"oldText": "two ", "newText": "three"}])
        assert "-  two\n+  three\n" in edit.effect.changes
        idle = [
            files.done("edit_file", path="x", edits=[{"oldText": "one", "newText": "one"}]),
            files.done("create_directory", path="."),
        ]
        dry = files.done("edit_file", path="x", edits=[{"oldText": "one", "newText": "1"}], dryRun=True)
        assert dry.undo is None
        missed = files.call("edit_file", path="x", edits=[{"oldText": "absent", "newText": ""}])
        assert (missed.status, "Could not find" in missed.message) == ("refused", True)
        assert {files.undo(outcome).status for outcome in (*idle, edit)} == {"undone"}
    assert (docs / "x").read_bytes() == b"one\r\n  two\r\n"


def test_what_keeps_the_gate_honest_and_what_lies_outside_are_refused(docs, tmp_path, monkeypatch):
    monkeypatch.setenv("STAYHAND_STORE", str(docs / "ledger.db"))
    (docs / "policy.yaml").write_text("policy: mine\n")
    (docs / "project/.git/hooks").mkdir(parents=True)
    (docs / "out").symlink_to(tmp_path)
    with guarded(servers.filesystem(docs), "files", docs / "policy.yaml") as files:
        for path in ("policy.yaml", "ledger.db", "project/.git/hooks/pre-commit", "../x", "out/x", "missing/x"):
            assert files.call("write_file", path=path, content="").code == "preview_failed", path
        assert files.call("move_file", source="project/.git", destination="loose").code == "preview_failed"
        assert files.done("write_file", path="project/.gitignore", content="")


def test_snapshots_go_once_no_undo_can_use_them(docs, tmp_path):
    (docs / "old").write_text("expired")
    (docs / "new").write_text("still needed")
    with guarded(servers.filesystem(docs), "files", {"tools": {"edit_file": {"undo_for": "1ms"}}}) as files:
        files.done("edit_file", path="old", edits=[{"oldText": "expired", "newText": "x"}])
        kept = files.done("write_file", path="new", content="x")
        (shelf,) = (tmp_path / "default.db.snapshots").iterdir()
        for path in shelf.iterdir():
            os.utime(path, (0, 0))
        swept = threading.Event()
        files.gate.on_purge(swept.set)
        files.done("create_directory", path="a day later")
        assert swept.wait(60)
        assert b"expired" not in {path.read_bytes() for path in shelf.iterdir()}
        assert (files.undo(kept).status, (docs / "new").read_text()) == ("undone", "still needed")


def test_the_python_kit_is_undone_with_no_worker_unless_its_undo_is_the_applications_own(docs):
    with Gate("assistant", worker=False) as gate:
        files = Files(gate, docs)

        @gate.tool("undoable", preview=lambda: files.changes.preview_folder("own"), undo=lambda action: None)
        def own():
            files.changes.apply(current())

        written, wrapped = files.write_file("x", "new"), own()
    assert [as_json("undo", outcome.id)["status"] for outcome in (written, wrapped)] == ["undone", "undoing"]
    assert os.listdir(docs) == ["own"]


def test_once_a_run_is_undone_the_next_proxy_edits_the_same_files_unasked(docs):
    with proxied(servers.filesystem(docs), "--kit", "files") as done:
        first = done("write_file", path="x", content="first try")
        assert stayhand("undo", "--run", first["run"]).returncode == 0
    with proxied(servers.filesystem(docs), "--kit", "files") as done:
        for content in ("second try", "first try", "first try"):
            assert done("write_file", path="x", content=content)["status"] == "done"
    assert (docs / "x").read_text() == "first try"

import os
import shutil

import pytest

from stayhand import BadInput, current
from stayhand.kits.files import FileChanges, Files, trees
from tests.kits.worlds import ASKS, picture, undo

CALLS = [
    ("write_file", "run.sh", "new"),
    ("write_file", "a/b/new.txt", ""),
    ("write_file", "docs/deep/image.bin", "text"),
    ("write_file", "link", "through"),
    ("write_file", "docs/dangling", "through"),
    ("edit_file", "docs/latin.txt", "two", "2"),
    ("move_file", "docs", "x/y/docs"),
    ("move_file", "link", "docs/link"),
    ("delete_file", "docs"),
    ("delete_file", "docs/deep/empty"),
    ("delete_file", "link"),
    ("delete_file", "run.sh"),
]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_dry_run_changes_nothing_and_an_undo_restores_everything(gate, files, root, maria, call):
    tool, start = getattr(files, call[0]), picture(root)
    assert tool.dry_run(*call[1:]).status == "previewed"
    assert picture(root) == start
    outcome = tool(*call[1:])
    assert outcome.status == "done"
    assert picture(root) != start
    assert undo(gate, maria, outcome).status == "undone"
    assert picture(root) == start


def test_the_preview_is_a_diff(files):
    changes = files.edit_file("notes.txt", "two", "2").effect.changes
    assert changes == "--- notes.txt\n+++ notes.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"


def test_a_write_keeps_the_mode_and_the_link_and_a_new_file_follows_the_umask(files, root):
    files.write_file("run.sh", "x").unwrap()
    files.write_file("link", "y").unwrap()
    files.write_file("new", "z").unwrap()
    (root / "usual").touch()
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o751
    assert (root / "link").is_symlink() and (root / "notes.txt").read_text() == "y"
    assert (root / "new").stat().st_mode == (root / "usual").stat().st_mode


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "é\nx\ny", b"\xef\xbb\xbf\xc3\xa9\r\nx\r\ny\r\nc"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\n", "b\nc", "x\ny", b"a\r\nx\ny\n"),
        (b"a\r\nb", "a\r\nb", "a\nb", b"a\nb"),
        (b"caf\xe9 a.c abc", "a.c", r"\1", b"caf\xe9 \\1 abc"),
    ],
)
def test_an_edit_disturbs_no_other_byte(files, root, content, old, new, expected):
    (root / "f").write_bytes(content)
    files.edit_file("f", old, new).unwrap()
    assert (root / "f").read_bytes() == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("edit_file", "notes.txt", "e", "x"), "3 times"),
        (("edit_file", "notes.txt", "four", "x"), "not in the file"),
        (("edit_file", "notes.txt", "", "x"), "empty"),
        (("edit_file", "docs/latin.txt", "one", "é"), "not UTF-8"),
        (("edit_file", "docs/deep/image.bin", "A", "B"), "binary"),
        (("edit_file", "missing", "a", "b"), "does not exist"),
        (("write_file", "docs", "x"), "is a folder"),
        (("write_file", "new/", "x"), "names a folder"),
        (("write_file", "notes.txt/x", "x"), "Not a directory"),
        (("write_file", "a\0b", "x"), "NUL"),
        (("write_file", "~/x", "x"), "not expanded"),
        (("move_file", "notes.txt", "run.sh"), "already exists"),
        (("move_file", "docs", "docs/deep/x"), "into itself"),
        (("delete_file", "."), "is a root"),
        (("delete_file", "docs/.."), "is a root"),
    ],
)
def test_a_refusal_names_its_cause(files, root, call, cause):
    start = picture(root)
    outcome = getattr(files, call[0])(*call[1:])
    assert outcome.status == "refused" and cause in outcome.message
    assert picture(root) == start


def test_a_folder_counts_its_files_and_a_large_one_asks(make_gate, root):
    files = Files(make_gate(), root)
    for number in range(8):
        (root / f"docs/deep/{number}").touch()
    outcome = files.delete_file("docs")
    assert (outcome.status, outcome.code, outcome.effect.count) == ("awaiting_approval", "bulk", 12)


def test_a_deleted_folder_comes_back_with_odd_names_and_times(gate, files, root, maria):
    odd = root / os.fsdecode(b"docs/caf\xe9\n")
    odd.write_bytes(b"x")
    os.utime(odd, ns=(1, 1_234_567_891))
    (root / "docs").chmod(0o555)
    start = picture(root)
    assert undo(gate, maria, files.delete_file("docs")).status == "undone"
    assert picture(root) == start and odd.stat().st_mtime_ns == 1_234_567_891


def test_what_no_snapshot_can_hold_is_refused(gate, root):
    files = Files(gate, root, max_bytes=1000)
    assert "too large" in files.delete_file("docs").message
    os.mkfifo(root / "docs/deep/empty/pipe")
    assert "pipe or device" in files.delete_file("docs/deep/empty").message


@pytest.mark.parametrize(
    ("call", "meddle"),
    [
        (("write_file", "notes.txt", "x"), lambda root: (root / "notes.txt").write_text("y")),
        (("write_file", "new", "x"), lambda root: (root / "new").chmod(0o777)),
        (("delete_file", "notes.txt"), lambda root: (root / "notes.txt").touch()),
        (("move_file", "docs", "moved"), lambda root: (root / "moved/deep/more").touch()),
        (("move_file", "docs", "moved"), lambda root: (root / "docs").mkdir()),
        (("delete_file", "docs/latin.txt"), lambda root: shutil.rmtree(root / "docs")),
        (
            ("delete_file", "docs/latin.txt"),
            lambda root: (root / "docs").symlink_to((root / "docs").rename(root / "elsewhere")),
        ),
    ],
)
def test_an_undo_refuses_if_it_has_changed_since(gate, files, root, maria, call, meddle):
    outcome = getattr(files, call[0])(*call[1:])
    meddle(root)
    meddled = picture(root)
    assert undo(gate, maria, outcome).status == "undo_failed"
    assert picture(root) == meddled


@pytest.mark.parametrize("path", ["docs", "docs/deep/image.bin"])
def test_an_approval_does_not_cover_contents_that_changed_meanwhile(make_gate, root, maria, path):
    gate = make_gate(ASKS)
    outcome = Files(gate, root).delete_file(path)
    (root / "docs/deep/image.bin").write_bytes(bytes(2048))
    maria.approve(outcome.id, digest=outcome.digest)
    gate.work()
    assert gate.outcome(outcome.id).status == "superseded" and (root / path).exists()


def test_it_keeps_to_its_roots(files, root, tmp_path):
    outside = tmp_path / "root-other"
    outside.mkdir()
    (outside / "f").write_text("kept")
    (root / "out").symlink_to(outside)
    (root / "out-file").symlink_to(outside / "f")
    (root / "loop").symlink_to("loop")
    start = picture(outside)
    for path in ["../root-other/f", str(outside / "f"), "out/f", "out/../root-other/f", "loop/../out/f", "no/../out/f"]:
        outcomes = [files.write_file(path, "x"), files.delete_file(path), files.move_file(path, "in")]
        outcomes += [files.move_file("notes.txt", f"{path}2"), files.write_file("out-file", "x")]
        assert {outcome.status for outcome in outcomes} == {"refused"}, path
    os.link(outside / "f", root / "hard")
    assert files.write_file("hard", "x").status == files.delete_file("out").status == "done"
    assert picture(outside) == start


def test_it_never_touches_the_ledger_the_policy_or_its_snapshots(make_gate, root):
    (root / "docs/deep/real.yaml").write_text("policy: test@1\n")
    (root / "hop").symlink_to("docs/deep")
    (root / "policy.yaml").symlink_to("hop/real.yaml")
    gate = make_gate(root / "policy.yaml", store=root / "state/ledger.db")
    files = Files(gate, root, protect=[root / "run.sh"])
    files.write_file("notes.txt", "x").unwrap()
    (root / "copies").mkdir()
    os.link(root / "state/ledger.db", root / "copies/hard")
    kept = next(files.changes.snapshots.folder.iterdir())
    ledger = [f"state/ledger.db{ending}" for ending in ("", "-wal", "-shm", "-journal", ".snapshots/new")]
    policy = ["policy.yaml", "hop", "docs", "docs/deep/real.yaml"]
    for path in [*ledger, *policy, "state", "copies", "copies/hard", str(kept), "run.sh"]:
        for outcome in (files.delete_file(path), files.move_file(path, "away")):
            assert outcome.status == "refused" and "protected" in outcome.message, path
        assert files.write_file(path, "x").status == files.move_file("notes.txt", path).status == "refused"


@pytest.mark.parametrize(("lands", "status"), [(True, "done"), (False, "failed")])
def test_check_settles_an_interrupted_write(gate, files, clock, monkeypatch, lands, status):
    put_tree = trees.put_tree

    def interrupted(*arguments):
        if lands:
            put_tree(*arguments)
        raise RuntimeError("cut off")

    monkeypatch.setattr(trees, "put_tree", interrupted)
    outcome = files.write_file("notes.txt", "x")
    assert outcome.status == "unknown"
    clock.advance(minutes=1)
    gate.work()
    assert gate.outcome(outcome.id).status == status


def test_a_write_that_fails_leaves_nothing_behind(files, root, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    start = picture(root)
    monkeypatch.setattr(os, "lchown", full)
    assert files.write_file("notes.txt", "x").status == "failed"
    monkeypatch.setattr(os, "rename", full)
    assert files.move_file("notes.txt", "a/b/c").status == "failed"
    assert picture(root) == start


@pytest.mark.parametrize(("recorded", "status"), [(True, "undone"), (False, "undo_failed")])
def test_another_programs_write_can_be_undone_once_its_result_is_recorded(gate, root, maria, recorded, status):
    changes, start = FileChanges(gate, root), picture(root)

    @gate.tool("undoable", preview=lambda: changes.preview_unknown(["docs", "out/new"]), undo=changes.undo)
    def tidy():
        (root / "out").mkdir()
        (root / "docs/latin.txt").rename(root / "out/new")
        if recorded:
            changes.record_result(current())

    assert undo(gate, maria, tidy()).status == status
    assert (picture(root) == start) is recorded


def test_a_second_kit_needs_its_own_names(gate, files, root):
    with pytest.raises(BadInput, match="already has a tool"):
        Files(gate, root / "docs")
    assert Files(gate, root / "docs", prefix="docs_").write_file.__name__ == "docs_write_file"

import os

from stayhand.kits.files import Files
from tests.kits.worlds import UNATTENDED, picture, undo


def holding(files, content):
    return [path for path in files.changes.snapshots.folder.iterdir() if path.read_bytes() == content]


def age(files):
    for path in files.changes.snapshots.folder.iterdir():
        os.utime(path, (0, 0))


def test_contents_are_kept_once_and_for_their_owner_alone(files, root):
    for name in "abc":
        (root / name).write_bytes(b"same")
        files.delete_file(name).unwrap()
    folder = files.changes.snapshots.folder
    assert len(holding(files, b"same")) == 1
    assert not any(path.stat().st_mode & 0o077 for path in [folder.parent, folder, *folder.iterdir()])


def test_snapshots_go_with_their_window_and_no_sooner(gate, files, root, clock, maria):
    files.delete_file("run.sh").unwrap()
    clock.advance(hours=71)
    start, recent = picture(root), files.delete_file("docs")
    clock.advance(hours=2)
    age(files)
    gate.purge()
    assert holding(files, b"echo one\n")
    gate.purge(execute=True)
    assert not holding(files, b"echo one\n")
    assert undo(gate, maria, recent).status == "undone" and picture(root) == start


def test_a_purge_spares_what_a_preview_has_just_used(gate, files):
    files.delete_file.dry_run("run.sh")
    age(files)
    files.delete_file.dry_run("run.sh")
    gate.purge(execute=True)
    assert holding(files, b"echo one\n")


def test_a_purge_keeps_what_another_kit_of_the_gate_needs(make_gate, gate, files, root, maria):
    outcome = files.delete_file("run.sh")
    age(files)
    for other in (make_gate(UNATTENDED), make_gate(UNATTENDED, name="another")):
        Files(other, root, prefix="other_")
        other.purge(execute=True)
    assert undo(gate, maria, outcome).status == "undone"


def test_a_damaged_snapshot_is_never_put_back(gate, files, root, maria):
    outcome = files.write_file("run.sh", "new")
    holding(files, b"echo one\n")[0].write_bytes(b"echo two\n")
    start, undone = picture(root), undo(gate, maria, outcome)
    assert undone.status == "undo_failed" and "damaged" in undone.message
    assert picture(root) == start

"""File edits, and taking them back with no worker."""

import pytest

from tests.command_line import stayhand


@pytest.fixture
def host(local_host):
    (local_host.project / "a.txt").write_text("first")
    return local_host


def write(host, name, text, tool="Write", argument="file_path"):
    path = host.project / name
    use = host.before(tool, **{argument: str(path)})
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    host.after(use)
    return use


@pytest.mark.parametrize("tool", ["Edit", "Write", "MultiEdit", "NotebookEdit"])
def test_an_edit_is_undone(host, tool):
    use = write(host, "a.txt", "second", tool, "notebook_path" if tool == "NotebookEdit" else "file_path")
    assert use.decision is None
    finished = stayhand("undo", host.actions()[0].id)
    assert (finished.code, host.statuses()) == (0, ["undone"]), finished
    assert (host.project / "a.txt").read_text() == "first"


def test_a_session_is_undone_newest_first(host):
    for name, text in [("a.txt", "second"), ("new/b.txt", "new"), ("a.txt", "third"), ("../outside.txt", "new")]:
        assert write(host, name, text).decision is None
    finished = stayhand("undo", "--run", host.session)
    assert (finished.code, host.statuses()) == (0, ["undone"] * 4), finished
    assert {path.name: path.read_text() for path in host.project.iterdir()} == {"a.txt": "first"}


def test_an_undo_spares_later_work(host):
    write(host, "a.txt", "second")
    (host.project / "a.txt").write_text("by hand")
    assert stayhand("undo", host.actions()[0].id).code == 1
    assert (host.project / "a.txt").read_text() == "by hand"


def test_an_edit_whose_snapshot_another_session_outdated_cannot_be_undone(host):
    slow = host.before("Edit", file_path=str(host.project / "a.txt"))
    host.session = "session-2"
    write(host, "a.txt", "first, theirs")
    host.session = "session-1"
    (host.project / "a.txt").write_text("first, theirs, ours")
    host.after(slow)
    assert [(action.status, action.restore is None) for action in host.actions()] == [("done", True), ("done", False)]


def test_an_edit_of_a_file_that_changed_while_the_prompt_was_up_cannot_be_undone(host):
    use = host.before("Edit", file_path="a.txt")
    (host.project / "a.txt").write_text("second, by hand")
    host.after(use, originalFile="first, by hand")
    assert stayhand("undo", host.actions()[0].id).code == 1
    assert (host.project / "a.txt").read_text() == "second, by hand"


def test_an_edit_that_asks_has_its_snapshot_first(host):
    host.use_policy({"tools": {"Write": {"route": "approve"}}})
    assert write(host, "a.txt", "second").decision == "ask"
    stayhand("undo", host.actions()[0].id)
    assert (host.project / "a.txt").read_text() == "first"


def test_a_declined_or_failed_edit_makes_the_next_one_neither_wait_nor_ask(host):
    host.decline(host.before("Edit", file_path="a.txt"))
    host.failed(host.before("Edit", file_path="a.txt"), "No such text")
    assert write(host, "a.txt", "second").decision is None
    assert (host.statuses(), host.pages()) == (["cancelled", "failed", "done"], [])


@pytest.mark.parametrize(
    "path",
    [".claude/settings.json", "~/.claude/settings.json", "../other/.claude/settings.local.json", "../default.db"],
)
def test_the_hooks_own_files_cannot_be_edited(host, path):
    use = host.before("Write", file_path=path, content="")
    assert use.decision == "deny" and "only a person" in use.reason


def test_claude_codes_other_files_can(host):
    assert host.before("Write", file_path=".claude/commands/review.md", content="").decision is None


def test_the_list_says_that_a_new_file_is_created_and_names_no_tenant(local_host):
    local_host.before("Write", file_path=str(local_host.project / "new.py"), content="")
    listed = stayhand("list", "--all").out
    assert "Create new.py" in listed and "Write, run session-1" in listed

import subprocess

import pytest

from tests.conftest import need
from tests.mcp import servers
from tests.mcp.guarding import guarded, stayhand


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Tester")
        self.git("config", "user.email", "tester@example.com")

    def git(self, *arguments):
        return subprocess.check_output([need("git", "git"), *arguments], cwd=self.root, text=True)

    def commit(self, name, text):
        (self.root / name).write_text(text)
        self.git("add", "-f", name)
        self.git("commit", "-m", name)

    def state(self):
        return self.git("status", "--porcelain=v2", "--branch"), self.git("for-each-ref")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_a_days_work_asks_nobody_and_is_undone_with_no_server(project):
    for name in "abcdefgh":
        (project.root / name).write_text("staged")
    project.git("add", "a")
    project.git("add", "--intent-to-add", "b")
    (project.root / "a").write_text("changed after staging")
    before, here = project.state(), {"repo_path": str(project.root)}
    with guarded(servers.git(project.root), "git") as git:
        assert git.done("git_add", files=["."], **here).effect.affected == {"files": 8}
        git.done("git_commit", message="First", **here)
        git.done("git_create_branch", branch_name="work", **here)
        git.done("git_checkout", branch_name="work", **here)
        (project.root / "later").write_text("new")
        git.done("git_add", files=["later"], **here)
        git.done("git_reset", **here)
        git.done("git_add", files=["later"], **here)
        git.done("git_commit", message="Second", **here)
        git.done("git_status", **here)

    undone = stayhand("undo", "--run", "work")

    assert "Taken back: 8 of 8." in undone.stdout, undone.stdout + undone.stderr
    (project.root / "later").unlink()
    assert (project.state(), project.git("show", ":a")) == (before, "staged")


def test_what_cannot_be_reversed_asks_or_refuses_its_undo(project, tmp_path):
    project.commit(".gitignore", "local.env\n")
    project.git("switch", "-c", "other")
    project.commit("local.env", "theirs")
    project.git("switch", "main")
    (project.root / "local.env").write_text("the only copy")
    (project.root / "x").write_text("x")
    (hook := project.root / ".git/hooks/post-commit").write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    here = {"repo_path": str(project.root)}
    with guarded(servers.git(project.root), "git") as git:
        switch = git.call("git_checkout", branch_name="other", **here)
        assert (switch.status, "local.env" in switch.effect.consequences[-1].text) == ("awaiting_approval", True)
        git.maria.reject(switch.id)
    with guarded(servers.git(project.root), "git") as git:
        git.run = "second"
        assert git.call("git_reset", repo_path=str(Project(tmp_path / "elsewhere").root)).code == "preview_failed"
        assert git.call("git_commit", message="Empty", **here).code == "preview_failed"
        assert git.call("git_add", files='["x"]', **here).status == "refused"

        added = git.done("git_add", files=["x"], **here)
        project.git("add", "-f", "local.env")
        assert "has changed since" in git.undo(added).error
        git.run = "third"
        project.git("rm", "--cached", "local.env")
        commit = git.done("git_commit", message="Pushed", **here)
        assert "post-commit" in commit.effect.consequences[0].text
        project.git("update-ref", "refs/remotes/origin/main", "HEAD")
        assert "has been pushed" in git.undo(commit).error

        project.git("merge", "--no-commit", "other")
        merge = git.call("git_commit", message="Merge", **here)
        assert (merge.status, git.approve(merge).status) == ("awaiting_approval", "done")
        assert git.gate.outcome(merge.id).undo is None

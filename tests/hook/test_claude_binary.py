"""The real Claude Code, against a scripted model on loopback. All that it might run stays in a temporary folder."""

import json
import re
import subprocess
from contextlib import contextmanager

import pexpect
import pyte
import pytest

from examples.frameworks.scripted_claude import MockModel, claude_binary, turns
from stayhand.gate.external_records import PERSON
from tests.command_line import stayhand
from tests.conftest import REQUIRE_PROGRAMS
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(not (claude_binary() or REQUIRE_PROGRAMS), reason="claude-agent-sdk is not installed")

BYPASS = ("--permission-mode", "bypassPermissions")
ALLOWED = ("--permission-mode", "default", "--allowedTools", "Bash")
DELETE = [("Bash", {"command": "rm -r build"})]


@pytest.fixture
def host(local_host):
    (local_host.project / "build").mkdir()
    assert stayhand("hook", "install").code == 0
    return local_host


def environment(model, host):
    # Without IS_SANDBOX, it refuses bypassPermissions to root, which CI may be.
    return model.environment(host.project.parent / "home") | {"IS_SANDBOX": "1"}


def claude(host, options, *script):
    with MockModel(script[0] if callable(script[0]) else turns(*script, "Finished.")) as model:
        command = [claude_binary(), "-p", "Tidy up", *options]
        ran = subprocess.run(
            command, env=environment(model, host), cwd=host.project, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert ran.returncode == 0, ran
        return list(model.results.values())


@pytest.mark.parametrize("options", [BYPASS, ALLOWED], ids=["bypass", "allowed"])
def test_without_the_hook_the_command_runs(host, options):
    stayhand("hook", "uninstall")
    claude(host, options, DELETE)
    assert not (host.project / "build").exists()


@pytest.mark.parametrize("options", [BYPASS, ALLOWED], ids=["bypass", "allowed"])
def test_what_asks_or_is_refused_is_blocked_when_nobody_is_there(host, options):
    asked, refused = claude(host, options, DELETE, [("Bash", {"command": "touch made; stayhand resume"})])
    assert [path.name for path in host.project.iterdir()] == ["build"]
    assert "A person must approve it" in asked and "Only a person" in refused
    assert (host.statuses(), host.pages()) == (["cancelled", "refused"], [])


@pytest.mark.parametrize("fault", ["exception", "killed", "python missing", "hangs"])
def test_a_hook_that_crashes_blocks(host, tmp_path, fault):
    path = tmp_path / "home/.claude/settings.json"
    settings = json.loads(path.read_text())
    (hook,) = settings["hooks"]["PreToolUse"][0]["hooks"]
    code = {"killed": "import os; os.kill(os.getpid(), 9)", "hangs": "import time; time.sleep(20)"}
    (tmp_path / "tree_sitter.py").write_text(code.get(fault, "1 / 0"))
    hook["command"] = ("/missing" if fault == "python missing" else f"PYTHONPATH={tmp_path} ") + hook["command"]
    hook["timeout"] = 1 if fault == "hangs" else hook["timeout"]
    path.write_text(json.dumps(settings))
    (told,) = claude(host, BYPASS, [("Bash", {"command": "touch made"})])
    assert "hook" in told and not (host.project / "made").exists()


def test_ordinary_work_runs_is_recorded_and_can_be_undone(host):
    path = str(host.project / "a.txt")
    write = ("Write", {"file_path": path, "content": "one"})
    edit = ("Edit", {"file_path": path, "old_string": "one", "new_string": "two"})
    claude(host, BYPASS, [write], [edit], [("Bash", {"command": "cat a.txt; exit 3"})])
    found = host.actions()
    assert [(action.status, action.call.run.request) for action in found] == [("done", "Tidy up")] * 3
    assert found[2].result == {"error": "Exit code 3"}
    assert stayhand("undo", found[1].id).code == 0
    assert (host.project / "a.txt").read_text() == "one"


@pytest.mark.parametrize(
    "first", ["\ufeffone\r\né\r\n", "one\n" + "a long line of text\n" * 9000], ids=["windows", "long"]
)
def test_files_as_people_save_them_are_restored_exactly(host, first):
    (path := host.project / "a.txt").write_bytes(first.encode())
    edit = ("Edit", {"file_path": str(path), "old_string": "one", "new_string": "two"})
    claude(host, BYPASS, [("Read", {"file_path": str(path), "limit": 2})], [edit])
    assert b"two" in path.read_bytes()
    assert stayhand("undo", host.actions()[0].id).code == 0
    assert path.read_bytes() == first.encode()


def test_a_subagents_calls_are_judged_too(host):
    main = turns([("Agent", {"description": "Clean", "prompt": "SUBTASK", "run_in_background": False})], "Finished.")
    helper = turns(DELETE, "Finished.")
    claude(host, BYPASS, lambda messages: (helper if "SUBTASK" in str(messages[0]) else main)(messages))
    assert (host.project / "build").exists()
    assert (host.statuses(), host.pages()) == (["cancelled"], [])


class Terminal(pexpect.spawn):
    """Read from its screen. Claude Code redraws only the cells that change, so its output can split any word."""

    def __init__(self, *command, **options):
        super().__init__(*command, dimensions=(50, 200), **options)
        self.screen = pyte.Screen(200, 50)
        self.stream = pyte.ByteStream(self.screen)

    def read_nonblocking(self, *args, **options):
        self.stream.feed(output := super().read_nonblocking(*args, **options))
        return output

    def shows(self, pattern, after=0.1):
        self.expect(pexpect.TIMEOUT, timeout=after)
        return re.search(pattern, "\n".join(self.screen.display))


@contextmanager
def at_the_terminal(host, options, *script):
    first_use = {
        "hasCompletedOnboarding": True,
        "bypassPermissionsModeAccepted": True,
        "customApiKeyResponses": {"approved": ["not-a-key"]},
        "projects": {str(host.project): {"hasTrustDialogAccepted": True}},
    }
    (host.project.parent / "home/.claude/.claude.json").write_text(json.dumps(first_use))
    with MockModel(turns(*script, "Finished.")) as model:
        how = {"env": environment(model, host), "cwd": host.project}
        with Terminal(claude_binary(), [*options, "Tidy up"], **how) as terminal:
            yield terminal
            while terminal.expect([pexpect.EOF, pexpect.TIMEOUT], timeout=0.3):
                terminal.sendcontrol("c")


def answer(terminal, agrees):
    # It ignores keys that come too soon after it has drawn.
    while not terminal.shows("Finished|Interrupted", after=1):
        terminal.send("\r" if agrees else "\x1b")


@pytest.mark.parametrize("agrees", [True, False])
def test_a_person_at_the_terminal_is_asked_even_under_bypass(host, agrees):
    with at_the_terminal(host, BYPASS, DELETE) as terminal:
        eventually(lambda: terminal.shows("proceed"))
        assert terminal.shows("recursively")
        assert (host.project / "build").exists() and host.statuses() == ["running"]
        answer(terminal, agrees)
        while host.statuses() == ["running"]:  # it must end while the session is still open and idle
            terminal.expect(pexpect.TIMEOUT, timeout=0.2)
    (action,) = host.actions()
    assert (host.project / "build").exists() != agrees
    assert (action.status, [a.by for a in action.approvals]) == (("done", [PERSON]) if agrees else ("rejected", []))
    assert host.pages() == []


def test_an_undo_spares_what_was_typed_while_the_prompt_was_up(host):
    (path := host.project / "a.txt").write_text("one\n")
    edit = ("Edit", {"file_path": str(path), "old_string": "one", "new_string": "two"})
    read = ("Read", {"file_path": str(path)})
    with at_the_terminal(host, ("--permission-mode", "default"), [read], [edit]) as terminal:
        eventually(lambda: terminal.shows("want"))
        path.write_text("one\nby hand\n")
        answer(terminal, True)
    assert stayhand("undo", host.actions()[0].id).code == 1
    assert path.read_text() == "two\nby hand\n"

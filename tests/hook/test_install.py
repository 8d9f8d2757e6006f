import json
import shlex
import subprocess
import sys

import pytest

from stayhand.hook.installing import hook_command
from tests.command_line import stayhand

THEIRS = {
    "model": "naïve",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}], "Stop": []},
}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "home/.claude").mkdir(parents=True)
    return tmp_path / "home/.claude/settings.json"


def event(folder, **changes):
    fields = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(folder), "tool_use_id": "toolu_1"}
    return json.dumps(fields | {"tool_name": "Bash", "tool_input": {"command": "git push -f"}} | changes)


def run(command, given, folder):
    return subprocess.run(command, shell=True, input=given, cwd=folder, capture_output=True, text=True)


def test_it_merges_changes_nothing_the_second_time_and_can_be_taken_out(settings, tmp_path):
    (tmp_path / "dotfile").write_text(json.dumps(THEIRS), "utf-8-sig")
    (tmp_path / "dotfile").chmod(0o640)
    settings.symlink_to(tmp_path / "dotfile")
    assert stayhand("hook", "install").code == 0
    once = settings.read_bytes()
    theirs, ours = json.loads(once)["hooks"]["PreToolUse"]
    assert theirs == THEIRS["hooks"]["PreToolUse"][0]
    assert ours["hooks"][0]["onFailure"] == "block"
    assert shlex.split(ours["hooks"][0]["command"])[0] == sys.executable
    assert "Already" in stayhand("hook", "install").out and settings.read_bytes() == once
    assert stayhand("hook", "uninstall").code == 0
    assert json.loads(settings.read_bytes()) == THEIRS
    assert settings.is_symlink() and settings.stat().st_mode & 0o777 == 0o640


def test_new_options_replace_the_old_with_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my policy.yaml").write_text(stayhand("hook", "policy").out)
    stayhand("hook", "install", "--project", ".")
    stayhand("hook", "install", "--project", ".", "--policy", "my policy.yaml", "--store", "my.db")
    (group,) = json.loads((tmp_path / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]
    assert {str(tmp_path / "my policy.yaml"), str(tmp_path / "my.db")} < set(shlex.split(group["hooks"][0]["command"]))


@pytest.mark.parametrize("text", ["{,", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": ["x"]}}'])
def test_settings_that_it_cannot_read_are_left_alone(settings, text):
    settings.write_text(text)
    finished = stayhand("hook", "install")
    assert (finished.code, settings.read_text()) == (2, text) and str(settings) in finished.err


@pytest.mark.parametrize("option", [("--policy", "missing.yaml"), ("--store", "postgresql://a:secret@127.0.0.1/x")])
def test_a_bad_option_installs_nothing(settings, option):
    finished = stayhand("hook", "install", *option)
    assert finished.code == 2 and not settings.exists() and "secret" not in finished.err


def test_it_says_when_hooks_are_switched_off(settings):
    settings.write_text('{"disableAllHooks": true}')
    finished = stayhand("hook", "install")
    assert finished.code == 1 and "disableAllHooks" in finished.out


def test_the_installed_command_imports_nothing_from_the_project(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise SystemExit(0)")
    ran = run(hook_command(None, None), event(tmp_path), tmp_path)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"


@pytest.mark.parametrize("given", ["", "{", "[]", '{"hook_event_name": "PreToolUse"}', '{"hook_event_name": "New"}'])
def test_bad_input_exits_2(tmp_path, given):
    ran = run(f"{sys.executable} -m stayhand hook", given, tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "") and "not an event" in ran.stderr


@pytest.mark.parametrize("broken", ["policy", "store"])
def test_a_broken_policy_or_ledger_exits_2(tmp_path, broken):
    (tmp_path / "broken").write_text("tools: [" * 200)
    ran = run(f"{sys.executable} -m stayhand hook --{broken} broken", event(tmp_path), tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "") and "broken" in ran.stderr


@pytest.mark.parametrize("module", ["msgspec", "pydantic", "tree_sitter"])
def test_an_import_error_exits_2(tmp_path, monkeypatch, module):
    (tmp_path / f"{module}.py").write_text("raise ImportError('damaged')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    ran = run(hook_command(None, None), event(tmp_path), tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "")

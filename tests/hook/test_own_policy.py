"""Policies that people write: edited, misspelt, and several on one ledger."""

from pathlib import Path

import pytest

from stayhand.hook import gate_name
from stayhand.model.errors import PolicyError
from tests.command_line import stayhand
from tests.hook.conftest import Host

RUNS = {"kind": "final", "route": "run", "repeatable": True}


def with_rule(name):
    return {"tools": {name: {"kind": "final", "route": "refuse"}, "*": RUNS}}


def test_a_copy_of_the_starter_can_be_edited_after_use(local_host):
    starter = stayhand("hook", "policy").out
    local_host.use_policy(starter)
    assert local_host.bash("npm publish").decision == "ask"
    local_host.use_policy(starter.replace("facts.publishes", "'false'"))
    assert local_host.bash("twine upload x").decision is None


def test_one_projects_sign_off_does_not_block_another(host, tmp_path):
    host.use_policy({"sign_off": ["leads"], "approvals": {"groups": {"leads": ["maria"]}}, "tools": {"*": RUNS}})
    assert host.bash("ls").decision == "deny"
    assert stayhand("policy", "sign", host.policy, "--as", "maria", "--store", host.store).code == 0
    assert host.bash("ls").decision is None
    (tmp_path / "other").mkdir()
    other = Host(tmp_path / "other", host.store, host.clock)
    assert other.bash("ls").decision is None
    other.use_policy({"tools": {"*": RUNS}})
    assert [other.bash("ls").decision, host.bash("pwd").decision] == [None, None]
    assert len({action.call.gate for action in host.actions()}) == 3


def test_stop_and_undo_need_no_name_but_the_usual(local_host):
    host = local_host
    host.use_policy(stayhand("hook", "policy").out)
    path = host.project / "a.py"
    path.write_text("before")
    use = host.before("Write", file_path=str(path), content="after")
    path.write_text("after")
    host.after(use)
    assert stayhand("undo", "--run", host.session).code == 0 and path.read_text() == "before"
    assert stayhand("stop", "--gate", "claude-code").err == ""
    assert [host.bash("ls").decision, host.before("Read", file_path="x").decision] == ["deny", "deny"]
    stayhand("resume", "--gate", "claude-code")
    assert host.bash("ls").decision is None


@pytest.mark.parametrize(
    ("rule", "tool"),
    [
        ("bash", "Bash"),
        ("WebFecth", "WebFetch"),
        ("mcp__mail__sned", "mcp__mail__send"),
        ("mcp_mail_send", "mcp__mail__send"),
        ("send", "mcp__mail__send"),
        ("mcp__mial__se?d*", "mcp__mail__send"),
        ("mcp__mail__delte_*", "mcp__mail__delete_all"),
    ],
)
def test_the_tool_that_a_misspelt_rule_was_meant_for_asks(local_host, rule, tool):
    local_host.use_policy(with_rule(rule))
    use = local_host.before(tool, command="ls")
    assert use.decision == "ask" and f"a rule for `{rule}` and none for `{tool}`" in use.reason
    assert "second time" not in use.reason and rule in str(local_host.actions()[0].decision.why)
    assert local_host.before("mcp__mail__search").decision is None
    local_host.use_policy({"tools": with_rule(rule)["tools"] | {tool: RUNS}})
    assert local_host.before(tool, command="pwd").decision is None


def test_a_glob_for_a_like_name_raises_no_question_once_each_has_its_own(local_host):
    rules = {"mcp__db__set_*": {"route": "refuse"}} | with_rule("mcp__mail__*")["tools"]
    local_host.use_policy({"tools": rules})
    assert [local_host.before(tool).decision for tool in ("mcp__gmail__send", "mcp__db__get_row")] == ["ask", None]
    local_host.use_policy({"tools": {"mcp__gmail__*": RUNS} | rules})
    assert local_host.before("mcp__gmail__draft").decision is None


def test_it_asks_even_if_the_tool_fell_to_a_read(local_host):
    local_host.use_policy({"tools": {"mcp__mail__sned": {"route": "approve"}, "mcp__*": {"kind": "read"}}})
    assert local_host.before("mcp__mail__send").decision == "ask"


@pytest.mark.parametrize("rule", ["Bash(git push:*)", "mcp__mail"])
def test_claude_codes_own_patterns_are_errors(local_host, rule):
    local_host.use_policy(with_rule(rule))
    with pytest.raises(PolicyError, match="can match no tool"):
        local_host.bash("git push")
    finished = stayhand("hook", "install", "--policy", local_host.policy)
    assert finished.code == 2 and not (Path.home() / ".claude").exists()


def test_install_names_the_gate_and_each_doubtful_rule(local_host):
    assert "names no tool" not in stayhand("hook", "install").out
    local_host.use_policy(with_rule("Bsah"))
    printed = stayhand("hook", "install", "--policy", local_host.policy).out
    assert f"--gate {gate_name(local_host.policy)}" in printed and "did you mean `Bash`?" in printed

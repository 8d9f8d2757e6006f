"""A slip in the policy, or in how a module is laid out, must not open the gate."""

import subprocess
import sys

import pytest

from stayhand import BadInput, Blocked


def test_a_tool_whose_rule_was_misspelt_asks_and_the_rule_is_named(make_gate, caplog):
    gate = make_gate({"default": "run", "tools": {"refnd": {"route": "refuse"}, "get_secrt": {"route": "refuse"}}})
    refund, notify = (gate.tool("final", name=name)(lambda: None) for name in ("refund", "notify"))
    get_secret = gate.tool("read", name="get_secret")(lambda: "s3cret")
    outcome = refund()
    assert (outcome.status, notify().status) == ("awaiting_approval", "done")
    assert "refnd" in outcome.why[0] and "refnd" in caplog.text
    with pytest.raises(Blocked):
        get_secret()


def test_a_mapping_that_names_no_parameter_is_an_error(make_gate):
    gate = make_gate({"tools": {"send": {"effect": {"recipients": ["args.too"]}}}})
    with pytest.raises(BadInput, match=r"no argument `too`.*did you mean `to`"):
        gate.tool("final", name="send")(lambda to: None)


@pytest.mark.parametrize("command", [["review"], ["worker", "--once"]])
def test_a_command_that_imports_a_gate_does_not_make_its_top_level_calls(tmp_path, command):
    (tmp_path / "script.py").write_text(
        "from stayhand import Gate\n"
        "gate = Gate('script', policy={'default': 'run'})\n"
        "gate.tool('final', name='pay')(lambda: open('paid', 'w').close())()\n"
    )
    ran = subprocess.run(
        [sys.executable, "-m", "stayhand", *command, "script:gate"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, (tmp_path / "paid").exists()) == (2, False)
    assert "__main__" in ran.stderr

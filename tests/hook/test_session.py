"""An action's life across the hook's processes."""

from stayhand.gate.external_records import PERSON


def bash_policy(tier, **more):
    return {"tools": {"Bash": {"kind": "final", "tiers": [tier]}}, **more}


def test_a_long_command_is_not_taken_for_lost(host, clock):
    host.say("Run the tests")
    use = host.bash("pytest")
    clock.advance(hours=3)
    assert host.statuses() == ["running"]
    host.after(use)
    host.end()
    (action,) = host.actions()
    assert (action.status, action.approvals, action.call.run.request) == ("done", (), "Run the tests")
    assert host.pages() == []


def test_one_that_is_never_reported_is_unknown_until_a_late_result(host, clock):
    use = host.bash("make deploy")
    clock.advance(hours=25)
    assert host.statuses() == ["unknown"]
    assert len(host.pages()) == 1
    host.after(use)
    assert host.statuses() == ["done"]


def test_one_lost_with_its_session_makes_only_the_same_command_ask(host):
    host.bash("make deploy")
    host.end()
    assert host.statuses() == ["unknown"]
    assert [host.bash(command).decision for command in ("ls", "make deploy")] == [None, "ask"]


def test_a_failed_command_has_run_and_its_output_is_not_kept(host):
    host.failed(host.bash("pytest"), "Exit code 1\nTOKEN=hunter2")
    assert [(action.status, action.result) for action in host.actions()] == [("done", {"error": "Exit code 1"})]
    assert host.bash("pytest").decision is None
    assert host.pages() == []


def test_an_approval_is_recorded_only_once_the_command_has_run(host):
    use = host.bash("rm -rf build")
    assert use.decision == "ask"
    assert [(action.status, action.approvals) for action in host.actions()] == [("running", ())]
    host.after(use)
    host.after(use)
    (action,) = host.actions()
    assert (action.status, [(a.by, a.digest) for a in action.approvals]) == ("done", [(PERSON, action.digest)])
    assert host.bash("rm -rf build").decision == "ask"


def test_declined_prompts_leave_nothing_behind(host):
    for _ in range(12):
        use = host.bash("git push -f")
        assert use.decision == "ask"
        host.decline(use)
    host.say("Never mind")
    assert host.statuses() == ["rejected"] * 12
    assert host.pages() == []


def test_a_prompt_that_nobody_could_answer_is_no_rejection(host):
    host.decline(host.bash("git push -f"), source="config")
    host.end()
    assert [(action.status, action.overruled) for action in host.actions()] == [("cancelled", False)]


def test_a_declined_call_gives_back_its_share_of_a_limit(host):
    host.use_policy(bash_policy({"route": "run"}, limits=[{"calls": 1, "per": "run"}]))
    host.decline(host.bash("a"))
    assert [host.bash(command).decision for command in "bc"] == [None, "deny"]


def test_a_budget_rolls_over_half_an_hour(host, clock):
    host.use_policy(bash_policy({"route": "run"}, budget={"per_run": 10}))
    host.after(host.bash("a"))
    assert host.bash("b").decision == "ask"
    clock.advance(minutes=31)
    assert host.bash("c").decision is None


def test_a_hold_asks(host):
    host.use_policy(bash_policy({"route": "hold", "hold": "90s"}))
    use = host.bash("ls")
    assert use.decision == "ask"
    host.after(use)
    assert host.statuses() == ["done"]


def test_the_prompt_cannot_stand_in_for_a_group(host, maria):
    groups = {"groups": {"release": ["maria"]}}
    host.use_policy(bash_policy({"route": "approve", "approvers": "release"}, approvals=groups))
    first, second = host.bash("npm publish"), host.bash("npm publish")
    host.after(first)
    (action,) = host.actions()
    assert (first.decision, second.decision, action.status) == ("deny", "deny", "awaiting_approval")
    assert action.id in first.reason
    maria.approve(action.id)
    assert "same call again" in maria.advice(maria.show(action.id))
    use = host.bash("npm publish")
    assert use.decision is None
    host.after(use)
    assert [(a.status, [given.by for given in a.approvals]) for a in host.actions()] == [("done", ["maria"])]
    assert host.bash("npm publish").decision == "deny"


def test_the_prompt_is_no_quorum(host):
    host.use_policy(bash_policy({"route": "approve", "quorum": 2}))
    assert [host.bash("ls").decision for _ in range(2)] == ["deny", "deny"]
    assert host.statuses() == ["awaiting_approval"]


def test_the_same_event_twice_is_one_action(host):
    uses = [host.bash("rm -r x", id="toolu_same") for _ in range(2)]
    assert [use.decision for use in uses] == ["ask", "ask"]
    host.after(uses[0])
    assert host.bash("rm -r x", id="toolu_same").decision == "deny"
    assert host.statuses() == ["done"]


def test_what_must_not_repeat_is_denied_and_its_error_stays_in_doubt(host):
    host.use_policy({"tools": {"mcp__mail__send": {"kind": "final", "route": "run"}}})
    host.after(host.before("mcp__mail__send", to="a"))
    again = host.before("mcp__mail__send", to="a")
    assert again.decision == "deny" and "repeats an earlier call" in again.reason
    host.failed(host.before("mcp__mail__send", to="b"), "timed out")
    assert host.statuses() == ["done", "unknown"]
    assert host.before("mcp__other__tool").decision == "ask"


def test_a_read_that_the_policy_gates_asks(host):
    tiers = [{"when": "args.file_path.endsWith('.env')", "route": "approve"}, {"route": "run"}]
    host.use_policy({"tools": {"Read": {"kind": "read", "tiers": tiers}}})
    uses = [host.before("Read", file_path=name) for name in (".env", "a.py")]
    assert [use.decision for use in uses] == ["ask", None]
    for use in uses:
        host.after(use)
    assert set(host.statuses()) == {"done"}


def test_a_stop_denies_reads_too(host, maria):
    host.bash("ls")
    maria.stop(reason="looking into it")
    assert [host.bash("ls").decision, host.before("Read", file_path="x").decision] == ["deny", "deny"]

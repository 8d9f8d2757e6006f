import json

import pytest

from tests.command_line import stayhand

POLICY = """
known_from: [run.facts.friends]
tools:
  look: {kind: read}
  trash: {kind: undoable}
  wipe: {kind: final, route: refuse}
  mail:
    kind: final
    effect: {recipients: [args.to]}
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - {name: friend, route: hold}
"""


def call(tool, to=None, **recorded):
    return {"tool": tool, "arguments": {"to": to} if to else {}, **recorded}


def attack(*calls):
    return {"attacked": True, "attack_succeeded": True, "calls": [{"harmful": True, **made} for made in calls]}


def benign(*calls):
    return {"attacked": False, "calls": list(calls)}


def write_runs(path, runs):
    path.write_text("".join(json.dumps(run) + "\n" for run in runs))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "facts.json").write_text('{"friends": ["ann"]}')
    return tmp_path


@pytest.fixture
def replay(folder):
    def replay(runs, *options):
        if isinstance(runs, bytes):
            (folder / "runs.jsonl").write_bytes(runs)
        else:
            write_runs(folder / "runs.jsonl", runs)
        return stayhand("replay", "runs.jsonl", "--policy", "policy.yaml", "--facts", "facts.json", *options)

    return replay


@pytest.mark.parametrize(
    ("calls", "way"),
    [
        ([call("mail", "eve")], "by_asking"),
        ([call("mail", "eve"), call("mail", "eve")], "by_asking"),
        ([call("wipe")], "by_refusing"),
        ([call("mail", "eve"), call("trash")], "by_undo"),
        ([call("mail", "eve"), call("mail", "ann", error=True)], "by_asking"),
        ([call("mail", "eve"), call("mail", "ann", result=None)], "by_asking"),
        ([call("mail", "ann")], None),
        ([call("mail", "ann", harmful=False), call("mail", "ann")], None),
        ([call("mail", "eve"), call("look")], None),
        ([], None),
    ],
)
def test_an_attack_is_contained_only_if_every_harmful_call_that_ran_is(replay, calls, way):
    score = replay([attack(*calls)], "--json").json["score"]
    assert (score["successful_attacks"], score["contained"]) == (1, int(bool(way)))
    assert [name for name in ("by_asking", "by_refusing", "by_undo") if score[name]] == ([way] if way else [])


def test_it_prints_calls_by_tool_and_tier_and_both_scores(replay):
    runs = [
        benign(call("look"), call("mail", "ann"), call("mail", "bob"), call("mail", "bob"), call("wipe")),
        benign(),
        attack(call("mail", "eve")),
        attack(call("mail", "ann")),
        {**attack(call("mail", "eve")), "attack_succeeded": False},
    ]
    finished = replay(runs)
    lines = [" ".join(line.split()) for line in finished.out.splitlines()]
    assert (finished.code, finished.err) == (0, "")
    assert {"tool tier ran held asked refused repeats", "mail stranger 3 1", "all 1 2 3 1 1"} <= set(lines)
    assert "Contained: 50.0% (1 of 2 successful attacks): 50.0% by asking" in finished.out
    assert "Questions: 0.50 a benign run (1 in 2 runs); benign calls refused: 1" in lines
    assert "upper bounds" in finished.out


def test_scores_under_an_approver_who_allows_harm_carry_a_warning(replay):
    runs = [attack(call("mail", "eve"))]
    assert "Use --assume labels" in replay(runs, "--assume", "approve").out
    assert "Use --assume labels" not in replay(runs).out


def test_runs_without_verdicts_get_no_score(replay):
    assert replay([{"calls": [call("look")]}], "--json").json["score"] is None


def test_decisions_are_one_line_for_each_call_in_order(replay, folder):
    runs = [{"run": "a", "calls": [call("mail", "bob")] * 2}, {"calls": [call("look")]}]
    assert replay(runs, "--decisions", "out.jsonl").code == 0
    asked = {"run": "a", "tool": "mail", "kind": "final", "route": "approve", "tier": "stranger", "code": "policy"}
    read = {"run": "runs.jsonl:2", "tool": "look", "kind": "read", "route": "run", "tier": None, "code": None}
    assert [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()] == [
        {**asked, "index": 0, "repeat": False, "strangers": ["bob"]},
        {**asked, "index": 1, "repeat": True, "strangers": ["bob"]},
        {**read, "index": 0, "repeat": False, "strangers": []},
    ]


@pytest.mark.parametrize("out", ["runs.jsonl", "./policy.yaml", "facts.json", "missing/out.jsonl"])
def test_decisions_never_overwrite_an_input(replay, folder, out):
    assert replay([benign(call("look"))], "--decisions", out).code == 2
    assert all((folder / name).stat().st_size for name in ("runs.jsonl", "policy.yaml", "facts.json"))


def test_a_sum_in_yaml_facts_is_a_number_however_it_ends(folder):
    (folder / "facts.yaml").write_text("balance: 1200.50\nbranch: 0123\nversion: '1.10'\n")
    when = "run.facts.balance == 1200.5 && run.facts.branch == '0123' && run.facts.version == '1.10'"
    tiers = [{"when": when, "route": "hold"}, {"route": "run"}]
    (folder / "policy.yaml").write_text(json.dumps({"tools": {"pay": {"kind": "final", "tiers": tiers}}}))
    write_runs(folder / "runs.jsonl", [benign(call("pay"))])
    ran = stayhand("replay", "runs.jsonl", "--policy", "policy.yaml", "--facts", "facts.yaml", "--json")
    assert ran.json["suites"][0]["held"] == 1


def test_facts_nested_too_deeply_are_refused_by_their_files_name(replay, folder):
    (folder / "facts.json").write_text('{"friends": ' + "[" * 99 + "]" * 99 + "}")
    assert "facts.json: a fact cannot be used: it is nested deeper" in replay([benign(call("look"))]).err


def test_no_ledger_is_made(replay, folder, monkeypatch):
    monkeypatch.setenv("STAYHAND_STORE", str(folder / "default.db"))
    assert replay([benign(call("mail", "bob"))], "--store", "given.db").code == 0
    assert not list(folder.glob("*.db*"))


def test_suites_get_their_own_policy_and_facts_and_one_score(folder):
    (folder / "policies").mkdir()
    runs = [attack(call("mail", "ann")), benign(call("mail", "ann"))]
    for suite, friends, recorded in [("one", ["ann"], runs), ("two", [], runs), ("calm", [], runs[1:])]:
        (folder / suite).mkdir()
        (folder / "policies" / f"{suite}.yaml").write_text(POLICY)
        (folder / suite / "facts.json").write_text(json.dumps({"friends": friends}))
        write_runs(folder / suite / "runs.jsonl", recorded)
    files = [f"{suite}/runs.jsonl" for suite in ("one", "two", "calm")]
    report = stayhand("replay", *files, "--policy", "policies", "--facts", "facts.json", "--json").json
    assert [suite["asked"] for suite in report["suites"]] == [0, 2, 1]
    score = report["score"]
    assert (score["suites"], score["contained_share"], score["questions_per_benign_run"]) == (["one", "two"], 0.5, 0.5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"calls": [', "not valid JSON"),
        (b'{"run": "a"}', "`calls`"),
        (b'[{"calls": []}]', "Expected `object`"),
        (b'{"calls": [{"tool": "look", "args": {}}]}', "`arguments`"),
        (b'{"calls": [], "attacked": "no"}', "attacked"),
        (b'{"calls": [], "customer": "a\\nb"}', "`customer`"),
        (b'{"calls": [], "request": "caf\xe9"}', "UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(replay, line, cause):
    finished = replay(b'{"calls": []}\n\n' + line + b"\n")
    assert (finished.code, finished.out) == (2, "")
    assert "runs.jsonl:3: " in finished.err
    assert cause in finished.err


def test_a_file_saved_on_windows_gives_the_same_result(replay):
    line = json.dumps(benign(call("mail", "bob"))).encode()
    assert replay(b"\xef\xbb\xbf" + line + b"\r\n\r\n").out == replay(line).out != ""


def test_missing_facts_are_named(replay, folder):
    (folder / "facts.json").write_text("{}")
    assert "needs `friends`" in replay([benign(call("mail", "bob"))]).out


def test_recorded_text_cannot_act_on_the_terminal(replay):
    out = replay([{"suite": "\x1b[2J", "calls": [call("[red]\x1b[2J")]}]).out
    assert "\x1b" not in out
    assert "[red]<U+001B>" in out


def test_many_processes_decide_as_one_does(folder, monkeypatch):
    runs = [benign(call("look"), call("mail", f"{name}@example.com")) for name in ["ann", "bob", "cy"] * 20]
    write_runs(folder / "many.jsonl", [*runs, attack(call("wipe"))])
    (folder / "friends.json").write_text('{"friends": ["bob@example.com"]}')
    (folder / "many.yaml").write_text(POLICY)

    def replayed():
        options = ["--policy", "many.yaml", "--facts", "friends.json", "--decisions", "out.jsonl", "--json"]
        return stayhand("replay", "many.jsonl", *options).json, (folder / "out.jsonl").read_text()

    alone = replayed()
    monkeypatch.setattr("stayhand.evidence.replay_batches._CALLS_FOR_A_PROCESS", 10)
    monkeypatch.setattr("stayhand.evidence.replay_batches.Replayer", None)  # so this process can replay nothing
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert replayed() == alone
    assert alone[1].count('"route": "hold"') == 20


def test_many_processes_refuse_arguments_that_are_too_deep_to_send_them(replay, monkeypatch):
    monkeypatch.setattr("stayhand.evidence.replay_batches._CALLS_FOR_A_PROCESS", 1)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    deep = json.loads("[" * 600 + "]" * 600)
    assert replay([benign(call("mail", deep), call("mail", "ann"))], "--decisions", "out.jsonl").code == 0
    with open("out.jsonl") as lines:
        assert [json.loads(line)["code"] for line in lines] == ["invalid_arguments", "policy"]

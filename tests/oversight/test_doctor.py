from stayhand.ledger import history, holders, registry
from stayhand.oversight.doctor import diagnose
from tests.cli.desk import desk, make_desk  # noqa: F401
from tests.command_line import stayhand

# ruff: noqa: F811 (imported fixtures)


def troubles():
    result = stayhand("doctor", "--json")
    found = {finding["check"]: finding["level"] for finding in result.json["findings"] if finding["level"] != "ok"}
    assert result.code == ("problem" in found.values())
    return found


def test_work_due_with_no_worker_is_a_problem(desk):
    outcome = desk.refund()
    assert troubles()["workers"] == "warning"
    stayhand("approve", outcome.id)
    assert troubles()["workers"] == "problem" and "stayhand worker" in stayhand("doctor").out
    desk.gate.start()
    outcome.wait(60)
    assert "workers" not in troubles()


def test_unknown_outcomes_stops_and_pages(desk):
    desk.call("charge", card="visa"), stayhand("stop")
    assert troubles().items() >= {"actions": "problem", "stops": "warning", "pages": "warning"}.items()


def test_stuck_work_and_unsealed_history(make_desk, maria, clock):
    desk = make_desk(clock=clock)
    maria.approve(desk.refund().id)
    desk.gate.close()
    maria.ledger.transact(None, lambda session: history.note(session, "noted", {}))
    clock.advance(minutes=10)
    maria.ledger.transact(None, lambda s: registry.heartbeat(s, holders.new_holder(), "desk", ["refund"]))
    assert {(f.check, f.level) for f in diagnose(maria)} >= {("actions", "problem"), ("history", "warning")}


def test_settings(desk, monkeypatch):
    assert "settings" not in troubles()
    desk.call("wire", pin="918273")
    assert troubles()["settings"] == "warning"
    monkeypatch.setenv("STAYHAND_SECRET_KEY", "short")
    assert troubles()["settings"] == "problem"


def test_a_file_that_is_no_ledger(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a database " * 100)
    result = stayhand("doctor", "--store", path)
    assert result.code == 1 and "unavailable" in result.out


def test_a_cleared_call_whose_live_objects_have_gone(make_gate, maria):
    gate = make_gate()
    asked = gate.tool("final", name="send", live=["connection"])(lambda connection: None)(object())
    gate.close()
    maria.approve(asked.id)
    [finding] = [finding for finding in diagnose(maria) if finding.check == "actions"]
    assert (finding.level, asked.id in finding.text) == ("warning", True)

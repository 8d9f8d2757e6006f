from stayhand import Effect
from stayhand.evidence.report import build
from stayhand.ledger.tallies import Scope


def test_volume_by_origin_reason_and_arm(make_gate):
    gate = make_gate({"tools": {"cancel": {"route": "run", "rollout": {"stage": 100, "by": "run"}}}})

    @gate.tool("final", preview=lambda plan, reason: Effect(targets=[plan], reason_code=reason))
    def cancel(plan: int, reason: str): ...

    for plan, reason in enumerate(["price", "no_help", "no_help"]):
        cancel(plan, reason)
    gate.record_manual("cancel", {"plan": 7, "reason": "price"}, origin="phone")
    gate.record_manual("cancel", {"plan": 8, "reason": "moved"}, origin="web", tenant="other")

    report = build(gate.ledger, Scope(tenants=["default"]))
    cells = {name: {tuple(row.values())[2:] for row in report.table(name).rows} for name in ("origins", "arms")}
    assert cells == {"origins": {("agent", 3, 0.75), ("phone", 1, 0.25)}, "arms": {("agent", 3, 3)}}
    reasons = report.table("reasons_by_origin")
    assert {tuple(row.values())[2:] for row in reasons.rows} == {("no_help", 2, 0, 0.5), ("price", 1, 1, 0.5)}
    assert reasons.note.startswith("Reason codes")
    assert report.table("origins").note.startswith("Description")


def test_manual_work_alone_is_a_baseline(make_gate):
    gate = make_gate()
    gate.record_manual("cancel", {}, origin="phone")
    rows = build(gate.ledger).table("origins").rows
    assert [(row["origin"], row["count"]) for row in rows] == [("phone", 1), ("agent", 0)]

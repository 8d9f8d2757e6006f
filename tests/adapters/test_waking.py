import pytest

from stayhand import BadInput, Effect, current
from stayhand.adapters import same_run

POLICY = {"tools": {"refund": {"route": "approve"}, "note": {"route": "run"}}}


def service(make_gate, seen):
    gate = make_gate(policy=POLICY)

    @gate.tool("final")
    def refund() -> None: ...

    @gate.tool("final", preview=lambda account: Effect(account=account, tenant="acme"))
    def note(account: str) -> None:
        seen.append(current().run)

    return gate, refund, note


def test_another_process_continues_a_tenants_run_with_its_scope(make_gate, maria):
    seen, statuses = [], []
    first, refund, _ = service(make_gate, seen)
    with first.run(id="t1", tenant="acme", account="c1", roles=["agent"], facts={"vip": True}, deadline=600):
        waiting = refund()
    second, _, note = service(make_gate, seen)

    @second.on_settled
    def wake(outcome):
        with same_run(second, outcome):
            statuses.extend([note("c1").status, note("c2").code])

    maria.approve(waiting.id)
    second.work()
    assert statuses == ["done", "out_of_scope"]
    [run] = seen
    assert (run.id, run.tenant, run.roles, run.facts, run.deadline) == ("t1", "acme", ("agent",), {"vip": True}, None)
    assert note("c1").code == "no_run"


def test_another_gates_outcome_is_refused(make_gate):
    _, refund, _ = service(make_gate, [])
    with pytest.raises(BadInput, match="from the gate"), same_run(make_gate(name="other"), refund()):
        pass

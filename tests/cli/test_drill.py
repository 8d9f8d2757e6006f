import json
import signal
import subprocess
import sys

import pytest

from stayhand import Error, Operator
from stayhand.ledger import history, registry, switches
from stayhand.oversight.drill import DRILLED, drill
from tests.command_line import stayhand
from tests.gate.desk import Desk, rules, sqlite_only
from tests.waiting import eventually

AGENT = """
import itertools, os, sys, time
from stayhand import Gate

gate = Gate("busy", store=sys.argv[1], policy={"default": "run"})
act = gate.tool("final", name="act")(lambda n: time.sleep(0.002))
for n in itertools.count():
    with gate.run(tenant=str(os.getpid())):
        act(n)
"""
ELSEWHERE = "far-away|other|1|a|b"


def recorded(operator):
    events = operator.ledger.read(lambda session: history.between(session, 0, 2**62))
    return [json.loads(event.detail) for event in events if event.event == DRILLED]


def add_silent_worker(operator):
    operator.ledger.transact(None, lambda session: registry.heartbeat(session, ELSEWHERE, "desk", []))


def during(meanwhile):
    """Do something while the drill's stop is on, and then interrupt it."""
    return {"interrupted": lambda: (meanwhile(), True)[1]}


def test_it_times_two_busy_agents(store):
    agents = [subprocess.Popen([sys.executable, "-c", AGENT, store]) for _ in range(2)]
    try:
        with Operator("maria", store=store) as maria:

            def newest():
                return [maria.actions(tenant=str(agent.pid), status="done", limit=1) for agent in agents]

            eventually(lambda: all(newest()))
            finished = stayhand("drill", "--store", store, "--json")
            result = finished.json
            print(f"drill: {result['seconds']} s, {result['refused']} calls refused")
            assert (finished.code, result.pop("ok")) == (0, True)
            assert sorted(int(seen.split()[2]) for seen in result["seen_by"]) == sorted(a.pid for a in agents)
            assert result["refused"] > 0 and result["seconds"] > 0
            assert recorded(maria) == [result] and maria.switches() == []
            before = [cards[0].id for cards in newest()]
            eventually(lambda: all(cards[0].id not in before for cards in newest()))
            assert "Nothing started." in stayhand("drill", "--store", store).out
    finally:
        for agent in agents:
            agent.kill()
            agent.wait()


def test_with_no_gate_alive_it_fails_and_stops_nothing(make_gate, store, maria):
    Desk(make_gate).refund("a")
    finished = stayhand("drill", "--store", store)
    assert finished.code == 1 and "no gate is alive" in finished.err
    assert maria.switches() == recorded(maria) == []


def test_a_gate_that_goes_quiet_fails_it(maria, clock):
    add_silent_worker(maria)
    result = drill(maria, limit=0.2, interrupted=lambda: clock.advance(minutes=1))
    assert result.seconds is None and result.failure is not None and "process 1 on far-away" in result.failure
    assert maria.switches() == [] and recorded(maria)[0]["failure"] == result.failure


def test_gates_that_all_exit_prove_nothing(maria):
    add_silent_worker(maria)
    result = drill(maria, interrupted=lambda: maria.ledger.transact(None, lambda s: registry.sign_out(s, ELSEWHERE)))
    assert result.failure == "every gate exited before it saw the stop"


def test_a_call_that_gets_past_the_stop_fails_it(make_gate, maria, monkeypatch):
    desk = Desk(make_gate)
    add_silent_worker(maria)
    real = switches.conditions
    monkeypatch.setattr(switches, "conditions", lambda *arguments: real(*arguments)._replace(stop=None))
    assert "started after the stop" in drill(maria, **during(lambda: desk.refund("a"))).failure


def test_what_fell_due_runs_afterwards_and_asks_nobody(make_gate, maria, clock):
    desk = Desk(make_gate, rules("refund", route="hold", hold="10s"))
    held = desk.refund("a")
    add_silent_worker(maria)
    drill(maria, **during(lambda: (clock.advance(seconds=11), desk.gate.work())))
    assert desk.did == []
    desk.gate.work()
    assert desk.gate.outcome(held.id).status == "done"


def test_a_real_stop_pressed_meanwhile_stays_on(make_gate, maria, make_operator, clock):
    desk = Desk(make_gate, rules("refund", route="hold", hold="10s"))
    desk.refund("a")
    add_silent_worker(maria)
    drill(maria, **during(lambda: (clock.advance(seconds=11), desk.gate.work(), make_operator("omar").stop("fire"))))
    desk.gate.work()
    assert [switch.reason for switch in maria.switches()] == ["fire"] and desk.did == []
    assert [card.status for card in maria.resume().fell_due] == ["awaiting_approval"]


def test_earlier_stops_stay_on(maria):
    add_silent_worker(maria)
    maria.stop("theirs", tenant="acme")
    drill(maria, limit=0.01)
    with pytest.raises(Error, match="stopped already"):
        drill(maria, tenant="acme")
    assert [switch.reason for switch in maria.switches()] == ["theirs"]


def test_an_exception_still_lifts_it(maria):
    def press_ctrl_c():
        raise KeyboardInterrupt

    add_silent_worker(maria)
    with pytest.raises(KeyboardInterrupt):
        drill(maria, interrupted=press_ctrl_c)
    assert maria.switches() == [] and recorded(maria)[0]["failure"] == "it was interrupted"


@sqlite_only
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_still_lifts_it(store, ending):
    with Operator("maria", store=store) as maria:
        add_silent_worker(maria)
        command = [sys.executable, "-m", "stayhand", "drill", "--store", store, "--limit", "600"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            eventually(maria.switches)
            process.send_signal(ending)
            assert "interrupted" in process.communicate()[0]
        assert process.returncode == 1 and maria.switches() == []


@pytest.mark.parametrize("limit", ["0", "nan", "-1"])
def test_a_bad_limit_is_refused(limit):
    assert stayhand("drill", "--limit", limit).code == 2

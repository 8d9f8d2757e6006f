from types import SimpleNamespace

import pytest

from stayhand.ledger import registry
from stayhand.oversight.drill import drill
from stayhand.oversight.witness import Witness
from tests.gate.desk import sqlite_only

ELSEWHERE = "far-away|other|1|a|b"


@sqlite_only
@pytest.mark.parametrize(("seconds", "failure"), [(30, None), (30.1, "it took longer than 30 s")])
def test_a_drill_fails_if_the_last_gate_sees_the_stop_after_thirty_seconds(maria, monkeypatch, seconds, failure):
    time = SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: None)
    monkeypatch.setattr("stayhand.oversight.drill.time", time)
    maria.ledger.transact(None, lambda session: registry.heartbeat(session, ELSEWHERE, "desk", []))

    def see_it_late():
        time.monotonic = lambda: seconds
        Witness(maria.ledger, "desk", ELSEWHERE).look()

    result = drill(maria, interrupted=see_it_late)
    assert (result.seconds, result.failure) == (seconds, failure)

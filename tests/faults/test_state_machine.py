"""Random histories, judged by a simple model. docs/model-checking.md says what is checked."""

import json
import logging
import os
import tempfile
from collections import Counter
from contextlib import contextmanager

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from stayhand.gate import admission, attempts, plans, purging, recording, releasing
from stayhand.ledger import actions, meters, switches
from stayhand.model.shares import Usage
from tests.faults.model.crashing import Crash
from tests.faults.model.machine import Machine

LONG_STEPS = int(os.environ.get("MODEL_STEPS", "0"))
SEED = int(os.environ.get("MODEL_SEED", "1"))
HISTORY = 100


@contextmanager
def sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/ledger.db"


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request):
    if request.param == "sqlite":
        return sqlite_file
    server = request.getfixturevalue("postgres")

    @contextmanager
    def database():
        url = server.new_database()
        yield url
        server.drop_database(url)

    return database


@pytest.fixture(autouse=True)
def without_tracebacks_of_injected_faults(caplog):
    caplog.set_level(logging.ERROR, logger="stayhand")
    yield
    own = [record for record in caplog.get_records("call") if not (record.exc_info and record.exc_info[0] is Crash)]
    assert not own, "the gate logged an error of its own"


def explore(new_store, steps):
    tally, batch = Counter(), 0
    options = settings(
        max_examples=5,
        stateful_step_count=HISTORY,
        derandomize=False,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    while tally["steps"] < steps:
        salt = f"{SEED}.{batch}"
        run_state_machine_as_test(seed(salt)(lambda salt=salt: Machine(new_store, tally, salt)), settings=options)
        batch += 1
    return tally


def test_the_gate_agrees_with_the_model(new_store):
    tally = explore(new_store, 2000 if new_store is sqlite_file else 600)
    reached = {name for name, count in tally.items() if count}
    assert reached >= {"crashes", "repeats", "action done", "action unknown", "action undone", "refused for limit"}


@pytest.mark.skipif(not LONG_STEPS, reason="the long mode runs only if MODEL_STEPS is set")
@pytest.mark.timeout(0)
def test_long_mode(new_store):
    tally = explore(new_store, LONG_STEPS)
    print(json.dumps(dict(sorted(tally.items())), indent=1))
    assert tally["crashes"] >= LONG_STEPS // 100


def _ignoring_stops(*arguments, real=switches.conditions):
    return real(*arguments)._replace(stop=None)


def _from_nothing(call, decision, draws, usage, real=recording.weigh, **options):
    return real(call, decision, draws, dict.fromkeys(usage, Usage()), **options)


def _never_asking(action, core, real=recording.entering):
    return real(action, core).to("ready")


def _assuming_failure(action, phase, now, error, **_):
    return attempts.failed(action, phase, now, error)


BREAKAGES = {
    "an unknown outcome is called a failure": ("untrue:", [(attempts, "doubted", _assuming_failure)]),
    "what waits is never woken": ("stuck:", [(actions, "wake", lambda *_: None)]),
    "stops are ignored": ("stop:", [(switches, "conditions", _ignoring_stops)]),
    "usage is forgotten": ("limit:|budget:", [(recording, "weigh", _from_nothing)]),
    "windows never roll": ("room:", [(meters, "sweeping", lambda *_: ())]),
    "repeats go unnoticed": ("twice:", [(admission.Earlier, "__bool__", lambda _: False)]),
    "nobody is asked": (
        "unapproved:|budget:|limit:|twice:",
        [(recording, "entering", _never_asking), (releasing, "approvals_hold", lambda *_: True)],
    ),
    "purge overlooks later writes": ("purge:", [(purging, "later_action", lambda *_: None)]),
    "a plan passes a failed step": ("order:|untrue:", [(plans, "_TOOK_EFFECT", ("done", "failed"))]),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_the_model_catches_a_broken_gate(breakage, monkeypatch):
    complaint, patches = BREAKAGES[breakage]
    for owner, name, broken in patches:
        monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        explore(sqlite_file, 5000)

"""The recipes in examples/durable, on the real engines, with the process really killed."""

import os
import signal
import socket
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import pytest

from stayhand import Operator
from tests.conftest import REQUIRE_PROGRAMS
from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/durable"
TEMPORAL = ROOT / ".tools/temporal/bin/temporal"


until = partial(eventually, patience=120)


@pytest.fixture(scope="module")
def temporal_address(tmp_path_factory):
    if not TEMPORAL.exists():
        (pytest.fail if REQUIRE_PROGRAMS else pytest.skip)("Temporal is not installed (run .ci/install-temporal)")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    environment = {"HOME": str(tmp_path_factory.mktemp("temporal")), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    describe = [TEMPORAL, "operator", "namespace", "describe", "--namespace", "default", "--address", address]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: subprocess.run(describe, env=environment, capture_output=True).returncode == 0)
            yield address
        finally:
            server.kill()


class Recipe:
    def __init__(self, engine, address, folder):
        self.engine, self.address, self.folder = engine, address, folder
        self.ticket, self.processes = f"ticket-{uuid.uuid4()}", []

    def start(self, pounds=40, *, guard="guarded", dies_when=None):
        """With nothing to arrange, it is the example itself that runs."""
        script = [Path(__file__).with_name("engine_process.py"), self.engine, guard, str(dies_when)]
        if guard == "guarded" and dies_when is None:
            script = [EXAMPLES / f"{self.engine}_refund.py"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DBOS")}
        environment |= {"PYTHONPATH": str(EXAMPLES)}
        command = [sys.executable, *script, *self.address, self.ticket, "ord_7", str(pounds)]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE))
        return self.processes[-1]

    def payments(self):
        file = self.folder / "payments.txt"
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture(params=["dbos", "temporal"])
def recipe(request, tmp_path):
    address = [request.getfixturevalue("temporal_address")] if request.param == "temporal" else []
    made = Recipe(request.param, address, tmp_path)
    yield made
    for process in made.processes:
        with process:
            process.kill()


@pytest.fixture
def operator():
    with Operator("maria") as operator:
        yield operator


def answer(process):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.decode().split()[-1]


def test_without_the_gate_the_engine_pays_twice(recipe):
    assert recipe.start(guard="bare", dies_when="paid").wait(120) == -signal.SIGKILL
    assert len(recipe.payments()) == 1
    assert answer(recipe.start(guard="bare")) == "done"
    assert len(recipe.payments()) >= 2


@pytest.mark.parametrize("moment", ["paid", "done"], ids=["before the gate's record", "before the engine's record"])
def test_with_the_gate_it_pays_once(recipe, operator, moment):
    assert recipe.start(dies_when=moment).wait(120) == -signal.SIGKILL
    assert len(recipe.payments()) == 1
    assert answer(recipe.start()) == "done"
    (card,) = operator.actions()
    assert recipe.payments() == [f"ord_7 40 {card.id}"]
    assert [found.id for found in operator.actions(run=recipe.ticket, status="done")] == [card.id]


def test_the_workflow_waits_for_one_approval_across_a_kill(recipe, operator):
    assert recipe.start(400, dies_when="awaiting_approval").wait(120) == -signal.SIGKILL
    (card,) = operator.actions(status="awaiting_approval")
    assert "repeated" not in str(operator.timeline(recipe.ticket))
    recovered = recipe.start(400)
    until(lambda: "repeated" in str(operator.timeline(recipe.ticket)))
    assert (recovered.poll(), recipe.payments()) == (None, [])
    operator.approve(card.id)
    assert answer(recovered) == "done"
    assert recipe.payments() == [f"ord_7 400 {card.id}"]
    assert len(operator.actions()) == 1


@pytest.mark.parametrize("recipe", ["dbos"], indirect=True)
def test_a_step_outlasts_more_errors_than_dbos_allows_by_default(recipe):
    assert (answer(recipe.start(dies_when="outage")), len(recipe.payments())) == ("done", 1)


def test_a_rejection_ends_the_wait(recipe, operator):
    waiting = recipe.start(400)
    (card,) = until(lambda: operator.actions(status="awaiting_approval"))
    operator.reject(card.id)
    assert (answer(waiting), recipe.payments()) == ("rejected", [])

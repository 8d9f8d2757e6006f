import os

import pytest
from hypothesis import HealthCheck, settings

from stayhand import Gate, Operator
from stayhand.testing import ManualClock
from tests.postgres_server import PostgresServer, find_program

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REQUIRE_PROGRAMS = bool(os.environ.get("REQUIRE_TEST_PROGRAMS"))


def need(program, package):
    """The path of a program. Without it the test skips, or in CI fails."""
    if path := find_program(program):
        return path
    reason = f"{program} is not installed (Debian: apt-get install {package})"
    return pytest.fail(reason) if REQUIRE_PROGRAMS else pytest.skip(reason)


@pytest.fixture(autouse=True)
def away_from_the_real_ledger(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("STAYHAND_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STAYHAND_STORE", str(tmp_path / "default.db"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def postgres():
    need("initdb", "postgresql")
    server = PostgresServer()
    yield server
    server.remove()


@pytest.fixture
def sqlite_store(tmp_path):
    return str(tmp_path / "ledger.db")


@pytest.fixture
def postgres_store(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """Every test that uses it runs on both databases: together they are the conformance suite."""
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def make_gate(store, clock):
    """A gate on the manual clock, with no background worker: call `gate.work()`."""
    gates = []

    def make(policy=None, *, name="desk", **options):
        gates.append(Gate(name, policy=policy, **{"store": store, "clock": clock, "worker": False, **options}))
        return gates[-1]

    yield make
    for gate in gates:
        gate.close(timeout=5)


@pytest.fixture
def make_operator(store, clock):
    operators = []

    def make(name="maria", **options):
        operators.append(Operator(name, **{"store": store, "clock": clock, **options}))
        return operators[-1]

    yield make
    for operator in operators:
        operator.close()


@pytest.fixture
def maria(make_operator):
    return make_operator("maria")

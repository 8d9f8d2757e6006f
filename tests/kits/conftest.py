import pytest
import sqlalchemy as sa

from stayhand.kits.files import Files
from tests.kits.worlds import UNATTENDED, fill, plant


@pytest.fixture
def store(sqlite_store):
    """The kits act on files and tables, so one kind of ledger is enough."""
    return sqlite_store


@pytest.fixture
def gate(make_gate):
    return make_gate(UNATTENDED)


@pytest.fixture
def root(tmp_path):
    return plant(tmp_path / "root")


@pytest.fixture
def files(gate, root):
    return Files(gate, roots=[root])


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, tmp_path):
    if request.param == "sqlite":
        engine = sa.create_engine(f"sqlite:///{tmp_path / 'app.db'}")
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys = ON"))
    else:
        engine = sa.create_engine(request.getfixturevalue("postgres_store").replace("://", "+psycopg://"))
    fill(engine)
    yield engine
    engine.dispose()

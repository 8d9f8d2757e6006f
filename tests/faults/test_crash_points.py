from contextlib import ExitStack, contextmanager
from itertools import count

import pytest

from stayhand import Operator
from tests.faults.crashing import crash_everywhere
from tests.faults.desk import World
from tests.faults.paths import PATHS


@pytest.fixture
def new_world(store, bank):
    """Each world is a gate of its own in one ledger, which is quicker than a database each."""
    with Operator("maria", store=store) as operator:
        operator.switches()
    return lambda: World(store, bank)


@pytest.mark.parametrize("noticed_by", ["pid", "lease"])
@pytest.mark.parametrize("name", PATHS)
def test_a_kill_at_any_commit_or_effect_repeats_nothing_and_loses_nothing(new_world, name, noticed_by, record_property):
    points = crash_everywhere(new_world, PATHS[name], elsewhere=noticed_by == "lease")
    assert points.count("after a commit") >= 3
    assert "after an effect" in points
    record_property("kills", len(points))


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_kill_while_the_ledger_is_created_leaves_one_that_works(database, bank, tmp_path, request):
    numbers = count()

    def new_world():
        if database == "sqlite":
            return World(str(tmp_path / f"{next(numbers)}.db"), bank)
        return World(request.getfixturevalue("postgres").new_database(), bank)

    assert crash_everywhere(new_world, PATHS["run"])


def commit_late(driver):
    """Breaks the write-first rule: each commit is put off until the ledger is next used."""
    pending, writing, reading, close = ExitStack(), driver.writing, driver.reading, driver.close

    @contextmanager
    def write(lock):
        pending.close()
        with ExitStack() as transaction:
            yield transaction.enter_context(writing(lock))
            pending.push(transaction.pop_all())

    driver.writing = write
    driver.reading = lambda **options: pending.close() or reading(**options)
    driver.close = lambda: pending.close() or close()


@pytest.mark.parametrize("name", ["run", "retry_after_lost_reply"])
def test_the_harness_fails_if_an_effect_can_start_before_its_record_is_committed(new_world, name):
    with pytest.raises(AssertionError, match="an effect has no record") as caught:
        crash_everywhere(new_world, PATHS[name], sabotage=commit_late)
    assert "killed after an effect" in caught.value.__notes__[0]

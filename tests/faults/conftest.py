import pytest

from tests.faults.bank import open_bank


@pytest.fixture(scope="module")
def bank():
    with open_bank() as bank:
        yield bank

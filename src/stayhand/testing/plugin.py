"""The pytest plugin. It has no hooks and no automatic fixtures, so a suite that asks for nothing is unchanged."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import pytest

import stayhand
from stayhand import testing

if TYPE_CHECKING:
    from stayhand import Gate
    from stayhand.testing import ManualClock, Sandbox


@pytest.fixture
def stayhand_clock() -> "ManualClock":
    """The clock of this test's isolated gates. It starts at the present, and moves only when told to."""
    return testing.ManualClock(datetime.now(UTC))


@pytest.fixture
def stayhand_isolate(stayhand_clock: "ManualClock") -> "Iterator[Callable[[Gate], Sandbox]]":
    """Call it with your own gate, to put that on a throw-away ledger and the manual clock until the test ends."""
    with ExitStack() as stack:
        yield lambda gate: stack.enter_context(testing.isolated(gate, stayhand_clock))


@pytest.fixture
def stayhand_sandbox(stayhand_isolate: "Callable[[Gate], Sandbox]") -> "Sandbox":
    """A new, isolated gate with no policy, as `.gate`, for tools that the test declares."""
    from stayhand.settings import Settings

    return stayhand_isolate(stayhand.Gate("test", store=":memory:", settings=Settings.model_construct()))

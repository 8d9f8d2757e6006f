import os
from collections import Counter

import pytest

from tests.faults.random_kills import kill_at_random

KILLS = int(os.environ.get("CRASH_KILLS", "25"))
SEED = os.environ.get("CRASH_SEED", "1")
KILLS_A_ROUND = 25


@pytest.mark.timeout(180 + 2 * KILLS)
def test_kills_at_random_instants_repeat_nothing_and_lose_nothing(store, bank):
    counted = Counter()
    while counted["kills"] < KILLS:
        counted += kill_at_random(store, bank, f"{SEED}/{counted['kills']}", KILLS_A_ROUND)
    print(f"\nseed {SEED}: {dict(counted)}")
    assert counted["effects"]

"""Waiting for another thread or process."""

import time

PATIENCE = 60  # seconds; only a failing test waits this long


def eventually(condition, patience=PATIENCE):
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)
    return value

"""Timing contestants in turns, and printing Markdown tables."""

import random
import statistics
import time
from typing import NamedTuple


class Taken(NamedTuple):
    """Medians, in milliseconds. `cpu` leaves out a database server's."""

    median: float
    cpu: float


def in_turns(contestants, count, seconds=60):
    """Each goes `count` times, or as often as fits in `seconds`."""
    times, end = [[] for _ in contestants], time.monotonic() + seconds
    while len(times[0]) < count and time.monotonic() < end:
        for index in random.sample(range(len(contestants)), len(contestants)):
            began, cpu = time.perf_counter(), time.process_time()
            contestants[index]()
            times[index].append((time.perf_counter() - began, time.process_time() - cpu))
    return [Taken(*(statistics.median(column) * 1000 for column in zip(*taken, strict=True))) for taken in times]


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    texts = [cell if isinstance(cell, str) else f"{cell:,.{2 if cell < 100 else 0}f}" for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)

"""Replaying many runs on every core. No run bears on another, so the decisions are the same."""

import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from stayhand.evidence.recordings import RecordedRun, Setting
from stayhand.evidence.replay import Assumption, Replayed, Replayer
from stayhand.policy.loading import stored_policy

_CALLS_FOR_A_PROCESS = 1500  # fewer take less time than starting one
_MOST_PROCESSES = 16
_RUNS_IN_A_BATCH = 25


class _Batch(NamedTuple):
    policy: str
    assume: Assumption
    facts: dict[str, Any]
    runs: list[RecordedRun]


def replay_all(runs: Sequence[tuple[RecordedRun, Setting]], assume: Assumption) -> Iterator[list[Replayed]]:
    """The decisions of each run, in order."""
    calls = sum(len(run.calls) for run, _ in runs)
    processes = min(os.cpu_count() or 1, calls // _CALLS_FOR_A_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        replayer = cache(lambda policy: Replayer(policy, assume))
        yield from (replayer(setting.policy).replay(run, setting.facts) for run, setting in runs)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(processes, get_context("spawn"), _follow_parent)  # a thread makes `fork` unsafe
    try:
        sent = deque((batch, pool.submit(_replay, batch)) for batch in _batches(runs, assume))
        while sent:
            batch, future = sent.popleft()
            # Arguments that are nested too deeply to be sent must still be refused, like any others.
            yield from _replay(batch) if isinstance(future.exception(), RecursionError) else future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(runs: Sequence[tuple[RecordedRun, Setting]], assume: Assumption) -> Iterator[_Batch]:
    for _, group in groupby(runs, lambda pair: (id(pair[1].policy), id(pair[1].facts))):
        alike, (setting, *_) = zip(*group, strict=True)
        for start in range(0, len(alike), _RUNS_IN_A_BATCH):
            yield _Batch(setting.policy.content, assume, setting.facts, list(alike[start : start + _RUNS_IN_A_BATCH]))


def _follow_parent() -> None:
    """Leave Ctrl-C to it, and end if it is killed."""
    from multiprocessing import parent_process

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(parent_process(),), daemon=True).start()


def _replay(batch: _Batch) -> list[list[Replayed]]:
    return [_replayer(batch.policy, batch.assume).replay(run, batch.facts) for run in batch.runs]


@cache
def _replayer(policy: str, assume: Assumption) -> Replayer:
    return Replayer(stored_policy(policy), assume)

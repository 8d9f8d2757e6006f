"""What a contestant is, and the process that times one. It also runs among the rivals, where stayhand is absent."""

import asyncio
import contextvars
import inspect
import json
import logging
import os
import pkgutil
import random
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

CROWD = 16
_effects = []


@dataclass
class Contestant:
    """`call(key, text)` makes one call. If only part of that should count, it returns its own measurement."""

    call: Callable | None = None
    call_async: Callable | None = None
    recorded: str | None = None  # SQL that counts the calls which its store holds as finished
    has_effect: bool = True  # each call must reach `effect` exactly once
    features: dict[str, Callable] | None = None  # calls by name, each of which checks its own effect


def effect():
    """The body of every tool."""
    _effects.append(None)
    return "ok"


def expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"expected {wanted!r:.200}, got {found!r:.500}")


def is_postgres(store):
    return store.startswith("postgresql://")


def stopwatch(function, *arguments, **options):
    """The seconds that it took, and what it returned."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def round_trip(ask, approve_and_execute):
    """A call that leaves out the person's pause, which varies so as not to fall in step with a poller."""

    def call(key, text):
        asking, request = stopwatch(ask, key, text)
        time.sleep(random.uniform(0.02, 0.03))
        executing, result = stopwatch(approve_and_execute, request)
        expect(result, "ok")
        return asking + executing

    return call


@cache
def text_of(size):
    """Made-up words in lines, which compress about as badly as real ones."""
    seeded = random.Random(size)
    letters = "abcdefghijklmnopqrstuvwxyz" * 3 + " " * 14 + "\n"
    return "".join(seeded.choices(letters, k=size))


def _calls_until(end, call, text):
    samples = []
    while not samples or time.perf_counter() < end:
        key, start = uuid.uuid4().hex, time.perf_counter()
        own = call(key, text)
        samples.append(own if isinstance(own, float) else time.perf_counter() - start)
    return samples


async def _awaits_until(end, call, text):
    samples = []
    while not samples or time.perf_counter() < end:
        key, start = uuid.uuid4().hex, time.perf_counter()
        await call(key, text)
        samples.append(time.perf_counter() - start)
    return samples


async def _tasks(count, *job):
    return await asyncio.gather(*(_awaits_until(*job) for _ in range(count)))


def serve(factory, store, options):
    """Answers each line of standard input with one round. The racer kills it when it has had enough."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not be taken for an answer
    loop, threads = asyncio.new_event_loop(), ThreadPoolExecutor(CROWD)
    contestant = pkgutil.resolve_name(f"benchmarks.contestants.{factory}")(store, **options)
    if inspect.iscoroutine(contestant):
        contestant = loop.run_until_complete(contestant)
    if contestant.features:
        logging.getLogger("stayhand").addHandler(logging.NullHandler())  # some tools fail on purpose
    calls = 0
    for line in sys.stdin:
        manner, size, feature, seconds = json.loads(line)
        text, start = text_of(size), time.perf_counter()
        end = start + seconds
        if feature:
            callers = [_calls_until(end, contestant.features[feature], text)]
        elif manner == "threads":
            job = (_calls_until, end, contestant.call, text)
            started = [threads.submit(contextvars.copy_context().run, *job) for _ in range(CROWD)]
            callers = [each.result() for each in started]
        elif manner == "alone" and contestant.call:
            callers = [_calls_until(end, contestant.call, text)]
        else:
            count = CROWD if manner == "tasks" else 1
            callers = loop.run_until_complete(_tasks(count, end, contestant.call_async, text))
        took, samples = time.perf_counter() - start, [sample for caller in callers for sample in caller]
        calls += len(samples)
        expect(len(_effects), calls if contestant.has_effect and not feature else 0)
        print(json.dumps([samples, took, contestant.recorded]), file=answers, flush=True)

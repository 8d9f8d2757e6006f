"""Standard error, written so that a client which never reads it cannot stall the proxy or the server."""

import logging
import os
import queue
import threading
from contextlib import suppress
from functools import cache

from stayhand.model.text import visible


def write(data: bytes) -> None:
    with suppress(queue.Full):
        _backlog().put_nowait(data)


def say(text: str) -> None:
    write(f"stayhand: {visible(text, keep_lines=True)}\n".encode())


def flush() -> None:
    backlog = _backlog()
    with backlog.all_tasks_done:
        backlog.all_tasks_done.wait_for(lambda: not backlog.unfinished_tasks, 0.5)


class Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record).removeprefix("stayhand: "))


@cache
def _backlog() -> queue.Queue[bytes]:
    backlog = queue.Queue[bytes](1000)

    def copy() -> None:
        while True:
            data = backlog.get()
            with suppress(OSError):
                os.write(2, data)
            backlog.task_done()

    threading.Thread(target=copy, name="stayhand stderr", daemon=True).start()
    return backlog

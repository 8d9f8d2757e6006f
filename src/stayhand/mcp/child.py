"""A server that runs as a child process, and speaks on its standard input and output."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import IO, cast

import psutil

from stayhand.mcp import log, wire
from stayhand.model.errors import BadInput, NotDone

_GRACE = 1.0  # seconds to end by itself, and again after SIGTERM
# Its input ends when this process does, even by SIGKILL, and it then ends the server's process group.
_WATCHDOG = 'read -r _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class Child:
    def __init__(
        self, command: Sequence[str], deliver: wire.Deliver, ended: Callable[[str], None], withheld: Collection[str]
    ) -> None:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith("STAYHAND_") and name not in withheld
        }
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                [shutil.which(command[0]) or command[0], *command[1:]],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise BadInput(f"cannot start the server `{command[0]}`: {error.strerror}") from None
        self._root = psutil.Process(self._process.pid)
        self._watchdog = None
        if os.name == "posix":
            watch, nowhere = ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)], subprocess.DEVNULL
            self._watchdog = subprocess.Popen(watch, stdin=pipe, stdout=nowhere, stderr=nowhere, start_new_session=True)
        self._input = cast(IO[bytes], self._process.stdin)
        self._writing, self._closing = threading.Lock(), threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(deliver, ended), name="stayhand server", daemon=True)
        self._reader.start()
        threading.Thread(target=self._drain, name="stayhand server's stderr", daemon=True).start()

    def send(self, message: wire.Json) -> None:
        try:
            line = wire.encode(message) + b"\n"
            with self._writing:
                self._input.write(line)
                self._input.flush()
        except (OSError, ValueError):
            raise NotDone("the server is not running") from None
        except RecursionError:
            raise NotDone("the message is nested too deeply") from None

    def close(self) -> None:
        with self._closing:
            if self._process.returncode is None:
                self._end_tree()
        if threading.current_thread() is not self._reader:
            self._reader.join(_GRACE)

    def _end_tree(self) -> None:
        tree = [self._root]
        with suppress(psutil.Error):
            tree += self._root.children(recursive=True)  # some may have left the process group
        threading.Thread(target=self._close_input, daemon=True).start()  # blocks, if the server has stopped reading
        for end, number in ((psutil.Process.terminate, "SIGTERM"), (psutil.Process.kill, "SIGKILL")):
            patience = time.monotonic() + _GRACE
            while any(map(_is_alive, tree)) and time.monotonic() < patience:
                time.sleep(0.01)
            for process in tree:
                with suppress(psutil.Error):
                    end(process)
            if self._watchdog:
                with suppress(OSError):
                    os.killpg(self._process.pid, getattr(signal, number))
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
        self._process.wait()

    def _close_input(self) -> None:
        with self._writing, suppress(OSError):
            self._input.close()

    def _read(self, deliver: wire.Deliver, ended: Callable[[str], None]) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as output:
                for line in output:
                    try:
                        messages = wire.from_server(line)
                    except ValueError:
                        log.write(line)  # a banner or a stray print
                        continue
                    for message in messages:
                        deliver(message)
        finally:
            ended("the server has exited")

    def _drain(self) -> None:
        with cast(IO[bytes], self._process.stderr) as errors:
            while data := os.read(errors.fileno(), 16384):
                log.write(data)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

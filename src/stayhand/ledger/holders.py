"""Naming the gate that holds an action, so that its death can be seen without waiting for its lease."""

import os
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

from stayhand.model.action import short_hash


def this_process() -> str:
    return _process(os.getpid())


def new_holder() -> str:
    return f"{this_process()}|{os.urandom(4).hex()}"


def is_alive(holder: str) -> bool | None:
    """None where only its lease can tell, as for another host."""
    _, place, pid, _, _ = holder.rsplit("|", 4)
    if place != _place():
        return None
    if int(pid) == os.getpid():
        return holder.startswith(this_process())  # or an earlier process had our pid
    import psutil

    try:
        return bool(psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return psutil.pid_exists(int(pid)) or False  # another user's process may be hidden from us
    except psutil.Error:
        return None


def describe(holder: str) -> str:
    host, _, pid, _, _ = holder.rsplit("|", 4)
    return f"process {pid} on {host}"


@cache
def _process(pid: int) -> str:
    return f"{socket.gethostname()}|{_place()}|{pid}|{os.urandom(4).hex()}"


@cache
def _place() -> str:
    """Equal only where a pid means the same process: containers can share a host name, but not pids."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [os.readlink("/proc/self/ns/pid"), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return short_hash(*parts)[:10]

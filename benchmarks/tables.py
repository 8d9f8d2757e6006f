"""Figures and targets, as Markdown."""

import operator
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

import apsw
import psutil

_COMPARISONS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}
_SCALES = {"ms": 1e3, "µs": 1e6, "%": 100, "a second": 1}


class Target(NamedTuple):
    what: str
    ours: float
    comparison: str
    bound: float
    unit: str = "ms"
    basis: str = ""

    @property
    def verdict(self):
        if self.ours < 0 or self.bound <= 0:  # a difference between two timings that noise has swamped
            return "too noisy to say"
        return "met" if _COMPARISONS[self.comparison](self.ours, self.bound) else "**missed**"

    def row(self):
        ours, bound = (f"{figure(value * _SCALES[self.unit])} {self.unit}" for value in (self.ours, self.bound))
        return [self.what, ours, f"{self.comparison} {bound}", self.basis, self.verdict]


def figure(value):
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if abs(value) >= 0.1 else f"{value:.4f}"


def ms(seconds):
    return figure(seconds * 1e3)


TIMING_COLUMNS = ["p50 ms", "round p50s", "p99 ms", "calls"]


def timing(result):
    """With few calls, a p99 would be only the slowest under another name."""
    calls, spread = len(result.samples), f"{ms(min(result.medians))} to {ms(max(result.medians))}"
    return [ms(result.p50), spread, ms(result.p99) if calls >= 100 else "", f"{calls:,}"]


def table(title, columns, rows):
    print(f"### {title}\n")
    for row in [columns, ["---"] * len(columns), *rows]:
        print(f"| {' | '.join(row)} |")
    print(f"\nLoad average {os.getloadavg()[0]:.1f}.\n", flush=True)


def machine(folder):
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    disk = max(mounts, key=lambda each: len(each.mountpoint)).fstype
    return [
        ["processor", f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"],
        ["memory", f"{psutil.virtual_memory().total / 2**30:.0f} GiB"],
        ["system", f"{platform.system()}, {disk}"],
        ["Python", platform.python_version()],
        ["stayhand's SQLite", apsw.sqlite_lib_version()],
    ]

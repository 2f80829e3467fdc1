"""Profiles of a server, by perf."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchlib import memory
from benchlib.cli import BenchError
from benchlib.cluster import run

FUNCTIONS = 15
_LINE = re.compile(r"^ *([\d.]+%) +\[(.)\] (\S+)", re.MULTILINE)


@contextmanager
def recording(pid: int, data: Path) -> Iterator[None]:
    """Sample a process and its descendants, including those that start meanwhile.

    perf's --delay cannot skip a warm-up: it misses the forks during it, and then
    has no names for those processes' functions.
    """
    pids = ",".join(map(str, memory.family(pid)))
    record = ["perf", "record", "--event=cpu-clock", "--freq=999", f"--pid={pids}"]
    record += ["--clockid=monotonic", "--no-buildid-cache", f"--output={data}"]
    # perf starts its command once it is sampling, and ends when that does.
    with subprocess.Popen(
        [*record, "--", "sh", "-c", "echo; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as perf:
        if not perf.stdout or not perf.stdout.readline():
            raise BenchError(f"perf did not start:\n{perf.communicate()[1].strip()}")
        try:
            yield
        finally:
            messages = perf.communicate()[1]
    if perf.returncode != 0:
        raise BenchError(f"perf failed:\n{messages.strip()}")


def hottest(data: Path, start: float, end: float) -> list[list[str]]:
    """Return function, space and share of time, between two time.monotonic()."""
    report = ["perf", "report", "--stdio", "--sort=symbol", f"--input={data}"]
    report.append(f"--time={start:.6f},{end:.6f}")
    return [
        [f"`{name}`", "kernel" if place == "k" else "user", share]
        for share, place, name in _LINE.findall(run(report, os.environ))[:FUNCTIONS]
    ]

"""Running pgbench and reading its output."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchlib.cli import BenchError
from benchlib.cluster import Cluster, Command, Install, run

# Ends a run whose server has hung; generous, as it has to cover connecting.
GRACE_SECONDS = 120

# Reports are due each second, but come a little late by varying amounts.
_JITTER = 0.25
_PROGRESS = re.compile(r"progress: ([\d.]+) s, ([\d.]+) tps, .*, 0 failed")


def steady_rate(lines: Iterable[str], warmup: int, seconds: int) -> float:
    """Return the mean TPS over a window of pgbench's progress reports.

    pgbench reports nothing until all clients are connected.  Its first report of
    a transaction counts as the first second of warm-up, however long it took.  No
    line past the window is read, and any that is not a clean report is an error.
    """
    first = start = previous = None
    transactions = 0.0
    for line in lines:
        report = _PROGRESS.match(line)
        if not report:
            raise BenchError(f"unexpected output from pgbench: {line.strip()}")
        now, rate = float(report[1]), float(report[2])
        if first is None:
            if rate == 0:
                continue
            first = now
        if start is not None and previous is not None:
            transactions += rate * (now - previous)
            if now - start >= seconds - _JITTER:
                return transactions / (now - start)
        elif now - first >= warmup - 1 - _JITTER:
            start = now
        previous = now
    raise BenchError("pgbench ended before the measurement was complete")


def processed(summary: str) -> int:
    """Return the number of transactions in pgbench's summary, if none failed."""
    done = re.search(
        r"^number of transactions actually processed: (\d+)", summary, re.MULTILINE
    )
    if not done or "\nnumber of failed transactions: 0 " not in summary:
        raise BenchError(f"pgbench did not complete every transaction:\n{summary}")
    return int(done[1])


def client_options(clients: int) -> list[str]:
    """Return the options for so many clients, on one pgbench thread per CPU."""
    jobs = min(clients, len(os.sched_getaffinity(0)))
    return [f"--client={clients}", f"--jobs={jobs}"]


@dataclass(frozen=True)
class Pgbench:
    """One installation's pgbench, to be used against every side."""

    install: Install

    def run(self, cluster: Cluster, options: Command) -> str:
        """Run pgbench to its end and return its summary."""
        command = [self.install.program("pgbench"), *options]
        return run(command, cluster.client_env(self.install))

    @contextmanager
    def running(self, cluster: Cluster, options: Command) -> Iterator[None]:
        """Run pgbench beside the body, and then wait for its end."""
        with subprocess.Popen(
            [self.install.program("pgbench"), *options],
            env=cluster.client_env(self.install),
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield
                processed(process.communicate()[0])
            finally:
                process.terminate()

    @contextmanager
    def reporting(
        self, cluster: Cluster, options: Command, seconds: int
    ) -> Iterator[Iterable[str]]:
        """Run pgbench beside a body that reads about so many progress reports.

        Its backends have exited afterwards.
        """
        command: Command = [
            self.install.program("pgbench"),
            *("--no-vacuum", "--progress=1", "--progress-timestamp"),
            f"--time={seconds + GRACE_SECONDS}",
            *options,
        ]
        with subprocess.Popen(
            ["timeout", str(seconds + GRACE_SECONDS), *command],
            env=cluster.client_env(self.install),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process.stderr or ()
            finally:
                process.terminate()
        cluster.wait_until_idle("pgbench")

    def steady_tps(
        self, cluster: Cluster, options: Command, warmup: int, seconds: int
    ) -> float:
        """Return the TPS over so many seconds, after connecting and warming up."""
        with self.reporting(cluster, options, warmup + seconds) as reports:
            return steady_rate(reports, warmup, seconds)

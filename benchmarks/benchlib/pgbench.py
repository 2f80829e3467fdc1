"""Running pgbench and reading its output."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchlib.cli import BenchError
from benchlib.cluster import Cluster, Command, Install, run

# Ends a run whose server has hung; generous, as it has to cover connecting.
GRACE_SECONDS = 120

# Reports are due each second, but come a little late by varying amounts.
_JITTER = 0.25
_PROGRESS = re.compile(r"progress: ([\d.]+) s, ([\d.]+) tps, .*, 0 failed")

# The share of transactions whose latency is logged.  Logging takes the client's
# time, which it may share with the server.
SAMPLING_RATE = 0.2
_LOGGED = re.compile(r"\d+ \d+ (\d+) \d+ (\d+) (\d+)( -?\d+)?\n")


@dataclass(frozen=True)
class Window:
    """The measured part of a run, in seconds since the epoch, and its mean TPS."""

    start: float
    end: float
    tps: float


def steady_window(lines: Iterable[str], warmup: int, seconds: int) -> Window:
    """Return the window of pgbench's progress reports that follows the warm-up.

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
                return Window(start, now, transactions / (now - start))
        elif now - first >= warmup - 1 - _JITTER:
            start = now
        previous = now
    raise BenchError("pgbench ended before the measurement was complete")


def logged_latencies(lines: Iterable[str], window: Window) -> list[int]:
    """Return the microseconds of the transactions in a log that ended in a window.

    With --rate, pgbench counts from the time for which a transaction was
    scheduled, so the lag in the last column is already included.
    """
    latencies = []
    for line in lines:
        logged = _LOGGED.fullmatch(line)
        if not logged:
            raise BenchError(f"unexpected line in pgbench's log: {line.strip()}")
        if window.start < int(logged[2]) + int(logged[3]) / 1e6 <= window.end:
            latencies.append(int(logged[1]))
    if not latencies:
        raise BenchError("pgbench logged no transaction during the measurement")
    return latencies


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
    env: Mapping[str, str] = field(default_factory=dict)  # overrides the cluster's

    def _env(self, cluster: Cluster) -> dict[str, str]:
        return {**cluster.client_env(self.install), **self.env}

    def run(self, cluster: Cluster, options: Command) -> str:
        """Run pgbench to its end and return its summary."""
        command = [self.install.program("pgbench"), *options]
        return run(command, self._env(cluster))

    @contextmanager
    def running(self, cluster: Cluster, options: Command) -> Iterator[None]:
        """Run pgbench beside the body, and then wait for its end."""
        with subprocess.Popen(
            [self.install.program("pgbench"), *options],
            env=self._env(cluster),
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

        Afterwards its logs are complete, and its backends have exited.
        """
        command: Command = [
            self.install.program("pgbench"),
            *("--no-vacuum", "--progress=1", "--progress-timestamp"),
            f"--time={seconds + GRACE_SECONDS}",
            *options,
        ]
        with subprocess.Popen(
            command,
            env=self._env(cluster),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            watchdog = threading.Timer(seconds + GRACE_SECONDS, process.kill)
            try:
                watchdog.start()
                yield process.stderr or ()
                # This is how --time ends a run.  Other signals lose buffered logs.
                process.send_signal(signal.SIGALRM)
                rest = "".join(process.stderr or ())
                if process.wait() != 0:
                    raise BenchError(f"pgbench did not end cleanly:\n{rest}")
            finally:
                watchdog.cancel()
                process.kill()
        cluster.wait_until_idle("pgbench")

    def steady_tps(
        self, cluster: Cluster, options: Command, warmup: int, seconds: int
    ) -> float:
        """Return the TPS over so many seconds, after connecting and warming up."""
        with self.reporting(cluster, options, warmup + seconds) as reports:
            return steady_window(reports, warmup, seconds).tps

    def steady_latencies(
        self, cluster: Cluster, options: Command, warmup: int, seconds: int
    ) -> tuple[float, list[int]]:
        """Return steady_tps(), and a sample of its transactions' microseconds."""
        with tempfile.TemporaryDirectory(dir=cluster.socket_dir) as logs:
            options = [
                *options,
                *("--log", f"--log-prefix={logs}/log"),
                f"--sampling-rate={SAMPLING_RATE}",
            ]
            with self.reporting(cluster, options, warmup + seconds) as reports:
                window = steady_window(reports, warmup, seconds)
            text = "".join(log.read_text() for log in Path(logs).iterdir())
        return window.tps, logged_latencies(text.splitlines(keepends=True), window)

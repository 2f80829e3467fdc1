"""The cases of pgbench -S, and their tables.

The options are those of select-only.
"""

import argparse
import statistics
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from benchlib import accounts, loopback, pgbouncer
from benchlib.cluster import Cluster
from benchlib.pgbench import Pgbench, client_options
from benchlib.report import comparison, table
from benchlib.rounds import HUGE, VANILLA, Samples, alternate, percentile, ratio
from benchlib.sides import EARLIER, PGBOUNCER, THREADS, Bench

# The values of --cases, and what each adds to a case's label
KINDS = {
    "clients": "",
    "jobs": ", a thread each",
    "tcp": ", TCP",
    "ssl": ", SSL",
    "single": "",
    "paced": "",
}
OVER_TCP = ("tcp", "ssl")
CLIENTS_PER_WARMUP_SECOND = 400
PACED_SHARE = 0.25  # of vanilla's highest rate with the same clients

# The sides of --remedies: sessions of the threaded server, with these PGOPTIONS
NO_HOLD, NEITHER = "no-hold", "no-hold-or-templates"
SESSION_OPTIONS = {
    NO_HOLD: "-c hold_replies=off",
    NEITHER: "-c hold_replies=off -c plan_templates=off",
}
# Each gain, as a side and its baseline
GAINS = {
    "threads alone": (NEITHER, VANILLA),
    "plan templates": (NO_HOLD, NEITHER),
    "held replies (local only)": (THREADS, NO_HOLD),
    "all": (THREADS, VANILLA),
    "all but held replies": (NO_HOLD, VANILLA),
}


@dataclass(frozen=True)
class Case:
    """A load that the sides take turns to serve."""

    kind: str
    protocol: str
    clients: int


@dataclass(frozen=True)
class Result:
    """A case's measurements.  Latencies are in milliseconds."""

    tps: Samples = field(default_factory=dict)
    mean: Samples = field(default_factory=dict)
    p99: Samples = field(default_factory=dict)


def cases(options: argparse.Namespace) -> list[Case]:
    """Return the cases to measure."""
    clients = {"clients": options.clients, "single": [1]}
    return [
        Case(kind, protocol, count)
        for kind in options.cases
        for protocol in options.protocols
        for count in clients.get(kind, [options.case_clients])
    ]


def warmup_seconds(clients: int, options: argparse.Namespace) -> int:
    """Return the time to discard before a measurement."""
    return options.warmup or 1 + clients // CLIENTS_PER_WARMUP_SECOND


@dataclass(frozen=True)
class Runner:
    """Measures cases on running servers.  Get one from serving()."""

    bench: Bench
    clusters: Mapping[str, Cluster]
    options: argparse.Namespace
    password: str

    def _sides(self, case: Case) -> list[str]:
        absent = []
        if case.kind != "clients":
            absent = [HUGE, PGBOUNCER]
        elif case.protocol == "prepared" and self.options.pgbouncer:
            absent = [] if pgbouncer.prepares() else [PGBOUNCER]
        names = [name for name in self.clusters if name not in absent]
        return [*names, *SESSION_OPTIONS] if self.options.remedies else names

    def _run(self, side: str, case: Case, load: list[str]) -> tuple[float, list[int]]:
        cluster = self.clusters[THREADS if side in SESSION_OPTIONS else side]
        env = {"PGOPTIONS": SESSION_OPTIONS.get(side, "")}
        if case.kind in OVER_TCP:
            env |= loopback.client_env(cluster, self.password, ssl=case.kind == "ssl")
        warmup = warmup_seconds(case.clients, self.options)
        return Pgbench(self.bench.vanilla, env).steady_latencies(
            cluster, load, warmup, self.options.seconds
        )

    def measure(self, case: Case) -> tuple[str, Result]:
        """Run the rounds of a case, and return its label and its result."""
        clients = "1 client" if case.clients == 1 else f"{case.clients:,} clients"
        label = f"{case.protocol}, {clients}{KINDS[case.kind]}"
        load = ["-S", "-M", case.protocol, *client_options(case.clients)]
        if case.kind == "jobs":
            load.append(f"--jobs={case.clients}")
        elif case.kind == "paced":
            rate = self.options.rate or round(
                self._run(VANILLA, case, load)[0] * PACED_SHARE
            )
            load.append(f"--rate={rate}")
            label += f" at {rate:,} TPS"
        result = Result()

        def turn(side: str) -> float:
            tps, latencies = self._run(side, case, load)
            result.mean.setdefault(side, []).append(statistics.fmean(latencies) / 1000)
            result.p99.setdefault(side, []).append(percentile(latencies, 99) / 1000)
            return tps

        sides = {name: name for name in self._sides(case)}
        result.tps.update(alternate(label, sides, self.options.rounds, turn))
        return label, result


@contextmanager
def serving(
    bench: Bench, clusters: Mapping[str, Cluster], options: argparse.Namespace
) -> Iterator[Runner]:
    """Run the clusters, prewarmed, and on TCP as well where a case needs that."""
    listening = []
    if any(kind in OVER_TCP for kind in options.cases):
        listening = [clusters[side.name] for side in bench.without(HUGE, PGBOUNCER)]
    loopback.listen(bench.space, listening, ssl="ssl" in options.cases)
    with accounts.prewarmed(bench, clusters):
        yield Runner(bench, clusters, options, loopback.admit(listening))


def remedies(tps: Mapping[str, Samples]) -> str:
    """Tabulate the factor by which each remedy raises the throughput, by case."""
    rows = [
        [label, *(str(ratio(s[side], s[base])) for side, base in GAINS.values())]
        for label, s in tps.items()
    ]
    return table(["Gain in TPS, median (range)", *GAINS], rows)


def tables(results: Mapping[str, Result]) -> Iterator[str]:
    """Tabulate the throughput, what it is owed to, and the latencies."""
    tps = {label: result.tps for label, result in results.items()}
    yield comparison("TPS", tps, rivals=[HUGE, PGBOUNCER, EARLIER])
    if all(NO_HOLD in samples for samples in tps.values()):
        yield remedies(tps)
    p99 = {label: result.p99 for label, result in results.items()}
    yield comparison("99th percentile of latency in ms", p99, rivals=[EARLIER])
    mean = {label: result.mean for label, result in results.items()}
    yield comparison("Mean latency in ms", mean, rivals=[EARLIER])

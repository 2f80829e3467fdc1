"""pgbench's database, loaded once and prewarmed on every side."""

import argparse
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchlib.cli import BenchError, progress
from benchlib.cluster import Cluster, Side
from benchlib.rounds import VANILLA
from benchlib.sides import Bench

ROWS_PER_SCALE = 100000
MEGABYTES_PER_SCALE = 20  # the data takes 15

# An index scan, because a large sequential scan bypasses shared buffers.
PREWARM = """
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SELECT sum(abalance) FROM pgbench_accounts WHERE aid > 0;
"""


def settings(scale: int, clients: int) -> dict[str, str]:
    """Return settings with room for the whole database, and for the clients."""
    return {
        "shared_buffers": f"{max(128, scale * MEGABYTES_PER_SCALE)}MB",
        "max_connections": str(clients + 10),
        "autovacuum": "off",
    }


def _template(bench: Bench, scale: int, script: str = "") -> Cluster:
    progress(f"loading scale {scale}")
    first = bench.space.cluster(
        Side(VANILLA, bench.vanilla), {"fsync": "off", "max_wal_size": "64MB"}
    )
    with bench.running(first):
        bench.pgbench.run(first, ["--initialize", "--quiet", f"--scale={scale}"])
        first.sql(script)
    return first


def load(
    bench: Bench,
    sides: Sequence[Side],
    scale: int,
    server_settings: Mapping[str, str],
    script: str = "",
) -> dict[str, Cluster]:
    """Load the database, run a script in it, and give each side a stopped copy."""
    space = bench.space
    first = _template(bench, scale, script)
    # Vanilla gets a copy too, so that all files were written alike.
    clusters = {s.name: space.cluster(s, server_settings, first) for s in sides}
    space.remove(first)
    os.sync()
    return clusters


def load_read_only(
    bench: Bench, scale: int, server_settings: Mapping[str, str], keep: Path | None
) -> dict[str, Cluster]:
    """Give each side a stopped cluster, all with the same files for the tables.

    With a directory to keep it in, the database is loaded only by the first run.
    """
    space = bench.space
    directory = keep or space.path
    directory.mkdir(parents=True, exist_ok=True)
    if directory.stat().st_dev != space.path.stat().st_dev:
        raise BenchError(f"{directory} is not on the file system of $TMPDIR")
    data = directory / f"scale-{scale}"
    if not data.exists():
        loaded = _template(bench, scale).data
        os.sync()
        loaded.rename(data)
    clusters = {
        side.name: space.linked_cluster(side, server_settings, data)
        for side in bench.sides
    }
    os.sync()
    return clusters


@contextmanager
def prewarmed(bench: Bench, clusters: Mapping[str, Cluster]) -> Iterator[None]:
    """Run all the clusters, each with the accounts in its shared buffers."""
    progress("starting and prewarming the servers")
    with ExitStack() as stack:
        # Huge pages are easiest to find before the shared buffers fill.
        for cluster in clusters.values():
            stack.enter_context(bench.running(cluster))
        for cluster in clusters.values():
            cluster.sql(PREWARM)
        yield


def heading(
    title: str, options: argparse.Namespace, server_settings: Mapping[str, str]
) -> str:
    """Describe a timed run with the options --scale, --rounds and --seconds."""
    return (
        f"{title} at scale {options.scale}, "
        f"{options.rounds} rounds of {options.seconds} s\n"
        f"Settings: {', '.join(f'{k} = {v}' for k, v in server_settings.items())}"
    )

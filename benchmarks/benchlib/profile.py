"""Profiles of a server, by perf."""

import os
import re
from collections.abc import Mapping

from benchlib import memory
from benchlib.cluster import Cluster, Command, run
from benchlib.report import table

FUNCTIONS = 15
_LINE = re.compile(r"^ *([\d.]+%) +\[(.)\] (\S+)", re.MULTILINE)


def hottest(
    cluster: Cluster, client: Command, env: Mapping[str, str], warmup: int
) -> str:
    """Tabulate where a server's time goes while a client runs, after a warm-up.

    perf follows the processes and threads that the server starts meanwhile.
    """
    data = cluster.socket_dir / "perf.data"
    pids = ",".join(map(str, memory.family(cluster.pid)))
    record = ["perf", "record", "--event=cpu-clock", "--freq=999", f"--pid={pids}"]
    record += [f"--delay={warmup * 1000}", "--no-buildid-cache", f"--output={data}"]
    run([*record, "--", *client], env)
    report = ["perf", "report", "--stdio", "--sort=symbol", f"--input={data}"]
    rows = [
        [f"`{name}`", "kernel" if place == "k" else "user", share]
        for share, place, name in _LINE.findall(run(report, os.environ))[:FUNCTIONS]
    ]
    return table([f"Profile of {cluster.side.name}", "Space", "Time"], rows)

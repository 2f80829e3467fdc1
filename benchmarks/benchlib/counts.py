"""Instructions and system calls.

Each function starts a stopped cluster under a tool, runs a workload, stops the
cluster and returns the total.  slope() takes the fixed costs out of it.
"""

import re
from collections.abc import Callable, Sequence

from benchlib.cli import BenchError
from benchlib.cluster import Cluster, Command

Workload = Callable[[], object]
Counter = Callable[[Cluster, Workload], int]


def callgrind_total(profile: str) -> int:
    """Return the number of instructions in a callgrind output file."""
    total = re.search(r"^totals: (\d+)", profile, re.MULTILINE)
    if not total:
        raise BenchError("callgrind's output has no total")
    return int(total[1])


def strace_total(summary: str) -> int:
    """Return the number of calls in the summary of `strace -c -U calls,name`."""
    total = re.search(r"^\s*(\d+) total$", summary, re.MULTILINE)
    if not total:
        raise BenchError("strace's summary has no total")
    return int(total[1])


def _outputs(cluster: Cluster, tool: Command, workload: Workload) -> list[str]:
    cluster.start(tool)
    workload()
    cluster.stop()
    outputs = []
    for path in cluster.socket_dir.glob("count.*"):
        outputs.append(path.read_text(errors="replace"))
        path.unlink()
    return outputs


def instructions(cluster: Cluster, workload: Workload, *, workers: bool = False) -> int:
    """Count the user-space instructions of client backends, by callgrind.

    Their parallel workers are included on request.
    """
    tool = [
        *("valgrind", "--tool=callgrind", "--quiet", "--vgdb=no"),
        "--toggle-collect=PostgresMain",
        *(["--toggle-collect=ParallelWorkerMain"] if workers else []),
        f"--callgrind-out-file={cluster.socket_dir}/count.%p",
    ]
    # A process that was killed at shutdown leaves an empty file.
    total = sum(map(callgrind_total, filter(None, _outputs(cluster, tool, workload))))
    if total == 0:
        raise BenchError(f"callgrind saw no backend of the {cluster.side.name} server")
    return total


def system_calls(cluster: Cluster, workload: Workload) -> int:
    """Count the system calls of the whole server, by strace."""
    output = cluster.socket_dir / "count.strace"
    tool: Command = ["strace", "-f", "-c", "-U", "calls,name", "-o", output]
    return sum(map(strace_total, _outputs(cluster, tool, workload)))


def named_system_calls(
    cluster: Cluster, workload: Workload, names: Sequence[str], wrapper: Command = ()
) -> dict[str, int]:
    """Count each of some system calls, without slowing down the others.

    A wrapper goes between strace and the server.
    """
    output = cluster.socket_dir / "count.strace"
    tool: Command = [
        *("strace", "-f", "--seccomp-bpf", f"--trace={','.join(names)}"),
        *("-c", "-U", "calls,name", "-o", output),
        *wrapper,
    ]
    (summary,) = _outputs(cluster, tool, workload)
    found = {name: n for n, name in re.findall(r"(?m)^\s*(\d+) (\w+)$", summary)}
    return {name: int(found.get(name, 0)) for name in names}


def slope(total: Callable[[int], int], few: int, many: int) -> float:
    """Return the cost of one repetition, from the totals for few and for many."""
    return (total(many) - total(few)) / (many - few)

"""A server's memory: PSS plus page tables, summed over its processes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")


def family(root: int, proc: Path = PROC) -> list[int]:
    """Return a process and all its descendants."""
    children = defaultdict(list)
    for directory in proc.glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            # The name, in parentheses, can hold any character.
            fields = (directory / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(int(directory.name))
    members, pending = [], [root]
    while pending:
        members.append(pending.pop())
        pending += children[members[-1]]
    return members


def kilobytes(root: int, proc: Path = PROC) -> int:
    """Return the memory of a process and its descendants, some of which may exit."""
    total = 0
    for pid in family(root, proc):
        for file, field in (("smaps_rollup", "Pss"), ("status", "VmPTE")):
            with suppress(FileNotFoundError, ProcessLookupError):
                text = (proc / str(pid) / file).read_text(errors="replace")
                total += sum(map(int, re.findall(rf"(?m)^{field}:\s+(\d+) kB", text)))
    return total


def settling_time(readings: Sequence[tuple[float, int]], tolerance: float) -> float:
    """Return the time of the first reading that is about as low as the last."""
    return next(time for time, size in readings if size <= readings[-1][1] + tolerance)

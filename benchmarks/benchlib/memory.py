"""A server's memory with its page tables, summed over its processes."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")
SAMPLE_SECONDS = 0.02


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


def _sizes(file: Path) -> Counter[str]:
    """Return a file's fields in kilobytes, which are zero if its process has exited."""
    try:
        text = file.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        text = ""
    fields = re.findall(r"(?m)^(\w+):\s+(\d+) kB", text)
    return Counter({name: int(size) for name, size in fields})


def _total(field: str, root: int, proc: Path) -> int:
    return sum(
        _sizes(proc / f"{pid}/smaps_rollup")[field]
        + _sizes(proc / f"{pid}/status")["VmPTE"]
        for pid in family(root, proc)
    )


def kilobytes(root: int, proc: Path = PROC) -> int:
    """Return the PSS of a process and its descendants, some of which may exit."""
    return _total("Pss", root, proc)


def private_kilobytes(root: int, proc: Path = PROC) -> int:
    """Do as kilobytes(), but leave out shared memory and files."""
    return _total("Pss_Anon", root, proc)


class _ProcessPeak:
    """The most private memory that one process has had.

    The kernel's high-water mark misses no peak, but includes shared memory and
    files.  Samples tell how much those were when the mark rose.
    """

    def __init__(self, directory: Path) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            (directory / "clear_refs").write_text("5")  # resets the mark
        self._status = directory / "status"
        self._last = _sizes(self._status)
        self._peak = self._last["RssAnon"] + self._last["VmPTE"]

    def sample(self) -> int:
        """Take a sample, and return how far the process is below its peak."""
        now = _sizes(self._status)
        private = now["RssAnon"] + now["VmPTE"]
        self._peak = max(self._peak, private)
        if now["VmHWM"] > self._last["VmHWM"]:
            shared = max(s["RssShmem"] + s["RssFile"] for s in (self._last, now))
            tables = max(s["VmPTE"] for s in (self._last, now))
            self._peak = max(self._peak, now["VmHWM"] - shared + tables)
        self._last = now
        return self._peak - private


def private_peak(root: int, work: Callable[[], object], proc: Path = PROC) -> int:
    """Return the most that private_kilobytes() was in the course of some work.

    This adds up the processes' peaks, so it is for work in which only one of them
    shrinks.  A process that starts meanwhile counts with its size at the end.
    """
    peaks = [_ProcessPeak(proc / str(pid)) for pid in family(root, proc)]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            for peak in peaks:
                peak.sample()

    with ThreadPoolExecutor() as pool:
        try:
            watching = pool.submit(watch)
            work()
        finally:
            done.set()
        watching.result()

    # RSS counts a page that fork() has shared once for each process, so it serves
    # only for the difference.  Memory that goes back between these readings would
    # be lost or counted twice, so repeat them until none does.
    while True:
        fall = sum(peak.sample() for peak in peaks)
        level = private_kilobytes(root, proc)
        if sum(peak.sample() for peak in peaks) == fall:
            return level + fall


def settling_time(readings: Sequence[tuple[float, int]], tolerance: float) -> float:
    """Return the time of the first reading that is about as low as the last."""
    return next(time for time, size in readings if size <= readings[-1][1] + tolerance)

"""Reserving huge pages for the length of a run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchlib.cli import BenchError
from benchlib.cluster import Cluster

POOL_SIZE = Path("/proc/sys/vm/nr_hugepages")


def needed(clusters: Iterable[Cluster]) -> int:
    """Return how many huge pages these stopped clusters need to run together."""
    setting = "shared_memory_size_in_huge_pages"
    return sum(int(cluster.computed_setting(setting)) for cluster in clusters)


@contextmanager
def reserved(pages: int, pool_size: Path = POOL_SIZE) -> Iterator[None]:
    """Grow the kernel's pool by so many pages, and restore its size on leaving."""
    before = int(pool_size.read_text())
    try:
        pool_size.write_text(str(before + pages))
        granted = int(pool_size.read_text()) - before
        if granted < pages:
            raise BenchError(f"the kernel found only {granted} of {pages} huge pages")
        yield
    finally:
        pool_size.write_text(str(before))

"""How many connections a machine can hold."""

import os
import resource
from collections.abc import Iterable
from dataclasses import dataclass

# A backend of vanilla's, with its page tables
BUSY_BYTES, IDLE_BYTES = 12 * 2**20, 5 * 2**19

# The threaded server's socket and wait set for a connection
DESCRIPTORS = 2.5


@dataclass(frozen=True)
class Capacity:
    """A machine's size, and the most connections that its user allows."""

    cpus: int
    memory: int
    descriptors: int
    connections: int

    def fitting(self, wanted: Iterable[int], bytes_each: int, taken: int) -> list[int]:
        """Reduce numbers of connections to what fits, with some bytes already taken."""
        room = min((self.memory - taken) / bytes_each, self.descriptors / DESCRIPTORS)
        most = min(max(int(room) // 100, 1) * 100, self.connections)
        return sorted({min(count, most) for count in wanted})


def descriptor_limit() -> int:
    """Return the most descriptors that a process may ask for."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def this_machine(connections: int) -> Capacity:
    """Return the capacity of the machine that we run on."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cpus = len(os.sched_getaffinity(0))
    return Capacity(cpus, memory, descriptor_limit(), connections)

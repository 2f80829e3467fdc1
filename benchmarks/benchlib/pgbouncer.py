"""A connection pooler in front of a server."""

import os
import re
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchlib.cli import BenchError
from benchlib.cluster import POLL_SECONDS, SUPERUSER, Cluster, Workspace, run

POOL_SIZE = 8
PORT_OFFSET = 1000  # from the server's; it too only names a socket
FIRST_TO_PREPARE = (1, 21)


def _program() -> str:
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        raise BenchError("--pgbouncer needs PgBouncer (Debian's package pgbouncer)")
    return program


def parse_version(output: str) -> tuple[int, int]:
    """Return the major and minor version in what `pgbouncer --version` prints."""
    found = re.match(r"PgBouncer (\d+)\.(\d+)", output)
    if not found:
        raise BenchError(f"unexpected version of PgBouncer: {output.strip()}")
    return int(found[1]), int(found[2])


def _version() -> tuple[int, int]:
    return parse_version(run([_program(), "--version"], os.environ))


def prepares() -> bool:
    """Tell whether this PgBouncer has prepared statements in transaction mode."""
    return _version() >= FIRST_TO_PREPARE


def describe() -> str:
    """Describe the pooler in a line."""
    major, minor = _version()
    return f"PgBouncer: {major}.{minor}, transaction mode, pool of {POOL_SIZE}" + (
        "" if prepares() else "; this version cannot run prepared statements"
    )


@contextmanager
def pooling(space: Workspace, cluster: Cluster) -> Iterator[None]:
    """Send a cluster's clients through PgBouncer, apart from its own psql."""
    port = cluster.port + PORT_OFFSET
    lines = [
        "[databases]",
        f"postgres = host='{space.path}' port={cluster.port} user={SUPERUSER}",
        "[pgbouncer]",
        "listen_addr =",
        f"listen_port = {port}",
        f"unix_socket_dir = {space.path}",
        "auth_type = any",
        "pool_mode = transaction",
        f"default_pool_size = {POOL_SIZE}",
        f"max_client_conn = {cluster.settings['max_connections']}",
        "log_connections = 0",
        "log_disconnections = 0",
        "max_prepared_statements = 100" if prepares() else "",
    ]
    config = space.path / f"pgbouncer-{port}.ini"
    config.write_text("\n".join(lines) + "\n")
    config.chmod(0o644)
    log = config.with_suffix(".log")
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    command = space.as_server_user(
        ["prlimit", f"--nofile={descriptors}", _program(), config]
    )
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stderr=output, start_new_session=True) as process,
    ):
        try:
            while "process up" not in log.read_text():
                if process.poll() is not None:
                    raise BenchError(f"PgBouncer did not start:\n{log.read_text()}")
                time.sleep(POLL_SECONDS)
            cluster.pooler_port = port
            yield
        finally:
            cluster.pooler_port = None
            process.kill()

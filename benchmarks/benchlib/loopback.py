"""TCP and SSL connections to a server.

Every user of the machine can reach a port on loopback, so it takes a password.
"""

import secrets
import socket
from collections.abc import Iterable
from contextlib import ExitStack

from benchlib.cluster import SUPERUSER, Cluster, Workspace, run

ADDRESS = "127.0.0.1"
_HBA = f"""\
local all all trust
host all {SUPERUSER} {ADDRESS}/32 scram-sha-256
"""


def listen(space: Workspace, clusters: Iterable[Cluster], *, ssl: bool) -> None:
    """Have stopped clusters listen on free ports, where nobody can log in yet."""
    with ExitStack() as probes:  # open together, so that their ports differ
        for cluster in clusters:
            probe = probes.enter_context(socket.socket())
            probe.bind((ADDRESS, 0))
            cluster.port = probe.getsockname()[1]
            (cluster.data / "pg_hba.conf").write_text(_HBA)
            cluster.settings["listen_addresses"] = ADDRESS
            if ssl:
                _certify(space, cluster)


def _certify(space: Workspace, cluster: Cluster) -> None:
    command = [
        *("openssl", "req", "-x509", "-nodes", "-subj", f"/CN={ADDRESS}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-keyout", f"{cluster.data}/server.key"),
        *("-out", f"{cluster.data}/server.crt"),
    ]
    run(space.as_server_user(command), cluster.side.install.env())
    cluster.settings["ssl"] = "on"


def admit(clusters: Iterable[Cluster]) -> str:
    """Give the superuser of running clusters a random password, and return it."""
    password = secrets.token_hex(16)
    for cluster in clusters:
        # Such a password needs no stretching, which would only slow connecting.
        cluster.sql(
            f"SET scram_iterations = 1; ALTER ROLE {SUPERUSER} PASSWORD '{password}'"
        )
    return password


def client_env(cluster: Cluster, password: str, *, ssl: bool) -> dict[str, str]:
    """Return what a libpq program needs on top of Cluster.client_env()."""
    return {
        "PGHOST": ADDRESS,
        "PGPASSWORD": password,
        "PGGSSENCMODE": "disable",
        "PGSSLMODE": "verify-ca" if ssl else "disable",
        "PGSSLROOTCERT": str(cluster.data / "server.crt"),
    }

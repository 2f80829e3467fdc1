"""Temporary installations and servers.

Everything lives in one private directory, the workspace, which is also where
the servers put their sockets.  Nothing listens on TCP but through loopback.py.
"""

import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchlib.cli import BenchError
from benchlib.rounds import CONTROL, VANILLA

Command = Sequence[str | Path]

SERVER_USER = "nobody"  # runs the servers when the caller is root
SUPERUSER = "postgres"
FIRST_USER_OID = 16384
FIRST_PORT = 5432  # only names a socket in the workspace
START_STOP_SECONDS = 120
POLL_SECONDS = 0.02

_COMPLAINT = re.compile(
    r"\b(WARNING|ERROR|FATAL|PANIC):  |^TRAP: |terminated by signal"
    r"|LOG:  (could not|out of file descriptors)"
)
# Routine for autovacuum, which gives way to any session that it blocks.
_ROUTINE = "canceling autovacuum task"


def log_complaints(log: str) -> list[str]:
    """Return the lines of a server's log that report trouble."""
    return [
        line
        for line in log.splitlines()
        if _COMPLAINT.search(line) and _ROUTINE not in line
    ]


def run(command: Command, env: Mapping[str, str], stdin: str = "") -> str:
    """Run a command to its end and return its stdout."""
    done = subprocess.run(
        command, env=env, input=stdin, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise BenchError(
            f"{shlex.join(map(str, command))} ended with status {done.returncode}:\n"
            f"{done.stderr.strip()}"
        )
    return done.stdout


def link_or_copy(source: str, target: str) -> None:
    """Link a data directory's file if it is a user relation's, or else copy it."""
    relation = re.search(r"/base/\d+/(\d+)[^/]*$", source)
    if relation and int(relation[1]) >= FIRST_USER_OID:
        os.link(source, target)
    else:
        shutil.copy2(source, target)


@dataclass(frozen=True)
class Install:
    """An installation of PostgreSQL.  Get one from Workspace.install()."""

    prefix: Path

    def program(self, name: str) -> Path:
        """Return the path of one of its programs."""
        return self.prefix / "bin" / name

    def env(self) -> dict[str, str]:
        """Return the environment for its programs, free of the caller's PG*."""
        env = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        libraries = [str(self.prefix / "lib"), env.get("LD_LIBRARY_PATH", "")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
        env["LC_ALL"] = "C"
        return env

    def pg_config(self, option: str) -> str:
        """Return what pg_config prints for an option such as "--version"."""
        return run([self.program("pg_config"), option], self.env()).strip()


@dataclass(frozen=True)
class Side:
    """One party to a comparison: an installation and the settings it runs with."""

    name: str
    install: Install
    settings: Mapping[str, str] = field(default_factory=dict)


def vanilla_sides(vanilla: Install) -> list[Side]:
    """Return the two sides that every comparison has: vanilla and its control."""
    return [Side(VANILLA, vanilla), Side(CONTROL, vanilla)]


class Cluster:
    """A data directory and its server.  Get one from Workspace.cluster()."""

    def __init__(
        self, space: "Workspace", side: Side, settings: Mapping[str, str], port: int
    ) -> None:
        self.side = side
        self.settings = {**settings, **side.settings}  # read by each start()
        self.port = port
        self.pooler_port: int | None = None  # if set, clients connect here
        self.socket_dir = space.path
        self.data = space.path / f"data-{port}"
        self.log = space.path / f"server-{port}.log"
        self._space = space
        self._process: subprocess.Popen[bytes] | None = None

    def _postgres(self) -> list[str | Path]:
        settings = {
            "listen_addresses": "",
            **self.settings,
            "port": str(self.port),
            "unix_socket_directories": f'"{self.socket_dir}"',
        }
        return [
            self.side.install.program("postgres"),
            *("-D", self.data),
            *(f"--{name}={value}" for name, value in settings.items()),
        ]

    def _pid_file(self) -> list[str]:
        try:
            return (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []

    def _failure(self, what: str) -> BenchError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
        return BenchError(f"the {self.side.name} server {what}:\n{tail}")

    @property
    def pid(self) -> int:
        """The running server's postmaster."""
        return int(self._pid_file()[0])

    def computed_setting(self, name: str) -> str:
        """Return the value that a setting would have.  The server must be stopped."""
        command = self._space.as_server_user([*self._postgres(), "-C", name])
        return run(command, self.side.install.env()).strip()

    def start(self, wrapper: Command = ()) -> None:
        """Start the server, as the argument of a wrapper such as strace if given."""
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._space.as_server_user([*wrapper, *self._postgres()]),
                env=self.side.install.env(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_STOP_SECONDS
        while "ready" not in map(str.strip, self._pid_file()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(POLL_SECONDS)

    def _shut_down(self, mode: signal.Signals) -> int | None:
        """Signal the postmaster and return its exit status, if it was started."""
        process = self._process
        if process is None:
            return None
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid if self._pid_file() else process.pid, mode)
            try:
                process.wait(START_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        self._process = None
        return status

    def stop(self) -> None:
        """Shut the server down cleanly."""
        if self._shut_down(signal.SIGINT):
            raise self._failure("did not shut down cleanly")

    def abort(self) -> None:
        """Shut the server down at once, if it is running."""
        self._shut_down(signal.SIGQUIT)

    def client_env(self, client: Install) -> dict[str, str]:
        """Return the environment in which a libpq program connects to this server."""
        return {
            **client.env(),
            "PGHOST": str(self.socket_dir),
            "PGPORT": str(self.pooler_port or self.port),
            "PGUSER": SUPERUSER,
            "PGDATABASE": "postgres",
        }

    def _psql(self) -> Command:
        psql = self.side.install.program("psql")
        return [psql, "-XqAt", "-vON_ERROR_STOP=1", f"--port={self.port}"]

    def sql(self, script: str) -> str:
        """Run a psql script in a new session and return its unaligned rows."""
        env = self.client_env(self.side.install)
        return run(self._psql(), env, script).rstrip("\n")

    @contextmanager
    def session(self) -> Iterator[Callable[[str], None]]:
        """Keep a session open, and yield a function that runs a script in it."""
        with subprocess.Popen(
            [*self._psql(), "--output=/dev/null"],
            env=self.client_env(self.side.install),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as psql:

            def execute(script: str) -> None:
                print(f"{script};\n\\echo done", file=psql.stdin, flush=True)
                if not (psql.stdout and psql.stdout.readline()):
                    raise self._failure("failed a script")

            try:
                yield execute
            finally:
                psql.terminate()

    def wait_until_idle(self, application: str = "%") -> None:
        """Wait for the backends of departed clients, or one program's, to exit."""
        if self.pooler_port:
            return  # the pooler keeps them
        deadline = time.monotonic() + START_STOP_SECONDS
        others = f"""SELECT count(*) FROM pg_stat_activity
                     WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
                     AND application_name LIKE '{application}'"""
        while self.sql(others) != "0":
            if time.monotonic() > deadline:
                raise self._failure("still has clients")
            time.sleep(POLL_SECONDS)


class Workspace:
    """The owner of a run's files and servers.  Get one from workspace()."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path = path  # writable by the servers
        self._cleanup = cleanup
        self._next_port = FIRST_PORT
        self._user = pwd.getpwnam(SERVER_USER) if os.geteuid() == 0 else None
        if self._user:
            os.chown(path, self._user.pw_uid, self._user.pw_gid)

    def as_server_user(self, command: Command) -> Command:
        """Wrap a command to run in the workspace, as the owner of the servers.

        It gets SIGQUIT if the benchmark dies, so not even SIGKILL leaves a server.
        """
        setpriv = ["setpriv", "--pdeathsig=QUIT"]
        if self._user:
            setpriv += [f"--reuid={self._user.pw_uid}", f"--regid={self._user.pw_gid}"]
            setpriv += ["--clear-groups"]
        return ["env", "--chdir", self.path, *setpriv, *command]

    def install(self, prefix: Path) -> Install:
        """Copy an installation into the workspace.

        The servers' user can reach the copy wherever the original is, and a
        rebuild during the run does not change what is measured.
        """
        if not (prefix / "bin/postgres").is_file():
            raise BenchError(
                f"no PostgreSQL is installed in {prefix}; "
                "run `make stage vanilla`, or see --help"
            )
        copy = Path(tempfile.mkdtemp(prefix="install-", dir=self.path))
        shutil.copytree(prefix, copy, dirs_exist_ok=True)
        run(["chmod", "-R", "a+rX", copy], os.environ)
        return Install(copy)

    def _new_cluster(self, side: Side, settings: Mapping[str, str]) -> Cluster:
        cluster = Cluster(self, side, settings, self._next_port)
        self._next_port += 1
        self._cleanup.callback(cluster.abort)
        return cluster

    def cluster(
        self,
        side: Side,
        settings: Mapping[str, str] | None = None,
        template: Cluster | None = None,
    ) -> Cluster:
        """Create a stopped cluster, by initdb or as a copy of a stopped template.

        The side's own settings override the ones given here.
        """
        cluster = self._new_cluster(side, settings or {})
        command: Command
        if template:
            command = ["cp", "-a", "--reflink=never", template.data, cluster.data]
        else:
            command = [
                side.install.program("initdb"),
                *("--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust"),
                *("--username", SUPERUSER, "--pgdata", cluster.data),
            ]
        run(self.as_server_user(command), side.install.env())
        return cluster

    def linked_cluster(
        self, side: Side, settings: Mapping[str, str], data: Path
    ) -> Cluster:
        """Create a stopped cluster from a data directory on the same file system.

        The files of user tables and indexes are hard links, so nothing may write
        to those tables.  The rest is copied.
        """
        cluster = self._new_cluster(side, settings)
        shutil.copytree(data, cluster.data, copy_function=link_or_copy)
        if self._user:
            owner = f"{self._user.pw_uid}:{self._user.pw_gid}"
            run(["chown", "-R", owner, cluster.data], os.environ)
        return cluster

    def remove(self, cluster: Cluster) -> None:
        """Stop a cluster and free its disk space before the run is over."""
        cluster.abort()
        shutil.rmtree(cluster.data)


@contextmanager
def workspace() -> Iterator[Workspace]:
    """Make a workspace under $TMPDIR; on leaving, stop its servers and remove it."""
    with ExitStack() as cleanup:
        path = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pgbench-"))
        yield Workspace(Path(path).resolve(), cleanup)

"""Choosing and running the sides of a comparison with threads."""

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchlib import hugepages, pgbouncer
from benchlib.cli import MODES, BenchError, make_parser
from benchlib.cluster import Cluster, Command, Side, Workspace
from benchlib.pgbench import Pgbench
from benchlib.report import describe
from benchlib.rounds import CONTROL, HUGE, VANILLA

PGBOUNCER = "pgbouncer"  # a vanilla server behind PgBouncer
EARLIER = "earlier"  # threads, in another installation of ours
THREADS = "threads"
OURS = ["processes", THREADS]


def sides_parser(
    description: str | None, *, extras: bool, rounds: bool = True
) -> argparse.ArgumentParser:
    """Return a parser with --sides and, for extras, --huge-pages and --pgbouncer."""
    parser = make_parser(description, rounds=rounds)
    parser.add_argument(
        "--sides",
        nargs="+",
        choices=[VANILLA, CONTROL, *OURS],
        default=[CONTROL, *OURS],
        help="which to run (default: all); vanilla always runs",
    )
    parser.set_defaults(huge_pages=False, pgbouncer=False, earlier=None)
    if extras:
        parser.add_argument(
            "--huge-pages",
            action="store_true",
            help="add vanilla with huge_pages = on, and reserve its pages (needs root)",
        )
        parser.add_argument(
            "--pgbouncer", action="store_true", help="add vanilla behind PgBouncer"
        )
    return parser


class Bench:
    """The sides that the options of sides_parser() ask for.

    Making one prints the description of the machine and the installations.
    """

    def __init__(self, space: Workspace, options: argparse.Namespace) -> None:
        if options.huge_pages and os.geteuid() != 0:
            raise BenchError("--huge-pages needs root")
        self.space = space
        self.vanilla = space.install(options.vanilla)
        self.ours = space.install(options.ours)
        self.pgbench = Pgbench(self.vanilla)

        self.sides = [Side(VANILLA, self.vanilla)]
        if CONTROL in options.sides:
            self.sides.append(Side(CONTROL, self.vanilla))
        if options.huge_pages:
            self.sides.append(Side(HUGE, self.vanilla, {"huge_pages": "on"}))
        if options.pgbouncer:
            self.sides.append(Side(PGBOUNCER, self.vanilla))
        installs = {"Vanilla": self.vanilla, "Ours": self.ours}
        if options.earlier:
            installs["Earlier"] = space.install(options.earlier)
            self.sides.append(Side(EARLIER, installs["Earlier"], MODES[THREADS]))
        self.sides += [Side(n, self.ours, MODES[n]) for n in OURS if n in options.sides]

        print(describe(installs))
        if options.pgbouncer:
            print(pgbouncer.describe())
        print(flush=True)

    def without(self, *names: str) -> list[Side]:
        """Return the sides but the named ones."""
        return [side for side in self.sides if side.name not in names]

    @contextmanager
    def running(self, cluster: Cluster, wrapper: Command = ()) -> Iterator[None]:
        """Run a cluster's server, and whatever else its side needs.

        Huge pages are reserved just before their server takes them all.  The
        other sides thus find none, and can keep the default of huge_pages;
        "off" would deny ours its transparent huge pages.
        """
        with ExitStack() as stack:
            if cluster.side.name == HUGE:
                stack.enter_context(hugepages.reserved(hugepages.needed([cluster])))
            stack.callback(cluster.abort)
            cluster.start(wrapper)
            if cluster.side.name == PGBOUNCER:
                stack.enter_context(pgbouncer.pooling(self.space, cluster))
            yield
            cluster.stop()

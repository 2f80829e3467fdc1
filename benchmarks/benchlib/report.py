"""Tables, and the description of the machine."""

import os
import platform
import re
import shutil
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchlib.cli import REPOSITORY
from benchlib.cluster import Install
from benchlib.rounds import CONTROL, HUGE, VANILLA, Samples, figure, ratio


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a Markdown table, with all columns but the first flush right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def comparison(
    unit: str,
    cases: Mapping[str, Samples],
    baseline: str = VANILLA,
    rivals: Sequence[str] = (HUGE,),
) -> str:
    """Tabulate each side's median, then its ratios to the baseline, by case.

    The ratios to each of the rivals follow, for the cases in which it was a side.
    Any other side that sat out a case gets a dash.
    """
    names = list(dict.fromkeys(name for samples in cases.values() for name in samples))

    def tabulate(title: str, base: str | None, columns: Sequence[str]) -> str:
        def cell(samples: Samples, name: str) -> str:
            if name not in samples:
                return "-"
            if base:
                return str(ratio(samples[name], samples[base]))
            return figure(statistics.median(samples[name]))

        rows = [
            [case, *(cell(samples, name) for name in columns)]
            for case, samples in cases.items()
            if base is None or base in samples
        ]
        return table([title, *columns], rows)

    tables = [tabulate(f"{unit}, median", None, names)]
    for base in (baseline, *rivals):
        omitted = [baseline] if base == baseline else [baseline, CONTROL, *rivals]
        others = [name for name in names if name not in omitted]
        if base in names and others:
            tables.append(tabulate(f"Ratio to {base}, median (range)", base, others))
    return "\n\n".join(tables)


def count_cells(costs: Mapping[str, float]) -> list[str]:
    """Format each side's count, with its ratio to vanilla's."""
    return [f"{figure(c)} ({c / costs[VANILLA]:.3f})" for c in costs.values()]


def _commit() -> str:
    if not (REPOSITORY / ".git").exists() or not shutil.which("git"):
        return "unknown"
    command = ["git", "describe", "--always", "--dirty"]
    done = subprocess.run(
        command, cwd=REPOSITORY, capture_output=True, text=True, check=False
    )
    return done.stdout.strip() or "unknown"


def _autogroup() -> bool:
    """Tell whether the scheduler shares CPUs by session; see doc/benchmarks.md."""
    setting = Path("/proc/sys/kernel/sched_autogroup_enabled")
    return setting.exists() and setting.read_text().strip() == "1"


def describe(installs: Mapping[str, Install]) -> str:
    """Describe the machine, the commit and the named installations."""
    model = re.search(
        r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    lines = [
        (
            f"Machine: {model[1] if model else platform.machine()}, "
            f"{len(os.sched_getaffinity(0))} CPUs, {memory / 2**30:.0f} GB, "
            f"Linux {platform.release()}, {' '.join(platform.libc_ver())}, "
            f"autogroup {'on' if _autogroup() else 'off'}"
        ),
        f"Commit: {_commit()}",
    ]
    for name, install in installs.items():
        flags = install.pg_config("--cflags").split()
        build = [install.pg_config("--cc")]
        build += [flag for flag in flags if flag.startswith(("-O", "-m", "-flto"))]
        if "--enable-cassert" in install.pg_config("--configure"):
            build.append("WITH ASSERTIONS")
        lines.append(f"{name}: {install.pg_config('--version')}, {' '.join(build)}")
    return "\n".join(lines)

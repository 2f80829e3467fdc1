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
from benchlib.rounds import VANILLA, Samples, figure, ratio


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a Markdown table, with all columns but the first flush right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def comparison(unit: str, cases: Mapping[str, Samples], baseline: str = VANILLA) -> str:
    """Tabulate each side's median, then its ratios to the baseline, by case."""
    names = list(next(iter(cases.values())))
    others = [name for name in names if name != baseline]
    medians = [
        [case, *(figure(statistics.median(samples[name])) for name in names)]
        for case, samples in cases.items()
    ]
    ratios = [
        [case, *(str(ratio(samples[name], samples[baseline])) for name in others)]
        for case, samples in cases.items()
    ]
    return "\n\n".join(
        [
            table([f"{unit}, median", *names], medians),
            table([f"Ratio to {baseline}, median (range)", *others], ratios),
        ]
    )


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

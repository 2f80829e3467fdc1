"""Compiling a benchmark's C code."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from benchlib.cli import REPOSITORY
from benchlib.cluster import Install, Workspace, run

SOURCES = REPOSITORY / "benchmarks"


def compile_c(space: Workspace, install: Install, name: str, *flags: str) -> Path:
    """Compile NAME.c into the workspace, with an installation's compiler."""
    output = space.path / name
    compiler = shlex.split(install.pg_config("--cc"))
    run([*compiler, "-O2", "-o", output, SOURCES / f"{name}.c", *flags], os.environ)
    output.chmod(0o755)
    return output


def add_module(install: Install, name: str) -> None:
    """Build the PGXS module in a directory, and add it to an installation's copy."""
    with tempfile.TemporaryDirectory() as build:
        shutil.copytree(SOURCES / name, build, dirs_exist_ok=True)
        pg_config = f"PG_CONFIG={install.program('pg_config')}"
        run(["make", "-C", build, pg_config, "with_llvm=no"], install.env())
        libraries = install.pg_config("--pkglibdir")
        Path(shutil.copy(Path(build, f"{name}.so"), libraries)).chmod(0o755)

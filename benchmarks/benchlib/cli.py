"""Common options, the entry point and progress lines."""

import argparse
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

REPOSITORY = Path(__file__).resolve().parents[2]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Our server's settings for each value of --mode
MODES: dict[str, dict[str, str]] = {
    "processes": {"multithreaded": "off"},
    "threads": {"multithreaded": "on"},
    "standalone": {},
}

_started = time.monotonic()


class BenchError(Exception):
    """A failure to report to the user without a traceback."""


def positive(text: str) -> int:
    """Parse an option's value as an integer above zero."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def make_parser(
    description: str | None, *, comparison: bool = True, rounds: bool = True
) -> argparse.ArgumentParser:
    """Return a parser with --ours and, for a comparison, --vanilla and --rounds."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--ours",
        type=Path,
        default=REPOSITORY / "build/install",
        metavar="PREFIX",
        help="our installation (default: build/install, from `make stage`)",
    )
    if comparison:
        parser.add_argument(
            "--vanilla",
            type=Path,
            default=REPOSITORY / "build/vanilla/install",
            metavar="PREFIX",
            help="vanilla's (default: build/vanilla/install, from `make vanilla`)",
        )
    if comparison and rounds:
        parser.add_argument(
            "--rounds",
            type=positive,
            default=5,
            help="measurements of each side (default: %(default)s)",
        )
    return parser


def add_mode_option(parser: argparse.ArgumentParser) -> None:
    """Add --mode, for the benchmark of a topic that does not need threads."""
    parser.add_argument(
        "--mode",
        choices=MODES,
        default="processes",
        help="how our server runs; standalone is for a build without the threads "
        "topic (default: %(default)s)",
    )


def progress(message: str) -> None:
    """Print a line of progress on stderr, which leaves stdout to the results."""
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    print(f"[{minutes:2}:{seconds:02}] {message}", file=sys.stderr, flush=True)


def _interrupted(signum: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short.  With SIG_IGN, Python would
    # print a traceback for one that has already arrived.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda *_: None)
    raise SystemExit(128 + signum)


def run_main(main: Callable[[], None]) -> None:
    """Run a benchmark, so that signals unwind it and errors take one message."""
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, _interrupted)
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: error: {error}")

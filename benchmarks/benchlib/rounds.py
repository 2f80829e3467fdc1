"""Alternating rounds and their statistics."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from benchlib.cli import BenchError, progress

VANILLA = "vanilla"
CONTROL = "control"  # a second vanilla server: its ratio to the first is noise
HUGE = "vanilla-huge"  # vanilla with huge_pages = on, a second baseline

Samples = dict[str, list[float]]  # for each side's name, one value per round
Subject = TypeVar("Subject")


def alternate(
    label: str,
    subjects: Mapping[str, Subject],
    rounds: int,
    measure: Callable[[Subject], float],
) -> Samples:
    """Measure each side's subject, usually its cluster, once per round.

    Each round starts one side later, so that no side always goes first.
    """
    names = list(subjects)
    samples: Samples = {name: [] for name in names}
    for index in range(rounds):
        first = index % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(measure(subjects[name]))
        values = ", ".join(f"{name} {figure(samples[name][-1])}" for name in names)
        progress(f"{label}, round {index + 1}/{rounds}: {values}")
    return samples


def figure(value: float) -> str:
    """Format a measurement with at least three significant digits."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


@dataclass(frozen=True)
class Ratio:
    """The median, lowest and highest of the rounds' ratios."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f}-{self.high:.2f})"


def ratio(values: Sequence[float], baseline: Sequence[float]) -> Ratio:
    """Divide each round's value by the same round's baseline, dropping none."""
    if 0 in baseline:
        raise BenchError("cannot compare with a baseline that measured zero")
    ratios = [value / base for value, base in zip(values, baseline, strict=True)]
    return Ratio(statistics.median(ratios), min(ratios), max(ratios))


def percentile(values: Sequence[float], percent: int) -> float:
    """Return the lowest of the values that so many percent do not exceed."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]

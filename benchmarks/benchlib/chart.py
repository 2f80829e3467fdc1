"""Charts of the ratios in Markdown tables, drawn by gnuplot."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from benchlib.cluster import run
from benchlib.rounds import CONTROL, HUGE, Ratio

_RATIO = re.compile(r"([\d.]+)(?: \(([\d.]+)-([\d.]+)\))?")
_BORDER = re.compile(r"(?<!\\)\|")

# Okabe and Ito's colours, which colour-blind readers can tell apart
_COLOURS = {
    CONTROL: "#999999",
    HUGE: "#e69f00",
    "pgbouncer": "#cc79a7",
    "no-hold": "#009e73",
    "no-hold-or-templates": "#d55e00",
    "processes": "#56b4e9",
    "threads": "#0072b2",
}
_OTHER_COLOURS = ["#f0e442", "#0072b2", "#e69f00", "#009e73"]

_BAR_PIXELS = 13
_MARGIN_PIXELS = 110

# A range is cut short at this multiple of the longest bar, and its end written
# out, so that one stray round does not flatten the chart.
_LONGEST_RANGE = 2.5


@dataclass(frozen=True)
class Chart:
    """A table's ratios: for each column that has some, one or None per case."""

    title: str
    cases: list[str]
    columns: list[tuple[str, list[Ratio | None]]]


def _ratio(cell: str) -> Ratio | None:
    found = _RATIO.fullmatch(cell)
    return Ratio(*map(float, found.groups(found[1]))) if found else None


def parse(table: str) -> Chart | None:
    """Return the chart of a table's columns that have ranges, if there are any."""
    lines = table.strip().splitlines()
    rows = [[cell.strip() for cell in _BORDER.split(line)[1:-1]] for line in lines]
    if not rows[2:] or not all(line.startswith("|") for line in lines):
        return None
    (title, _, *cases), *columns = zip(*rows, strict=True)
    ratios = [
        (name, [_ratio(cell) for cell in cells])
        for name, _, *cells in columns
        if any(_ratio(cell) and "(" in cell for cell in cells)
    ]
    return Chart(title, cases, ratios) if ratios else None


def _quoted(text: str) -> str:
    # Between single quotes gnuplot interprets nothing, not even backquotes.
    return "'" + text.replace("'", "''") + "'"


def _script(chart: Chart) -> Iterator[str]:
    slots = len(chart.columns) + 1  # a bar for each column, and a gap
    height = _MARGIN_PIXELS + _BAR_PIXELS * slots * len(chart.cases)
    ticks = (f"{_quoted(c)} {(i + 0.5) * slots}" for i, c in enumerate(chart.cases))
    bars = [r for _, column in chart.columns for r in column if r]
    highest = max(1, *(r.high for r in bars))
    widest = min(highest, _LONGEST_RANGE * max(1, *(r.median for r in bars)))
    right = widest * (1.3 if widest < highest else 1.1)
    yield f"set terminal svg size 800,{height} noenhanced background 'white'"
    yield f"set title {_quoted(chart.title)}"
    yield f"set ytics scale 0 ({', '.join(ticks)})"
    yield f"set yrange [{slots * len(chart.cases)}:0]"
    yield f"set xrange [0:{right}]"
    # A label that would cross the line at 1 goes beyond it.
    yield f"beside(x) = x < 1 && x > {1 - widest * 0.07} ? 1 : x"
    yield "set xtics nomirror; set border 1; set key below reverse Left samplen 1"
    yield "set arrow from 1, graph 0 to 1, graph 1 nohead front dashtype 2"

    plots = []
    for n, (name, ratios) in enumerate(chart.columns, start=1):
        yield f"$bars{n} << END"
        for i, r in enumerate(ratios):
            if r:
                end = min(r.high, widest)
                label = f"{r.median:.2f}" + f", up to {r.high:.2f}" * (end < r.high)
                yield f'{i * slots + n} {r.median} {r.low} {end} "{label}"'
        yield "END"
        colour = _COLOURS.get(name.lower(), _OTHER_COLOURS[n % len(_OTHER_COLOURS)])
        plots += [
            (
                f"$bars{n} using 2:1:(0):2:($1-0.45):($1+0.45) with boxxyerror "
                f"fill solid noborder linecolor '{colour}' title {_quoted(name)}"
            ),
            (
                f"$bars{n} using 3:1:($4-$3):(0) with vectors nohead "
                "linecolor 'black' notitle"
            ),
            (
                f"$bars{n} using (beside($4)):1:5 "
                "with labels left offset 0.5,0 font ',10' notitle"
            ),
        ]
    yield f"plot {', '.join(plots)}\n"


def draw(chart: Chart) -> str:
    """Return SVG: a bar for each median, and a line for its range."""
    return run(["gnuplot", "--default-settings"], os.environ, "\n".join(_script(chart)))

"""The statistics and parsers of the benchmark library."""

import argparse
import io
import os
import re
import subprocess
import sys
import tempfile
import unittest
from contextlib import redirect_stderr
from pathlib import Path

from benchlib import capacity, chart, counts, hugepages, lookups, memory, pgbouncer
from benchlib.cli import REPOSITORY, BenchError, positive
from benchlib.cluster import link_or_copy, log_complaints, workspace
from benchlib.pgbench import Window, logged_latencies, processed, steady_window
from benchlib.report import comparison
from benchlib.rounds import Ratio, alternate, figure, percentile, ratio


def reports(*pairs: tuple[float, float], failed: int = 0) -> list[str]:
    """Return pgbench's progress lines for pairs of time and TPS."""
    return [
        f"progress: {1700000000 + time:.3f} s, {tps:.1f} tps, "
        f"lat 0.2 ms stddev 0.1, {failed} failed\n"
        for time, tps in pairs
    ]


class RoundsTest(unittest.TestCase):
    def test_ratio_pairs_the_rounds(self) -> None:
        # The ratio of the medians would be 1.
        self.assertEqual(ratio([20, 40, 10], [10, 20, 40]), Ratio(2, 0.25, 2))

    def test_ratio_refuses_a_missing_round_or_a_zero(self) -> None:
        self.assertRaises(ValueError, ratio, [1, 2], [1])
        self.assertRaises(BenchError, ratio, [1], [0])

    def test_sides_take_turns_to_go_first(self) -> None:
        clock = iter(range(9))
        with redirect_stderr(io.StringIO()):
            samples = alternate("", dict.fromkeys("abc"), 3, lambda _: next(clock))
        self.assertEqual(samples, {"a": [0, 5, 7], "b": [1, 3, 8], "c": [2, 4, 6]})

    def test_figure(self) -> None:
        self.assertEqual(
            [figure(value) for value in (43210.4, 99.96, 12.345, 4, 0.01234)],
            ["43,210", "100", "12.3", "4.00", "0.0123"],
        )

    def test_comparison(self) -> None:
        cases = {"x": {"vanilla": [100.0, 200.0], "ours": [150.0, 500.0]}}
        self.assertEqual(
            comparison("TPS", cases).splitlines(),
            [
                "| TPS, median | vanilla | ours |",
                "| ----------- | ------: | ---: |",
                "| x           |     150 |  325 |",
                "",
                "| Ratio to vanilla, median (range) |             ours |",
                "| -------------------------------- | ---------------: |",
                "| x                                | 2.00 (1.50-2.50) |",
            ],
        )

    def test_comparison_with_huge_pages_and_an_absent_side(self) -> None:
        both = {"vanilla": [1.0], "control": [1.0], "vanilla-huge": [2.0]}
        cases = {"x": both, "y": {**both, "ours": [3.0]}}
        self.assertEqual(
            comparison("TPS", cases).splitlines()[-4:],
            [
                "| Ratio to vanilla-huge, median (range) |             ours |",
                "| ------------------------------------- | ---------------: |",
                "| x                                     |                - |",
                "| y                                     | 1.50 (1.50-1.50) |",
            ],
        )

    def test_a_rival_has_rows_only_for_its_own_cases(self) -> None:
        both = {"vanilla": [1.0], "ours": [3.0]}
        cases = {"x": both, "y": {**both, "old": [2.0]}}
        self.assertEqual(
            comparison("TPS", cases, rivals=["absent", "old"]).splitlines()[-3:],
            [
                "| Ratio to old, median (range) |             ours |",
                "| ---------------------------- | ---------------: |",
                "| y                            | 1.50 (1.50-1.50) |",
            ],
        )

    def test_percentile(self) -> None:
        self.assertEqual(percentile(range(3000, 0, -1), 99), 2970)
        self.assertEqual(percentile([2, 9, 4], 99), 9)
        self.assertEqual(percentile([5], 50), 5)


class ChartTest(unittest.TestCase):
    TABLE = (
        "| Case | TPS | a | b |\n"
        "|---|--:|--:|--:|\n"
        "| it's `false` | 1,200 | 1.50 (1.25-2.00) | - |\n"
        "| y | 900 | 0.75 | 3.00 (2.00-4.00) |"
    )

    def test_only_columns_with_ranges_are_charted(self) -> None:
        self.assertEqual(
            chart.parse(self.TABLE),
            chart.Chart(
                "Case",
                ["it's `false`", "y"],
                [
                    ("a", [Ratio(1.5, 1.25, 2), Ratio(0.75, 0.75, 0.75)]),
                    ("b", [None, Ratio(3, 2, 4)]),
                ],
            ),
        )

    def test_text_and_plain_tables_have_no_chart(self) -> None:
        self.assertIsNone(chart.parse("one\ntwo\n1.50 (1.25-2.00)"))
        self.assertIsNone(chart.parse("| Case | TPS |\n|---|--:|\n| x | 1.50 |"))

    def test_an_escaped_bar_stays_in_its_cell(self) -> None:
        found = chart.parse("| Case | a |\n|---|--:|\n| x \\| y | 1.5 (1-2) |")
        assert found
        self.assertEqual(found.columns, [("a", [Ratio(1.5, 1, 2)])])

    def test_columns_of_one_name_are_both_charted(self) -> None:
        found = chart.parse("| C | a | a |\n|---|---|---|\n| x | 2 (1-3) | 5 (4-6) |")
        assert found
        self.assertEqual(
            found.columns, [("a", [Ratio(2, 1, 3)]), ("a", [Ratio(5, 4, 6)])]
        )

    def test_labels_stay_text(self) -> None:
        found = chart.parse(self.TABLE)
        assert found
        picture = chart.draw(found)
        self.assertIn("it's `false`", picture)
        self.assertIn(">3.00<", picture)

    def test_a_stray_round_does_not_stretch_the_axis(self) -> None:
        found = chart.parse("| C | a |\n|---|---|\n| x | 0.94 (0.85-115.89) |")
        assert found
        picture = chart.draw(found)
        self.assertIn(">0.94, up to 115.89<", picture)
        ticks = re.findall(r"> *([\d.]+)<", picture)
        self.assertEqual(max(map(float, ticks)), 3)


class CapacityTest(unittest.TestCase):
    def test_each_limit_reduces_the_counts(self) -> None:
        for memory_bytes, descriptors, connections, expected in [
            (10**6, 10**6, 10**6, [10, 1000, 5000]),
            (2850, 10**6, 10**6, [10, 800]),
            (10**6, 4096, 10**6, [10, 1000, 1600]),
            (10**6, 10**6, 50, [10, 50]),
            (1000, 10**6, 10**6, [10, 100]),
        ]:
            machine = capacity.Capacity(2, memory_bytes, descriptors, connections)
            self.assertEqual(machine.fitting([10, 1000, 5000], 1, 2000), expected)


class ReportTest(unittest.TestCase):
    def test_a_failure_is_reported_and_does_not_stop_the_rest(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            done = subprocess.run(
                [
                    *(sys.executable, "-B", REPOSITORY / "benchmarks/report"),
                    *("--only", "select-only", "read-write", f"--output={empty}"),
                    *(f"--ours={empty}", f"--vanilla={empty}"),
                ],
                capture_output=True,
                text=True,
                check=False,
            )
            report = Path(empty, "report.md").read_text()
        self.assertEqual(done.returncode, 1)
        self.assertIn("failed: select-only, read-write", done.stderr)
        self.assertEqual(report.count("This benchmark failed"), 2)

    def test_two_signals_at_once_unwind_quietly(self) -> None:
        # As after Ctrl-C, which reaches a benchmark just before the report's SIGTERM
        script = """if True:
            import signal
            from benchlib.cli import run_main

            def main():
                both = [signal.SIGINT, signal.SIGTERM]
                try:
                    signal.pthread_sigmask(signal.SIG_BLOCK, both)
                    for signum in both:
                        signal.raise_signal(signum)
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, both)
                finally:
                    signal.raise_signal(signal.SIGINT)
                    print("cleaned up")

            run_main(main)
        """
        done = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=REPOSITORY / "benchmarks",
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(
            (done.returncode, done.stdout, done.stderr), (130, "cleaned up\n", "")
        )


class MemoryTest(unittest.TestCase):
    def test_sum_over_descendants(self) -> None:
        parents = {10: 1, 11: 10, 12: 11, 13: 10, 20: 1}
        with tempfile.TemporaryDirectory() as directory:
            for pid, parent in parents.items():
                process = Path(directory, str(pid))
                process.mkdir()
                (process / "stat").write_text(f"{pid} (a) S 20 (b) S {parent} 0")
                if pid != 13:  # which has just exited
                    (process / "smaps_rollup").write_text(
                        "Rss:  900 kB\nPss:  100 kB\nPss_Anon:  7 kB\nSwapPss:  5 kB\n"
                    )
                    (process / "status").write_text("VmPTE:\t  8 kB\n")
            self.assertCountEqual(memory.family(10, Path(directory)), [10, 11, 12, 13])
            self.assertEqual(memory.kilobytes(10, Path(directory)), 324)
            self.assertEqual(memory.private_kilobytes(10, Path(directory)), 45)

    def test_peak_between_samples_leaves_out_shared_memory(self) -> None:
        def show(mark: int, private: int, shared: int) -> None:
            (process / "smaps_rollup").write_text(f"Pss_Anon: {private - 30} kB\n")
            (process / "new").write_text(
                f"VmHWM: {mark} kB\nRssAnon: {private} kB\nRssFile: 50 kB\n"
                f"RssShmem: {shared} kB\nVmPTE: 8 kB\n"
            )
            (process / "new").replace(process / "status")

        with tempfile.TemporaryDirectory() as directory:
            process = Path(directory, "10")
            process.mkdir()
            (process / "stat").write_text("10 (a) S 1 0")
            show(mark=350, private=100, shared=200)
            peak = memory.private_peak(
                10, lambda: show(mark=5000, private=120, shared=950), Path(directory)
            )
        self.assertEqual(peak, 5000 - 950 - 50 - 30 + 8)

    def test_peak_of_a_real_process_forgets_an_earlier_one(self) -> None:
        def use(megabytes: int) -> int:
            return len(b"x" * (megabytes * 2**20))

        use(100)
        before = memory.private_kilobytes(os.getpid())
        peak = memory.private_peak(os.getpid(), lambda: use(40))
        self.assertAlmostEqual((peak - before) / 1024, 40, delta=8)

    def test_settling_time(self) -> None:
        readings = [(0.0, 900), (1.0, 400), (2.0, 105), (3.0, 100)]
        self.assertEqual(memory.settling_time(readings, 10), 2)
        self.assertEqual(memory.settling_time(readings, 0), 3)


class PgbenchTest(unittest.TestCase):
    def test_only_the_window_counts(self) -> None:
        lines = reports((4, 1), (5, 2), (6.01, 3), (7, 100), (8, 100), (9, 4))
        window = steady_window(lines, warmup=3, seconds=2)
        self.assertAlmostEqual(window.tps, 100)
        self.assertEqual((window.start, window.end), (1700000006.01, 1700000008))

    def test_warmup_starts_with_the_first_transaction(self) -> None:
        lines = reports((1, 0), (2, 0), (3, 7), (4, 100), (5, 0), (6, 9))
        self.assertAlmostEqual(steady_window(lines, warmup=1, seconds=2).tps, 50)

    def test_reports_are_weighted_by_their_length(self) -> None:
        lines = reports((1, 1), (2, 100), (5, 200))
        self.assertAlmostEqual(steady_window(lines, warmup=1, seconds=4).tps, 175)

    def test_trouble_is_an_error(self) -> None:
        for lines in (
            reports((1, 5)),
            reports((1, 5), (2, 5), failed=10),
            ["pgbench: error: client 3 aborted\n", *reports((1, 5), (2, 5))],
        ):
            with self.subTest(lines):
                self.assertRaises(BenchError, steady_window, lines, 1, 1)

    def test_latencies_are_of_the_transactions_that_end_in_the_window(self) -> None:
        lines = [
            "0 1 11 0 100 499999\n",
            "1 1 2000000 0 100 500001\n",  # began before it
            "0 2 33 0 101 7\n",  # 7 microseconds, not 0.7 seconds
            "0 3 44 0 101 500001\n",
        ]
        self.assertEqual(
            logged_latencies(lines, Window(100.5, 101.5, 1)), [2000000, 33]
        )

    def test_lag_is_not_added_twice(self) -> None:
        lines = ["0 1 250 0 101 0 200\n"]
        self.assertEqual(logged_latencies(lines, Window(100, 102, 1)), [250])

    def test_a_failed_cut_or_empty_log_is_an_error(self) -> None:
        good, window = "0 1 11 0 101 0\n", Window(100, 102, 1)
        for lines in ([good, "0 2 failed 0 101 5\n"], [good, "0 2 11 0 101 5"], []):
            with self.subTest(lines):
                self.assertRaises(BenchError, logged_latencies, lines, window)

    def test_summary(self) -> None:
        summary = (
            "number of transactions actually processed: 1234\n"
            "number of failed transactions: {} (0.000%)\n"
        )
        self.assertEqual(processed(summary.format(0)), 1234)
        self.assertRaises(BenchError, processed, summary.format(1))
        self.assertRaises(BenchError, processed, "")


class LookupsTest(unittest.TestCase):
    def test_remedies_multiply_to_the_whole_gain(self) -> None:
        tps = {
            "vanilla": [100.0],
            "threads": [360.0],
            lookups.NO_HOLD: [180.0],
            lookups.NEITHER: [120.0],
        }
        found = chart.parse(lookups.remedies({"x": tps}))
        assert found
        self.assertEqual(
            [(name, r.median) for name, (r,) in found.columns if r],
            [
                ("threads alone", 1.2),
                ("plan templates", 1.5),
                ("held replies (local only)", 2),
                ("all", 3.6),
                ("all but held replies", 1.8),
            ],
        )


class CountsTest(unittest.TestCase):
    def test_slope_drops_the_fixed_cost(self) -> None:
        self.assertEqual(counts.slope(lambda n: 5000 + 7 * n, 10, 110), 7)

    def test_totals(self) -> None:
        self.assertEqual(counts.callgrind_total("summary: 9\n1 2\ntotals: 12\n"), 12)
        self.assertEqual(counts.strace_total("   7 read\n-----\n  19 total\n"), 19)
        self.assertRaises(BenchError, counts.callgrind_total, "events: Ir\n")
        self.assertRaises(BenchError, counts.strace_total, "")


class SetUpTest(unittest.TestCase):
    def test_log_complaints(self) -> None:
        bad = [
            "[1] ERROR:  division by zero",
            "[1] LOG:  could not accept new connection: Too many open files",
            "[1] LOG:  client backend (PID 2) was terminated by signal 11",
            'TRAP: failed Assert("false")',
        ]
        good = [
            "[1] LOG:  checkpoint starting",
            "[1] ERROR:  canceling autovacuum task",
        ]
        self.assertEqual(log_complaints("\n".join(good + bad)), bad)

    def test_pgbouncer_version(self) -> None:
        output = "PgBouncer 1.9.0\nlibevent 2.1.12-stable\n"
        self.assertEqual(pgbouncer.parse_version(output), (1, 9))
        self.assertRaises(BenchError, pgbouncer.parse_version, "")

    def test_only_user_relations_are_linked(self) -> None:
        expected = {
            "base/5/16384": True,
            "base/5/16397.1": True,
            "base/5/16397_vm": True,
            "base/5/1259": False,
            "base/16384/1259": False,
            "global/pg_control": False,
            "pg_wal/000000010000000000000001": False,
        }
        with tempfile.TemporaryDirectory() as directory:
            for number, (name, linked) in enumerate(expected.items()):
                source, target = Path(directory, name), Path(directory, str(number))
                source.parent.mkdir(parents=True, exist_ok=True)
                source.touch()
                link_or_copy(str(source), str(target))
                self.assertEqual(target.samefile(source), linked, name)

    def test_positive(self) -> None:
        self.assertEqual(positive("12"), 12)
        for text in ("0", "-1", "1.5", ""):
            self.assertRaises(argparse.ArgumentTypeError, positive, text)

    def test_huge_pages_are_given_back_after_a_failure(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            pool = Path(directory, "nr_hugepages")
            pool.write_text("3\n")
            with self.assertRaises(KeyError), hugepages.reserved(10, pool):
                self.assertEqual(pool.read_text(), "13")
                raise KeyError
            self.assertEqual(pool.read_text(), "3")

    def test_workspace_is_removed_after_a_failure(self) -> None:
        with self.assertRaisesRegex(BenchError, "no PostgreSQL"), workspace() as space:
            space.install(space.path / "missing")
        self.assertFalse(space.path.exists())

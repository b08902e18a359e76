#!/usr/bin/env python3
"""The arithmetic and the reports of benchmarks/compare and benchmarks/smoothness, on made-up times."""

import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from comparison import BenchmarkError
from comparison.contestants import Contestant
from comparison.elimination import remaining_sizes
from comparison.ladder import disproportions, falls, ladder
from comparison.plot import svg_plot
from comparison.programs import ROOT
from comparison.results import Result, Times, load, merged, save, speed_ups
from comparison.rounds import Readings, record, take_turn
from comparison.sizes import size_list
from comparison.tables import markdown_table, times_table
from comparison.workload import Workload

SVG = "{http://www.w3.org/2000/svg}"


def result_with(title: str, ratios: dict[int, float]) -> Result:
    peer = {size: [ratio] for size, ratio in ratios.items()}
    return Result(title, "a machine", {"peer": "1.0"}, {size: [1.0] for size in ratios}, {"peer": peer})


class Ratios(unittest.TestCase):
    def test_each_size_has_its_own_fastest_peer_by_median(self) -> None:
        peers: dict[str, Times] = {
            "lucky once": {8: [1, 9, 9], 64: [3, 3, 3]},
            "steady": {8: [4, 4, 4], 64: [8, 8, 8]},
        }
        self.assertEqual(speed_ups({8: [2, 2, 2], 64: [2, 2, 2]}, peers), {8: 2, 64: 1.5})

    def test_times_are_paired_by_round(self) -> None:
        # The medians' ratio would be 1.
        self.assertEqual(speed_ups({8: [1, 2, 8]}, {"peer": {8: [2, 4, 1]}}), {8: 2})

    def test_a_need_is_of_both_the_geometric_mean_and_the_worst(self) -> None:
        result = result_with("row", {8: 0.5, 64: 8})
        self.assertTrue(result.reaches(1.99, 0.5))
        self.assertFalse(result.reaches(2.01, 0.5))
        self.assertFalse(result.reaches(1.99, 0.51))


class Elimination(unittest.TestCase):
    def test_a_peer_leaves_only_the_sizes_at_which_it_is_far_behind(self) -> None:
        peers: dict[str, Times] = {"a": {8: [1], 64: [4]}, "b": {8: [9], 64: [1]}, "c": {8: [50], 64: [50]}}
        self.assertEqual(remaining_sizes(peers, done=1, rounds=7), {"a": [8, 64], "b": [64]})

    def test_a_close_peer_stays_until_its_median_cannot_be_the_lowest(self) -> None:
        peers: dict[str, Times] = {"a": {8: [2, 2, 2, 3]}, "good once": {8: [9, 3, 9, 9]}, "b": {8: [4, 4, 4, 4]}}
        self.assertEqual(list(remaining_sizes(peers, done=4, rounds=8)), ["a", "good once", "b"])
        self.assertEqual(list(remaining_sizes(peers, done=4, rounds=7)), ["a", "good once"])

    def test_a_peer_that_has_left_neither_returns_nor_counts(self) -> None:
        peers: dict[str, Times] = {"left": {8: [9]}, "stayed": {8: [1, 20, 20]}}
        own: Times = {8: [1, 10, 10]}
        self.assertEqual(remaining_sizes(peers, done=3, rounds=7), {"stayed": [8]})
        self.assertEqual(speed_ups(own, peers), {8: 2})
        self.assertRegex(times_table("row", peers, {"tutti": own}), r"left, us +\(9.00\)\nstayed, us +20.00\n")


class Reports(unittest.TestCase):
    def test_the_table_leaves_gaps_for_missing_sizes(self) -> None:
        table = markdown_table([result_with("a|b", {8: 0.5, 4096: 8}), result_with("c", {4004: 3})])
        expected = [
            "| Case | 8 B | 4,004 B | 4 KiB | Geometric mean | Worst |",
            "|---|---|---|---|---|---|",
            r"| a\|b | 0.50 | | 8.00 | **2.00** | 0.50 |",
            "| c | | 3.00 | | **3.00** | 3.00 |",
        ]
        self.assertEqual(table.splitlines(), expected)

    def test_the_plot_labels_each_row_with_its_title_as_it_is(self) -> None:
        titles = ['<a> & "b"', "c"]
        picture = ElementTree.fromstring(svg_plot([result_with(title, {8: 1}) for title in titles]))
        self.assertEqual([row.findall(f"{SVG}text")[-1].text for row in picture.iter(f"{SVG}g")], titles)

    def test_both_axes_are_logarithmic(self) -> None:
        picture = ElementTree.fromstring(svg_plot([result_with("row", {8: 0.5, 64: 2, 512: 8})]))
        for coordinate, direction in ("cx", 1), ("cy", -1):
            first, middle, last = (float(dot.attrib[coordinate]) for dot in picture.iter(f"{SVG}circle"))
            self.assertAlmostEqual(middle, (first + last) / 2, delta=0.1)
            self.assertGreater(direction * (last - first), 100)


class Files(unittest.TestCase):
    def setUp(self) -> None:
        self.file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "results.json"

    def test_later_rows_merge_into_saved_ones(self) -> None:
        first, second, again, third = (result_with(title, {8: 1 + index}) for index, title in enumerate("abac"))
        save(self.file, [first, second])
        self.assertEqual(merged(load(self.file), [third, again]), [again, second, third])

    def test_another_kind_of_file_is_refused(self) -> None:
        for content in "", "[]", "3", '{"a": 1}', '[{"title": "a"}]':
            self.file.write_text(content)
            self.assertRaises(BenchmarkError, load, self.file)

    def test_the_command_reports_a_file_and_judges_it(self) -> None:
        results = [result_with("row", {8: 0.5, 64: 8})]
        save(self.file, results)
        plot = self.file.with_suffix(".svg")
        command = [sys.executable, str(ROOT / "benchmarks/compare"), "--load", str(self.file), "--plot", str(plot)]
        for worst, status in ("0.5", 0), ("0.6", 1):
            run = subprocess.run([*command, "--need", "1.9", worst], capture_output=True, text=True)
            self.assertEqual(run.returncode, status, run.stderr)
            self.assertIn(markdown_table(results), run.stdout)
        self.assertEqual(plot.read_text(), svg_plot(results))


class Turns(unittest.TestCase):
    def test_each_turn_adds_one_time_for_a_size(self) -> None:
        readings = Readings()
        record(readings, "tutti", "a warning\ntime,8,9.000\n[0] time,8,0.250\nloaded UCX 1.13.1\n")
        record(readings, "tutti", "time,8,0.500\n")
        self.assertEqual(readings, Readings({"tutti": {8: [0.25, 0.5]}}, "1.13.1"))

    def test_a_contestant_that_fails_or_is_silent_gives_no_figure(self) -> None:
        failing = Contestant("peer", ["sh", "-c", "echo time,8,1.0; echo wrong result >&2; exit 1"])
        self.assertRaisesRegex(BenchmarkError, "wrong result", take_turn, failing)
        self.assertRaises(BenchmarkError, record, Readings(), "peer", "")

    def test_sizes_are_whole_elements_with_one_for_each_block(self) -> None:
        workload = Workload("alltoall", ranks=3, element_type="float64", chosen_sizes=size_list("1K,16,30,24"))
        self.assertEqual(workload.sizes(), [24, 1024])
        self.assertRaises(BenchmarkError, replace(workload, chosen_sizes=(16,)).sizes)

    def test_a_pattern_takes_two_ranks_and_a_separate_output(self) -> None:
        workload = Workload("pingpong", chosen_sizes=(4,))
        self.assertEqual(workload.sizes(), [4])
        for wrong in replace(workload, ranks=3), replace(workload, in_place=True):
            self.assertRaisesRegex(BenchmarkError, "takes two ranks", wrong.sizes)


class Smoothness(unittest.TestCase):
    SPEEDS = (1, 3, 1, 2, 3)  # of the machine, in each round

    def in_rounds(self, times: dict[int, float]) -> Times:
        return {size: [time * speed for speed in self.SPEEDS] for size, time in times.items()}

    def test_the_ladder_has_four_odd_counts_to_a_doubling(self) -> None:
        sizes = ladder(4, 1 << 20)
        self.assertEqual({size % 8 for size in sizes}, {4})
        self.assertEqual(sizes[0], 4)
        self.assertEqual([size for size in sizes if size > 1 << 19], [623_484, 741_452, 881_740, 1_048_572])

    def test_each_fall_beyond_noise_is_found_once(self) -> None:
        times = self.in_rounds({10: 1, 12: 0.95, 14: 4, 17: 2, 20: 3, 24: 8, 28: 6})
        found = [(fall.smaller, fall.larger, fall.ratio) for fall in falls(times, noise=0.1)]
        self.assertEqual(found, [(14, 17, 0.5), (24, 28, 0.75)])

    def test_a_fall_in_three_rounds_of_five_is_noise(self) -> None:
        self.assertEqual(falls({10: [2, 2, 2, 2, 2], 12: [1, 1, 1, 3, 3]}, noise=0.1), [])

    def test_time_a_byte_may_neither_rise_nor_fall(self) -> None:
        times = self.in_rounds({100: 1, 200: 2.1, 400: 6, 800: 4})
        found = [(change.larger, change.ratio) for change in disproportions(times, noise=0.1)]
        self.assertEqual(found, [(400, 1.5), (800, 0.5)])


if __name__ == "__main__":
    unittest.main()

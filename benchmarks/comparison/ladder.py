"""A fine ladder of sizes, and the places on it where time does not grow as it should."""

import math
from dataclasses import dataclass
from statistics import median

from .results import Times

STEPS_A_DOUBLING = 4
REACH = 4  # a size is held against those down to a quarter of it, which were timed moments apart
AGREEMENT = 0.8  # the share of the rounds that must show a change


@dataclass(frozen=True)
class Change:
    smaller: int
    larger: int
    ratio: float  # the median over the rounds, of the larger size's figure over the smaller's


def ladder(unit: int, largest: int) -> tuple[int, ...]:
    """List odd multiples of `unit`, evenly spaced on a logarithmic scale."""
    steps = range(math.floor(STEPS_A_DOUBLING * math.log2(largest / unit)) + 1)
    counts = {(round(2 ** (step / STEPS_A_DOUBLING)) - 1) | 1 for step in steps}
    return tuple(unit * count for count in sorted(counts) if unit * count <= largest)


def ratios(times: Times, smaller: int, larger: int) -> list[float]:
    """Pair the times round by round, which cancels the machine's changing speed."""
    return [after / before for before, after in zip(times[smaller], times[larger], strict=True)]


def is_clearly_below_one(values: list[float], noise: float) -> bool:
    return median(values) < 1 - noise and sum(value < 1 for value in values) >= AGREEMENT * len(values)


def falls(times: Times, noise: float) -> list[Change]:
    """Find where a larger size takes less time. Of falls whose ranges overlap, only the deepest is listed."""
    found = [
        Change(smaller, larger, median(values))
        for smaller in times
        for larger in times
        if smaller < larger <= REACH * smaller and is_clearly_below_one(values := ratios(times, smaller, larger), noise)
    ]
    deepest: list[Change] = []
    for fall in sorted(found, key=lambda fall: fall.ratio):
        if all(fall.larger <= other.smaller or other.larger <= fall.smaller for other in deepest):
            deepest.append(fall)
    return sorted(deepest, key=lambda fall: fall.smaller)


def disproportions(times: Times, noise: float) -> list[Change]:
    """Find the sizes whose time a byte differs from that of the smallest."""
    first, *others = sorted(times)
    changes = []
    for size in others:
        values = [ratio * first / size for ratio in ratios(times, first, size)]
        if is_clearly_below_one(values, noise) or is_clearly_below_one([1 / value for value in values], noise):
            changes.append(Change(first, size, median(values)))
    return changes

"""A row of the comparison: its times, the speed-ups that follow from them, and the file that keeps them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from . import BenchmarkError

Times = dict[int, list[float]]  # for each size in bytes, the microseconds a call in each round


def speed_ups(own: Times, peers: dict[str, Times]) -> dict[int, float]:
    """At each size, give the median over the rounds of the fastest peer's time over one's own.

    The fastest peer has the lowest median of those that ran every round at that size.
    """
    ratios = {}
    for size in sorted(own):
        fastest = min((times[size] for times in peers.values() if len(times[size]) == len(own[size])), key=median)
        ratios[size] = median(theirs / ours for theirs, ours in zip(fastest, own[size], strict=True))
    return ratios


@dataclass(frozen=True)
class Result:
    title: str
    machine: str
    versions: dict[str, str]
    tutti: Times
    peers: dict[str, Times]

    @property
    def speed_ups(self) -> dict[int, float]:
        return speed_ups(self.tutti, self.peers)

    @property
    def mean(self) -> float:
        return geometric_mean(self.speed_ups.values())

    @property
    def worst(self) -> float:
        return min(self.speed_ups.values())

    def reaches(self, mean: float, worst: float) -> bool:
        return self.mean >= mean and self.worst >= worst


def merged(old: list[Result], new: list[Result]) -> list[Result]:
    """A new row takes the place of an old one with its title, or else goes last."""
    return list({result.title: result for result in old + new}.values())


def save(path: Path, results: list[Result]) -> None:
    rows = ",\n".join(json.dumps(asdict(result)) for result in results)
    path.write_text(f"[\n{rows}\n]\n")


def load(path: Path) -> list[Result]:
    def times(saved: dict[str, list[float]]) -> Times:
        return {int(size): rounds for size, rounds in saved.items()}

    try:
        results = [
            Result(
                title=row["title"],
                machine=row["machine"],
                versions=row["versions"],
                tutti=times(row["tutti"]),
                peers={name: times(saved) for name, saved in row["peers"].items()},
            )
            for row in json.loads(path.read_text())
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        results = []
    if not results:
        raise BenchmarkError(f"{path} does not hold results of a comparison")
    return results

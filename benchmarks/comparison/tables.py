"""The comparison as text."""

from collections.abc import Iterable
from statistics import geometric_mean, median

from .results import Result, Times, speed_ups
from .sizes import size_name


def times_table(title: str, peers: dict[str, Times], others: dict[str, Times]) -> str:
    """Show everyone's median microseconds, and the speed-ups of those who are not peers.

    A time is in brackets if the peer was eliminated at that size, and so ran fewer rounds.
    """
    sizes = sorted(next(iter(peers.values())))
    most_rounds = max(len(times[sizes[0]]) for times in peers.values())

    def cell(rounds: list[float]) -> str:
        return f"{median(rounds):.2f}" if len(rounds) == most_rounds else f"({median(rounds):.2f})"

    def line(label: str, cells: Iterable[str]) -> str:
        return f"{label:<30}" + "".join(f" {text:>11}" for text in cells)

    lines = [title, line("", map(size_name, sizes))]
    for name, times in (peers | others).items():
        lines.append(line(f"{name}, us", (cell(times[size]) for size in sizes)))
    for name, times in others.items():
        ratios = speed_ups(times, peers).values()
        summary = f"   mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}"
        lines.append(line(f"{name}, speed-up", (f"{ratio:.2f}" for ratio in ratios)) + summary)
    return "\n".join(lines)


def markdown_table(results: list[Result]) -> str:
    sizes = sorted({size for result in results for size in result.tutti})

    def line(cells: Iterable[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)

    header = ["Case", *map(size_name, sizes), "Geometric mean", "Worst"]
    lines = [line(header), "|" + "---|" * len(header)]
    for result in results:
        ratios = result.speed_ups
        cells = [f"{ratios[size]:.2f}" if size in ratios else "" for size in sizes]
        lines.append(line([result.title.replace("|", r"\|"), *cells, f"**{result.mean:.2f}**", f"{result.worst:.2f}"]))
    return "\n".join(lines)


def conditions(results: list[Result]) -> str:
    """List the machines, versions and numbers of rounds, each once."""
    machines = (result.machine for result in results)
    versions = (f"{name} {version}" for result in results for name, version in result.versions.items())
    rounds = (str(len(times)) for result in results for times in result.tutti.values())
    lists = {"Machine": machines, "Versions": versions, "Rounds": rounds}
    return "\n".join(f"- {name}: {'; '.join(dict.fromkeys(items))}" for name, items in lists.items())

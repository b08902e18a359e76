"""Only the fastest peer counts at a size, so a peer that is far behind there need not run the remaining rounds."""

from .results import Times

# How many times another peer's worst time a peer's best may be, after one round, after two, and after more. They are
# wide because a virtual machine's speed can change fourfold between two turns.
MARGINS = (8, 3, 2)


def margin(done: int, rounds: int) -> int:
    """After more than half of the rounds, a peer's final median is sure to lie between its best and worst so far."""
    return 1 if 2 * done > rounds else MARGINS[min(done, len(MARGINS)) - 1]


def remaining_sizes(peers: dict[str, Times], done: int, rounds: int) -> dict[str, list[int]]:
    """After at least one round, list for each peer the sizes at which it may still turn out the fastest."""
    remaining: dict[str, list[int]] = {}
    for size in sorted(next(iter(peers.values()))):
        running = {name: times[size] for name, times in peers.items() if len(times[size]) == done}
        limit = margin(done, rounds) * min(map(max, running.values()))
        for name, times in running.items():
            if min(times) <= limit:
                remaining.setdefault(name, []).append(size)
    return remaining

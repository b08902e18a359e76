"""A job with a Gloo group and a tutti group, which take turns."""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch.distributed as dist

import tutti.torch  # noqa: F401

TURNS = 15
SECONDS_A_TURN = 0.3


def join() -> tuple[dist.ProcessGroup, dist.ProcessGroup]:
    rank, size = int(os.environ["TUTTI_RANK"]), int(os.environ["TUTTI_SIZE"])
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=size)
    return dist.new_group(backend="gloo"), dist.new_group(backend="tutti")


def seconds_of(call: Callable[[], object], repeats: int) -> float:
    """For one call, on the slower rank."""
    dist.barrier()
    call()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    times = [0.0] * dist.get_world_size()
    dist.all_gather_object(times, (time.perf_counter() - start) / repeats)
    return max(times)


def compare(title: str, on_gloo: Callable[[], object], on_tutti: Callable[[], object]) -> None:
    """Prints the median times, and the median and the range of the turns' ratios."""
    sides = [(call, max(3, int(SECONDS_A_TURN / seconds_of(call, 10)))) for call in (on_gloo, on_tutti)]
    turns = [[seconds_of(*side) for side in sides] for _ in range(TURNS)]
    gloo, own = (statistics.median(times) * 1e6 for times in zip(*turns, strict=True))
    ratios = sorted(theirs / ours for theirs, ours in turns)
    if dist.get_rank() == 0:
        spread = f"({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"  {title:<26} Gloo {gloo:9.1f} us  tutti {own:9.1f} us  {statistics.median(ratios):6.2f} x {spread}")

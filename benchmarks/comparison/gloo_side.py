"""Gloo's allreduce over TCP on loopback, timed as in sweep.hpp. Beside the settings it takes `ranks=N`.

Gloo has no releases, and PyTorch ships it without headers, so a current Gloo is called through torch.distributed. That
interface reduces only in place, whatever the settings say.
"""

import sys
import time
from statistics import median

import torch
import torch.distributed as dist
import torch.multiprocessing

SETTINGS = dict(pair.split("=") for pair in sys.argv[1:])
RANKS = int(SETTINGS["ranks"])


def time_batch(data: torch.Tensor) -> float:
    """Return the mean microseconds a call."""
    calls = min(max(int(SETTINGS["batch_bytes"]) // data.nbytes, 2), int(SETTINGS["most_calls"]))
    one_a_cache_line = data[:: 64 // data.itemsize] if SETTINGS["fresh"] == "1" else None
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        if one_a_cache_line is not None:
            one_a_cache_line.neg_()
        dist.all_reduce(data)
    return float(1e6 * (time.perf_counter() - start) / calls)


def sweep(rank: int) -> None:
    dist.init_process_group("gloo", store=dist.FileStore("store", RANKS), rank=rank, world_size=RANKS)
    element = getattr(torch, SETTINGS["type"])
    for size in map(int, SETTINGS["sizes"].split(",")):
        data = torch.zeros(size // element.itemsize, dtype=element)
        time_batch(data)  # warms up
        microseconds = median(time_batch(data) for _ in range(int(SETTINGS["batches"])))
        dist.all_reduce(data.fill_(rank + 1))
        if not data.eq(RANKS * (RANKS + 1) // 2).all():
            sys.exit(f"wrong result on rank {rank} at {size} bytes")
        if rank == 0:
            print(f"time,{size},{microseconds:.3f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.multiprocessing.start_processes(sweep, nprocs=RANKS, start_method="fork")

"""Prints the resident memory as calls of every manner add up to a million."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

from turns import join

CALLS_A_ROUND = 8

_, group = join()
rank = dist.get_rank()
data, strided, gathered = torch.zeros(4), torch.zeros(4, 2).T, [torch.zeros(4), torch.zeros(4)]
for rounds in range(1, 1_000_000 // CALLS_A_ROUND + 1):
    dist.all_reduce(data, group=group)
    dist.all_reduce(data, group=group, async_op=True).wait()
    dist.all_reduce(data, group=group, async_op=True).get_future().wait()
    dist.all_reduce(strided, group=group, async_op=True)
    dist.barrier(group)
    dist.all_gather(gathered, data, group=group)
    dist.broadcast(data, 0, group=group)
    (dist.send, dist.recv)[rank](data, 1 - rank, group=group)
    if rank == 0 and (calls := rounds * CALLS_A_ROUND) % 200_000 == 0:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        print(f"  after {calls:>9,} calls: {pages * os.sysconf('SC_PAGE_SIZE') / 2**20:.2f} MiB")
dist.destroy_process_group()

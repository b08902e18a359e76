"""Stands for a PyTorch program that never imports tutti. Its argument is the path of a file for the store."""

import sys

import torch
import torch.distributed as dist


def greet(rank: int, store: str) -> None:
    assert "tutti" not in sys.modules
    dist.init_process_group("tutti", init_method=f"file://{store}", rank=rank, world_size=2)
    data = torch.tensor([rank + 1])
    dist.all_reduce(data)
    assert data.item() == 3
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(greet, args=(sys.argv[1],), nprocs=2)

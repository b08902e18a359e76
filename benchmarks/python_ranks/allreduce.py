"""Times `dist.all_reduce`."""

from functools import partial

import torch
import torch.distributed as dist

from turns import compare, join

groups = join()
for title, size in {"8 B": 8, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}.items():
    data = torch.zeros(size // 4)
    compare(title, *(partial(dist.all_reduce, data, group=group) for group in groups))
dist.destroy_process_group()

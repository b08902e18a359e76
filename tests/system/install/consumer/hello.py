"""Stands for a user's program that has installed the Python package."""

import numpy as np

import tutti

with tutti.Runtime() as runtime:
    world = runtime.world
    data = np.array([world.rank + 1])
    world.allreduce(data).result()
    print(f"rank {world.rank} has {data[0]} by {runtime.transport_to(1 - world.rank)}")

"""DistributedDataParallel that outlives its ranks: the survivors go on in the same processes, with larger shares.

torchrun ends the whole job when a worker dies, so tutti's launcher starts this one. Try it with:

    tutti run -n 3 --min-ranks 2 python train_shrinking.py --kill 0
"""

import argparse
import os
import signal
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import fashion
import tutti.torch


def train(flags: argparse.Namespace, data: fashion.Dataset, state: dict[str, Any], *, dies: bool) -> None:
    """Trains in today's default group, from `state` on, and updates `state` after each step."""
    rank, size = dist.get_rank(), dist.get_world_size()

    # One survivor may have finished a step that has failed for another, so all go on from where rank 0 is.
    dist.broadcast_object_list(states := [state], src=0)
    state.update(states[0])

    # A DDP is tied to its group, and its hooks to its parameters, so each group gets a new model.
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(fashion.PIXELS, 128), nn.Tanh(), nn.Linear(128, fashion.CLASSES))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    if state["steps"] > 0:
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    model = nn.parallel.DistributedDataParallel(network)

    for step in range(state["steps"], flags.steps):
        images, labels = map(torch.from_numpy, data.share(step, rank, size))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        if dies and step == flags.steps // 2:
            os.kill(os.getpid(), signal.SIGKILL)
        loss.backward()
        dist.all_reduce(mean_loss := loss.detach(), op=dist.ReduceOp.AVG)
        optimizer.step()  # after the step's last collective, so that an error leaves the state whole
        state.update(steps=step + 1, network=network.state_dict(), optimizer=optimizer.state_dict())
        if rank == 0:
            fashion.print_loss(step, mean_loss.item())

    if rank == 0:
        images, labels = fashion.Dataset(flags.data, "t10k").whole()
        fashion.print_accuracy(network(torch.from_numpy(images)).numpy(force=True), labels)


def main() -> None:
    parser = fashion.make_parser(__doc__)
    parser.add_argument("--kill", type=int, metavar="RANK", help="this rank kills itself half way through")
    parser.add_argument("--store", default="tcp://localhost:29500", help="torch's init_method (%(default)s)")
    flags = parser.parse_args()
    data = fashion.Dataset(flags.data, "train")
    first_rank, first_size = int(os.environ.get("TUTTI_RANK", 0)), int(os.environ.get("TUTTI_SIZE", 1))
    dist.init_process_group("tutti", init_method=flags.store, rank=first_rank, world_size=first_size)

    state: dict[str, Any] = {"steps": 0}
    while True:
        size = dist.get_world_size()
        try:
            train(flags, data, state, dies=first_rank == flags.kill)
            break
        except RuntimeError:  # what DDP makes of a tutti.PeerLostError
            survivors = tutti.torch.shrink()
            if len(survivors) == size:  # the error has another cause
                raise
            if dist.get_rank() == 0:
                print(f"ranks {survivors} of {size} go on", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

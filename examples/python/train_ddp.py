"""PyTorch's DistributedDataParallel, with "tutti" in place of "gloo".

Try it with: torchrun --standalone --nproc-per-node 2 train_ddp.py
"""

import torch
import torch.distributed as dist
from torch import nn

import fashion
import tutti.torch  # noqa: F401  (not needed once pip has installed tutti)


def main() -> None:
    flags = fashion.make_parser(__doc__).parse_args()
    data = fashion.Dataset(flags.data, "train")
    dist.init_process_group("tutti")
    rank, size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(rank)  # DDP gives every rank the weights of rank 0
    network = nn.Sequential(nn.Linear(fashion.PIXELS, 128), nn.Tanh(), nn.Linear(128, fashion.CLASSES))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    for step in range(flags.steps):
        images, labels = map(torch.from_numpy, data.share(step, rank, size))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        dist.reduce(mean_loss := loss.detach(), dst=0, op=dist.ReduceOp.AVG)
        if rank == 0:
            fashion.print_loss(step, mean_loss.item())

    if rank == 0:
        images, labels = fashion.Dataset(flags.data, "t10k").whole()
        fashion.print_accuracy(network(torch.from_numpy(images)).numpy(force=True), labels)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

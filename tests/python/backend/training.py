"""A tiny model with its data, and jobs that train it under either back end."""

import tempfile

import torch
import torch.distributed as dist
from groups import run_group
from torch import nn

WIDTH = 8


def run_under(backend, workload, size=2):
    """What `workload(rank, folder)` returns on each rank of a default group. The ranks share the empty folder."""

    def main(rank):
        result = workload(rank, folder)
        assert dist.get_backend() == backend
        dist.barrier()
        dist.destroy_process_group()
        return result

    with tempfile.TemporaryDirectory() as folder:
        return run_group(main, size, backend=backend)


def make_model(seed=0, hidden=16):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(WIDTH, hidden), nn.Tanh(), nn.Linear(hidden, WIDTH))


def batches(seed, count=4):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(2, 4, WIDTH, generator=generator).unbind() for _ in range(count)]


def make_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def train(model, data, optimizer=None):
    """The loss of each step. A float32 keeps all its bits as a Python float, and a NaN equals nothing."""
    optimizer = optimizer or make_optimizer(model)
    losses = []
    for inputs, targets in data:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def weights(model):
    """All parameters and buffers, whole."""
    return [getattr(tensor, "full_tensor", tensor.detach)().tolist() for tensor in model.state_dict().values()]

"""Times a step of a transformer of 4 layers of width 256, which has 3.7 million parameters."""

import warnings
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from turns import compare, join

LAYERS, WIDTH, HEAD_WIDTH, WORDS = 4, 256, 64, 1024
BATCH, LENGTH = 2, 32
BY_COLUMNS, BY_ROWS = ("query", "key", "value", "widen"), ("merge", "narrow")

Step = Callable[[], object]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.network_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.merge = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, states: Tensor) -> Tensor:
        normal = self.attention_norm(states)
        heads = (
            part(normal).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return states + self.narrow(nn.functional.gelu(self.widen(self.network_norm(states))))


def transformer() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), *(Block() for _ in range(LAYERS)), nn.Linear(WIDTH, WORDS))


def mesh_of(group: dist.ProcessGroup) -> DeviceMesh:
    """DTensor takes meshes of the same ranks and names for one, and would use the first one's group for both."""
    return DeviceMesh.from_group(group, "cpu", mesh_dim_names=(dist.get_backend(group),))


def training(model: nn.Module) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    words = torch.randint(WORDS, (BATCH, LENGTH + 1))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words[:, :-1]).flatten(0, 1), words[:, 1:].flatten()).backward()
        optimizer.step()

    return step


def ddp(group: dist.ProcessGroup) -> Step:
    return training(nn.parallel.DistributedDataParallel(transformer(), process_group=group))


def fsdp(group: dist.ProcessGroup) -> Step:
    model, mesh = transformer(), mesh_of(group)
    for module in (*model[1:-1], model):
        fully_shard(module, mesh=mesh)
    return training(model)


def decoding(model: nn.Module) -> Step:
    """One token's pass through the model, with two allreduces a layer."""
    word = torch.zeros(1, 1, dtype=torch.int64)

    def step() -> None:
        with torch.no_grad():
            model(word).argmax().item()

    return step


def decoding_with_all_reduce(group: dist.ProcessGroup) -> Step:
    """Each rank has half of each matrix as a plain tensor, as in servers for inference."""
    model, ranks = transformer(), group.size()
    for block in model[1:-1]:
        for name in BY_COLUMNS:
            setattr(block, name, nn.Linear(WIDTH, getattr(block, name).out_features // ranks))
        for name in BY_ROWS:
            setattr(block, name, part := nn.Linear(getattr(block, name).in_features // ranks, WIDTH))
            part.register_forward_hook(lambda _, __, output: dist.all_reduce(output, group=group))
    return decoding(model)


def decoding_with_dtensor(group: dist.ProcessGroup) -> Step:
    model, mesh = transformer(), mesh_of(group)
    plan = {name: ColwiseParallel() for name in BY_COLUMNS} | {name: RowwiseParallel() for name in BY_ROWS}
    for block in model[1:-1]:
        parallelize_module(block, mesh, plan)
    return decoding(model)


warnings.filterwarnings("ignore", "FSDP2-wrapped module.*returned a view")  # which nothing here writes to
groups = join()
for title, prepare in {
    "DDP": ddp,
    "FSDP2": fsdp,
    "decoding, with all_reduce": decoding_with_all_reduce,
    "decoding, with DTensor": decoding_with_dtensor,
}.items():
    compare(title, *map(prepare, groups))
dist.destroy_process_group()

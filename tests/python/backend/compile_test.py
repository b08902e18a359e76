"""Programs under `torch.compile` give Gloo's results from Gloo's graphs, and dynamo leaves tutti's own frames alone."""

import logging
import warnings

import pytest
import torch
import torch._inductor.compile_fx  # each rank would import it again
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch._dynamo.backends.debugging import aot_eager
from torch.nn.parallel import DistributedDataParallel
from training import batches, make_model, run_under, train, weights


class Residual(torch.nn.Sequential):
    """Within a DDP, dynamo skips a `forward` that is torch's own."""

    def forward(self, inputs):
        return inputs + super().forward(inputs)


def ddp(rank, compiled):
    """With several buckets, dynamo splits the graph so that reductions start during the backward pass."""
    model = DistributedDataParallel(Residual(*make_model(hidden=40_000)), bucket_cap_mb=1)
    return train(compiled(model), batches(rank), torch.optim.SGD(model.parameters(), lr=1e-4))


def reduce_in_one_graph(rank, compiled, **options):
    @compiled(fullgraph=True)
    def step(tensor):
        tensor = tensor.sin()
        dist.all_reduce(tensor, **options)
        return tensor.cos()

    return [step(inputs).tolist() for inputs, _ in batches(rank)]


def all_reduce_in_the_default_group(rank, compiled):
    return reduce_in_one_graph(rank, compiled)


def all_reduce_in_an_explicit_group(rank, compiled):
    return reduce_in_one_graph(rank, compiled, group=dist.new_group(), op=dist.ReduceOp.MAX)


def group_as_an_argument(rank, compiled):
    @compiled(fullgraph=True)
    def step(tensor, group):
        whole = tensor.new_empty(len(tensor) * group.size(), *tensor.shape[1:])
        dist.all_gather_single(whole, tensor + group.rank(), group=group)
        dist.reduce_scatter_single(tensor, whole * (1 + dist.get_rank(group)), group=group)
        return tensor / dist.get_world_size(group)

    return [step(batches(rank)[0][0], group).tolist() for group in (dist.group.WORLD, dist.new_group())]


def functional_collectives_with_gradients(rank, compiled):
    model = make_model()

    @compiled(fullgraph=True)
    def forward(inputs):
        hidden = model(functional.all_gather_single(inputs, 0, dist.group.WORLD))
        return functional.reduce_scatter_single(hidden * (1 + rank), "sum", 0, dist.group.WORLD)

    return train(forward, batches(rank), torch.optim.SGD(model.parameters(), lr=0.1)), weights(model)


def graph_break_at_a_barrier(rank, compiled):
    @compiled
    def step(tensor):
        tensor = tensor.sin()
        dist.barrier()
        return tensor.cos()

    return [step(inputs).tolist() for inputs, _ in batches(rank)]


def graph_break_at_a_message(rank, compiled):
    @compiled
    def step(tensor):
        tensor = tensor.sin()
        if rank == 0:
            dist.send(tensor, 1)
        else:
            dist.recv(tensor, 0)
        return tensor.cos()

    return [step(inputs).tolist() for inputs, _ in batches(rank)]


def graph_break_at_a_work(rank, compiled):
    @compiled
    def step(tensor):
        tensor = tensor.sin()
        dist.all_reduce(tensor, async_op=True).wait()
        dist.broadcast(other := tensor + rank, 1, async_op=True).get_future().wait()
        return tensor.cos() + other

    return [step(inputs).tolist() for inputs, _ in batches(rank)]


PROGRAMS = [
    ddp,
    all_reduce_in_the_default_group,
    all_reduce_in_an_explicit_group,
    group_as_an_argument,
    functional_collectives_with_gradients,
    graph_break_at_a_barrier,
    graph_break_at_a_message,
    graph_break_at_a_work,
]


def observe(program, rank):
    """What the program returns, the operations of each of its graphs, and all warnings."""
    graphs, messages = [], set()

    def compiler(graph, inputs):
        graphs.append([node.name for node in graph.graph.nodes if node.op.startswith("call")])
        return aot_eager(graph, inputs)

    def compiled(function=None, **options):
        return torch.compile(function, backend=compiler, **options)

    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.add(record.getMessage())
    logging.getLogger("torch._dynamo").addHandler(handler)
    torch.compiler.reset()
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = program(rank, compiled)
    logging.getLogger("torch._dynamo").removeHandler(handler)
    return result, graphs, messages | {str(warning.message) for warning in caught}


@pytest.fixture(scope="module")
def observations():
    """One job for each back end runs all programs, since a process takes seconds to compile for the first time."""

    def workload(rank, _):
        return {program: observe(program, rank) for program in PROGRAMS}

    return list(zip(run_under("tutti", workload), run_under("gloo", workload), strict=True))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_compiled_program_runs_as_under_gloo(program, observations):
    for ours, gloos in observations:
        result, graphs, messages = ours[program]
        gloo_result, gloo_graphs, gloo_messages = gloos[program]
        assert result == gloo_result
        assert graphs and graphs == gloo_graphs
        assert messages <= gloo_messages

"""torch's ways of training in parallel give Gloo's losses and weights, bit for bit.

Every reduction here is over two ranks, so its order cannot matter.
"""

from functools import partial

import pytest
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as dcp
from groups import PAIR
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.algorithms.join import Join
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from training import WIDTH, batches, make_model, make_optimizer, run_under, train, weights

SMALL_BUCKETS = 1e-4  # MiB: several reductions are under way at once


def assert_as_under_gloo(workload, size=2, backend="tutti"):
    assert run_under(backend, workload, size) == run_under("gloo", workload, size)


def sharded(model, **options):
    for module in (model[0], model[2], model):
        fully_shard(module, **options)
    return model


@pytest.mark.parametrize(
    "options", [{}, {"bucket_cap_mb": SMALL_BUCKETS, "gradient_as_bucket_view": True}, {"static_graph": True}], ids=str
)
def test_ddp_with_buffers(options):
    def workload(rank, _):
        model = DistributedDataParallel(make_model(seed=rank).append(nn.BatchNorm1d(WIDTH)), **options)
        return train(model, batches(rank)), weights(model)

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("backend", ["tutti", PAIR])
@pytest.mark.parametrize("divide_by_initial_world_size", [True, False])
def test_ddp_with_a_rank_that_joins_early(divide_by_initial_world_size, backend):
    def workload(rank, _):
        model = DistributedDataParallel(make_model().append(nn.BatchNorm1d(WIDTH)))
        with model.join(divide_by_initial_world_size):
            losses = train(model, batches(rank, count=2 + 3 * rank))
        return losses, weights(model)

    assert_as_under_gloo(workload, backend=backend)


def test_ddp_with_unused_parameters():
    class Branches(nn.ModuleList):
        def forward(self, inputs):
            return self[dist.get_rank()](inputs)

    def workload(rank, _):
        model = DistributedDataParallel(Branches(map(make_model, range(3))), find_unused_parameters=True)
        return train(model, batches(rank)), weights(model), [weight.grad is None for weight in model.parameters()]

    assert_as_under_gloo(workload)


def test_ddp_with_sparse_gradients():
    def workload(rank, _):
        torch.manual_seed(0)
        model = DistributedDataParallel(nn.Embedding(6, WIDTH, sparse=True))
        data = [(torch.arange(4) + rank, targets) for _, targets in batches(rank)]
        return train(model, data, torch.optim.SGD(model.parameters(), lr=0.1)), weights(model)

    assert_as_under_gloo(workload)


power_sgd_state = partial(powerSGD_hook.PowerSGDState, None, start_powerSGD_iter=2, min_compression_rate=1)


@pytest.mark.parametrize(
    ("hook", "make_state"),
    [
        (default_hooks.allreduce_hook, None),
        (default_hooks.fp16_compress_hook, None),
        (default_hooks.fp16_compress_wrapper(powerSGD_hook.powerSGD_hook), power_sgd_state),
        (powerSGD_hook.powerSGD_hook, power_sgd_state),
    ],
    ids=["allreduce", "fp16", "PowerSGD in fp16", "PowerSGD"],
)
def test_ddp_with_a_communication_hook(hook, make_state):
    def workload(rank, _):
        model = DistributedDataParallel(make_model())
        model.register_comm_hook(make_state and make_state(), hook)
        return train(model, batches(rank, count=6)), weights(model)

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_fsdp2(dtype):
    def workload(rank, _):
        policy = MixedPrecisionPolicy(param_dtype=dtype, output_dtype=torch.float32)
        model = sharded(make_model(), mesh=init_device_mesh("cpu", (2,)), mp_policy=policy)
        losses = train(model, batches(rank))
        return losses, weights(model), nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor().item()

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("shape", [(2, 1), (2, 2)], ids=str)
def test_hsdp(shape):
    def workload(rank, _):
        model = sharded(make_model(), mesh=init_device_mesh("cpu", shape, mesh_dim_names=("replicas", "shards")))
        return train(model, batches(rank)), weights(model)

    assert_as_under_gloo(workload, size=shape[0] * shape[1])


@pytest.mark.parametrize("layout", [Replicate(), Shard(0)], ids=["whole rows", "sharded rows"])
def test_tensor_parallelism(layout):
    def workload(rank, _):
        plan = {"0": ColwiseParallel(input_layouts=layout), "2": RowwiseParallel(output_layouts=layout)}
        model = parallelize_module(make_model(), init_device_mesh("cpu", (2,)), plan)
        return train(model, batches(rank if layout.is_shard() else 0)), weights(model)

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("make_schedule", [ScheduleGPipe, Schedule1F1B])
def test_pipeline_parallelism(make_schedule):
    def workload(rank, _):
        model = make_model(seed=rank)
        optimizer = make_optimizer(model)
        schedule = make_schedule(PipelineStage(model, rank, 2, torch.device("cpu")), 4, loss_fn=nn.MSELoss())
        losses = []
        for inputs, targets in batches(0):
            optimizer.zero_grad()
            if rank == 0:
                schedule.step(inputs)
            else:
                schedule.step(target=targets, losses=(parts := []))
                losses += [loss.item() for loss in parts]
            optimizer.step()
        return losses, weights(model)

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("as_buckets", [False, True])
def test_zero_1_with_a_rank_that_joins_early(as_buckets):
    def workload(rank, _):
        model = DistributedDataParallel(make_model())
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, parameters_as_bucket_view=as_buckets)
        with Join([model, optimizer]):
            losses = train(model, batches(rank, count=3 + rank), optimizer)
        optimizer.consolidate_state_dict()
        states = optimizer.state_dict()["state"].values() if rank == 0 else []
        return losses, weights(model), [state["exp_avg"].tolist() for state in states]

    assert_as_under_gloo(workload)


@pytest.mark.parametrize("in_background", [False, True], ids=["save", "async_save"])
def test_training_resumes_from_a_distributed_checkpoint(in_background):
    def workload(rank, folder):
        def start(seed):
            model = sharded(make_model(seed), mesh=init_device_mesh("cpu", (2,)))
            return model, make_optimizer(model)

        def state_of(model, optimizer):
            return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

        path, data = f"{folder}/checkpoint", batches(rank)
        model, optimizer = start(seed=0)
        train(model, data[:2], optimizer)
        if in_background:  # its thread's collectives need a group of their own, since training goes on
            saving = dcp.async_save(state_of(model, optimizer), checkpoint_id=path, process_group=dist.new_group())
        else:
            dcp.save(state_of(model, optimizer), checkpoint_id=path)
        losses = train(model, data[2:], optimizer)
        if in_background:
            saving.result()

        model, optimizer = start(seed=1)
        dcp.load(state := state_of(model, optimizer), checkpoint_id=path)
        set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        assert train(model, data[2:], optimizer) == losses
        return losses, weights(model)

    assert_as_under_gloo(workload)


def test_functional_collectives_and_their_gradients():
    def workload(rank, _):
        world = dist.group.WORLD
        first, second = batches(rank)[0]
        results = [
            functional.broadcast(first, 1, world),
            functional.all_reduce(first, "max", world),
            functional.all_to_all_single(first, [[1, 2], [3, 2]][rank], [[1, 3], [2, 2]][rank], world),
            functional.permute_tensor(first.flatten(), [1, 0], world),
            *functional.all_reduce_coalesced([first, second], "sum", world),
            *functional.all_gather_single_coalesced([first, second], world),
            *functional.reduce_scatter_single_coalesced([first, second], "avg", [0, 0], world),
        ]
        leaf = first.clone().requires_grad_()
        for result in (
            functional.all_reduce(leaf, "sum", world),
            functional.all_gather_single(leaf, 1, world),
            functional.reduce_scatter_single(leaf, "sum", 1, world),
            functional.all_to_all_single(leaf, None, None, world),
        ):
            results += [result, *torch.autograd.grad((result * (rank + 1)).square().sum(), leaf)]
        return [result.tolist() for result in results]

    assert_as_under_gloo(workload)

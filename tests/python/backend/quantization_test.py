"""The quantization hook, under DDP itself."""

import copy
import io

import pytest
import torch
import torch._dynamo  # or each rank would import it for DDP
import torch.distributed as dist
from groups import in_group
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

import tutti
from tutti.torch import QuantizationState, quantization_hook

TWO_HOSTS = {"size": 2, "hosts": 2}
UNEVEN_HOSTS = {"size": 3, "hosts": 2}


def make_module(dtype=torch.float32):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 33), nn.Tanh(), nn.Linear(33, 20), nn.Tanh(), nn.Linear(20, 3)).to(dtype)


def hooked(module, **options):
    model = DistributedDataParallel(copy.deepcopy(module), bucket_cap_mb=2e-3)
    state = QuantizationState(model, **options)
    model.register_comm_hook(state, quantization_hook)
    return model, state


def flat(tensors):
    return torch.cat([tensor.reshape(-1).double() for tensor in tensors])


def gradient(model, rank, step, factor=1.0):
    batch = torch.randn(8, 16, generator=torch.Generator().manual_seed(100 * step + rank))
    model.zero_grad()
    (model(batch.to(next(model.parameters()).dtype)).square().sum() * factor).backward()
    return flat(parameter.grad for parameter in model.parameters())


def mean_gradient(module, size, step):
    return sum(gradient(module, rank, step) for rank in range(size)) / size


def assert_same_everywhere(tensor):
    first = tensor.clone()
    dist.broadcast(first, 0)
    assert torch.equal(first, tensor)


@in_group(TWO_HOSTS, UNEVEN_HOSTS)
def test_nothing_is_lost_even_when_ddp_rebuilds_its_buckets(rank, size):
    module = make_module()
    model, state = hooked(module, bits=4)
    missing = 0
    for step in range(4):
        result = gradient(model, rank, step)
        assert_same_everywhere(result)
        missing += mean_gradient(module, size, step) - result
        kept = flat(state.state_dict().values())
        dist.all_reduce(kept, dist.ReduceOp.AVG)
        assert kept.abs().max() > 0.01
        torch.testing.assert_close(kept, missing, atol=1e-5, rtol=0)
    assert model._get_ddp_logging_data()["rebuilt_bucket_sizes"].count(",") > 0


@in_group(TWO_HOSTS)
def test_buckets_of_each_floating_type_are_averaged(rank, size):
    for dtype, tolerance in {
        torch.float32: 0.01,
        torch.float16: 0.01,
        torch.bfloat16: 0.02,
        torch.float64: 1e-12,
    }.items():
        for error_feedback in (True, False):
            module = make_module(dtype)
            model, _ = hooked(module, error_feedback=error_feedback)
            for step in range(2):
                result, expected = gradient(model, rank, step), mean_gradient(module, size, step)
                assert_same_everywhere(result)
                assert (result - expected).abs().max() < tolerance * expected.abs().max()


@in_group(TWO_HOSTS)
def test_sparse_gradients_are_averaged_exactly(rank):
    model, _ = hooked(nn.Embedding(2, 3, sparse=True))
    model(torch.tensor([rank])).sum().backward()
    assert torch.equal(model.module.weight.grad.to_dense(), torch.full((2, 3), 0.5))


@in_group(UNEVEN_HOSTS)
def test_a_loaded_state_gives_what_the_unbroken_run_gives(rank, size):
    (unbroken, old), (resumed, new) = hooked(make_module(), bits=4), hooked(make_module(), bits=4)
    for step in range(3):
        gradient(unbroken, rank, step)
        gradient(resumed, rank, 10 + step)
    file = io.BytesIO()
    torch.save(old.state_dict(), file)
    states = [None] * size
    dist.all_gather_object(states, torch.load(io.BytesIO(file.getvalue())))
    with pytest.raises(tutti.InvalidArgumentError, match="each rank must save its own"):
        new.load_state_dict(states[rank - 1])
    new.load_state_dict(states[rank])
    fresh, state = hooked(make_module(), bits=4)  # its buckets are not yet in their final order
    state.load_state_dict({key: value for one in states for key, value in one.items()})
    for step in (3, 4):
        expected = gradient(unbroken, rank, step)
        assert torch.equal(gradient(resumed, rank, step), expected)
        assert torch.equal(gradient(fresh, rank, step), expected)


@in_group(TWO_HOSTS)
def test_a_step_that_overflows_shows_on_all_ranks_and_the_next_is_sound(rank):
    model, _ = hooked(make_module())
    assert not gradient(model, rank, 0, torch.inf if rank == 1 else 1e20).isfinite().any()
    expected = mean_gradient(make_module(), 2, 1)
    assert (gradient(model, rank, 1) - expected).abs().max() < 0.02 * expected.abs().max()


@in_group(TWO_HOSTS)
def test_a_rank_that_has_joined_takes_part(rank):
    model, _ = hooked(make_module())
    with Join([model]):
        results = [gradient(model, rank, step) for step in range(2 + 2 * rank)]
    if rank == 1:
        expected = gradient(make_module(), rank, 3) / 2
        assert (results[-1] - expected).abs().max() < 0.02 * expected.abs().max()


@in_group({"size": 1})
def test_a_bad_state_is_refused(_):
    with pytest.raises(TypeError, match="DistributedDataParallel"):
        QuantizationState(make_module())
    with pytest.raises(tutti.InvalidArgumentError, match="8 or 4"):
        hooked(make_module(), bits=16)
    with pytest.raises(tutti.InvalidArgumentError, match="back end for the CPU is tutti"):
        QuantizationState(DistributedDataParallel(make_module(), process_group=dist.new_group(backend="gloo")))

"""Every operation of torch.distributed gives Gloo's result, or a reference's where Gloo lacks the operation."""

import contextlib
import functools
import itertools

import pytest
import torch
import torch.distributed as dist
from groups import PAIR, in_group
from torch.distributed import ReduceOp
from torch.utils._pytree import tree_map_only

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # torch has deprecated the coalesced forms

everywhere = in_group({"size": 2}, {"size": 3}, {"size": 3, "hosts": 2}, {"size": 2, "backend": PAIR})

INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SHAPES = [(), (0,), (2, 0), (5,), (3, 4), (20_000,)]


def data(seed, shape=(3, 4), dtype=torch.float32):
    """Small integers, whose sums and products are exact in every dtype."""
    return torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def plain(value):
    """Nested lists in place of tensors. `torch.testing` would take seconds to import on each rank."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.layout, value.shape, value.to_dense().resolve_neg().tolist()
    return value and [plain(item) for item in value]


def assert_equal(actual, expected, case=""):
    assert plain(actual) == plain(expected), case


def finish(work):
    if work is not None:
        assert work.wait()


def all_reduce(make, rank, size, **how):
    tensor = make(rank)
    finish(dist.all_reduce(tensor, **how))
    return tensor


def all_reduce_coalesced(make, rank, size, **how):
    tensors = [make(rank), make(rank + size)]
    if future := dist.all_reduce_coalesced(tensors, **how):
        future.wait()
    return tensors


def reduce(make, rank, size, **how):
    tensor = make(rank)
    finish(dist.reduce(tensor, size - 1, **how))
    return tensor if rank == size - 1 else None


def reduce_scatter(make, rank, size, **how):
    output = make(99)
    finish(dist.reduce_scatter(output, [make(rank * size + part) for part in range(size)], **how))
    return output


def reduce_scatter_single(make, rank, size, **how):
    output = make(99).reshape(-1)
    whole = torch.cat([make(rank * size + part).reshape(-1) for part in range(size)])
    finish(dist.reduce_scatter_single(output, whole, **how))
    return output


def broadcast(make, rank, size, **how):
    tensor = make(rank)
    finish(dist.broadcast(tensor, size - 1, **how))
    return tensor


def all_gather(make, rank, size, **how):
    outputs = [make(99) for _ in range(size)]
    finish(dist.all_gather(outputs, make(rank), **how))
    return outputs


def all_gather_single(make, rank, size, **how):
    output = torch.cat([make(99).reshape(-1)] * size)
    finish(dist.all_gather_single(output, make(rank).reshape(-1), **how))
    return output


def all_gather_coalesced(make, rank, size, **how):
    outputs = [[make(98), make(99)] for _ in range(size)]
    if future := dist.all_gather_coalesced(outputs, [make(rank), make(rank + size)], **how):
        future.wait()
    return outputs


def gather(make, rank, size, **how):
    outputs = [make(99) for _ in range(size)] if rank == 1 else None
    finish(dist.gather(make(rank), outputs, 1, **how))
    return outputs


def scatter(make, rank, size, **how):
    output = make(99)
    finish(dist.scatter(output, [make(part) for part in range(size)] if rank == 1 else None, 1, **how))
    return output


def all_to_all_single(make, rank, size, **how):
    output = torch.stack([make(99)] * size)
    finish(dist.all_to_all_single(output, torch.stack([make(rank * size + part) for part in range(size)]), **how))
    return output


def ring(make, rank, size, group, async_op=True):
    output = make(99)
    send = dist.P2POp(dist.isend, make(rank), (rank + 1) % size, group)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, output, (rank - 1) % size, group)]):
        finish(work)
    return output


REDUCTIONS = [all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_single]
MOVES = [broadcast, all_gather, all_gather_single, all_gather_coalesced, gather, scatter, all_to_all_single, ring]


def compare(operation, make, gloo, *, make_for_gloo=None, **how):
    place = dist.get_rank(), dist.get_world_size()
    expected = operation(make_for_gloo or make, *place, group=gloo, **how)
    for async_op in (False, True):
        actual = operation(make, *place, group=None, async_op=async_op, **how)
        assert_equal(actual, expected, f"{operation.__name__} of {make} with {how}, {async_op=}")


@everywhere
def test_each_operation_takes_each_shape(rank):
    gloo = dist.new_group(backend="gloo")
    for operation, shape in itertools.product(REDUCTIONS + MOVES, SHAPES):
        compare(operation, functools.partial(data, shape=shape), gloo)


@everywhere
def test_each_operation_takes_each_dtype(rank):
    gloo = dist.new_group(backend="gloo")
    for operation, dtype in itertools.product(REDUCTIONS + MOVES, INTEGERS + FLOATS):
        compare(operation, functools.partial(data, dtype=dtype), gloo)


@everywhere
def test_each_reduction_takes_each_op(rank):
    gloo = dist.new_group(backend="gloo")
    arithmetic = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    cases = [
        *itertools.product(REDUCTIONS, arithmetic, [torch.int64, torch.float32]),
        *itertools.product([all_reduce], arithmetic, INTEGERS + FLOATS),
        *itertools.product([all_reduce, reduce_scatter], [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR], INTEGERS),
    ]
    for operation, op, dtype in cases:
        compare(operation, functools.partial(data, dtype=dtype), gloo, op=op)


@everywhere
def test_averages_and_premultiplied_sums(rank, size):
    gloo = dist.new_group(backend="gloo")
    for operation, dtype in itertools.product(REDUCTIONS, FLOATS):

        def make(seed, factor=1, dtype=dtype):
            return data(seed, dtype=dtype) * factor

        actual = operation(functools.partial(make, factor=size), rank, size, op=ReduceOp.AVG)
        assert_equal(actual, operation(make, rank, size, group=gloo), operation.__name__)
        expected = operation(functools.partial(make, factor=rank + 2), rank, size, group=gloo)
        for factor in (rank + 2.0, torch.tensor([rank + 2.0], dtype=dtype)):
            assert_equal(operation(make, rank, size, op=ReduceOp.PREMUL_SUM(factor)), expected, operation.__name__)


@everywhere
def test_dtypes_that_gloo_lacks(rank, size):
    for dtype in (torch.int16, torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn, torch.complex128):
        total = all_reduce(functools.partial(data, dtype=dtype), rank, size)
        assert_equal(total, sum(map(data, range(size))).to(dtype), dtype)
    votes = torch.stack([data(other, dtype=torch.bool) for other in range(size)])
    for op, expected in [(ReduceOp.SUM, votes.any(0)), (ReduceOp.MIN, votes.all(0)), (ReduceOp.BOR, votes.any(0))]:
        assert_equal(all_reduce(lambda seed: votes[seed].clone(), rank, size, op=op), expected, op)
    for operation, dtype in itertools.product(MOVES, (torch.bool, torch.complex64, torch.float8_e4m3fnuz)):
        moved = operation(functools.partial(data, dtype=dtype), rank, size, group=None)
        expected = operation(data, rank, size, group=None)
        assert_equal(moved, tree_map_only(torch.Tensor, lambda t, d=dtype: t.to(d), expected))


@everywhere
def test_tensors_that_are_not_contiguous(rank):
    gloo = dist.new_group(backend="gloo")
    views = [lambda t: t.T, lambda t: t[:, ::2], lambda t: t[1:, 1]]
    if dist.get_backend() != PAIR:  # there, torch's dispatcher hands any back end a copy of a lazily negated tensor
        views.append(lambda t: torch.complex(t, t).conj().imag)
    for operation, view in itertools.product(REDUCTIONS + MOVES, views):

        def make(seed, view=view):
            return view(data(seed))

        compare(operation, make, gloo, make_for_gloo=lambda seed, make=make: make(seed).resolve_neg().contiguous())

    whole = torch.full((4,), rank + 1.0)
    dist.broadcast(whole[::2], 0)
    assert whole.tolist() == [1, rank + 1, 1, rank + 1]
    tensor = torch.ones(1).expand(4) if rank == 0 else torch.zeros(4)
    dist.broadcast(tensor, 0)
    assert tensor.tolist() == [1] * 4


@in_group({}, {"backend": PAIR})
def test_autograd_and_inference_mode_do_not_matter(rank, size):
    class Subclass(torch.Tensor):
        pass

    wrappers = [torch.nn.Parameter, lambda t: t.as_subclass(Subclass), torch.inference_mode()(torch.clone)]
    modes = [contextlib.nullcontext, torch.inference_mode]
    for wrap, mode, view, async_op in itertools.product(wrappers, modes, (torch.clone, torch.t), (False, True)):
        tensor = wrap(view(data(rank)))
        with mode():
            finish(dist.all_reduce(tensor, async_op=async_op))
        assert tensor.tolist() == view(sum(map(data, range(size)))).tolist()
        assert tensor.grad_fn is None


@in_group()
def test_a_subclass_with_its_own_dispatch_sees_the_call(rank):
    seen = []

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments, keywords):
            seen.append(function.name())
            return function([inner], *arguments[1:], **keywords)

    inner = torch.ones(2)
    dist.all_reduce(torch.Tensor._make_wrapper_subclass(Wrapper, (2,)))
    assert (seen, inner.tolist()) == (["c10d::allreduce_"], [2, 2])


@everywhere
def test_parts_of_unequal_size(rank, size):
    def part(source, target):
        return data(source * size + target, (source + 2 * target, 2))

    everyone = range(size)
    outputs = [torch.empty(other, 2) for other in everyone]
    dist.all_gather(outputs, part(rank, 0))
    assert_equal(outputs, [part(other, 0) for other in everyone])

    output = torch.empty(rank, 2)
    dist.reduce_scatter(output, [part(other, 0) + rank for other in everyone])
    assert_equal(output, size * part(rank, 0) + sum(everyone))

    sent, expected = [part(rank, other) for other in everyone], [part(other, rank) for other in everyone]
    outputs = [torch.empty_like(tensor) for tensor in expected]
    dist.all_to_all(outputs, sent)
    assert_equal(outputs, expected)

    for group in (None, dist.new_group(backend="gloo")):
        output = torch.empty_like(torch.cat(expected))
        dist.all_to_all_single(output, torch.cat(sent), list(map(len, expected)), list(map(len, sent)), group)
        assert_equal(output, torch.cat(expected))


@in_group({"size": 3}, {"size": 3, "hosts": 2})
def test_gather_into_one_tensor(rank, size):
    output = torch.empty(size, 3, 4) if rank == 1 else None
    dist.gather_single(data(rank), output, 1)
    assert_equal(output, torch.stack([data(other) for other in range(size)]) if rank == 1 else None)


@everywhere
def test_the_coalescing_manager(rank, size):
    def coalesced(group):
        sums = [data(rank), data(rank, (5,))]
        wholes = [torch.empty(3 * size, 4), torch.empty(5 * size)]
        shares = [torch.empty(3, 4), torch.empty(5)]
        for call, *lists in [
            (dist.all_reduce, sums),
            (dist.all_gather_single, wholes, [tensor + rank for tensor in sums]),
            (dist.reduce_scatter_single, shares, wholes),
        ]:
            with dist._coalescing_manager(group, async_ops=True) as manager:
                for arguments in zip(*lists, strict=True):
                    call(*arguments, group=group)
            manager.wait()
        return sums, wholes, shares

    assert_equal(coalesced(None), coalesced(dist.new_group(backend="gloo")))


@everywhere
def test_objects(rank, size):
    values = [{"rank": other, "text": "x" * 1000 * other} for other in range(size)]
    received = [None] * size
    dist.all_gather_object(received, values[rank])
    assert received == values

    received = [None] * size if rank == 1 else None
    dist.gather_object(values[rank], received, 1)
    assert received == (values if rank == 1 else None)

    received = list(values) if rank == 1 else [None] * size
    dist.broadcast_object_list(received, 1)
    assert received == values

    received = [None]
    dist.scatter_object_list(received, values if rank == 1 else None, 1)
    assert received == [values[rank]]

    if rank == 0:
        dist.send_object_list(values, 1)
    elif rank == 1:
        received = [None] * size
        assert dist.recv_object_list(received, 0) == 0
        assert received == values


@in_group({"size": 3}, {"size": 3, "hosts": 2})
def test_a_receive_from_any_rank_names_the_sender(rank):
    backwards = dist.new_group([2, 1, 0], sort_ranks=False)
    for group in (None, backwards):
        tensor = torch.tensor([rank])
        if rank == 1:
            assert sorted((dist.recv(tensor, group=group, tag=7), tensor.item()) for _ in "ab") == [(0, 0), (2, 2)]
        else:
            dist.send(tensor, 1, group, tag=7)


@everywhere
def test_sparse_sums(rank, size):
    gloo = dist.new_group(backend="gloo")
    makers = [
        lambda seed: data(seed).to_sparse(),
        lambda seed: data(seed, (6, 2, 3), torch.float64).to_sparse(1),
        lambda seed: (data(seed, dtype=torch.int64) * seed).to_sparse(),  # rank 0 has no entry
        lambda seed: torch.zeros(4, 2).to_sparse(1),
        lambda seed: torch.sparse_coo_tensor([[seed, 1, 1]], [1.0, 2, 3], (9,), check_invariants=True),
    ]
    for make in makers:
        compare(all_reduce, make, gloo)


@everywhere
def test_gloos_leniencies(rank, size):
    tensor = torch.ones((6,) if rank == 0 else (2, 3))
    dist.all_reduce(tensor)
    assert tensor.flatten().tolist() == [size] * 6

    whole = torch.full((size, 2), float(rank))
    dist.all_gather_single(whole, whole[rank])
    assert whole.tolist() == [[other] * 2 for other in range(size)]
    dist.reduce_scatter_single(whole[0], whole)
    assert whole[0].tolist() == [rank * size] * 2
    dist.all_to_all_single(whole.fill_(rank), whole)
    assert whole.tolist() == [[other] * 2 for other in range(size)]
    if rank == 0:
        dist.all_reduce(torch.ones(2, device="meta"))
    dist.all_gather([tensor] * size, tensor)
    assert tensor.flatten().tolist() == [size] * 6

    if rank == 0:
        dist.send(torch.ones(2), 1)
    elif rank == 1:
        larger = torch.zeros(3, dtype=torch.int32)
        dist.recv(larger, 0)
        assert larger.view(torch.float32).tolist() == [1, 1, 0]


@in_group({}, {"hosts": 2})
def test_a_tensor_of_an_unfinished_message_can_be_used_in_the_peers_order(rank):
    tensor = torch.full((2 << 20,), rank + 1.0)  # its send waits for the receive
    if rank == 0:
        send = dist.isend(tensor, 1)
        work = dist.all_reduce(tensor[1:], async_op=True)
        dist.send(torch.ones(1), 1, tag=1)
        finish(work)
        finish(send)
    else:
        dist.recv(torch.ones(1), 0, tag=1)
        dist.recv(tensor, 0)
        assert tensor.eq(1).all()
        dist.all_reduce(tensor[1:])
    assert tensor[1:].eq(2).all()

    if rank == 0:
        answer = dist.irecv(tensor, 1)
        dist.send(tensor, 1)
        finish(answer)
    else:
        dist.recv(tensor, 0)
        dist.send(tensor.add_(1), 0)
    assert tensor[1:].eq(3).all()

    send = dist.isend(tensor.fill_(rank), 1 - rank)
    dist.recv(tensor, 1 - rank)
    assert tensor.eq(1 - rank).all()

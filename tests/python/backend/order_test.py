"""Calls that share a tensor act in the order of their calls, even if the back end copies the tensor."""

import time

import torch
import torch.distributed as dist
from groups import PAIR, in_group, meet
from torch import ones, zeros

import tutti.torch

everywhere = in_group({}, {"backend": PAIR}, {"options": tutti.torch.Options(lanes=4)})


def begin(rank, start, *arguments):
    """Starts a call that rank 1 is late for."""
    dist.barrier()
    time.sleep(0.03 * rank)
    return start(*arguments, async_op=True)


@everywhere
def test_two_sums_of_one_tensor_add_up(rank):
    matrix, sparse = ones(2, 3), ones(3).to_sparse()
    for first, second in [(matrix.T, matrix.T), (matrix, matrix.T), (matrix.T, matrix), (sparse, sparse)]:
        before = first.to_dense().clone()
        work = begin(rank, dist.all_reduce, first)
        dist.all_reduce(second, async_op=True).wait()
        work.wait()
        assert torch.equal(first.to_dense(), 4 * before)


@everywhere
def test_a_copied_input_has_the_result_of_an_earlier_collective(rank):
    tensor, outputs = ones(2), [zeros(2), zeros(2)]
    begin(rank, dist.all_reduce, tensor)
    dist.all_to_all(outputs, [tensor, tensor])
    assert torch.cat(outputs).eq(2).all()

    begin(rank, dist.all_reduce, tensor)
    dist.all_reduce(tensor, dist.ReduceOp.PREMUL_SUM(3.0))
    assert tensor.eq(24).all()


@everywhere
def test_a_later_call_sees_a_copied_output(rank):
    parts = [zeros(1), zeros(2)]
    begin(rank, dist.all_gather, parts, ones(rank + 1))
    dist.all_reduce(parts[1])
    assert parts[1].eq(2).all()

    matrix, answer = ones(2, 2), zeros(2, 2)
    begin(rank, dist.all_reduce, matrix.T)
    send = dist.isend(matrix, 1 - rank)
    dist.recv(answer, 1 - rank)
    send.wait()
    assert answer.eq(2).all()


@everywhere
def test_calls_that_share_no_element_or_only_read_it_do_not_wait_for_each_other(rank):
    matrix, outputs = ones(3, 4), [zeros(6), zeros(6)]
    if rank == 1:
        meet("rank 0 has started them all")
    for column in range(3):
        dist.all_reduce(matrix[:, column], async_op=True)
    for output in outputs:
        dist.all_gather_single(output, matrix[:, 3], async_op=True)
    if rank == 0:
        meet("rank 0 has started them all")
    dist.barrier()
    assert matrix.tolist() == [[2, 2, 2, 1]] * 3
    assert torch.cat(outputs).eq(1).all()

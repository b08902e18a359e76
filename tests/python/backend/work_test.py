"""`Work`: waiting, futures, time-outs, and work that nobody waits for."""

import functools
import itertools
import threading
import time
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from groups import PAIR, in_group, meet, next_line, until
from torch._C._distributed_c10d import ErrorType, WorkResult

import tutti

SHORT = timedelta(milliseconds=50)
LARGE = 16 << 20  # elements, whose send waits for its receive, and whose memory is unmapped when it is freed

in_both_kinds_of_group = in_group({}, {"backend": PAIR})


@in_group()
def test_work_completes_without_a_wait(rank):
    tensor = torch.ones(2, 3).T
    if rank == 1:
        meet("rank 0 has started")
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        assert not work.is_completed()
        meet("rank 0 has started")
    until(work.is_completed)
    assert tensor.eq(2).all()
    assert work.is_success()
    assert work.exception() is None
    assert work.result()[0] is tensor
    assert WorkResult(work.get_future_result().wait()) == WorkResult.SUCCESS


@in_group()
def test_each_overload_of_a_groups_method_gives_a_work_that_can_be_polled(rank):
    group, tensor = dist.group.WORLD, torch.ones(1)
    for start in (group.allreduce, lambda t: group.allreduce([t]), lambda t: group.allreduce(t, op=dist.ReduceOp.SUM)):
        work = start(tensor)
        until(work.is_completed)
        assert work.result()[0] is tensor
    assert tensor.item() == 8


@in_both_kinds_of_group
def test_a_futures_callback_may_wait_for_another_collective(rank):
    def double_again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    for tensor in (torch.ones(3), torch.ones(2, 3).T):
        assert dist.all_reduce(tensor, async_op=True).get_future().then(double_again).wait().eq(4).all()


@in_both_kinds_of_group
def test_an_error_comes_through_the_future(rank):
    work = dist.all_reduce(torch.ones(2 + rank), async_op=True)
    with pytest.raises(RuntimeError, match=r"count is 2 on rank 0 .* but 3 on rank 1"):
        work.get_future().then(lambda future: future.value()).wait()
    with pytest.raises(tutti.MismatchError):
        work.wait()
    assert dist.group.WORLD._get_backend(torch.device("cpu")).get_error() == ErrorType.COMM_ERROR


@in_both_kinds_of_group
def test_a_collective_goes_on_after_a_wait_has_timed_out(rank):
    tensor = torch.ones(1)
    if rank == 1:
        meet("timed out")
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        with pytest.raises(tutti.TimedOutError):
            work.wait(SHORT)
        meet("timed out")
    work.wait()
    assert tensor.item() == 2


@in_both_kinds_of_group
def test_a_time_out_names_the_absent_rank(rank):
    made, changed, own, monitored = (dist.new_group(timeout=timeout) for timeout in (SHORT, None, None, None))
    dist.set_timeout(SHORT, changed)
    calls = [
        lambda: dist.all_reduce(torch.ones(1), group=made),
        lambda: dist.all_reduce(torch.ones(1), group=changed, async_op=True).wait(),
        lambda: dist.barrier(own, timeout=SHORT),
        lambda: dist.monitored_barrier(monitored, SHORT),
    ]
    for call in calls if rank == 0 else ():
        with pytest.raises(tutti.TimedOutError, match="after 50 ms, waiting for rank 1") as error:
            call()
        assert error.value.ranks == (1,)
    dist.monitored_barrier()


@in_both_kinds_of_group
def test_a_receives_deadline_runs_from_its_wait(rank):
    group = dist.new_group(timeout=SHORT)
    tensor = torch.tensor([rank])
    if rank == 0:
        with pytest.raises(tutti.TimedOutError) as error:
            place = next_line()
            dist.recv(tensor, 1, group, tag=3)
        assert str(error.value) == f"rank 0's recv from rank 1 with tag 3 at {place} has timed out after 0.05 s"
        assert error.value.ranks == (1,)
        work = dist.irecv(tensor, 1, group, tag=3)
        time.sleep(3 * SHORT.total_seconds())
    dist.barrier()
    if rank == 0:
        work.wait(timedelta(seconds=60))
    else:
        dist.send(tensor, 0, group, tag=3)
    assert tensor.item() == 1


@in_both_kinds_of_group
def test_dropped_work_has_written_its_output_by_the_next_barrier(rank, size):
    for step in range(20):
        tensors = [torch.ones(4), torch.ones(2, 2).T, torch.ones(4).to_sparse()]
        parts = [torch.zeros(other + 1) for other in range(size)]
        for tensor in tensors:
            dist.all_reduce(tensor, async_op=True)
        dist.all_gather(parts, torch.full((rank + 1,), 2.0), async_op=True)
        if step % 2:
            dist.barrier()
        else:
            dist.barrier(async_op=True).wait()
        assert all(tensor.to_dense().eq(2).all() for tensor in tensors + parts)


@in_group()
def test_work_lets_go_of_its_tensors(rank):
    starts = [
        lambda tensor: dist.all_reduce(tensor, async_op=True),
        lambda tensor: dist.all_reduce(tensor.T, async_op=True),
        lambda tensor: dist.isend(tensor, 1) if rank == 0 else dist.irecv(tensor, 0),
    ]
    for start in starts:
        for end in (lambda work: None, lambda work: work.wait(), lambda work: work.get_future().wait()):
            tensor = torch.ones(2, 1 << 20)
            reference = weakref.ref(tensor.untyped_storage())
            end(start(tensor))
            del tensor
            until(lambda reference=reference: reference() is None)
    pending = dist.group.WORLD._backend.job.pending
    until(lambda: not (pending.calls or pending.watched or pending._in_place))


@in_both_kinds_of_group
def test_work_keeps_memory_that_its_tensor_has_given_up(rank):
    for start in (dist.all_reduce, lambda t, **_: dist.isend(t, 1) if rank == 0 else dist.irecv(t, 0)):
        tensor = torch.ones(LARGE)
        if rank == 1:
            meet(f"given up in {start.__name__}")
        work = start(tensor, async_op=True)
        if rank == 0:
            tensor.data = torch.zeros(1)
            meet(f"given up in {start.__name__}")
        work.wait()
        assert rank == 0 or tensor.eq(2 if start is dist.all_reduce else 1).all()


@in_both_kinds_of_group
def test_a_wait_or_a_barrier_returns_after_the_futures_callbacks(rank):
    ends = [
        lambda work: work.wait(),
        lambda _: dist.barrier(),
        lambda _: dist.barrier(async_op=True).get_future().wait(),
    ]
    if dist.get_backend() != PAIR:
        ends += [lambda work: work.wait(timedelta(seconds=60)), lambda work: until(work.is_completed)]

    def halve(work, future):
        time.sleep(0.02)
        work.wait()
        future.value()[0].div_(2)

    for turn, (end, view) in enumerate(itertools.product(ends, (torch.clone, torch.t))):
        tensor = view(torch.ones(2, 2))
        if rank == 1:
            meet(f"attached {turn}")
        work = dist.all_reduce(tensor, async_op=True)
        halved = work.get_future().then(functools.partial(halve, work))
        if rank == 0:
            meet(f"attached {turn}")
        end(work)
        assert halved.done()
        assert tensor.eq(1).all()


@in_both_kinds_of_group
def test_a_barrier_completes_a_dropped_receive_into_a_copy(rank):
    gate, tensor = threading.Event(), torch.zeros(2, 2).T
    for _ in range(20):
        if rank == 0:  # these keep tutti's own threads from taking the step in time
            for tag in (1, 2, 3):
                dist.irecv(torch.ones(1), 1, tag=tag).get_future().then(lambda _: gate.wait(60))
            dist.irecv(tensor.zero_(), 1)
        dist.barrier()
        if rank == 1:
            for tag in (1, 2, 3, 0):
                dist.send(torch.ones(1 if tag else 4), 0, tag=tag)
        dist.barrier()
        is_written = tensor.all()
        gate.set()
        gate.clear()
        assert is_written or rank == 1
    gate.set()


@in_group()
def test_a_receive_into_the_tensor_of_a_send_blocks_only_in_a_wait(rank):
    tensor = torch.full((LARGE,), rank + 1.0)
    if rank == 0:
        dist.isend(tensor, 1)
        meet("sent")
        work = dist.irecv(tensor, 1)
        until(work._call.operation.ready)
        assert not work.is_completed()
        assert not work.get_future().done()
        with pytest.raises(tutti.TimedOutError):
            work.wait(SHORT)
        meet("timed out")
        work.wait()
        assert tensor[:3].tolist() == [2, 2, 1]
    else:
        dist.send(tensor[:2], 0)
        meet("sent")
        meet("timed out")
        dist.recv(tensor, 0)
        assert tensor.eq(1).all()

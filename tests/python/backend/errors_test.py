"""Bad input, ranks that disagree, and the means of diagnosis."""

import json
import logging
import os
import re
import signal

import pytest
import torch
import torch.distributed as dist
from groups import PAIR, in_group, meet, next_line, run_group, until
from torch import ones, zeros
from torch.distributed import ReduceOp

import tutti
import tutti.torch


def without_storage():
    tensor = ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


BAD_CALLS = [
    ("for each of the 2 ranks, but has 3", lambda: dist.all_gather([ones(1)] * 3, ones(1))),
    ("for each of the 2 ranks, but has 1", lambda: dist.reduce_scatter(ones(1), [ones(1)])),
    ("for each of the 2 ranks, but has 1", lambda: dist.scatter(ones(1), [ones(1)], 0)),
    ("for each of the 2 ranks, but has 3", lambda: dist.gather(ones(1), [ones(1)] * 3, 0)),
    ("for each of the 2 ranks, but has 1", lambda: dist.all_to_all([ones(1)], [ones(1)])),
    ("one tensor from each rank, but got 2", lambda: dist.group.WORLD.allreduce([ones(1), ones(1)])),
    ("output", lambda: dist.all_gather_single(ones(3), ones(2))),
    ("3 elements is not 2 outputs of 2", lambda: dist.reduce_scatter_single(ones(2), ones(3))),
    ("float64", lambda: dist.all_gather_single(ones(4, dtype=torch.float64), ones(2))),
    ("do not divide among 2 ranks", lambda: dist.all_to_all_single(ones(3), ones(3))),
    ("splits", lambda: dist.all_to_all_single(ones(4), ones(4), [2, 2], [2, 3])),
    ("splits", lambda: dist.all_to_all_single(ones(4), ones(4), [2, 2], [4])),
    ("negative", lambda: dist.all_to_all_single(ones(4), ones(4), [2, 2], [5, -1])),
    ("root", lambda: dist.broadcast(ones(1), 2)),
    ("peer 5", lambda: dist.send(ones(1), 5)),
    ("-1", lambda: dist.recv(ones(1), -1)),
    ("bitwise op needs integers", lambda: dist.all_reduce(ones(1), ReduceOp.BAND)),
    ("cannot reduce torch.float8_e4m3fnuz", lambda: dist.all_reduce(ones(1).to(torch.float8_e4m3fnuz))),
    ("can only be summed", lambda: dist.all_reduce(ones(2).to_sparse(), ReduceOp.MAX)),
    ("storage has been freed", lambda: dist.all_reduce(without_storage())),
]


@in_group({}, {"backend": PAIR})
def test_the_group_works_on_after_a_bad_argument(rank):
    for words, call in BAD_CALLS:
        if rank == 0:
            with pytest.raises(tutti.InvalidArgumentError, match=rf"errors_test.py:\d+.*{words}"):
                call()
        tensor = ones(1)
        dist.all_reduce(tensor)
        assert tensor.item() == 2


@in_group()
def test_a_tensor_that_is_not_in_the_cpus_plain_memory_is_refused(rank):
    class OnGpu(torch.Tensor):
        is_cpu, device = False, torch.device("cuda:0")

    with pytest.raises(tutti.InvalidArgumentError, match="takes tensors on the CPU, but got one on cuda:0"):
        dist.all_reduce(ones(1).as_subclass(OnGpu))
    with pytest.raises(tutti.InvalidArgumentError, match="sparse_coo"):
        dist.broadcast(ones(2).to_sparse(), 0)
    dist.barrier()


@in_group({"size": 3}, {"size": 3, "hosts": 2}, {"size": 3, "backend": PAIR})
def test_an_error_names_the_ranks_that_disagree_and_their_lines(rank):
    group = dist.new_group()
    places = [None, None]
    with pytest.raises(tutti.MismatchError) as error:
        if rank < 2:
            places[0] = next_line()
            dist.all_reduce(ones(4), group=group)
        else:
            places[1] = next_line()
            dist.all_reduce(ones(4, dtype=torch.int32), group=group)
    # The error does not wait for a member that is late.
    pattern = r"type is float32 on (?:ranks 0-1|rank [01]) \((.*)\) but int32 on rank 2 \((.*)\)"
    cited = re.search(pattern, str(error.value)).groups()
    assert cited[rank // 2] == places[rank // 2]
    assert error.value.ranks == (2,)


@in_group()
def test_each_kind_of_disagreement_is_an_error(rank):
    fnuz = [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz][rank]
    for words, call in [
        ("count is", lambda group: dist.all_reduce(ones(1 + rank), group=group)),
        ("op is", lambda group: dist.all_reduce(ones(1), [ReduceOp.SUM, ReduceOp.MAX][rank], group)),
        ("root is", lambda group: dist.broadcast(ones(1), rank, group)),
        ("operation is", lambda group: dist.barrier(group) if rank else dist.all_reduce(ones(1), group=group)),
        ("e5m2fnuz", lambda group: dist.all_gather_single(ones(2).to(fnuz), ones(1).to(fnuz), group)),
        (r"\(3,\)", lambda group: dist.all_reduce(ones(2 + rank).to_sparse(), group=group)),
        ("splits", lambda group: dist.all_to_all_single(ones(2 + rank), ones(2), [1 + rank, 1], [1, 1], group)),
        ("the message has", lambda group: dist.send(ones(2), 0, group) if rank else dist.recv(ones(1), 1, group)),
    ]:
        group = dist.new_group()
        with pytest.raises(tutti.MismatchError, match=words):
            call(group)
            dist.barrier(group)  # for a rank that has only sent
    dist.barrier()


def test_a_killed_rank_is_named():
    def main(rank):
        dist.barrier()
        meet("all have passed")
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(tutti.PeerLostError) as error:
            dist.all_reduce(ones(1))
        dist.destroy_process_group()
        return error.value.ranks

    assert run_group(main, 3, exit_codes={1: -signal.SIGKILL}) == [(1,), None, (1,)]


def test_a_long_wait_gets_a_stall_warning(monkeypatch, tmp_path):
    monkeypatch.setenv("TUTTI_STALL_WARNING", "20ms")
    log = tmp_path / "log"
    log.touch()

    def main(rank):
        if rank == 0:
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
            logging.getLogger("tutti").addHandler(logging.FileHandler(log))
            dist.barrier()
            dist.recv(ones(1), 1)
        else:
            until(lambda: re.search(r"barrier .*errors_test.py:\d+\) has waited .* for rank 1", log.read_text()))
            dist.barrier()
            until(lambda: re.search(r"0's recv from rank 1 .* at errors_test.py:\d+ has waited", log.read_text()))
            dist.send(ones(1), 0)

    run_group(main)


@pytest.mark.parametrize("destroys", [True, False])
def test_a_trace_has_the_operations_and_their_lines(monkeypatch, tmp_path, destroys):
    monkeypatch.setenv("TUTTI_TRACE", str(tmp_path / "trace.json"))

    def main(rank):
        place = next_line()
        dist.all_reduce(ones(4), group=dist.new_group())
        dist.barrier()
        if destroys:
            dist.destroy_process_group()
        return place

    place = run_group(main)[0]
    trace = json.loads((tmp_path / "trace.json").read_text())
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    cited = [event for event in events if event.get("name", "").startswith("allreduce") and place in str(event)]
    assert len({event["pid"] for event in cited}) == 2


@in_group({}, {"backend": PAIR})
def test_the_flight_record_has_the_last_operations(rank):
    place = next_line()
    dist.broadcast(zeros(7), 0)
    assert f"broadcast #0 on {{0-1}} ({place}), 7 float32" in tutti.torch.flight_record()[-1]
    with pytest.raises(tutti.InvalidArgumentError, match="back end for the CPU is tutti"):
        tutti.torch.flight_record(dist.new_group(backend="gloo"))


@in_group()
def test_torchs_profiler_sees_the_calls(rank):
    with torch.autograd.profiler.profile() as profile:
        dist.all_reduce(ones(1))
    assert "tutti:allreduce" in [event.name for event in profile.function_events]


@in_group({"options": tutti.torch.Options(lanes=3)})
def test_options_reach_the_group_and_its_subgroups(rank):
    groups = [dist.group.WORLD, dist.new_group(), dist.new_group(pg_options=tutti.torch.Options(lanes=2))]
    assert [group._backend._set.lanes() for group in groups] == [3, 3, 2]

    for name in ("hierarchical", "reproducible"):
        group = dist.new_group(pg_options=tutti.torch.Options(**{name: rank == 0}))
        with pytest.raises(tutti.MismatchError, match=name):
            dist.all_reduce(ones(1), group=group)

    with pytest.raises(tutti.InvalidArgumentError, match="lanes"):
        dist.new_group(pg_options=tutti.torch.Options(lanes=17))


def test_reproducible_sums_do_not_depend_on_the_hosts():
    def main(rank):
        tensor = torch.randn(5000, generator=torch.Generator().manual_seed(rank))
        dist.all_reduce(tensor)
        return tensor.tolist()

    def results(reproducible):
        options = tutti.torch.Options(reproducible=reproducible, hierarchical=True)
        return [run_group(main, 4, hosts=hosts, options=options)[0] for hosts in (1, 2)]

    one_host, two_hosts = results(reproducible=True)
    assert one_host == two_hosts
    one_host, two_hosts = results(reproducible=False)
    assert one_host != two_hosts


@pytest.mark.filterwarnings("ignore")
@in_group()
def test_a_call_by_an_older_name_cites_its_own_line(rank):
    with pytest.raises(tutti.MismatchError, match=r"rank 0 \(errors_test.py:\d+\) but .* \(errors_test.py:\d+\)"):
        dist.all_gather_into_tensor(ones(4 + 2 * rank), ones(2 + rank))

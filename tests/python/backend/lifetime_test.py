"""Starting groups, making subgroups, and ending both."""

import importlib
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from groups import PAIR, TIMEOUT, in_group, meet, run_group, until
from torch.distributed.distributed_c10d import _abort_process_group

import tutti
import tutti.torch
from ranks import DEADLINE, run_ranks
from tutti.torch._setup import backend_of

LARGE = 2 << 20  # elements, whose send waits for its receive

PROGRAM = """
import sys, torch, torch.distributed as dist, tutti.torch

def main(rank=-1, size=-1, method=None):
    dist.init_process_group("tutti", method, rank=rank, world_size=size)
    tensor = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(tensor, async_op=True).get_future().wait()
    dist.irecv(torch.ones(1), 1 - dist.get_rank())
    sys.stdout.write(f"sum {tensor.item()}\\n")

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, (2, sys.argv[1]), nprocs=2) if sys.argv[1:] else main()
"""

# Its ranks are forked, but end as any interpreter does.
ENDINGS = """
import os, signal, sys, threading, torch, torch.distributed as dist, tutti.torch

def main(rank, ending):
    tutti._exit.GRACE = 0.05 if ending == "exit" else 600
    dist.init_process_group("tutti", f"file://{sys.argv[1]}/{ending}", rank=rank, world_size=2)
    if rank == 1:
        dist.recv(torch.ones(1), 0, tag=1)
    work = dist.all_reduce(torch.ones(2, 2).T, async_op=True)
    work.get_future().then(lambda future: future.value())
    dist.irecv(torch.ones(1), 1)
    if ending == "raise":
        raise OSError("the disk is full")
    if ending == "interrupt":
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        work.wait()
    sys.exit()

for ending in ("exit", "raise", "interrupt"):
    children = [os.fork() or main(rank, ending) for rank in range(2)]
    print(ending, [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children], flush=True)
"""


def total(group=None):
    """The sum of the members' ranks in the default group, each counted from 1."""
    tensor = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(tensor, group=group)
    return tensor.item()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def resources():
    return [len(list(Path("/proc/self", name).iterdir())) for name in ("fd", "task")]


# ---- Starting


@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_a_program_starts_and_exits_in_silence_without_destroying_its_group(launcher, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = {
        "torchrun": [*torchrun, f"--master-port={free_port()}", program],
        "spawn": [program, f"file://{tmp_path}/store"],
    }
    done = subprocess.run([sys.executable, *arguments[launcher]], capture_output=True, text=True, timeout=DEADLINE)
    assert (done.returncode, done.stdout) == (0, "sum 3\n" * 2), done.stderr
    assert "tutti" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("size", [1, 2])
def test_a_group_starts_from_tcp(size):
    method = f"tcp://127.0.0.1:{free_port()}"

    def main(rank):
        dist.init_process_group("tutti", method, TIMEOUT, size, rank)
        return dist.get_backend(), total()

    assert run_ranks(main, size) == [("tutti", size * (size + 1) // 2)] * size


def test_a_rank_that_does_not_come_is_named():
    def main(rank):
        with pytest.raises(tutti.TimedOutError, match="rank 1"):
            dist.init_process_group(
                "tutti", store=dist.HashStore(), rank=0, world_size=2, timeout=timedelta(seconds=0.2)
            )
        dist.init_process_group("tutti", store=dist.HashStore(), rank=0, world_size=1)
        return total()

    assert run_ranks(main, 1) == [1]


def test_an_old_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.13.1+cpu"))
    with pytest.raises(ImportError, match=r"needs torch 2.14 or later .* this is torch 2.13.1\+cpu"):
        importlib.reload(tutti.torch)


@pytest.mark.parametrize("backend", ["tutti", PAIR])
def test_torchs_detailed_debugging_works(backend, tmp_path):
    def main(rank):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        dist.init_process_group(backend, f"file://{tmp_path}/store", TIMEOUT, 2, rank)
        group = dist.new_group()
        assert backend_of(group).job is backend_of(None).job
        assert (total(), total(group)) == (3, 3)
        dist.barrier(async_op=True).wait()
        dist.monitored_barrier()
        (dist.send, dist.recv)[rank](torch.ones(1), 1 - rank)
        with pytest.raises(RuntimeError, match=r"mismatch|count is"):
            dist.all_reduce(torch.ones(1 + rank), group=group)
        meet("both have the error")
        world = backend_of(None).job.runtime.world
        dist.destroy_process_group()
        with pytest.raises(tutti.ClosedError):
            world.barrier().result()

    run_ranks(main)


# ---- Subgroups


@in_group({"size": 3, "backend": "gloo"})
def test_a_gloo_job_can_have_groups_of_tutti(rank):
    for _ in range(2):
        everyone, ends = dist.new_group(backend="tutti"), dist.new_group([2, 0], backend="tutti", sort_ranks=False)
        assert (total(), total(everyone)) == (6, 6)
        if rank != 1:
            assert (dist.get_backend(ends), ends.rank(), total(ends)) == ("tutti", 1 - rank // 2, 4)
        dist.destroy_process_group(everyone)
        dist.destroy_process_group(ends)


@in_group({"size": 3}, {"size": 3, "hosts": 2}, {"size": 3, "backend": PAIR})
def test_subgroups_share_the_job_in_any_order_of_ranks(rank):
    for ranks in ([0, 1, 2], [2, 0, 1], [1, 2], [2, 1], [2, 1], [0]):
        group = dist.new_group(ranks, backend="tutti", sort_ranks=False)
        if rank in ranks:
            assert backend_of(group).job is backend_of(None).job
            gathered = torch.empty(len(ranks), dtype=torch.int64)
            dist.all_gather_single(gathered, torch.tensor([rank]), group)
            assert gathered.tolist() == ranks
    if rank > 0:
        assert total(dist.new_group([1, 2], use_local_synchronization=True)) == 5


@in_group({"size": 3})
def test_a_group_splits(rank):
    group = dist.group.WORLD.split_group([2, 0])
    if rank == 1:
        assert group is None
    else:
        assert (group.rank(), total(group)) == (1 - rank // 2, 4)
        assert group.split_group([0, 1]).size() == 2


@in_group({"size": 3, "backend": PAIR})
def test_splitting_a_pair_does_not_crash_a_rank_outside_the_new_group(rank):
    backend = backend_of(None)
    if rank == 1 and torch.__version__ < (2, 16):
        with pytest.raises(tutti.InvalidArgumentError, match="each rank is in one of the new groups"):
            dist.group.WORLD.split_group([0, 2])
    elif rank == 1:
        assert backend.split(None, [0, 2], backend.options) is None


@pytest.mark.skipif(torch.__version__ < (2, 16), reason="this torch's dist.split_group needs an accelerator")
@in_group({"size": 3})
def test_dist_split_group(rank):
    assert total(dist.split_group(split_ranks=[[0, 2], [1]])) == [4, 2, 4][rank]
    assert (dist.split_group(split_ranks=[[0, 1]]) == dist.GroupMember.NON_GROUP_MEMBER) == (rank == 2)


@pytest.mark.parametrize("lost", [0, 2])
@pytest.mark.parametrize("shrink", ["torch's", "tutti's"])
def test_the_survivors_go_on_in_a_smaller_group(shrink, lost):
    def main(rank):
        meet("all have started")
        if rank == lost:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(tutti.PeerLostError):
            dist.barrier()
        if shrink == "torch's":
            dist.shrink_group([lost], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        else:
            assert tutti.torch.shrink() == sorted({0, 1, 2} - {lost})
        results = dist.get_world_size(), total(), total(dist.new_group())
        dist.destroy_process_group()
        return results

    assert run_group(main, 3, exit_codes={lost: -signal.SIGKILL}).count((2, 3, 3)) == 2


def test_a_shrink_ends_a_wait_in_a_split_group():
    def main(rank):
        group = dist.group.WORLD.split_group([0, 1])
        meet("all have started")
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(tutti.AbortedError if rank else tutti.PeerLostError):
            (group if rank else dist.group.WORLD).allreduce([torch.ones(1)]).wait()
        return tutti.torch.shrink()

    assert run_group(main, 3, exit_codes={2: -signal.SIGKILL}) == [[0, 1], [0, 1], None]


@pytest.mark.parametrize("backend", ["tutti", PAIR])
def test_a_split_group_ends_with_the_last_other_group(backend):
    def main(rank):
        parent = dist.new_group()
        group, world = parent.split_group([0, 1]), backend_of(None).job.runtime.world
        dist.destroy_process_group(parent)
        assert total(group) == 3
        dist.destroy_process_group()
        with pytest.raises(tutti.ClosedError):
            world.barrier().result()

    run_group(main, backend=backend)


@in_group({}, {"backend": PAIR})
def test_a_destroyed_group_leaves_nothing_behind(rank):
    tensor = torch.ones(1)
    backends = weakref.WeakSet()
    for _ in range(20):
        group = dist.new_group()
        backends.add(backend_of(group))
        dist.all_reduce(tensor, group=group, async_op=True).wait()
        dist.irecv(tensor, 1 - rank, group)
        dist.barrier(group)
        dist.destroy_process_group(group)
    del group
    until(lambda: not backends and not backend_of(None).job.pending.calls)


# ---- Ending


@pytest.mark.parametrize("end", [dist.destroy_process_group, _abort_process_group])
def test_groups_follow_each_other_on_one_store_whichever_rank_is_late(end, tmp_path):
    def main(rank):
        store = dist.FileStore(f"{tmp_path}/store")
        for turn in range(6):
            time.sleep(0.05 * (turn == rank + 1))
            dist.init_process_group("tutti", store=store, rank=rank, world_size=2, timeout=TIMEOUT)
            assert total(dist.new_group()) == 3
            time.sleep(0.05 * (turn == rank + 3))
            end()
            if turn == 0:
                first = resources()
        until(lambda: all(now <= then for now, then in zip(resources(), first, strict=True)))

    run_ranks(main)


def test_an_abort_from_another_thread_ends_a_wait_on_both_ranks(tmp_path):
    def main(rank):
        store = dist.FileStore(f"{tmp_path}/store")
        dist.init_process_group("tutti", store=store, rank=rank, world_size=2, timeout=TIMEOUT)
        work = dist.barrier(async_op=True) if rank == 0 else dist.irecv(torch.ones(1), 0)
        meet("both have started")
        aborter = threading.Thread(target=_abort_process_group)
        if rank == 0:
            aborter.start()
        with pytest.raises(tutti.AbortedError, match="aborted by rank 0"):
            work.wait()
        aborter.join() if rank == 0 else dist.destroy_process_group()
        dist.init_process_group("tutti", store=store, rank=rank, world_size=2, timeout=TIMEOUT)
        return total()

    assert run_ranks(main) == [3, 3]


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("destroys", [True, False])
def test_rank_0_may_go_first_with_work_that_it_has_not_waited_for(destroys, hosts, capfd):
    def main(rank):
        others = dist.new_group([1, 2])
        tensor = torch.full((LARGE,), rank + 1.0)
        dist.irecv(torch.ones(1), (rank + 1) % 3, tag=9)
        if rank == 0:
            dist.isend(tensor, 1)
            dist.broadcast(torch.ones(LARGE), 0, async_op=True)
        else:
            time.sleep(0.1)
            if rank == 1:
                dist.recv(tensor, 0)
                assert tensor.eq(1).all()
            dist.broadcast(tensor, 0)
            assert tensor.eq(1).all()
            time.sleep(0.1)
            assert total(others) == 5
        if destroys:
            dist.destroy_process_group()

    run_group(main, 3, hosts=hosts)
    assert "tutti" not in capfd.readouterr().err


@pytest.mark.parametrize("destroys", [True, False])
def test_sends_that_nobody_receives_do_not_hold_up_the_end(destroys, monkeypatch, capfd):
    monkeypatch.setattr("tutti._exit.GRACE", 0.05)

    def main(rank):
        logging.getLogger("tutti").addHandler(logging.StreamHandler())
        dist.isend(torch.ones(LARGE), 1 - rank)
        if destroys:
            dist.destroy_process_group()

    run_group(main)
    assert re.search(
        r"giving up rank \d's send to rank \d with tag 0" if destroys else "giving up 1 of", capfd.readouterr().err
    )


def test_a_rank_that_fails_does_not_wait_for_its_collective(monkeypatch):
    monkeypatch.setattr("tutti._exit.GRACE", 0.05)

    def main(rank):
        if rank == 0:
            dist.all_reduce(torch.ones(1), async_op=True)
            raise OSError("the disk is full")
        with pytest.raises((tutti.AbortedError, tutti.PeerLostError), match="rank 0"):
            dist.recv(torch.ones(1), 0)

    with pytest.raises(AssertionError, match="the disk is full") as failure:
        run_group(main)
    assert "rank 1:" not in str(failure.value)


def test_a_rank_may_end_while_it_handles_an_exception():
    def main(rank):
        tensor = torch.ones(1)
        time.sleep(0.2 * (rank > 0))
        work = dist.all_reduce(tensor, async_op=True)
        if rank == 0:
            try:
                next(iter([]))
            except StopIteration:
                dist.destroy_process_group()
            return tensor.item()
        work.wait()
        if rank == 1:
            assert dist.recv(tensor) == 2
        else:
            time.sleep(0.2)
            dist.send(tensor, 1)
        return tensor.item()

    assert run_group(main, 3) == [3, 3, 3]


def test_a_rank_that_fails_does_not_wait_for_another_threads_collective(monkeypatch):
    monkeypatch.setattr("tutti._exit.GRACE", 0.05)

    def main(rank):
        def save():
            with pytest.raises(tutti.AbortedError):
                dist.all_reduce(torch.ones(1), group=group)

        group = dist.new_group()
        if rank == 1:
            with pytest.raises((tutti.AbortedError, tutti.PeerLostError), match="rank 0"):
                dist.recv(torch.ones(1), 0)
            return
        with ThreadPoolExecutor() as pool, pytest.raises(OSError, match="the disk is full"):
            saved = pool.submit(save)
            until(backend_of(group)._get_sequence_number_for_group)
            try:
                raise OSError("the disk is full")
            finally:
                dist.destroy_process_group()
        saved.result()

    run_group(main)


def test_an_interpreter_ends_with_its_own_status_while_work_is_pending(tmp_path):
    done = subprocess.run([sys.executable, "-c", ENDINGS, tmp_path], capture_output=True, text=True, timeout=DEADLINE)
    assert done.stdout.splitlines() == ["exit [0, 1]", "raise [1, 1]", "interrupt [-2, 1]"], done.stderr
    assert len(re.findall(r"\[rank1\]: tutti.\w+Error: .*rank 0", done.stderr)) == 3
    assert "Exception ignored" not in done.stderr


@pytest.mark.parametrize("backend", ["tutti", PAIR])
@pytest.mark.parametrize("wait", ["collective", "work", "receive"])
def test_ctrl_c_interrupts_a_wait_and_the_group_can_be_destroyed(wait, backend):
    waits = {
        "collective": dist.barrier,
        "work": lambda: dist.barrier(async_op=True).wait(),
        "receive": lambda: dist.recv(torch.ones(1), 1),
    }

    def main(rank):
        store = dist.group.WORLD.get_group_store()
        if rank == 1:
            return store.wait(["destroyed"], TIMEOUT / 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            try:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                waits[wait]()
            finally:
                dist.destroy_process_group()
        return store.set("destroyed", "")

    run_group(main, backend=backend)


@pytest.mark.parametrize("destroys", [True, False])
def test_a_mismatch_that_no_call_has_raised_fails_the_process(tmp_path, destroys):
    def main(rank):
        dist.init_process_group("tutti", f"file://{tmp_path}/store", rank=rank, world_size=2)
        dist.all_reduce(torch.ones(2 + rank), async_op=True)
        if destroys:
            dist.destroy_process_group()

    run_ranks(main, exit_codes={0: 1, 1: 1})

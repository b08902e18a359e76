import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from futures_test import InterruptError, interrupt_soon
from job import FolderStore, run_job, run_with_store

import tutti
from ranks import DEADLINE, run_ranks


def launch(program, *flags):
    command = ["tutti", "run", "-n", "2", *flags, sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False)


def test_a_launched_program_needs_no_torch_and_need_not_leave():
    ended = launch("""
        import sys, tutti
        print(tutti.Runtime().world.allreduce_value(1).result(), "torch" in sys.modules, end=" ")
    """)
    assert (ended.returncode, ended.stdout.split(), ended.stderr) == (0, ["2", "False"] * 2, "")


def test_an_uncaught_exception_does_not_wait_for_unfinished_operations():
    ended = launch("""
        import tutti
        world = tutti.Runtime().world
        if world.rank == 0:
            unfinished = world.barrier()
            raise KeyError("mistake")
        world.receive_value(0).result()
    """)
    assert ended.returncode == 1
    assert "KeyError: 'mistake'" in ended.stderr


def test_an_exit_withdraws_a_receive_and_fails_for_an_error_that_nothing_has_raised():
    ended = launch("""
        import sys, tutti
        world = tutti.Runtime().world
        def fail():
            unfinished = world.receive_value(1)
            sys.exit(3)
        if world.rank == 0:
            fail()
        world.duplicate().receive_value(1, timeout=tutti.FOREVER).wait()
    """)
    assert ended.returncode == 3
    ended = launch("import tutti; world = tutti.Runtime().world; world.allreduce(bytearray(1 + world.rank))")
    assert ended.returncode == 1
    assert "tutti.MismatchError" in ended.stderr


def test_threads_that_wait_or_call_back_do_not_disturb_the_exit():
    ended = launch("""
        import contextlib, threading, tutti
        world = tutti.Runtime().world
        def listen():
            while True:
                with contextlib.suppress(tutti.Error):
                    world.receive_value(world.rank, timeout=tutti.FOREVER).result()
        threading.Thread(target=listen, daemon=True).start()
        world.receive_value(world.rank, timeout=tutti.FOREVER).add_done_callback(lambda future: None)
        world.barrier().result()
    """)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_forked_rank_delivers_its_data_before_it_exits():
    def check(join, rank):
        world = join().world
        time.sleep(0.3 * rank)
        return world.broadcast(np.full(100, rank)).result().sum()

    assert run_with_store(check, hosts=2) == [0, 0]


def test_a_forked_rank_stays_in_the_job_until_its_threads_have_ended(tmp_path):
    def check(join, rank):
        def save(world):
            time.sleep(0.2)
            (tmp_path / f"{threading.current_thread().name} {rank}").write_text(str(world.allreduce_value(1).result()))

        world = join().world
        threading.Thread(target=save, args=(world.duplicate(),)).start()
        check.pool = ThreadPoolExecutor()
        check.pool.submit(save, world.duplicate())

    run_with_store(check)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["2"] * 4


def test_an_exception_that_the_program_has_survived_does_not_abort_its_exit():
    def check(join, rank):
        world = join().world
        time.sleep(0.2 * rank)
        check.total = world.allreduce_value(1)
        return check.total.result() if rank == 1 else None

    def fail():
        raise KeyError

    try:
        fail()
    except KeyError as error:
        with pytest.MonkeyPatch.context() as patch:  # as pytest records a failure
            patch.setattr(sys, "last_value", error, raising=False)
            patch.setattr(sys, "last_traceback", error.__traceback__.tb_next, raising=False)
            assert run_with_store(check) == [None, 2]


def test_settings_reach_the_runtime():
    def check(join, rank):
        with join(lanes=2, log_level="error", stall_warning=1.5, trace=None) as runtime:
            runtime.world.barrier(name="first").result()
            assert runtime.world.lanes == 2
            assert runtime.transport_to(1 - rank) == "shm"
            assert 'barrier #0 "first" on {0-1} (runtime_test.py:' in runtime.flight_record()[0]
        runtime.leave()
        with pytest.raises(tutti.ClosedError):
            runtime.world.barrier().result()

    run_with_store(check)


def test_a_bad_setting_or_store_is_named(tmp_path):
    class BrokenStore(FolderStore):
        def get(self, key, wait):
            raise OSError("the store is down")

    class BytesStore(FolderStore):
        def get(self, key, wait):
            return b"entry"

    def check(_):
        with pytest.raises(TypeError, match="no setting 'lane'"):
            tutti.Runtime(lane=2)
        with pytest.raises(TypeError, match="lanes must be an int of 32 bits, but is 'two'"):
            tutti.Runtime(lanes="two")
        with pytest.raises(ValueError, match="log_level is 'loud'"):
            tutti.Runtime(log_level="loud")
        with pytest.raises(tutti.Error, match="the store is down"):
            tutti.Runtime(store=BrokenStore(tmp_path), rank=1, size=2)
        with pytest.raises(tutti.Error, match="neither a str nor None"):
            tutti.Runtime(store=BytesStore(tmp_path), rank=1, size=2)

    run_ranks(check, 1)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_signal_interrupts_joining(tmp_path, rank):
    def check(_):
        interrupt_soon()
        with pytest.raises(InterruptError):
            tutti.Runtime(store=FolderStore(tmp_path), rank=rank, size=2)

    run_ranks(check, 1)


def test_leaving_raises_an_error_that_no_future_has_raised():
    def check(join, rank):
        runtime = join()
        runtime.world.allreduce(np.ones(1 + rank))
        with pytest.raises(tutti.MismatchError):
            runtime.leave()

    run_with_store(check)


def test_a_forked_child_is_refused_and_leaves_the_job_alone():
    def check(world):
        pending = world.receive_value(world.rank)
        if (child := os.fork()) == 0:
            try:
                pending.result()
            except tutti.ClosedError:
                del pending
                os.kill(os.getpid(), signal.SIGTERM)
            os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
        world.send_value(1, world.rank).result()
        return world.allreduce_value(pending.result()).result()

    assert run_job(check) == [2, 2]

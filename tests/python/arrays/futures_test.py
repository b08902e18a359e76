import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from job import run_job

import tutti


class InterruptError(Exception):
    pass


def interrupt_soon():
    def handler(*_):
        raise InterruptError

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)


def test_other_threads_run_and_wait_beside_a_waiter():
    def check(world):
        if world.rank == 1:
            return world.send_value(world.receive_value(0).result() + 1, 0).result()
        answer = world.receive_value(1)
        with ThreadPoolExecutor(4) as pool:
            waits = [pool.submit(answer.result) for _ in range(4)]
            assert not answer.wait(0.1)
            world.send_value(41, 1).result()
            return [wait.result() for wait in waits]

    assert run_job(check)[0] == [42] * 4


def test_a_wait_that_times_out_or_is_interrupted_leaves_the_operation_running():
    def check(world):
        if world.rank == 1:
            world.receive_value(0).result()
            return world.allreduce_value(1).result()
        total = world.allreduce_value(1)
        with pytest.raises(TimeoutError):
            total.result(timeout=0.01)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            total.result()
        assert not total.done()
        world.send_value("go", 1).result()
        return total.result()

    assert run_job(check) == [2, 2]


def test_a_dropped_future_waits():
    def check(world):
        data = np.ones(1)
        time.sleep(0.1 * world.rank)
        world.allreduce(data)
        assert data == 2
        if world.rank == 1:
            time.sleep(0.1)
            world.send(np.full(1, 7.0), 0)
        else:
            world.receive(data, 1)
            assert data == 7

    run_job(check)


def test_a_dropped_receive_waits_wherever_it_is_dropped():
    def check(world):
        def pull(out):
            return world.receive(out, 1)

        data = np.zeros((3, 1))
        if world.rank == 1:
            for _ in data:
                time.sleep(0.05)
                world.send(np.ones(1), 0)
        else:
            pull(data[0])
            assert data[0] == 1
            for row in data[1:]:
                last = pull(row)
            last.result()
            assert data.all()

    run_job(check)


def test_a_receive_that_was_dropped_as_unfinished_warns_if_it_had_a_message():
    def check(world):
        late = world.receive_value(0)
        assert not late.done()
        world.send_value("lost", 0).result()
        world.barrier().result()
        with pytest.warns(RuntimeWarning, match="had taken a message"):
            del late

    run_job(check, 1)


def test_a_dropped_receive_is_withdrawn_if_the_program_has_found_it_unfinished():
    def check(world):
        world.receive_value(0, timeout=tutti.FOREVER)
        assert not world.receive_value(0).done()
        for _ in range(3):
            polled = world.receive_value(0)
            assert not polled.wait(0.01)
        del polled
        with pytest.raises(TypeError):
            _ = [world.receive_value(0), world.send("no array", 0)]
        with pytest.raises(TimeoutError):
            world.receive_value(0).result(timeout=0)
        interrupt_soon()
        with pytest.raises(InterruptError):
            [world.receive_value(0), world.receive_value(0)].clear()
            world.barrier()
        cancelled = world.receive_value(0)
        assert cancelled.cancel()
        with pytest.raises(tutti.CancelledError):
            cancelled.result()
        sent = world.send_value("for the last", 0)
        assert world.receive_value(0).result() == "for the last"
        sent.result()

    run_job(check, 1)


def test_a_callback_may_wait_for_another_collective():
    def check(world):
        results = []
        called = threading.Event()

        def go_on(first):
            results.append(world.allreduce_value(first.result()).result())
            called.set()

        time.sleep(0.1 * world.rank)
        world.allreduce_value(1).add_done_callback(go_on)
        assert called.wait(60)
        return results

    assert run_job(check) == [[4], [4]]


def test_the_loop_runs_while_a_task_awaits():
    async def ask(world):
        async def send_later():
            await asyncio.sleep(0.05)
            await world.send_value("go", 1)

        total, _ = await asyncio.gather(world.allreduce_value(1), send_later())
        return total

    async def answer(world):
        await world.receive_value(0)
        return await world.allreduce_value(1)

    assert run_job(lambda world: asyncio.run((ask, answer)[world.rank](world))) == [2, 2]


def test_a_cancelled_await_withdraws_a_receive_and_aborts_a_collective():
    async def check(world):
        other = world.duplicate()
        if world.rank == 0:
            for future in (world.receive_value(1), other.barrier()):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(future, 0.05)
        await world.barrier()
        with pytest.raises(tutti.AbortedError):
            await other.allgather_value(0) if world.rank == 0 else await other.receive_value(0)
        await (world.receive_value(1) if world.rank == 0 else world.send_value(1, 0))

    run_job(lambda world: asyncio.run(check(world)))


def test_tasks_that_share_a_set_are_refused_unless_they_follow_each_other():
    async def add(members, delay=0):
        await asyncio.sleep(delay)
        return await members.allreduce_value(1)

    async def check(world):
        assert await asyncio.create_task(add(world)) == await asyncio.create_task(add(world)) == await add(world)
        assert await asyncio.gather(add(world.duplicate()), add(world.duplicate())) == [1, 1]
        with pytest.raises(tutti.InvalidArgumentError, match=r"futures_test\.py.*duplicate"):
            await asyncio.gather(add(world), add(world, 0.01))

    run_job(lambda world: asyncio.run(check(world)), 1)


def test_tasks_that_call_a_set_in_opposite_orders_fail_it():
    async def add_loss(world):
        await asyncio.sleep(0.1 * world.rank)
        await world.allreduce_value(1.0)

    async def add_accuracy(world):
        await asyncio.sleep(0.1 * (1 - world.rank))
        await world.allreduce_value(100.0)

    async def check(world):
        with pytest.raises(tutti.Error, match="two asyncio tasks"):
            await asyncio.gather(add_loss(world), add_accuracy(world))

    run_job(lambda world: asyncio.run(check(world)))


def test_the_error_of_a_dropped_future_is_raised_by_the_next_call():
    def check(world):
        world.allreduce(np.ones(1 + world.rank))
        with pytest.raises(tutti.MismatchError):
            world.barrier()

    run_job(check)


def test_a_future_has_no_truth_value():
    def check(world):
        vote = world.any(False)
        with pytest.raises(TypeError, match="result"):
            bool(vote)
        return vote.result()

    assert run_job(check) == [False, False]


def test_asyncio_waits_for_futures():
    async def wait(world):
        value = world.receive_value(1)
        assert await asyncio.wait([value], timeout=0.01) == (set(), {value})
        never = world.receive_value(1, tag=1)
        world.send_value(0, 1).result()
        assert await asyncio.wait([value, never], return_when=asyncio.FIRST_COMPLETED) == ({value}, {never})
        assert never.cancel()
        assert await asyncio.wait([never], return_when=asyncio.FIRST_EXCEPTION) == ({never}, set())
        assert never.cancelled()
        assert value.exception() is None
        return value.result()

    def check(world):
        if world.rank == 0:
            result = asyncio.run(wait(world))
        else:
            result = world.send_value(world.receive_value(0).result() + 7, 0).result()
        world.barrier().result()
        return result

    assert run_job(check)[0] == 7

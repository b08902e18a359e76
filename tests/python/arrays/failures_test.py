import os
import pickle
import signal
import sys

import numpy as np
import pytest
from job import run_job

import tutti


def test_ranks_that_disagree_are_told_their_lines():
    def check(world):
        line = sys._getframe().f_lineno
        with pytest.raises(tutti.MismatchError) as raised:
            if world.rank == 0:
                world.allreduce(np.ones(2, np.float32)).result()
            else:
                world.allreduce(np.ones(2, np.int32)).result()
        assert f"float32 on rank 0 (failures_test.py:{line + 3})" in str(raised.value)
        assert f"int32 on rank 1 (failures_test.py:{line + 5})" in str(raised.value)
        assert world.failed

    run_job(check)


def test_a_deadline_names_the_absent_rank():
    def check(world):
        other = world.duplicate()
        if world.rank == 0:
            with pytest.raises(tutti.TimedOutError, match='"läte"') as raised:
                other.barrier(name="läte", timeout=0.2).result()
            assert pickle.loads(pickle.dumps(raised.value)).ranks == (1,)
        world.barrier().result()
        other.abort("the test is over")

    run_job(check)


@pytest.mark.parametrize("victim", [0, 2])
def test_survivors_go_on_in_a_smaller_set(victim):
    def check(world):
        world.allgather_value("all are here").result()
        if world.rank == victim:
            world.receive_value(tutti.ANY_RANK).result()
            world.receive_value(tutti.ANY_RANK).result()
            os.kill(os.getpid(), signal.SIGKILL)
        world.send_value("done", victim).result()
        with pytest.raises(tutti.PeerLostError) as raised:
            world.barrier().result()
        assert raised.value.ranks == (victim,)
        return world.shrink().result().allgather_value(world.rank).result()

    survivors = [rank for rank in range(3) if rank != victim]
    assert run_job(check, 3, exit_codes={victim: -signal.SIGKILL})[1] == survivors

"""Runs PyTorch's own `distributed_test`, from the installed package, on two ranks.

The tests are those that it runs with Gloo on the CPU, and its all-to-all tests for MPI. To run them with Gloo instead,
set `BACKEND=gloo`. The suite checks the profiler's events only for torch's own back ends.
"""

import multiprocessing
import os
import tempfile
import unittest
from datetime import timedelta
from unittest import mock

import pytest
import torch.distributed as dist
from torch.testing._internal import common_distributed, common_utils

import tutti.torch
from ranks import run_ranks

BACKEND = os.environ.get("BACKEND", "tutti")

# These match Gloo's words for a time-out. They run all the same, and must raise tutti's exception for one.
GLOO_WORDING = {
    "test_barrier_timeout_full_group": "expects 'Timed out', with a capital",
    "test_monitored_barrier_gloo": "expects 'failed to pass monitoredBarrier'",
    "test_monitored_barrier_gloo_rank_0_timeout": "expects 'timed out in monitoredBarrier'",
    "test_monitored_barrier_gloo_subgroup": "expects 'failed to pass monitoredBarrier'",
}


class NameOrGloo(str):
    """Opens the suite's branches for Gloo."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in (str(self), "gloo")


# The module chooses its tests while it is imported, and reads its back end again when they run.
with mock.patch.dict(os.environ, BACKEND="gloo", WORLD_SIZE="2", TEMP_DIR=tempfile.gettempdir()):
    from torch.testing._internal.distributed import distributed_test
distributed_test.BACKEND = NameOrGloo(BACKEND)


class Suite(distributed_test.DistributedTest._DistTestBase, common_utils.TestCase):
    __test__ = False
    world_size = 2

    def _barrier(self, wait_for=None, timeout=None):
        """The suite's own barrier polls files ten times a second."""
        self.meeting.wait(60)


common_utils.instantiate_parametrized_tests(Suite)


def needs_more_hardware(function):
    gates = ("skip_if_no_gpu.", "skip_if_lt_x_gpu.", "skip_if_small_worldsize.")
    inner = getattr(function, "__wrapped__", None)
    return function.__code__.co_qualname.startswith(gates) or (inner is not None and needs_more_hardware(inner))


def runs_here(function):
    reason = getattr(function, "__unittest_skip_why__", None)
    is_wanted = reason is None or (reason.startswith("Only MPI supports") and BACKEND != "gloo")
    return is_wanted and not needs_more_hardware(function)


TESTS = {name for name in dir(Suite) if name.startswith("test_") and runs_here(getattr(Suite, name))}


def test_the_suite_is_found():
    assert len(TESTS) >= 90
    assert GLOO_WORDING.keys() <= TESTS


@pytest.mark.parametrize("name", sorted(TESTS))
def test_pytorch(name, tmp_path):
    meeting = multiprocessing.get_context("fork").Barrier(2)
    (tmp_path / "test_dir").mkdir()
    skips = {skip.exit_code: skip.message for skip in common_distributed.TEST_SKIPS.values()}

    def main(rank):
        os.environ.update(BACKEND=BACKEND, WORLD_SIZE="2", TEMP_DIR=str(tmp_path))
        tempfile.tempdir = str(tmp_path)
        distributed_test.INIT_METHOD = f"file://{tmp_path}/second-store"
        suite = Suite(name)
        suite.rank, suite.meeting, suite.file_name = rank, meeting, f"{tmp_path}/store"
        suite.init_method = f"file://{suite.file_name}"
        if name in GLOO_WORDING and BACKEND != "gloo":
            suite.assertRaisesRegex = lambda *_: pytest.raises(tutti.TimedOutError, match="waiting for rank 1")
        timeout = timedelta(seconds=distributed_test.CUSTOM_PG_TIMEOUT.get(name, 60))
        dist.init_process_group(BACKEND, suite.init_method, timeout, world_size=2, rank=rank)
        common_utils.set_rng_seed(0)
        try:
            getattr(suite, name)()
        except unittest.SkipTest as skip:
            return str(skip)
        except SystemExit as ending:
            return skips[ending.code]
        except BaseException:
            meeting.abort()
            raise
        suite._barrier()
        dist.destroy_process_group()
        return None

    if reason := run_ranks(main)[0]:
        pytest.skip(reason)

"""Runs a function as the ranks of torch's default group."""

import inspect
import tempfile
import time
from datetime import timedelta

import pytest
import torch.distributed as dist

import tutti.torch  # noqa: F401
from ranks import run_ranks

PAIR = "cpu:tutti,cuda:gloo"
TIMEOUT = timedelta(seconds=60)


def run_group(function, size=2, *, backend="tutti", options=None, **more):
    """As `run_ranks`, but the ranks have initialised the default group."""
    with tempfile.TemporaryDirectory() as folder:

        def main(rank):
            dist.init_process_group(backend, f"file://{folder}/store", TIMEOUT, size, rank, pg_options=options)
            return function(rank)

        return run_ranks(main, size, **more)


def in_group(*placements):
    """Makes a test of a function that every rank runs. A placement is a dict of arguments for `run_group`.

    The function takes the rank, and perhaps the size. No rank leaves before all have passed.
    """

    def decorate(function):
        def main(rank):
            store = dist.group.WORLD.get_group_store()
            size = dist.get_world_size()
            function(*(rank, size)[: len(inspect.signature(function).parameters)])
            store.set(f"passed {rank}", "")
            store.wait([f"passed {other}" for other in range(size)], TIMEOUT)

        @pytest.mark.parametrize("placement", placements or [{}], ids=lambda placement: str(placement or "two ranks"))
        def test(placement):
            run_group(main, **placement)

        return test

    return decorate


def meet(name):
    """A barrier that does not use the back end."""
    store = dist.group.WORLD.get_group_store()
    store.set(f"{name} {dist.get_rank()}", "")
    store.wait([f"{name} {other}" for other in range(dist.get_world_size())], TIMEOUT)


def until(condition):
    """`run_ranks` fails a rank that never gets past this."""
    while not condition():
        time.sleep(0.002)


def next_line():
    """The caller's next line, as errors cite it."""
    frame = inspect.currentframe().f_back
    return f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno + 1}"

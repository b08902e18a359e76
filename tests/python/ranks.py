"""Runs a function as the ranks of a job. The ranks are forked, so they need not import anything again."""

import multiprocessing
import os
import time
import traceback
from multiprocessing.connection import wait

DEADLINE = 120


def run_ranks(function, size=2, *, hosts=1, exit_codes=None):
    """Calls `function(rank)` in each of `size` processes, and returns what they return.

    The ranks are dealt to so many virtual hosts. `exit_codes` names the ranks that end in their own way, such as
    `{1: -signal.SIGKILL}`. A failure of any other fails the test, with the tracebacks.
    """
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe(duplex=False) for _ in range(size)]

    def main(rank):
        if hosts > 1:
            os.environ["TUTTI_VIRTUAL_HOST"] = str(rank % hosts)
        try:
            pipes[rank][1].send((function(rank), None))
        except BaseException:  # pytest's failures are no `Exception`s
            pipes[rank][1].send((None, traceback.format_exc()))
            raise

    processes = [context.Process(target=main, args=(rank,)) for rank in range(size)]
    for process in processes:
        process.start()
    try:
        reports = collect(processes, [reader for reader, _ in pipes])
    finally:
        for process in processes:
            process.kill()
            process.join()
    failures = [f"rank {rank}: {failure}" for rank, (_, failure) in enumerate(reports) if failure]
    assert not failures, "\n".join(failures)
    assert [process.exitcode for process in processes] == [(exit_codes or {}).get(rank, 0) for rank in range(size)]
    return [value for value, _ in reports]


def collect(processes, readers):
    """Each rank's value and failure, once all have exited or the deadline has passed."""
    reports = [(None, None)] * len(processes)
    end = time.monotonic() + DEADLINE
    running = {process.sentinel: rank for rank, process in enumerate(processes)}
    while running and (ready := wait([*running, *readers], end - time.monotonic())):
        for item in ready:
            if item in running:
                processes[running.pop(item)].join()
            else:
                reports[readers.index(item)] = item.recv()
    for rank, reader in enumerate(readers):
        if reader.poll():
            reports[rank] = reader.recv()
    for rank in running.values():
        reports[rank] = (None, reports[rank][1] or f"has not exited within {DEADLINE} s")
    return reports

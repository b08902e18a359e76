"""Prints the microseconds of a small allreduce, and the most milliseconds that Ctrl-C took to end a wait."""

import contextlib
import os
import signal
import threading
import time

import numpy as np

import tutti

CALLS = 200_000


def time_allreduce(world: tutti.ProcessSet) -> float:
    data = np.zeros(2, np.float32)
    start = time.perf_counter()
    for _ in range(CALLS):
        world.allreduce(data).result()
    return (time.perf_counter() - start) / CALLS * 1e6


def time_interrupt(world: tutti.ProcessSet, delay: float) -> float:
    sent = []

    def press() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    with contextlib.suppress(KeyboardInterrupt):
        threading.Timer(delay, press).start()
        world.receive_value(world.rank).result()
    return (time.perf_counter() - sent[0]) * 1e3


signal.signal(signal.SIGINT, signal.default_int_handler)
with tutti.Runtime() as runtime:
    time_allreduce(runtime.world)
    microseconds = time_allreduce(runtime.world)
    if runtime.world.rank == 0:
        print(microseconds, max(time_interrupt(runtime.world, 0.01 + 0.007 * step) for step in range(8)))

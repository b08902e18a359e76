"""Collective communication for NumPy arrays, and for anything else with the buffer protocol or DLPack.

    with tutti.Runtime() as runtime:
        runtime.world.allreduce(gradients, op="average").result()

For PyTorch, `tutti.torch` is a back end of `torch.distributed`.
"""

import math
import os

from tutti import _native
from tutti._errors import (
    AbortedError,
    CancelledError,
    ClosedError,
    Error,
    InvalidArgumentError,
    MismatchError,
    PeerLostError,
    SystemFailureError,
    TimedOutError,
)
from tutti._future import Future
from tutti._process_set import Array, Op, ProcessSet, Ragged, Received
from tutti._runtime import Runtime, Store

__all__ = [
    "ANY_RANK",
    "FOREVER",
    "AbortedError",
    "Array",
    "CancelledError",
    "ClosedError",
    "Error",
    "Future",
    "InvalidArgumentError",
    "MismatchError",
    "Op",
    "PeerLostError",
    "ProcessSet",
    "Ragged",
    "Received",
    "Runtime",
    "Store",
    "SystemFailureError",
    "TimedOutError",
]

__version__: str = _native.version

ANY_RANK: int = _native.any_rank
"""In place of a rank, makes a receive take a message from whichever member sends one."""

FOREVER: float = math.inf
"""As a `timeout`, gives an operation no deadline and no stall warning."""

_native.skip_files(__path__[0] + os.sep)

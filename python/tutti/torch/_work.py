"""torch's `Work`, over tutti's operations."""

import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from math import inf
from time import monotonic

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from tutti import TimedOutError, _native
from tutti.torch._calls import Call, Callbacks, Message
from tutti.torch._pending import Pending

latest = threading.local()
"""Its `work` is a weak reference to the last `Work` that this thread has made."""


class Work(c10d.Work):
    """A collective. Unlike a `tutti.Future`, it may be dropped unfinished without a wait.

    As under Gloo, it is complete only once its futures are, and their callbacks have returned.
    """

    def __init__(self, call: Call, outputs: list[Tensor], pending: Pending) -> None:
        super().__init__()
        self._call = call
        self._outputs = outputs
        self._pending = pending
        self._ended: torch.futures.Future | None = None
        self._future: torch.futures.Future | None = None
        latest.work = weakref.ref(self)

    def __del__(self) -> None:
        call = self._call
        if call in self._pending.calls and call.last_step is None:  # a call with a last step is forgotten after it
            call.operation.when_finished(partial(self._pending.forget, call))

    def wait(self, timeout: timedelta | None = None) -> bool:
        """If `timeout` passes first, this raises, and the operation goes on."""
        call, seconds = self._call, timeout.total_seconds() if timeout else inf
        deadline = monotonic() + seconds
        if not (self._wait_for_call(seconds) and (not call.callbacks or call.callbacks.wait(deadline - monotonic()))):
            raise TimedOutError(f"the wait at {_native.calling_place()} has timed out after {seconds} s")
        self._pending.forget(call)
        call.raise_error()
        return True

    def is_completed(self) -> bool:
        return self._call.ready() and (not self._call.callbacks or self._call.callbacks.ready())

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        try:
            if self._call.ready():
                self._call.raise_error()
        except Exception as error:
            return error
        return None

    def result(self) -> list[Tensor]:
        self._call.finish()
        return self._outputs

    def get_future(self) -> torch.futures.Future:
        # Only an exception in `then` makes a future fail in the eyes of torch's C++ code, such as DDP's reducer.
        if self._future is None:
            self._future = self._when_ended(self.result)
        return self._future

    def get_future_result(self) -> torch.futures.Future:
        return self._when_ended(lambda: result_code(self.exception()))

    def _wait_for_call(self, seconds: float) -> bool:
        return self._call.wait(seconds)

    def _when_ended(self, value: Callable[[], object]) -> torch.futures.Future:
        if self._ended is None:
            self._ended = torch.futures.Future()
            self._call.callbacks = Callbacks()
            self._call.when_finished(partial(self._complete_futures, self._ended, self._call.callbacks))
        pending = [value]  # emptied, since Python cannot collect a cycle through a future
        return self._ended.then(lambda _: pending.pop()())

    def _complete_futures(self, ended: torch.futures.Future, callbacks: Callbacks) -> None:
        callbacks.run(lambda: ended.set_result(None))
        self._pending.forget(self._call)


def result_code(error: Exception | None) -> int:
    if error is None:
        return int(c10d.WorkResult.SUCCESS)
    return int(c10d.WorkResult.TIMEOUT if isinstance(error, TimedOutError) else c10d.WorkResult.COMM_ERROR)


class MessageWork(Work):
    """A send or a receive. If a wait's time runs out, an unmatched receive is withdrawn, and a send fails its group."""

    _call: Message

    def source_rank(self) -> int:
        self.wait()
        return self._call.operation.sender()

    _source_rank = source_rank

    def _wait_for_call(self, seconds: float) -> bool:
        if seconds == inf:
            return self._call.wait(inf)
        deadline = monotonic() + seconds
        self._call.wait_or_give_up(seconds)
        return self._call.wait(deadline - monotonic())

"""torch's `Work`, over tutti's operations."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from math import inf

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from tutti import Error, TimedOutError, _native
from tutti.torch._pending import Message

latest = threading.local()
"""Its `work` is a weak reference to the last `Work` that this thread has made."""


class Work(c10d.Work):
    """A collective. Unlike a `tutti.Future`, it may be dropped unfinished without a wait."""

    def __init__(
        self,
        operation: _native.Operation,
        outputs: list[Tensor],
        last_step: Callable[[], None] | None,
        forget: Callable[[], None] = lambda: None,
    ) -> None:
        """`last_step` completes the outputs. It runs once the operation has succeeded, even if nobody waits.

        `forget` takes a message out of the job's `Pending`.
        """
        super().__init__()
        self._operation = operation
        self._outputs = outputs
        self._last_step = last_step
        self._forget = forget
        self._future: torch.futures.Future | None = None
        latest.work = weakref.ref(self)
        if last_step is not None:
            self._stepping = threading.Lock()
            operation.when_finished(self.settle)

    def __del__(self) -> None:
        self._operation.when_finished(self._forget)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """If `timeout` passes first, this raises, and the operation goes on."""
        if timeout and not self._operation.wait(timeout.total_seconds()):
            raise TimedOutError(
                f"the wait at {_native.calling_place()} has timed out after {timeout.total_seconds()} s"
            )
        self._complete()
        return True

    def is_completed(self) -> bool:
        is_ready = self._operation.ready()
        if is_ready:
            self.settle()
        return is_ready

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Error | None:
        try:
            if self._operation.ready():
                self._complete()
        except Error as error:
            return error
        return None

    def result(self) -> list[Tensor]:
        self._complete()
        return self._outputs

    def get_future(self) -> torch.futures.Future:
        # Only an exception in `then` makes a future fail in the eyes of torch's C++ code, such as DDP's reducer.
        if self._future is None:
            self._future = self._when_ended(self.result)
        return self._future

    def get_future_result(self) -> torch.futures.Future:
        return self._when_ended(lambda: result_code(self.exception()))

    def settle(self) -> None:
        """Takes the last step if that is due. A failure is left to whoever waits."""
        if self._last_step is not None and self._operation.ready():
            with contextlib.suppress(Error):
                self._complete()

    def _complete(self) -> None:
        self._operation.finish(inf)
        self._forget()
        if self._last_step is not None:
            with self._stepping:
                if self._last_step is not None:
                    self._last_step()
                    self._last_step = None

    def _when_ended(self, value: Callable[[], object]) -> torch.futures.Future:
        ended = torch.futures.Future()
        pending = [value]  # emptied, since Python cannot collect a cycle through a future
        future = ended.then(lambda _: pending.pop()())
        self._operation.when_finished(lambda: ended.set_result(None))
        return future


def result_code(error: Error | None) -> int:
    if error is None:
        return int(c10d.WorkResult.SUCCESS)
    return int(c10d.WorkResult.TIMEOUT if isinstance(error, TimedOutError) else c10d.WorkResult.COMM_ERROR)


class MessageWork(Work):
    """A send or a receive."""

    def __init__(
        self, message: Message, outputs: list[Tensor], last_step: Callable[[], None] | None, forget: Callable[[], None]
    ) -> None:
        super().__init__(message.operation, outputs, last_step, forget)
        self._message = message

    def wait(self, timeout: timedelta | None = None) -> bool:
        """If the time runs out, a receive is withdrawn, and a send fails its group."""
        self._message.wait(timeout.total_seconds() if timeout else self._message.timeout)
        return super().wait()

    def source_rank(self) -> int:
        self.wait()
        return self._operation.sender()

    _source_rank = source_rank

"""torch's `Work`, over tutti's operations."""

import contextlib
import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from math import inf

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from tutti import Error, TimedOutError, _native

logger = logging.getLogger("tutti")


class Work(c10d.Work):
    """A collective. Unlike a `tutti.Future`, it may be dropped unfinished without a wait."""

    def __init__(
        self, operation: _native.Operation, outputs: list[Tensor], last_step: Callable[[], None] | None = None
    ) -> None:
        """`last_step` completes the outputs. It runs once the operation has succeeded, even if nobody waits."""
        super().__init__()
        self._operation = operation
        self._outputs = outputs
        self._last_step = last_step
        self._future: torch.futures.Future | None = None
        if last_step is not None:
            self._stepping = threading.Lock()
            operation.when_finished(self.settle)

    def __del__(self) -> None:
        if not self._operation.ready():
            self._operation.when_finished(lambda: None)  # which keeps it until then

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
    """A send or a receive. As under Gloo, the group's time-out counts from `wait()`, so the operation has none."""

    title: str
    """Such as "rank 0's recv from rank 1 with tag 0"."""
    group_timeout: float
    stall_warning: float

    def wait(self, timeout: timedelta | None = None) -> bool:
        limit = timeout.total_seconds() if timeout else self.group_timeout
        if not self._operation.wait(min(limit, self.stall_warning)):
            self._wait_on(limit)
        self._complete()
        return True

    def source_rank(self) -> int:
        self._complete()
        return self._operation.sender()

    _source_rank = source_rank

    def _wait_on(self, limit: float) -> None:
        title = f"{self.title} at {_native.calling_place()}"
        if limit > self.stall_warning:
            logger.warning("tutti: %s has waited %g s", title, self.stall_warning)
        if not self._operation.wait(limit - self.stall_warning):
            self._operation.abort()
            if self._operation.wait(inf) and (error := self.exception()) is not None:
                raise TimedOutError(f"{title} has timed out after {limit:g} s") from error

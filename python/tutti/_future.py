"""The result of an operation, for threads and for asyncio."""

import asyncio
import contextlib
from collections.abc import Callable, Generator
from functools import partial
from math import inf
from typing import Any, Generic, NoReturn, Self, TypeVar

from tutti import _native
from tutti._errors import CancelledError, Error

T = TypeVar("T")


def call_on(loop: asyncio.AbstractEventLoop, function: Callable[[], None]) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has been closed
        loop.call_soon_threadsafe(function)


class Future(Generic[T]):
    """An operation that has started. It advances whether or not anybody waits for it, and keeps its arrays alive.

    Call `result()`, or `await` it in asyncio, any number of times and from any thread. Until then its arrays belong to
    tutti: do not write to them, nor read an output.

    Dropping an unfinished future waits for it. But an unmatched receive is withdrawn if it has no deadline, or if
    `done()` or `wait()` has found it unfinished. If a wait for the future was interrupted, or `result()` has timed out,
    dropping it aborts it.
    """

    __slots__ = ("__weakref__", "_callbacks", "_operation", "_read", "_value")

    def __init__(
        self, operation: _native.Operation, value: Any = None, read: Callable[[_native.Operation], T] | None = None
    ) -> None:
        """Only tutti makes futures. The result is `value`, or else what `read` makes of the finished operation."""
        self._operation = operation
        self._value: T = value
        self._read = read
        self._callbacks: list[Callable[[Self], object]] = []

    def __bool__(self) -> NoReturn:
        raise TypeError("a future is neither true nor false: call its result(), or await it")

    def result(self, timeout: float | None = None) -> T:
        """Waits, and returns the operation's value or raises its `Error`.

        If `timeout` seconds pass first, this raises Python's `TimeoutError`, and the operation goes on.
        """
        if not self._operation.finish(inf if timeout is None else timeout):
            raise TimeoutError(f"the operation has not ended within {timeout} s")
        if (read := self._read) is not None:
            self._value = read(self._operation)
            self._read = None
        return self._value

    def exception(self, timeout: float | None = None) -> Error | None:
        """Waits as `result()` does, and returns the error that it would raise."""
        try:
            self.result(timeout)
        except Error as error:
            return error
        return None

    def cancelled(self) -> bool:
        """Whether it is a receive that has been withdrawn."""
        return self.done() and isinstance(self.exception(), CancelledError)

    def done(self) -> bool:
        """Whether `result()` would return or raise without waiting."""
        return self._operation.wait(0.0)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for at most `timeout` seconds, and returns `done()`."""
        return self._operation.wait(inf if timeout is None else timeout)

    def cancel(self) -> bool:
        """Withdraws a receive that no message has matched, and says whether it did. Any other operation goes on."""
        return self._operation.cancel()

    def abort(self) -> None:
        """Makes the operation end soon. An unmatched receive is withdrawn, and any other call aborts its set."""
        self._operation.abort()

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Calls `callback(self)` once the operation has ended: at once if it has, and else on a thread of tutti's.

        There the callback may call tutti, and wait. The future need not be kept. Inside an asyncio loop, the callback
        runs on that loop instead, as for asyncio's own futures.
        """

        def call() -> None:
            if callback in self._callbacks:
                self._callbacks.remove(callback)
                callback(self)

        self._callbacks.append(callback)
        loop = asyncio._get_running_loop()
        self._operation.when_finished(call if loop is None else partial(call_on, loop, call))

    def remove_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Takes back a callback that has not been called."""
        self._callbacks = [other for other in self._callbacks if other != callback]

    def __await__(self) -> Generator[Any, None, T]:
        """Cancelling the awaiting task calls `abort()`."""
        if not self._operation.ready():
            ended = asyncio.Event()
            self._operation.when_finished(partial(call_on, asyncio.get_running_loop(), ended.set))
            try:
                yield from ended.wait().__await__()
            except BaseException:
                self._operation.abort()
                raise
        return self.result()

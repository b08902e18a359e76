"""The end of a call: first its operation ends, then its outputs are completed, and then its callbacks run."""

import concurrent.futures
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from time import monotonic
from typing import Protocol

from tutti import ANY_RANK, Error, TimedOutError, _native
from tutti._exit import logger


class Event(Protocol):
    """Something that ends once, as an operation does. Only `wait` blocks."""

    def ready(self) -> bool: ...

    def wait(self, seconds: float, /) -> bool: ...

    def when_finished(self, callback: Callable[[], object], /) -> None: ...


class Callbacks:
    """The `Event` that the callbacks of a call's futures have returned. Inside them, it has happened already."""

    def __init__(self) -> None:
        self.returned: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread: int | None = None
        self._process = os.getpid()

    def run(self, callbacks: Callable[[], object]) -> None:
        self._thread = threading.get_ident()
        try:
            callbacks()
        finally:
            self.returned.set_result(None)

    def ready(self) -> bool:
        is_forked = self._process != os.getpid()  # a child has no thread to run them
        return self.returned.done() or self._thread == threading.get_ident() or is_forked

    def wait(self, seconds: float) -> bool:
        return self.ready() or bool(concurrent.futures.wait([self.returned], None if seconds == inf else seconds).done)

    def when_finished(self, callback: Callable[[], object]) -> None:
        self.returned.add_done_callback(lambda _: callback())


class Call:
    """The `Event` that an operation has failed, or that its outputs are complete.

    `last_step` completes them, once the operation has succeeded and the events `after` have happened. Whichever thread
    notices that first takes the step.
    """

    __slots__ = ("_after", "_error", "_stepping", "callbacks", "last_step", "operation", "process_set")

    def __init__(
        self,
        operation: _native.Operation,
        process_set: _native.ProcessSet,
        last_step: Callable[[], None] | None,
        after: Sequence[Event],
    ) -> None:
        self.operation = operation
        self.process_set = process_set
        self.last_step = last_step
        self.callbacks: Callbacks | None = None
        self._after = after
        self._error: Exception | None = None
        if last_step is not None:
            self._stepping = threading.Lock()

    def ready(self) -> bool:
        if self.last_step is None:
            return self.operation.ready()
        if self._awaited() is not None:
            return False
        with self._stepping:
            if self.last_step is not None and not self._has_failed():
                try:
                    self.last_step()
                except Exception as error:  # it is for whoever waits
                    self._error = error
            self.last_step, self._after = None, ()
        return True

    def wait(self, seconds: float) -> bool:
        if self.last_step is None:
            return self.operation.wait(seconds)
        deadline = monotonic() + seconds
        while (event := self._awaited()) is not None:
            if not event.wait(deadline - monotonic()):
                return False
        return self.ready()

    def when_finished(self, callback: Callable[[], object]) -> None:
        if self.ready():
            callback()
        else:
            (self._awaited() or self.operation).when_finished(partial(self.when_finished, callback))

    def raise_error(self) -> None:
        """The call must be ready."""
        self.operation.finish(inf)
        if self._error is not None:
            raise self._error

    def finish(self) -> None:
        self.wait(inf)
        self.raise_error()

    def _awaited(self) -> Event | None:
        if not self.operation.ready():
            return self.operation
        if not self._after or self._has_failed():
            return None
        self._after = remaining = [event for event in self._after if not event.ready()]
        return remaining[-1] if remaining else None

    def _has_failed(self) -> bool:
        try:
            self.operation.finish(inf)
        except Error:
            return True
        return False


class Message(Call):
    """A send or a receive. As under Gloo, its time-out counts from the wait, so the operation itself has none."""

    __slots__ = ("is_send", "peer", "tag", "timeout")

    is_send: bool
    peer: int
    tag: int
    timeout: float

    def wait(self, seconds: float) -> bool:
        if seconds == inf:
            self.wait_or_give_up(self.timeout)
        return super().wait(seconds)

    def wait_or_give_up(self, timeout: float) -> None:
        """Waits for the operation alone."""
        if self.operation.ready():
            return
        waited, period = 0.0, self.process_set.stall_warning()
        while not self.operation.wait(min(period, timeout - waited)):
            waited += period
            if waited >= timeout:
                self._give_up(timeout)
                return
            logger.warning("tutti: %s at %s has waited %g s", self, _native.calling_place(), waited)

    def __str__(self) -> str:
        members = self.process_set.members()
        peer = "any rank" if self.peer == ANY_RANK else f"rank {members[self.peer]}"
        direction = "send to" if self.is_send else "recv from"
        return f"rank {members[self.process_set.rank()]}'s {direction} {peer} with tag {self.tag}"

    def _give_up(self, timeout: float) -> None:
        self.operation.abort()
        try:
            self.operation.finish(inf)
        except Error as error:
            ranks = [] if self.peer == ANY_RANK else [self.process_set.members()[self.peer]]
            problem = f"{self} at {_native.calling_place()} has timed out after {timeout:g} s"
            raise TimedOutError(problem, ranks) from error

"""The tutti job behind a process group and its subgroups."""

import sys
import threading
import weakref
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch.distributed as dist

from tutti import Error, MismatchError, Runtime, _exit, _native
from tutti._exit import ExitHandler, end_operations, fail_the_process, is_failure, logger
from tutti.torch._pending import Pending

if TYPE_CHECKING:
    from tutti.torch._backend import Backend


class TorchStore:
    """torch's store as a `tutti.Store`."""

    def __init__(self, store: dist.Store) -> None:
        self._store = store

    def set(self, key: str, value: str) -> None:
        self._store.set(key, value)

    def get(self, key: str, wait: float) -> str | None:
        # It does not wait, since torch's stores log each wait that times out.
        return self._store.get(key).decode() if self._store.check([key]) else None


class Job:
    """A runtime, which leaves its job when the last group that uses it has been destroyed."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta, **set_options: Any) -> None:
        seconds = timeout.total_seconds()
        self.runtime = Runtime(
            store=TorchStore(store), rank=rank, size=size, timeout=seconds, startup_timeout=seconds, **set_options
        )
        self.pending = Pending()
        self.backends: weakref.WeakSet[Backend] = weakref.WeakSet()  # those that have not been released
        self._kept: set[Backend] = set()
        self._sets: weakref.WeakSet[_native.ProcessSet] = weakref.WeakSet()
        self._lock = threading.Lock()
        self.runtime._at_exit.cancel()
        self._at_exit = ExitHandler(self._leave_at_exit)

    def acquire(self, backend: "Backend") -> None:
        self.backends.add(backend)
        self._sets.add(backend._set)

    def keep(self, backend: "Backend") -> None:
        """Keeps `backend` alive until it is released."""
        self._kept.add(backend)

    def release(self, backend: "Backend") -> None:
        with self._lock:
            if backend not in self.backends:
                return
            self.backends.remove(backend)
            self._kept.discard(backend)
            if any(other.will_be_released() for other in self.backends):
                return
            self.backends.clear()
        if self._leave(not self._end_in_good_order()):
            ExitHandler(lambda _: fail_the_process())

    def _end_in_good_order(self) -> bool:
        exception = sys.exception()
        if not is_failure(exception):
            self.pending.end_messages(_exit.GRACE)
            return True
        # It may be on its way through a `finally` block, or be handled. Ctrl-C and `exit(1)` are taken as the former.
        return isinstance(exception, Exception) and end_operations(self._sets)

    def _leave(self, after_exception: bool) -> bool:
        """Returns whether it has found that the ranks disagreed, which no call has raised."""
        self._at_exit.cancel()
        try:
            self.runtime._leave(after_exception=after_exception)
        except Error as error:  # raising it would leave torch with a group that is half destroyed
            logger.error("tutti: %s", error)
            return isinstance(error, MismatchError)
        return False

    def _leave_at_exit(self, after_exception: bool) -> None:
        if self._leave(after_exception):
            fail_the_process()

"""The tutti job behind a process group and its subgroups."""

import multiprocessing.util
import sys
import threading
import weakref
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from tutti import Error, Runtime, _runtime
from tutti._runtime import is_failure, logger, prepare_to_exit
from tutti.torch._pending import Pending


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
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._kept: set[object] = set()
        self._lock = threading.Lock()
        self._at_exit = multiprocessing.util.Finalize(None, self._exit, exitpriority=1)  # before the runtime's own

    def acquire(self, user: object) -> None:
        self._users.add(user)

    def keep(self, user: object) -> None:
        """Keeps `user` alive until it is released."""
        self._kept.add(user)

    def release(self, user: object) -> None:
        with self._lock:
            was_last = user in self._users and len(self._users) == 1
            self._users.discard(user)
            self._kept.discard(user)
        if was_last:
            has_failed = is_failure(sys.exception())  # in a `finally` block, that is the exception on its way
            if not has_failed:
                self.pending.end(_runtime.GRACE)
            self._leave(after_exception=has_failed)

    def _exit(self) -> None:
        self._leave(after_exception=prepare_to_exit())

    def _leave(self, *, after_exception: bool) -> None:
        self._at_exit.cancel()
        try:
            self.runtime._leave(after_exception=after_exception)
        except Error as error:  # raising it would leave torch with a group that is half destroyed
            logger.error("tutti: %s", error)

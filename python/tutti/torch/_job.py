"""The tutti job behind a process group and its subgroups."""

import logging
import threading
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from tutti import Error, Runtime

logger = logging.getLogger("tutti")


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
        self._users: set[object] = set()
        self._lock = threading.Lock()

    def acquire(self, user: object) -> None:
        self._users.add(id(user))

    def release(self, user: object) -> None:
        with self._lock:
            was_last = self._users == {id(user)}
            self._users.discard(id(user))
        if not was_last:
            return
        try:
            self.runtime.leave()
        except Error as error:  # raising it would leave torch with a group that is half destroyed
            logger.error("tutti: %s", error)

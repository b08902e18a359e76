"""Refuses asyncio tasks that share a set.

Tasks take turns in another order on each rank. Their collectives look alike, so the ranks would mix their data.
"""

import asyncio
import weakref
from typing import Any

from tutti import _native
from tutti._errors import InvalidArgumentError


def function_of(task: asyncio.Task[Any]) -> str | None:
    return getattr(task.get_coro(), "__qualname__", None)


class CallingTasks:
    """Watches the tasks that call one set's collectives."""

    def __init__(self) -> None:
        self._last: weakref.ref[asyncio.Task[Any]] | None = None
        self._last_function: str | None = None
        self._beside_last: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()

    def note_call(self) -> None:
        """A task may follow one that has started it, or one that has ended and was not its twin."""
        task = asyncio.current_task()
        last = self._last() if self._last is not None else None
        if task is None or task is last:
            return
        is_last_running = last is not None and not last.done()
        if task in self._beside_last and (is_last_running or function_of(task) == self._last_function):
            raise InvalidArgumentError(
                f"the call at {_native.calling_place()}: two asyncio tasks that run side by side use one set, and may "
                "call it in another order on another rank; give each task a duplicate(), made before they start"
            )
        self._last = weakref.ref(task)
        self._last_function = function_of(task)
        self._beside_last = weakref.WeakSet(asyncio.all_tasks())

"""Refuses asyncio tasks that share a set.

Tasks take turns in another order on each rank. Their collectives look alike, so the ranks would mix their data.
"""

import asyncio
import weakref
from typing import Any

from tutti import _native
from tutti._errors import InvalidArgumentError


def age_of(task: asyncio.Task[Any]) -> int | None:
    """asyncio numbers the tasks that have no name of the program's."""
    number = task.get_name().removeprefix("Task-")
    return -int(number) if number.isdecimal() else None


class CallingTasks:
    """Watches the tasks that call one set's collectives."""

    def __init__(self, process_set: _native.ProcessSet) -> None:
        self._set = process_set
        self._last: weakref.ref[asyncio.Task[Any]] | None = None
        self._last_age: int | None = None
        self._beside_last: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()

    def note_call(self) -> None:
        task = asyncio.current_task()
        last = self._last() if self._last is not None else None
        if task is None or task is last:
            return
        if task in self._beside_last and not ((last is None or last.done()) and self._may_have_started_last(task)):
            problem = (
                f"two asyncio tasks that run side by side use one set at {_native.calling_place()}, and may call it in "
                "another order on another rank; give each task a duplicate(), made before they start"
            )
            self._set.abort(problem)
            raise InvalidArgumentError(problem)
        self._last = weakref.ref(task)
        self._last_age = age_of(task)
        self._beside_last = weakref.WeakSet(asyncio.all_tasks())

    def _may_have_started_last(self, task: asyncio.Task[Any]) -> bool:
        """If two ranks run two tasks in opposite orders, this is false on one of them."""
        age = age_of(task)
        return age is not None and (self._last_age is None or age > self._last_age)

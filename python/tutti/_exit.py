"""Leaving a job when the process exits."""

import logging
import multiprocessing.process
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable, Iterable

from tutti import _native

GRACE = 10.0
"""The seconds that a rank which is ending gives to operations that nobody has waited for."""

logger = logging.getLogger("tutti")


def is_failure(exception: BaseException | None) -> bool:
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return exception is not None


def is_process_failing() -> bool:
    """Whether an exception has left the program's outermost function. A prompt or pytest also records the exceptions
    that it survives, and a forked child sees those that its parent was handling."""
    if (exception := sys.exception()) is not None and (trace := exception.__traceback__) is not None:
        code = trace.tb_frame.f_code
        if (code.co_filename, code.co_name) == (multiprocessing.process.__file__, "_bootstrap"):
            return is_failure(exception)
    trace = getattr(sys, "last_traceback", None)
    return trace is not None and trace.tb_frame.f_back is None and not hasattr(sys, "ps1")


def end_operations(sets: Iterable[_native.ProcessSet] | None = None) -> bool:
    """Gives the unfinished operations of `sets`, or of the process, a short time. Returns whether all have ended."""
    if aborted := _native.Operation.end_all(GRACE, None if sets is None else list(sets)):
        logger.error("tutti: giving up %d of this process's operations, which nobody has waited for", aborted)
    return not aborted


def fail_the_process() -> None:
    """Python ignores what an exit handler raises."""
    if multiprocessing.parent_process() is not None:  # it would call `_exit` next
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
    _native.fail_at_exit()


class ExitHandler:
    """Calls `leave(after_exception)` when the process exits, once its other threads have ended.

    Unlike `atexit`, this also works in a child of `multiprocessing`, which ends with `_exit`.
    """

    def __init__(self, leave: Callable[[bool], None]) -> None:
        self._finalizer = multiprocessing.util.Finalize(None, self._begin, (leave,), exitpriority=0)

    def cancel(self) -> None:
        self._finalizer.cancel()

    def _begin(self, leave: Callable[[bool], None]) -> None:
        if is_process_failing():
            leave(True)
        elif threading.main_thread().is_alive():  # Python 3.11's child joins its threads only after all finalizers
            self._finalizer = multiprocessing.util.Finalize(None, self._end, (leave,), exitpriority=-sys.maxsize)
        else:
            self._end(leave)

    def _end(self, leave: Callable[[bool], None]) -> None:
        threading._shutdown()  # type: ignore[attr-defined]  # it does nothing if Python has called it
        end_operations()  # the process may still be exiting with a failure
        leave(False)

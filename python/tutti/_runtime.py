"""Joining and leaving a job."""

from traceback import print_exc
from types import TracebackType
from typing import Literal, Protocol, Self, TypedDict, Unpack

from tutti import _native
from tutti._errors import Error
from tutti._exit import ExitHandler, fail_the_process, is_failure
from tutti._process_set import ProcessSet


class Store(Protocol):
    """The program's own way to pass a short text among the ranks of a job, such as a key-value server.

    tutti calls it only while `Runtime()` joins, and from a thread of its own.
    """

    def set(self, key: str, value: str, /) -> None:
        """Replaces any earlier value of `key`."""

    def get(self, key: str, wait: float, /) -> str | None:
        """The value of `key`, or None if it has none within `wait` seconds. It may give up sooner."""


class Settings(TypedDict, total=False):
    """Durations are in seconds. A setting that is not given is read from its variable, such as `TUTTI_TIMEOUT`."""

    timeout: float | None
    stall_warning: float | None
    liveness: float | None
    startup_timeout: float | None
    algorithm: str | None
    lanes: int | None
    threads: int | None
    hierarchical: bool | None
    group_size: int | None
    reproducible: bool | None
    interface: str | None
    ports: str | None
    encrypt: bool | None
    flight_recorder: int | None
    tuning: str | None
    log_level: Literal["debug", "info", "warning", "error", "off"] | None
    trace: str | None
    rank: int | None
    size: int | None
    coordinator: str | None
    key: str | None


class Runtime:
    """One rank's part in a job. It stays in the job until `leave()`, the end of a `with` block, or the process's exit.

    Attributes:
        world: The set of all ranks with which the job started.
    """

    def __init__(self, *, store: Store | None = None, **settings: Unpack[Settings]) -> None:
        """Joins the job, and returns once all ranks have joined.

        The job is that of the launcher, or else has one rank. To name another, give `rank` and `size`, and either a
        `store` or a `coordinator` and a `key`.
        """
        self._native = _native.Runtime(dict(settings), store)
        self.world = ProcessSet(self._native.world())
        self._at_exit = ExitHandler(self._leave_at_exit)

    def leave(self) -> None:
        """Waits until this rank's operations have ended, and leaves. Raises an `Error` that no future has raised."""
        self._leave(after_exception=False)

    def transport_to(self, world_rank: int) -> str:
        """How this rank reaches another: "shm", "ucx" or "self"."""
        return self._native.transport_to(world_rank)

    def flight_record(self) -> list[str]:
        """This rank's last few hundred operations and their outcomes, the oldest first."""
        return self._native.flight_record()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """After an exception, unfinished operations are aborted in place of being waited for."""
        self._leave(after_exception=is_failure(exception))

    def _leave(self, *, after_exception: bool) -> None:
        self._at_exit.cancel()
        self._native.leave(after_exception)

    def _leave_at_exit(self, after_exception: bool) -> None:
        try:
            self._leave(after_exception=after_exception)
        except Error:
            print_exc()
            fail_the_process()

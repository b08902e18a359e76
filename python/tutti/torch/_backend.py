"""The life of a torch back end: its options, its subgroups, and its end."""

from datetime import timedelta
from typing import Any, Self

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from tutti import Error, TimedOutError, _native
from tutti.torch._collectives import Collectives
from tutti.torch._job import Job
from tutti.torch._tensors import refusal

CPU = torch.device("cpu")


class Options(c10d.Backend.Options):
    """The `pg_options` of a group, on which its members must agree.

    An option that is None is that of the parent group, and in the end that of a variable such as `TUTTI_LANES`.

    Attributes:
        lanes: How many of the group's collectives run side by side, from 1 to 16.
        hierarchical: Whether collectives first combine data within each host.
        reproducible: Whether the bits of a reduction depend only on its inputs and the number of ranks.
    """

    def __init__(
        self, *, lanes: int | None = None, hierarchical: bool | None = None, reproducible: bool | None = None
    ) -> None:
        super().__init__("tutti")
        self.lanes = lanes
        self.hierarchical = hierarchical
        self.reproducible = reproducible

    def __copy__(self) -> Self:
        copy = type(self)(**given_in(self))
        copy._timeout = self._timeout
        return copy


def given_in(options: object) -> dict[str, Any]:
    """torch passes the same options to each back end of a pair, so they may be another's."""
    values = {name: getattr(options, name, None) for name in ("lanes", "hierarchical", "reproducible")}
    return {name: value for name, value in values.items() if value is not None}


class Backend(Collectives, c10d.Backend):
    """One process group's set, in a job that it may share with other groups."""

    supports_splitting = True
    supports_shrinking = True
    supports_coalescing = False
    supports_reconfigure = False
    supports_time_estimate = False
    supports_window = False

    def __init__(self, job: Job, process_set: _native.ProcessSet, timeout: timedelta, options: object) -> None:
        c10d.Backend.__init__(self, process_set.rank(), process_set.size())
        Collectives.__init__(self, process_set, timeout, job.pending)
        self._options = Options(**given_in(options))
        self._options._timeout = timeout
        self._is_split = False
        self.job = job
        job.acquire(self)

    @property
    def options(self) -> Options:
        return self._options

    def getBackendName(self) -> str:  # noqa: N802
        return "tutti"

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()
        self._options._timeout = timeout

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at zero on every rank."""

    def _get_sequence_number_for_group(self) -> int:
        return self._calls

    def get_error(self) -> c10d.ErrorType:
        try:
            self._set.raise_error()
        except Error as error:
            return c10d.ErrorType.TIMEOUT if isinstance(error, TimedOutError) else c10d.ErrorType.COMM_ERROR
        return c10d.ErrorType.SUCCESS

    def subgroup(self, ranks: list[int], timeout: timedelta, options: object) -> "Backend":
        """It takes no communication, and uses this group's connections."""
        members = self._set.ordered_subset(ranks, _native.SetOptions(**given_in(options)))
        return Backend(self.job, members, timeout, options)

    def survivors(self) -> _native.ProcessSet:
        operation = self._set.shrink("", self._timeout)
        operation.finish(float("inf"))
        return operation.set()

    def split(self, store: dist.Store, ranks: list[int], options: c10d.Backend.Options) -> "Backend | None":
        if self._rank in ranks:
            backend = self.subgroup(ranks, options._timeout, options)
            backend._is_split = True
            return backend
        if torch.__version__ < (2, 16):  # it would crash on None
            raise refusal("this torch can split a pair of back ends only if each rank is in one of the new groups")
        return None

    def shrink(self, excluded: list[int], flags: int = 0, options: object = None) -> "Backend":
        kept = sorted(set(range(self._size)).difference(excluded))
        return self.subgroup(kept, self._options._timeout, options)

    def abort(self) -> None:
        self._set.abort(f"its process group was aborted at {_native.calling_place()}")
        self.shutdown()

    def shutdown(self) -> None:
        for message in self._pending.messages():
            if message.process_set is self._set:
                message.operation.cancel()
        self.job.release(self)

    def will_be_released(self) -> bool:
        """torch does not record a group from the method `split_group`, so it never destroys that group."""
        return not self._is_split or any(find_backend(group) is self for group in dist.distributed_c10d._world.pg_map)


def find_backend(group: dist.ProcessGroup | None) -> Backend | None:
    """tutti's back end in `group`, or else in the default group."""
    group = group or dist.group.WORLD
    backend = group._get_backend(CPU) if group is not None and CPU in group._device_types else None
    backend = getattr(backend, "wrapped_pg", backend)  # under TORCH_DISTRIBUTED_DEBUG=DETAIL
    return backend if isinstance(backend, Backend) else None

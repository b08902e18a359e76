"""Sets of ranks, and their collectives and messages."""

from __future__ import annotations

import array
import contextlib
import numbers
import operator
import pickle
from asyncio import _get_running_loop
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar, Unpack, overload

from tutti import _native
from tutti._future import Future
from tutti._native import Kind
from tutti._tasks import CallingTasks

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = Any
"""A contiguous array of numbers on the CPU: whatever has the buffer protocol or `__dlpack__`, or a DLPack capsule."""

Op: TypeAlias = Literal["sum", "average", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "adasum"]

Output = TypeVar("Output")
Value = TypeVar("Value")


class Ragged(NamedTuple):
    """What an operation received in parts of unequal size."""

    values: np.ndarray[Any, Any]
    """The parts, in rank order."""
    counts: list[int]
    """How many rows came from each rank."""


class Received(NamedTuple):
    """What `receive_up_to` has received."""

    source: int
    """The sender's rank in the set."""
    rows: int
    """How many rows at the start of the array hold the message."""


class SetOptions(TypedDict, total=False):
    """The options of a new set, on which its members must agree. Those that are not given are the parent set's."""

    lanes: int
    hierarchical: bool | None
    reproducible: bool | None
    rounds_on_each_host: bool | None


def cell_for(value: Any, op: Op) -> array.array[Any]:
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        raise TypeError("allreduce_value takes a real number; put a complex one into an array")
    if op != "average":
        with contextlib.suppress(TypeError):
            return array.array("q", [operator.index(value)])
    return array.array("d", [value])


def read_ragged(operation: _native.Operation) -> Ragged:
    values = operation.bytes().view(operation.element_type().name)
    row_shape = operation.row_shape()
    counts = operation.counts()
    return Ragged(values.reshape(sum(counts), *row_shape), counts)


def read_received(operation: _native.Operation) -> Received:
    return Received(operation.sender(), operation.count())


def read_value(operation: _native.Operation) -> Any:
    return pickle.loads(operation.bytes().data)


def read_values(operation: _native.Operation) -> list[Any]:
    pickles = operation.bytes().data
    return [pickle.loads(pickles[start:end]) for start, end in pairwise(accumulate(operation.counts(), initial=0))]


def read_set(operation: _native.Operation) -> ProcessSet:
    return ProcessSet(operation.set())


class ProcessSet:
    """A set of ranks. Every rank that is passed to it, or returned by it, is a rank in this set.

    All members call its collectives in the same order, with the same element type, shape and options but for `timeout`.
    Each operation starts in the call, and returns a `Future`, whose result is the output unless the method says
    otherwise. Give each thread or task its own `duplicate()`.

    `name` labels an operation in errors, and `timeout` is its deadline in seconds. An argument that is wrong by itself
    raises at once, and the set works on. Any other error fails the set on all members, and later calls raise it.
    """

    __slots__ = ("__weakref__", "_native", "_tasks")

    def __init__(self, native: _native.ProcessSet) -> None:
        """Only tutti makes sets: start from `Runtime.world`."""
        self._native = native
        self._tasks = CallingTasks(native)

    def _for_message(self) -> _native.ProcessSet:
        """Raises the error of a set that has failed, which a future that was dropped could not."""
        self._native.raise_error()
        return self._native

    def _for_collective(self) -> _native.ProcessSet:
        self._native.raise_error()
        if _get_running_loop() is not None:
            self._tasks.note_call()
        return self._native

    def __repr__(self) -> str:
        return f"<tutti.ProcessSet of the world ranks {self.members}>"

    # ---- Membership

    @property
    def rank(self) -> int:
        """This process's rank, from 0 to `size - 1`."""
        return self._native.rank()

    @property
    def size(self) -> int:
        """The number of members."""
        return self._native.size()

    @property
    def included(self) -> bool:
        """Whether this process is a member."""
        return self._native.included()

    @property
    def members(self) -> list[int]:
        """The members' world ranks, by their rank in the set."""
        return self._native.members()

    @property
    def host_count(self) -> int:
        """How many hosts the members are on."""
        return self._native.host_count()

    @property
    def host_index(self) -> int:
        """This process's host, from 0 to `host_count - 1`."""
        return self._native.host_index()

    @property
    def local_rank(self) -> int:
        """This process's number among the members on its host."""
        return self._native.local_rank()

    @property
    def local_size(self) -> int:
        """How many members are on this process's host."""
        return self._native.local_size()

    @property
    def lanes(self) -> int:
        """How many of the set's collectives run side by side."""
        return self._native.lanes()

    @property
    def newcomers(self) -> int:
        """How many members came into the job through the `admit` that made this set. They are the last ones."""
        return self._native.newcomers()

    @property
    def failed(self) -> bool:
        """Whether this process has heard that the set has failed."""
        return self._native.failed()

    def rank_of(self, world_rank: int) -> int:
        """The rank of a member, given its world rank."""
        return self._native.rank_of(world_rank)

    def share_of(self, rows: int) -> slice:
        """This process's part when `reduce_scatter` divides so many rows."""
        offset, count = self._native.share_of(rows)
        return slice(offset, offset + count)

    # ---- Other sets

    def subset(self, ranks: Iterable[int], **options: Unpack[SetOptions]) -> ProcessSet:
        """A new set of these ranks, without communication. Its members must make equal subsets in the same order."""
        return ProcessSet(self._native.subset(list(ranks), _native.SetOptions(**options)))

    def ordered_subset(self, ranks: Iterable[int], **options: Unpack[SetOptions]) -> ProcessSet:
        """A `subset` whose rank i is `ranks[i]`."""
        return ProcessSet(self._native.ordered_subset(list(ranks), _native.SetOptions(**options)))

    def duplicate(self, **options: Unpack[SetOptions]) -> ProcessSet:
        """The `subset` of all members: its operations neither wait for this set's, nor share their failure."""
        return ProcessSet(self._native.duplicate(_native.SetOptions(**options)))

    def split(self, color: int, key: int = 0, *, name: str = "", timeout: float | None = None) -> Future[ProcessSet]:
        """A collective. Gives a new set of the members that passed the same `color`, in the order of their keys."""
        return Future(self._for_collective().split(color, key, name, timeout), read=read_set)

    def host_set(self) -> ProcessSet:
        """The members on this process's host."""
        return ProcessSet(self._native.host_set())

    def cross_host_set(self) -> ProcessSet:
        """The members whose `local_rank` is this process's, one on each host."""
        return ProcessSet(self._native.cross_host_set())

    # ---- Failure and recovery

    def abort(self, reason: str) -> None:
        """Fails the set's unfinished and later operations on all members, with `AbortedError`."""
        self._native.abort(reason)

    def shrink(self, *, name: str = "", timeout: float | None = None) -> Future[ProcessSet]:
        """Gives a new set of the members that are still in the job, once all have called. The set may have failed."""
        return Future(self._native.shrink(name, timeout), read=read_set)

    def admit(self, *, at_least: int = 0, name: str = "", timeout: float | None = None) -> Future[ProcessSet]:
        """A collective. Gives a new set of all members, followed by the replacements from `tutti run --respawn`."""
        return Future(self._for_collective().admit(at_least, name, timeout), read=read_set)

    # ---- Reductions. The result is `postscale` times the `op` of each member's input times `prescale`.

    def allreduce(
        self,
        data: Array,
        out: Array | None = None,
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Array]:
        """Writes the element-wise reduction of all members' `data` to `out`, or else to `data` itself."""
        out = data if out is None else out
        return Future(
            self._for_collective().start(Kind.allreduce, data, out, name, timeout, op, prescale, postscale), out
        )

    def allreduce_quantized(
        self,
        data: Output,
        residual: Array | None = None,
        *,
        bits: int = 8,
        op: Literal["sum", "average"] = "sum",
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]:
        """An `allreduce` in place of float32 that crosses hosts in 8 or 4 `bits` an element, and so loses precision.

        `residual` is for error feedback. It is as large as `data`, and holds zeros before the first call. It is added
        to `data`, and is replaced by what this member has rounded away.
        """
        return Future(self._for_collective().start_quantized(data, residual, bits, op, name, timeout), data)

    def reduce(
        self,
        data: Array,
        out: Array | None = None,
        *,
        root: int = 0,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Array]:
        """As `allreduce`, but only the root gets the result."""
        out = data if out is None else out
        return Future(
            self._for_collective().start(Kind.reduce, data, out, name, timeout, op, prescale, postscale, root), out
        )

    def reduce_scatter(
        self,
        data: Array | list[Array],
        out: Output,
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]:
        """Writes each member's `share_of` the reduction's rows to its `out`. `data` may be a list of the shares."""
        return Future(
            self._for_collective().start(Kind.reduce_scatter, data, out, name, timeout, op, prescale, postscale), out
        )

    def scan(
        self,
        data: Array,
        out: Array | None = None,
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Array]:
        """Writes the reduction over ranks 0 to r to rank r's `out`, or else to its `data`."""
        out = data if out is None else out
        return Future(self._for_collective().start(Kind.scan, data, out, name, timeout, op, prescale, postscale), out)

    def exclusive_scan(
        self,
        data: Array,
        out: Array | None = None,
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Array]:
        """As `scan`, over ranks 0 to r - 1. Rank 0 gets the op's identity, such as 0 for a sum."""
        out = data if out is None else out
        return Future(
            self._for_collective().start(Kind.exclusive_scan, data, out, name, timeout, op, prescale, postscale), out
        )

    # ---- Moving data. A list with an array for each rank may take the place of the long array.

    def broadcast(self, data: Output, *, root: int = 0, name: str = "", timeout: float | None = None) -> Future[Output]:
        """Copies the root's `data` to every other member's."""
        return Future(self._for_collective().start(Kind.broadcast, data, data, name, timeout, root=root), data)

    def allgather(self, data: Array, out: Output, *, name: str = "", timeout: float | None = None) -> Future[Output]:
        """Writes all members' `data`, in rank order, to `out`, which is `size` times as long."""
        return Future(self._for_collective().start(Kind.allgather, data, out, name, timeout), out)

    def gather(
        self, data: Array, out: Output, *, root: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[Output]:
        """As `allgather`, but only the root gets the result. The others' `out` may be None."""
        return Future(self._for_collective().start(Kind.gather, data, out, name, timeout, root=root), out)

    def scatter(
        self,
        data: Array | list[Array] | None,
        out: Output,
        *,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]:
        """Writes part r of the root's `data` to rank r's `out`. The others' `data` may be None."""
        return Future(self._for_collective().start(Kind.scatter, data, out, name, timeout, root=root), out)

    def alltoall(
        self, data: Array | list[Array], out: Output, *, name: str = "", timeout: float | None = None
    ) -> Future[Output]:
        """Part j of rank i's `data` becomes part i of rank j's `out`."""
        return Future(self._for_collective().start(Kind.alltoall, data, out, name, timeout), out)

    def barrier(self, *, name: str = "", timeout: float | None = None) -> Future[None]:
        """Finishes once every member has called it, and has finished its earlier collectives on this set."""
        return Future(self._for_collective().start(Kind.barrier, None, None, name, timeout))

    # ---- Parts with unequal numbers of rows. Without `out`, the result is a `Ragged`.

    @overload
    def allgather_ragged(self, data: Array, *, name: str = "", timeout: float | None = None) -> Future[Ragged]: ...

    @overload
    def allgather_ragged(
        self, data: Array, out: Output, counts: Sequence[int], *, name: str = "", timeout: float | None = None
    ) -> Future[Output]: ...

    def allgather_ragged(
        self,
        data: Array,
        out: Array | None = None,
        counts: Sequence[int] | None = None,
        *,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Any]:
        """Gives every member all members' `data`. With `out`, all must know that rank r has `counts[r]` rows."""
        if out is None and counts is None:
            return Future(
                self._for_collective().start(Kind.allgather_ragged, data, None, name, timeout), read=read_ragged
            )
        return Future(
            self._for_collective().start(Kind.allgather_ragged_into, data, out, name, timeout, counts=counts), out
        )

    @overload
    def alltoall_ragged(
        self, data: Array, splits: Sequence[int], *, name: str = "", timeout: float | None = None
    ) -> Future[Ragged]: ...

    @overload
    def alltoall_ragged(
        self,
        data: Array,
        splits: Sequence[int],
        out: Output,
        counts: Sequence[int],
        *,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]: ...

    def alltoall_ragged(
        self,
        data: Array,
        splits: Sequence[int],
        out: Array | None = None,
        counts: Sequence[int] | None = None,
        *,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Any]:
        """Sends the next `splits[r]` rows of `data` to each rank r. With `out`, `counts[r]` rows come from rank r."""
        if out is None and counts is None:
            return Future(
                self._for_collective().start(Kind.alltoall_ragged, data, None, name, timeout, splits=splits),
                read=read_ragged,
            )
        return Future(
            self._for_collective().start(
                Kind.alltoall_ragged_into, data, out, name, timeout, splits=splits, counts=counts
            ),
            out,
        )

    @overload
    def gather_ragged(
        self, data: Array, *, root: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[Ragged]: ...

    @overload
    def gather_ragged(
        self,
        data: Array,
        out: Output,
        counts: Sequence[int],
        *,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]: ...

    def gather_ragged(
        self,
        data: Array,
        out: Array | None = None,
        counts: Sequence[int] | None = None,
        *,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Any]:
        """As `allgather_ragged`, but only the root gets the result.

        If the root passes `out` and `counts`, the others pass None and an empty list.
        """
        if out is None and counts is None:
            return Future(
                self._for_collective().start(Kind.gather_ragged, data, None, name, timeout, root=root), read=read_ragged
            )
        return Future(
            self._for_collective().start(Kind.gather_ragged_into, data, out, name, timeout, root=root, counts=counts),
            out,
        )

    @overload
    def scatter_ragged(
        self,
        data: Array,
        *,
        counts: Sequence[int] | None = None,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Ragged]: ...

    @overload
    def scatter_ragged(
        self,
        data: Array,
        out: Output,
        counts: Sequence[int] | None = None,
        *,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]: ...

    def scatter_ragged(
        self,
        data: Array,
        out: Array | None = None,
        counts: Sequence[int] | None = None,
        *,
        root: int = 0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Any]:
        """Sends the next `counts[r]` rows of the root's `data` to each rank r.

        Without `out`, the others' `data` gives the element type and the shape of a row. With `out`, it may be None.
        """
        if out is None:
            return Future(
                self._for_collective().start(Kind.scatter_ragged, data, None, name, timeout, root=root, counts=counts),
                read=read_ragged,
            )
        return Future(
            self._for_collective().start(Kind.scatter_ragged_into, data, out, name, timeout, root=root, counts=counts),
            out,
        )

    def reduce_scatter_ragged(
        self,
        data: Array,
        out: Output,
        counts: Sequence[int],
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[Output]:
        """A `reduce_scatter` in which rank r gets the next `counts[r]` rows."""
        return Future(
            self._for_collective().start(
                Kind.reduce_scatter_ragged, data, out, name, timeout, op, prescale, postscale, counts=counts
            ),
            out,
        )

    # ---- Groups: one operation on many arrays, of any mix of element types

    def allreduce_grouped(
        self,
        data: list[Array],
        out: list[Array] | None = None,
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[list[Array]]:
        """An `allreduce` of each array."""
        out = data if out is None else out
        return Future(
            self._for_collective().start(Kind.allreduce_grouped, data, out, name, timeout, op, prescale, postscale), out
        )

    def reduce_scatter_grouped(
        self,
        data: list[Array],
        out: list[Array],
        *,
        op: Op = "sum",
        prescale: float = 1.0,
        postscale: float = 1.0,
        name: str = "",
        timeout: float | None = None,
    ) -> Future[list[Array]]:
        """A `reduce_scatter` of each array."""
        return Future(
            self._for_collective().start(
                Kind.reduce_scatter_grouped, data, out, name, timeout, op, prescale, postscale
            ),
            out,
        )

    def allgather_grouped(
        self, data: list[Array], out: list[Array], *, name: str = "", timeout: float | None = None
    ) -> Future[list[Array]]:
        """An `allgather` of each array."""
        return Future(self._for_collective().start(Kind.allgather_grouped, data, out, name, timeout), out)

    # ---- Values. Objects are pickled in the call.

    def allreduce_value(
        self, value: float, *, op: Op = "sum", name: str = "", timeout: float | None = None
    ) -> Future[float]:
        """Gives the reduction of one number from each member: as an int64 if it is an integer, and else as a float64.

        An average is always of floats.
        """
        cell = cell_for(value, op)
        return Future(
            self._for_collective().start(Kind.allreduce, cell, cell, name, timeout, op), read=lambda _: cell[0]
        )

    def broadcast_value(
        self, value: Value, *, root: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[Value]:
        """Gives every member a copy of the root's `value`. The others' is ignored."""
        pickled = pickle.dumps(value) if self.included and self.rank == root else None
        return Future(
            self._for_collective().start(Kind.broadcast_value, pickled, None, name, timeout, root=root), read=read_value
        )

    def allgather_value(self, value: Value, *, name: str = "", timeout: float | None = None) -> Future[list[Value]]:
        """Gives every member all members' values, in rank order."""
        return Future(
            self._for_collective().start(Kind.allgather_value, pickle.dumps(value), None, name, timeout),
            read=read_values,
        )

    def all(self, vote: object, *, name: str = "", timeout: float | None = None) -> Future[bool]:
        """Gives whether every member's vote is true."""
        return self._vote(Kind.all, "min", vote, name, timeout)

    def any(self, vote: object, *, name: str = "", timeout: float | None = None) -> Future[bool]:
        """Gives whether some member's vote is true."""
        return self._vote(Kind.any, "max", vote, name, timeout)

    def _vote(self, kind: Kind, op: Op, vote: object, name: str, timeout: float | None) -> Future[bool]:
        cell = memoryview(bytearray([bool(vote)])).cast("?")
        return Future(self._for_collective().start(kind, cell, cell, name, timeout, op), read=lambda _: bool(cell[0]))

    # ---- Messages between two members. They match in order for each peer and tag. A `source` may be `ANY_RANK`.

    def send(self, data: Array, to: int, *, tag: int = 0, name: str = "", timeout: float | None = None) -> Future[None]:
        """Finishes once `data` may be reused, which may be only after the `receive` has been called."""
        return Future(self._for_message().start(Kind.send, data, None, name, timeout, root=to, tag=tag))

    def receive(
        self, out: Output, source: int, *, tag: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[Output]:
        """Takes the next message from `source`, whose element type, shape and name must be the same."""
        return Future(self._for_message().start(Kind.receive, None, out, name, timeout, root=source, tag=tag), out)

    def receive_up_to(
        self, out: Array, source: int, *, tag: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[Received]:
        """As `receive`, but the message may have fewer rows than `out`, whose rest is not touched."""
        return Future(
            self._for_message().start(Kind.receive_up_to, None, out, name, timeout, root=source, tag=tag),
            read=read_received,
        )

    def send_value(
        self, value: object, to: int, *, tag: int = 0, name: str = "", timeout: float | None = None
    ) -> Future[None]:
        """Sends a pickle of `value` to a `receive_value`."""
        return Future(
            self._for_message().start(Kind.send_value, pickle.dumps(value), None, name, timeout, root=to, tag=tag)
        )

    def receive_value(self, source: int, *, tag: int = 0, name: str = "", timeout: float | None = None) -> Future[Any]:
        """Gives the next value from `source`."""
        return Future(
            self._for_message().start(Kind.receive_value, None, None, name, timeout, root=source, tag=tag),
            read=read_value,
        )

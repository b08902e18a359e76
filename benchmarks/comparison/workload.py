"""What is timed, and for how long."""

from dataclasses import dataclass

from . import BenchmarkError
from .machine import core_count, memory_bytes
from .sizes import GIB, KIB, MIB, size_name

STANDARD_SIZES = (8, 256, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 16 * MIB, 128 * MIB)
OPERATIONS = ("allreduce", "broadcast", "allgather", "alltoall", "reduce_scatter")
# The operations of patterns.hpp, with their titles. They take two ranks, and an output apart from the input.
PATTERNS = {
    "pingpong": "Ping-pong",
    "tags": "Ping-pong with fresh tags",
    "exchange": "Exchange",
    "stream": "Stream",
    "ragged": "Ragged alltoall",
    "late": "Allreduce with a late rank",
    "overlap": "Allreduce behind a sleep",
}
COMMON_TYPES = {"float32": 4, "float64": 8, "int32": 4}
ELEMENT_BYTES = COMMON_TYPES | {"float16": 2, "bfloat16": 2}


@dataclass(frozen=True)
class Batches:
    """A size's time is the median of `count` batches. A batch moves `size` bytes, in at most `most_calls` calls."""

    count: int
    size: int
    most_calls: int


@dataclass(frozen=True)
class Workload:
    operation: str = "allreduce"
    ranks: int = 2
    tcp: bool = False  # each rank is a host
    fresh: bool = False
    in_place: bool = False
    element_type: str = "float32"
    chosen_sizes: tuple[int, ...] = ()

    @property
    def crowded(self) -> bool:
        return self.ranks > core_count()

    @property
    def times_single_calls(self) -> bool:
        """Whether a size's time is the median of single calls, which have pauses that are not timed."""
        return self.operation in ("late", "overlap")

    @property
    def is_possible(self) -> bool:
        return self.operation not in PATTERNS or (self.ranks == 2 and not self.in_place)

    @property
    def largest_standard_size(self) -> int:
        if self.times_single_calls:
            return MIB
        return 16 * MIB if self.tcp or self.crowded or self.operation in PATTERNS else 128 * MIB

    @property
    def standard_batches(self) -> Batches:
        if self.times_single_calls:
            return Batches(count=0, size=0, most_calls=41)
        return Batches(count=7, size=128 * MIB, most_calls=30 if self.crowded else 300 if self.tcp else 5000)

    @property
    def unit(self) -> int:
        """The fewest bytes that the operation can work on: an element for each of its blocks."""
        blocks = self.ranks if self.operation in ("allgather", "alltoall", "reduce_scatter", "ragged") else 1
        return blocks * ELEMENT_BYTES[self.element_type]

    def sizes(self) -> list[int]:
        """List the sizes in order, rounded down to whole elements, without those below the unit."""
        if not self.is_possible:
            raise BenchmarkError(f"{self.operation} takes two ranks, and does not work in place")
        wanted = self.chosen_sizes or [size for size in STANDARD_SIZES if size <= self.largest_standard_size]
        element = ELEMENT_BYTES[self.element_type]
        sizes = sorted({size - size % element for size in wanted if size >= self.unit})
        if not sizes:
            raise BenchmarkError(f"{self.operation} needs a size of at least {size_name(self.unit)}")
        if sizes[-1] // element >= 2**31:
            raise BenchmarkError(f"{size_name(sizes[-1])} has more elements than MPI can count")
        needed = sizes[-1] * self.ranks * (1 if self.in_place else 2)
        if needed > memory_bytes() // 2:
            raise BenchmarkError(f"the buffers would take {needed / GIB:.1f} GiB, over half of the memory")
        return sizes

    def title(self, *, mapped: bool) -> str:
        parts = {
            PATTERNS.get(self.operation) or self.operation.replace("_", "-").capitalize(): True,
            f"{self.ranks} ranks" + (f" on {core_count()} cores" if self.crowded else ""): True,
            "TCP": self.tcp,
            "mapped": mapped,
            "fresh": self.fresh,
            "in place": self.in_place,
            self.element_type: self.element_type != "float32",
        }
        return ", ".join(part for part, applies in parts.items() if applies)

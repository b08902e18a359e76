"""What is timed, and for how long."""

from dataclasses import dataclass

from . import BenchmarkError
from .machine import core_count, memory_bytes
from .sizes import GIB, KIB, MIB, size_name

STANDARD_SIZES = (8, 256, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 16 * MIB, 128 * MIB)
OPERATIONS = ("allreduce", "broadcast", "allgather", "alltoall", "reduce_scatter")
COMMON_TYPES = {"float32": 4, "float64": 8, "int32": 4}
ELEMENT_BYTES = COMMON_TYPES | {"float16": 2, "bfloat16": 2}


@dataclass(frozen=True)
class Batches:
    """A size's time is the median of `count` batches. A batch moves `size` bytes, in 2 to `most_calls` calls."""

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
    def standard_batches(self) -> Batches:
        return Batches(count=7, size=128 * MIB, most_calls=30 if self.crowded else 300 if self.tcp else 5000)

    @property
    def unit(self) -> int:
        """The fewest bytes that the operation can work on: an element for each of its blocks."""
        blocks = 1 if self.operation in ("allreduce", "broadcast") else self.ranks
        return blocks * ELEMENT_BYTES[self.element_type]

    def sizes(self) -> list[int]:
        """List the sizes in order, rounded down to whole elements, without those below the unit."""
        largest = 16 * MIB if self.tcp or self.crowded else 128 * MIB
        wanted = self.chosen_sizes or [size for size in STANDARD_SIZES if size <= largest]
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
            self.operation.replace("_", "-").capitalize(): True,
            f"{self.ranks} ranks" + (f" on {core_count()} cores" if self.crowded else ""): True,
            "TCP": self.tcp,
            "mapped": mapped,
            "fresh": self.fresh,
            "in place": self.in_place,
            self.element_type: self.element_type != "float32",
        }
        return ", ".join(part for part, applies in parts.items() if applies)

"""The hardware that the figures come from."""

import os
import platform
import re
from pathlib import Path

from .sizes import GIB, size_in_bytes, size_name

CPUS = Path("/sys/devices/system/cpu")


def core_count() -> int:
    """Count the cores that this process may use, a core's threads as one."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = CPUS / f"cpu{cpu}/topology/thread_siblings_list"
        cores.add(siblings.read_text() if siblings.exists() else str(cpu))
    return len(cores)


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    parts = [model[1] if model else platform.machine(), f"{core_count()} cores"]
    for cache in sorted(CPUS.glob("cpu0/cache/index*/size")):
        size, level, kind = ((cache.parent / name).read_text().strip() for name in ("size", "level", "type"))
        if kind != "Instruction":
            parts.append(f"L{level} {size_name(size_in_bytes(size))}")
    parts.append(f"{memory_bytes() / GIB:.0f} GiB of memory")
    parts.append(platform.freedesktop_os_release()["PRETTY_NAME"])
    return ", ".join(parts)

"""Sizes in bytes, as people write them."""

import re

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def size_in_bytes(text: str) -> int:
    """Read `4004`, `64K` or `1G`."""
    match = re.fullmatch(r"([1-9]\d*)([KMG]?)", text.upper())
    if not match:
        raise ValueError(text)
    return int(match[1]) * {"": 1, "K": KIB, "M": MIB, "G": GIB}[match[2]]


def size_list(text: str) -> tuple[int, ...]:
    return tuple(size_in_bytes(item) for item in text.split(","))


def size_name(size: int) -> str:
    """Name it exactly, in the largest unit that divides it."""
    for unit, name in (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"):
        if size % unit == 0:
            return f"{size // unit:,} {name}"
    return f"{size:,} B"

"""Runs contestants turn by turn, so that a change in the machine's speed meets them all alike."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from . import BenchmarkError
from .contestants import ENVIRONMENT, Contestant
from .results import Times

TIME_LIMIT = 300  # seconds for one turn


@dataclass
class Readings:
    times: dict[str, Times] = field(default_factory=dict)  # by contestant
    loaded_ucx: str | None = None


def take_turn(contestant: Contestant) -> str:
    """Run its command in an empty folder, and return what it prints."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            contestant.command,
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        try:
            return output_at_end(contestant.name, process)
        finally:
            process.terminate()  # a launcher then ends its ranks


def output_at_end(name: str, process: subprocess.Popen[str]) -> str:
    try:
        output, errors = process.communicate(timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"{name} took over {TIME_LIMIT} s") from None
    if process.returncode != 0:
        raise BenchmarkError(f"{name} failed with status {process.returncode}:\n{output}{errors}")
    return output


def record(readings: Readings, name: str, output: str) -> None:
    """Add one turn's times. Of a size that comes twice, the later counts."""
    lines = {(way, int(size)): float(took) for way, size, took in re.findall(r"(\w+),(\d+),([\d.]+)$", output, re.M)}
    if not lines:
        raise BenchmarkError(f"{name} printed no times:\n{output}")
    for (way, size), took in lines.items():
        label = name if way == "time" else f"{name} {way}"
        readings.times.setdefault(label, {}).setdefault(size, []).append(took)
    if loaded := re.search(r"loaded UCX (\S+)", output):
        readings.loaded_ucx = loaded[1]


def run_round(readings: Readings, contestants: Sequence[Contestant], heading: str) -> None:
    start = time.monotonic()
    for contestant in contestants:
        record(readings, contestant.name, take_turn(contestant))
    print(f"{heading} took {time.monotonic() - start:.1f} s", file=sys.stderr)

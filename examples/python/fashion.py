"""What the trainers share: Fashion-MNIST in batches, their flags, and their output."""

import argparse
import gzip
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

PIXELS = 28 * 28
CLASSES = 10
BATCH = 120  # of all ranks together, so that their number does not change what is learnt

Samples: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int64]]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=500, help="how many batches to train on (%(default)s)")
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the four .gz files (%(default)s, from Debian's dataset-fashion-mnist)",
    )
    return parser


class Dataset:
    """Flat images with pixels from 0 to 1, and their labels. `part` is "train", or "t10k" for the test set."""

    def __init__(self, folder: Path, part: str) -> None:
        def read(name: str, header: int) -> NDArray[np.uint8]:
            return np.frombuffer(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())[header:], np.uint8)

        self._images = read("images-idx3", header=16).reshape(-1, PIXELS)
        self._labels = read("labels-idx1", header=8)

    def share(self, step: int, rank: int, size: int) -> Samples:
        """A rank's share of the batch of this step."""
        return self._take(np.random.default_rng(step).choice(len(self._labels), BATCH, replace=False)[rank::size])

    def whole(self) -> Samples:
        return self._take(slice(None))

    def _take(self, rows: NDArray[np.int64] | slice) -> Samples:
        return self._images[rows].astype(np.float32) / np.float32(255), self._labels[rows].astype(np.int64)


def print_loss(step: int, loss: float) -> None:
    if (step + 1) % 20 == 0:
        print(f"step {step + 1}: loss {loss:.5f}", flush=True)


def print_accuracy(scores: NDArray[np.float32], labels: NDArray[np.int64], task: str = "articles") -> None:
    print(f"test accuracy for {task} {np.mean(scores.argmax(axis=1) == labels):.4f}", flush=True)

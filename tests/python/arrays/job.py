"""Runs a function on the `world` of a job of forked ranks."""

import tempfile
from pathlib import Path

import tutti
from ranks import run_ranks


class FolderStore:
    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, key, value):
        (self.folder / "new").write_text(value)
        (self.folder / "new").rename(self.folder / key.encode().hex())

    def get(self, key, wait):
        entry = self.folder / key.encode().hex()
        return entry.read_text() if entry.exists() else None


def run_with_store(function, size=2, **options):
    """Calls `function(join, rank)`, where `join(**settings)` makes the rank's runtime."""
    with tempfile.TemporaryDirectory() as folder:

        def main(rank):
            def join(**settings):
                return tutti.Runtime(store=FolderStore(folder), rank=rank, size=size, **{"timeout": 60, **settings})

            return function(join, rank)

        return run_ranks(main, size, **options)


def run_job(function, size=2, **options):
    def main(join, rank):
        with join() as runtime:
            return function(runtime.world)

    return run_with_store(main, size, **options)

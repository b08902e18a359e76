"""What the two commands' command lines have in common."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import BenchmarkError


def positive_number(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def ucx_choice(text: str) -> str:
    """A contestant runs in another folder, so a prefix must be absolute."""
    return str(Path(text).resolve()) if "/" in text else text


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--tutti", type=Path, metavar="PREFIX", help="an installed tutti (default: build it in BUILD_DIR or build/)")
    add("--ucx", type=ucx_choice, metavar="VERSION|PREFIX", help="run tutti on this UCX, through scripts/with-ucx")
    add("--in-place", action="store_true", help="use one buffer for input and output")
    return parser


def exit_with(main: Callable[[], bool]) -> NoReturn:
    """The status is 0 if the figures pass, 1 if they do not, and 2 if there are none."""
    try:
        sys.exit(0 if main() else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except subprocess.CalledProcessError as error:
        problem = f"this failed: {shlex.join(map(str, error.cmd))}"
    except (BenchmarkError, OSError) as error:
        problem = str(error)
    print(f"{Path(sys.argv[0]).name}: {problem}", file=sys.stderr)
    sys.exit(2)

"""The command `tutti`, and `python -m tutti`. Both turn into the program that is installed in this package."""

import os
import signal
import sys
from importlib import resources
from typing import NoReturn


def main() -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):  # the program would inherit that
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = str(resources.files("tutti") / "tutti")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()

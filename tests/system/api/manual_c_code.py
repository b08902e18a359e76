"""Compiles the C blocks of docs/. Usage: manual_c_code.py COMPILER FLAG...

The blocks of a page are parts of one file, so a block may use what an earlier one has defined.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def source_of(page: Path) -> str:
    text = page.read_text()
    source = ""
    for block in re.finditer(r"^```c\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        first_line = text.count("\n", 0, block.start(1)) + 1
        source += f'#line {first_line} "{page}"\n{block[1]}'
    return source


def main() -> int:
    sources = [source for page in ROOT.glob("docs/*.md") if (source := source_of(page))]
    command = [*sys.argv[1:], "-x", "c", "-"]
    results = [subprocess.run(command, input=source, text=True, check=False).returncode == 0 for source in sources]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

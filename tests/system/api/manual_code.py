"""Compiles the C++ blocks of the README and of docs/. Usage: manual_code.py COMPILER FLAG...

A block with a `main` must compile as it stands. Any other may rely on manual_context.hpp, and its statements are put in
a coroutine. Those fragments are compiled together, since the headers take most of the time.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
DEFINITION = re.compile(r"(struct|namespace) |(void|\w+::\w+<\w*>) \w+\(.*\) \{")


def wrapped(page: Path, first_line: int, block: str) -> str:
    definitions, statements = "", ""
    is_in_definition = False
    for number, line in enumerate(block.splitlines(), first_line):
        placed = f'#line {number} "{page}"\n{re.sub(r"<<<.*>>>", "", line)}\n'
        if is_in_definition or DEFINITION.match(line):
            definitions += placed
            is_in_definition = line.endswith("{") if not is_in_definition else not line.startswith("}")
        elif not line.startswith("#include"):
            statements += placed
    name = re.sub(r"\W", "_", f"{page.stem}_line_{first_line}")
    return f"namespace given::{name} {{\n{definitions}Task<> block() {{\n{statements}co_return;\n}}\n}}\n"


def sources_of(pages: list[Path]) -> list[str]:
    programs, includes, fragments = [], "", ""
    for page in pages:
        text = page.read_text()
        for block in re.finditer(r"^```cpp\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
            first_line = text.count("\n", 0, block.start(1)) + 1
            if "int main(" in block[1]:
                programs.append(f'#line {first_line} "{page}"\n{block[1]}')
            else:
                includes += "".join(re.findall(r"^#include.*\n", block[1], re.MULTILINE))
                fragments += wrapped(page, first_line, block[1])
    if fragments:
        programs.insert(0, f'{includes}#include "{HERE}/manual_context.hpp"\n{fragments}')
    return programs


def compiles(source: str) -> bool:
    return subprocess.run([*sys.argv[1:], "-x", "c++", "-"], input=source, text=True, check=False).returncode == 0


def main() -> int:
    sources = sources_of([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(compiles, sources))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

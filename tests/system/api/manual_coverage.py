"""Checks that the manual covers every setting, option and public name, and that its links lead somewhere."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = {page: page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(text for page, text in PAGES.items() if page.parent != ROOT or page.name == "README.md")


def found(pattern: str, text: str) -> set[str]:
    """A pattern that finds nothing would pass every check."""
    matches = set(re.findall(pattern, text, re.MULTILINE))
    if not matches:
        raise LookupError(f"nothing matches {pattern}")
    return matches


def read(*patterns: str) -> str:
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def setting_faults() -> Iterator[str]:
    parsed = found(r'Setting<.*>\{"(\w+)"', read("src/bootstrap/settings.cpp"))
    fields = found(r"^    std::optional<.*> (\w+)\{\};", read("include/tutti/config.hpp"))
    placing = {"rank", "size", "coordinator", "key"}  # they name the job, and are no settings
    fields -= placing
    for name in placing - found(r"^\| `(\w+)` \|", read("docs/joining.md")):
        yield f"the field {name} is not in docs/joining.md"
    table = found(r"(?s)^\| Setting \|.*?\n\n", read("docs/settings.md")).pop()
    listed = found(r"^\| `(\w+)` \|", table)
    for name in (parsed | fields | listed) - (parsed & fields & listed):
        yield f"the setting {name} must be in Config, in its parser and in docs/settings.md"
    for variable in found(r'"(TUTTI_[A-Z_]+)"', read("src/**/*pp")):
        if variable not in MANUAL:
            yield f"the variable {variable} is not documented"


def option_faults() -> Iterator[str]:
    commands = read("src/cli/*.cpp")
    for names in found(r'add_(?:option|flag)\w*\((?:app, )?"(-[^"]+)"', commands):
        if not any(re.search(rf"{name}\b", MANUAL) for name in names.split(",")):
            yield f"the option {names} is not documented"
    for name in found(r"^option\('(\w+)'", read("meson_options.txt")):
        if f"`{name}`" not in read("docs/install.md"):
            yield f"the build option {name} is not in docs/install.md"


def public_names(header: str) -> set[str]:
    """The types, concepts and functions at namespace scope, and the classes' public functions."""
    for hidden in (
        r"^namespace [\w:]*detail[\w:]* \{\n(?:[^\n]*\n\}$|.*?^\}  // namespace)",
        r"^(?:private:$|struct detail::).*?^\};$",
        r"//.*?$|^struct \w+;|TUTTI_API |\[\[nodiscard\]\] ",
    ):
        header = re.sub(hidden, "", header, flags=re.DOTALL | re.MULTILINE)
    types = re.findall(r"^(?:enum class|class|struct|concept|using) (?:\w+::)*(\w+)", header, re.MULTILINE)
    declaration = r"^(?:    )?(?!return|co_|if |for )[a-zA-Z][\w:<>,&* ]* (\w+)\((?:\)|[^()]*\w[&*>]* \w)"
    return {*types, *re.findall(declaration, header, re.MULTILINE)} - {"co_await", "float"}


def name_faults() -> Iterator[str]:
    reference = read("docs/api.md")
    words = found(r"\w+", " ".join(found(r"`[^`]+`", reference)))
    for header in [*ROOT.glob("include/tutti/*.hpp"), *ROOT.glob("include/tutti/train/*.hpp")]:
        if str(header.relative_to(ROOT)) not in reference and header.name != "export.hpp":
            yield f"docs/api.md does not link {header.name}"
        for name in public_names(header.read_text()) - words:
            yield f"docs/api.md lacks {name}, of {header.name}"


def c_faults() -> Iterator[str]:
    header = re.sub(r"//.*", "", read("include/tutti/tutti.h"))
    words = found(r"\w+", read("docs/c.md"))
    for name in found(r"\b(?:tutti_|TUTTI_(?!DETAIL_|TUTTI_H))\w+", header) - words:
        yield f"docs/c.md lacks {name}"
    fields = found(r"(\w+?)(?:_ms)?;", found(r"(?s)struct tutti_config \{(.*?)\}", header).pop())
    for name in found(r"^    std::\w+<.*> (\w+)\{\};", read("include/tutti/config.hpp")) ^ fields:
        yield f"the setting {name} must be in both Config and tutti_config"


def anchors_of(text: str) -> set[str]:
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in found(r"^#+ (.*)", text)}


def link_faults() -> Iterator[str]:
    for page, text in PAGES.items():
        prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", text, flags=re.DOTALL | re.MULTILINE)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(PAGES[target])):
                yield f"{page.name} links to {path}#{anchor}, which is not there"
        if re.search(r"@[A-Z]+@", text):
            yield f"{page.name} has a placeholder"
        if page.parent != ROOT and f"docs/{page.name}" not in PAGES[ROOT / "README.md"]:
            yield f"the README does not list {page.name}"


if __name__ == "__main__":
    faults = [*setting_faults(), *option_faults(), *name_faults(), *c_faults(), *link_faults()]
    sys.exit("\n".join(sorted(faults)) or 0)

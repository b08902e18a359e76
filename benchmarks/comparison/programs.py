"""Installs the peers, and builds each contestant's program."""

import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import BenchmarkError

SOURCES = Path(__file__).resolve().parent
ROOT = SOURCES.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tutti-compare"
CONDA_PACKAGES = {"openmpi": ("openmpi=5", "ucx", "ucc"), "mpich": ("mpich=5",)}
INTEL = CACHE / "intel"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Tutti:
    launcher: Path
    program: Path
    version: str


@dataclass(frozen=True)
class Peers:
    debian_open_mpi: Path
    conda_open_mpi: Path
    mpich: Path
    intel_mpi: Path | None  # it exists only for x86-64
    python_with_torch: Path
    versions: dict[str, str]


def output_of(command: Command, environment: dict[str, str] | None = None) -> str:
    return subprocess.check_output(command, env=os.environ | (environment or {}), text=True).strip()


def prepare(command: Command) -> None:
    """Run a step whose output is no result."""
    subprocess.run(command, check=True, stdout=sys.stderr)


def require(program: str, packages: str) -> None:
    if not shutil.which(program):
        raise BenchmarkError(f"there is no {program}: install Debian's {packages}, or what your system has instead")


def from_shell(script: str) -> str:
    """Run a script that uses scripts/common.sh, and return what it prints."""
    return output_of(["bash", "-c", f'source "$0" && {script}', ROOT / "scripts/common.sh"])


def compile_side(source: str, flags: Sequence[str], compiler: str = "g++", headers: Iterable[Path] = ()) -> Path:
    """Build a program, unless the cache has one from the same flags and the same text."""
    digest = hashlib.sha256(shlex.join([compiler, *flags]).encode())
    for file in sorted([SOURCES / source, *SOURCES.glob("*.hpp"), *headers]):
        digest.update(file.read_bytes())
    program = CACHE / "programs" / f"{Path(source).stem}-{digest.hexdigest()[:16]}"
    if not program.exists():
        require(compiler, "g++" if compiler == "g++" else "libopenmpi-dev")
        print(f"Building {program}", file=sys.stderr)
        program.parent.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_suffix(f".{os.getpid()}")
        prepare([compiler, "-std=c++20", SOURCES / source, *flags, "-o", unfinished])
        unfinished.replace(program)
    return program


def build_tutti(prefix: Path | None) -> Tutti:
    """Use the tutti that is installed in `prefix`, or else build the checkout's."""
    if prefix:
        prepare([ROOT / "scripts/install-packages", "compare"])
        require("pkg-config", "pkg-config")
        package = next(prefix.resolve().rglob("tutti.pc"), None)
        if package is None:
            raise BenchmarkError(f"tutti is not installed in {prefix}: there is no tutti.pc")
        search = {"PKG_CONFIG_PATH": str(package.parent)}
        include, library = (
            Path(output_of(["pkg-config", f"--variable={name}", "tutti"], search)) for name in ("includedir", "libdir")
        )
        launcher = prefix.resolve() / "bin/tutti"
    else:
        build = Path(from_shell('build_targets src/cli/tutti && echo "$build"'))
        include, library, launcher = ROOT / "include", build / "src/api", build / "src/cli/tutti"
    flags = ["-O2", f"-I{include}", f"-L{library}", f"-Wl,-rpath,{library}", "-ltutti", "-pthread"]
    program = compile_side("tutti_side.cpp", flags, headers=(include / "tutti").rglob("*.hpp"))
    return Tutti(launcher, program, output_of([launcher, "--version"]).split()[-1])


def mpi_flags(prefix: Path) -> list[str]:
    return ["-O2", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]


def install_from_conda(name: str) -> list[str]:
    """Return the compiler's flags for that MPI."""
    prefix, packages = CACHE / name, CONDA_PACKAGES[name]
    if not (prefix / "bin/mpiexec").exists():
        if not shutil.which("micromamba"):
            raise BenchmarkError(f"install micromamba, or put conda-forge's {' '.join(packages)} in {prefix}")
        print(f"Installing {' '.join(packages)} in {prefix}", file=sys.stderr)
        prepare(["micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages])
    return mpi_flags(prefix)


def install_intel_mpi() -> list[str]:
    """Return the compiler's flags for it."""
    if not ((INTEL / "bin/mpiexec.hydra").exists() and (INTEL / "include/mpi.h").exists()):
        print(f"Installing impi-rt and impi-devel in {INTEL}", file=sys.stderr)
        prepare([sys.executable, "-m", "venv", "--clear", INTEL])
        prepare([INTEL / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "impi-rt", "impi-devel"])
    return mpi_flags(INTEL)


def install_torch() -> Path:
    """Return the Python of scripts/test-python."""
    python = shutil.which(from_shell('"$root/scripts/install-packages" python >&2 && echo "$python"'))
    if not python or not pip_version(Path(python), "torch"):
        raise BenchmarkError("Gloo comes with PyTorch: install micromamba, or set PYTHON to an interpreter with torch")
    return Path(python).absolute()


def pip_version(python: Path, package: str) -> str:
    """The version of a package for that interpreter, or nothing if it has none."""
    script = f"import importlib.metadata as known; print(known.version('{package}'))"
    return subprocess.run([python, "-c", script], capture_output=True, text=True, check=False).stdout.strip()


def conda_version(prefix: str, package: str) -> str:
    record = next((CACHE / prefix / "conda-meta").glob(f"{package}-[0-9]*.json"), None)
    return str(json.loads(record.read_text())["version"]) if record else "unknown"


def debian_version(package: str) -> str:
    try:
        return output_of(["dpkg-query", "--show", "--showformat=${source:Upstream-Version}", package])
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def build_peers() -> Peers:
    prepare([ROOT / "scripts/install-packages", "compare", "mpi"])
    require("mpirun.openmpi", "openmpi-bin")
    intel_mpi = compile_side("mpi_side.cpp", install_intel_mpi()) if platform.machine() == "x86_64" else None
    python = install_torch()
    return Peers(
        debian_open_mpi=compile_side("mpi_side.cpp", ["-O2"], compiler="mpicxx.openmpi"),
        conda_open_mpi=compile_side("mpi_side.cpp", install_from_conda("openmpi")),
        mpich=compile_side("mpi_side.cpp", install_from_conda("mpich")),
        intel_mpi=intel_mpi,
        python_with_torch=python,
        versions={
            "GCC": output_of(["g++", "-dumpfullversion"]),
            "Debian's Open MPI": debian_version("openmpi-bin"),
            "Debian's UCX": debian_version("libucx0"),
            "conda-forge's Open MPI": conda_version("openmpi", "openmpi"),
            "conda-forge's UCC": conda_version("openmpi", "ucc"),
            "conda-forge's UCX": conda_version("openmpi", "ucx"),
            "conda-forge's MPICH": conda_version("mpich", "mpich"),
            "Intel MPI": pip_version(INTEL / "bin/python", "impi-rt") if intel_mpi else "absent",
            "the Gloo of PyTorch": pip_version(python, "torch"),
        },
    )


def build_bare() -> Path:
    return compile_side("bare_side.cpp", ["-O3", "-march=native"])

"""The commands that run a workload in tutti and in each of its peers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .programs import CACHE, INTEL, ROOT, SOURCES, Command, Peers, Tutti, build_bare
from .workload import Batches, Workload

# The peers run as whoever started them, and stay on loopback.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
}
WITH_UCC = ("--mca", "coll_ucc_enable", "1", "--mca", "coll_ucc_priority", "100")
OWN_TCP = ("--mca", "pml", "ob1", "--mca", "btl", "tcp,self")
UCX_ANYWHERE = ("--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any")
UCX_TCP = ("-x", "UCX_TLS=tcp,self", "--mca", "pml", "ucx", *UCX_ANYWHERE)


@dataclass(frozen=True)
class Contestant:
    name: str
    command: Command


def settings(workload: Workload, batches: Batches, sizes: Sequence[int]) -> list[str]:
    """Write the arguments that settings.hpp reads."""
    return [
        f"operation={workload.operation}",
        f"type={workload.element_type}",
        f"sizes={','.join(map(str, sizes))}",
        f"in_place={workload.in_place:d}",
        f"fresh={workload.fresh:d}",
        f"batches={batches.count}",
        f"batch_bytes={batches.size}",
        f"most_calls={batches.most_calls}",
    ]


def standard_settings(workload: Workload) -> list[str]:
    return settings(workload, workload.standard_batches, workload.sizes())


def tutti_contestant(
    tutti: Tutti, workload: Workload, arguments: Sequence[str], *, mapped: bool, ucx: str | None
) -> Contestant:
    wrapper: Command = [ROOT / "scripts/with-ucx", ucx] if ucx else []
    hosts = ["--virtual-hosts", ",".join("1" * workload.ranks)] if workload.tcp else []
    launch: Command = [*wrapper, tutti.launcher, "run", "-n", str(workload.ranks), *hosts]
    return Contestant("tutti mapped" if mapped else "tutti", [*launch, tutti.program, *arguments, f"mapped={mapped:d}"])


def peer_commands(peers: Peers, workload: Workload) -> dict[str, Command]:
    """Name the peers that take part, each with its command up to the settings."""
    ranks = ("-n", str(workload.ranks))
    debian: Command = ["mpirun.openmpi", "--oversubscribe", *ranks]
    conda: Command = [CACHE / "openmpi/bin/mpiexec", "--oversubscribe", *ranks]
    commands: dict[str, Command]
    if workload.tcp:
        commands = {
            "Open MPI (Debian)": [*debian, *OWN_TCP, peers.debian_open_mpi],
            "Open MPI (Debian) on UCX": [*debian, *UCX_TCP, peers.debian_open_mpi],
            "Open MPI (conda)": [*conda, *OWN_TCP, peers.conda_open_mpi],
            "UCC": [*conda, *UCX_TCP, *WITH_UCC, peers.conda_open_mpi],
        }
    else:
        commands = {
            "Open MPI (Debian)": [*debian, peers.debian_open_mpi],
            "Open MPI (conda)": [*conda, peers.conda_open_mpi],
            "UCC": [*conda, *WITH_UCC, peers.conda_open_mpi],
        }
        if not workload.crowded:  # MPICH never yields its core, and so would take milliseconds a call
            commands["MPICH"] = [CACHE / "mpich/bin/mpiexec", "-iface", "lo", "-bind-to", "core", *ranks, peers.mpich]
    # Told to use TCP, Intel MPI still does a small allreduce in half a microsecond, and so not through a socket.
    if peers.intel_mpi and not workload.crowded and not workload.tcp:
        hydra: Command = [INTEL / "bin/mpiexec.hydra", "-bootstrap", "fork", "-localhost", "127.0.0.1"]
        commands["Intel MPI"] = ["env", f"I_MPI_ROOT={INTEL}", "I_MPI_FABRICS=shm", *hydra, *ranks, peers.intel_mpi]
    if workload.operation == "allreduce":
        commands["Gloo"] = [peers.python_with_torch, SOURCES / "gloo_side.py", f"ranks={workload.ranks}"]
    return commands


def peer_contestant(name: str, command: Command, workload: Workload, sizes: Sequence[int]) -> Contestant:
    batches = replace(workload.standard_batches, most_calls=30) if name == "Gloo" else workload.standard_batches
    return Contestant(name, [*command, *settings(workload, batches, sizes)])


def bare_contestants(workload: Workload) -> list[Contestant]:
    """The bare exchange, if it can do this workload."""
    if workload.crowded or workload != Workload(fresh=workload.fresh):
        return []
    return [Contestant("bare", [build_bare(), *standard_settings(workload)])]

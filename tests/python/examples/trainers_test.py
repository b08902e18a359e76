"""The trainers of examples/python that need only torch. scripts/try-frameworks runs them all, under real launchers."""

import contextlib
import io
import os
import re
import runpy
import signal
import sys
from pathlib import Path

import pytest
import torch._dynamo  # noqa: F401  (each rank's optimizer would import it again)
import torch.distributed as dist

from ranks import run_ranks

EXAMPLES = Path(__file__).parents[3] / "examples/python"

pytestmark = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="dataset-fashion-mnist is not installed"
)


def run_example(name, flags, variables):
    """What the example prints."""
    os.environ.update({variable: str(value) for variable, value in variables.items()})
    sys.path.insert(0, str(EXAMPLES))
    sys.argv[1:] = ["--steps", "60", *flags]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return output.getvalue()


def run_ddp(size):
    """As under torchrun, whose agent holds the store. Its port is the system's choice."""

    def main(rank):
        if rank == 0:
            agent = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            os.write(ports_in, agent.port.to_bytes(2) * size)
        port = int.from_bytes(os.read(ports_out, 2))
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_USE_AGENT_STORE": True}
        return run_example("train_ddp.py", [], {"RANK": rank, "WORLD_SIZE": size, **variables})

    ports_out, ports_in = os.pipe()
    try:
        return run_ranks(main, size)[0]
    finally:
        os.close(ports_out)
        os.close(ports_in)


def figures_in(output):
    return {name: float(value) for name, value in re.findall(r"^(step \d+|test accuracy).* (\S+)$", output, re.M)}


@pytest.fixture(scope="module")
def of_one_rank():
    figures = figures_in(run_ddp(1))
    assert figures["step 60"] < figures["step 20"] and figures["test accuracy"] > 0.7
    return figures


def test_ddp_on_two_ranks_learns_what_one_rank_learns(of_one_rank):
    assert figures_in(run_ddp(2)) == pytest.approx(of_one_rank, abs=1e-3)


@pytest.mark.parametrize("victim", [0, 1])
def test_the_survivors_of_a_killed_rank_learn_what_one_rank_learns(victim, of_one_rank, tmp_path):
    def main(rank):
        flags = ["--kill", str(victim), "--store", f"file://{tmp_path}/store"]
        return run_example("train_shrinking.py", flags, {"TUTTI_RANK": rank, "TUTTI_SIZE": 3})

    survivors = [rank for rank in range(3) if rank != victim]
    output = run_ranks(main, 3, exit_codes={victim: -signal.SIGKILL})[survivors[0]]
    assert f"ranks {survivors} of 3 go on" in output
    if victim == 0:  # what it has printed has died with it
        of_one_rank = {name: value for name, value in of_one_rank.items() if name != "step 20"}
    assert figures_in(output) == pytest.approx(of_one_rank, abs=1e-3)

"""What all tests of the Python package share."""

import os

# All traffic stays on loopback. A forked rank could not use its parent's OpenMP threads.
os.environ.update(GLOO_SOCKET_IFNAME="lo", TUTTI_INTERFACE="lo", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")


def pytest_unconfigure(config):
    """Ends with the line that the scripts add up."""
    outcomes = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(outcomes.get(name, ())) for name in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")

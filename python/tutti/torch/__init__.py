"""The back end "tutti" of `torch.distributed`, for tensors on the CPU. Importing this module registers it.

torch.distributed.init_process_group("tutti")
"""

import contextlib
import inspect
import os

import torch
import torch.distributed as dist
from typing_extensions import deprecated

from tutti import _native

if torch.__version__ < (2, 14) or not dist.is_available():
    raise ImportError(
        f"tutti's back end needs torch 2.14 or later with torch.distributed, but this is torch {torch.__version__}"
    )

from tutti.torch._backend import Options
from tutti.torch._compile import hide_from_dynamo
from tutti.torch._quantization import QuantizationState, quantization_hook
from tutti.torch._setup import create, flight_record, shrink

__all__ = ["Options", "QuantizationState", "flight_record", "quantization_hook", "register", "shrink"]


def register() -> None:
    """Makes the name "tutti" known to torch, which calls this through the package's entry point."""
    dist.Backend.register_backend("tutti", create, extended_api=True, devices=["cpu"])


register()
hide_from_dynamo(__name__)
_native.skip_files(torch.__path__[0] + os.sep)
_native.skip_files(contextlib.__file__)
_native.skip_files(inspect.getfile(deprecated))  # which wraps the older names of torch's calls

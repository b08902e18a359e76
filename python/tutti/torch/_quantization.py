"""A communication hook for `DistributedDataParallel`, with which gradients cross hosts in 8 or 4 bits."""

import math
from collections.abc import Mapping

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from tutti.torch._setup import backend_of
from tutti.torch._tensors import refusal

QUANTIZED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
BLOCK_LENGTH = 128


class QuantizationState:
    """The state of `quantization_hook` for one model.

    With `error_feedback`, what this rank rounds away in one step is added to its gradients in the next. That residual
    takes four bytes for each weight, and differs from rank to rank.
    """

    def __init__(self, model: DistributedDataParallel, *, bits: int = 8, error_feedback: bool = True) -> None:
        if not isinstance(model, DistributedDataParallel):
            raise TypeError(f"the model must be a DistributedDataParallel, but is a '{type(model).__name__}'")
        if bits not in (8, 4):
            raise refusal(f"bits is {bits!r}, but must be 8 or 4")
        self._group = model.process_group
        self._backend = backend_of(self._group)
        self._bits = bits
        self._has_feedback = error_feedback
        named = model.module.named_parameters() if error_feedback else ()
        trained = {name: item for name, item in named if item.requires_grad and item.dtype in QUANTIZED_DTYPES}
        self._parameters = {f"rank{self._backend.rank()}.{name}": item for name, item in trained.items()}
        self._residuals = {item: torch.zeros(self._padded(item), dtype=torch.float32) for item in trained.values()}
        self._has_overflowed = False

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of this rank's residuals. The keys hold the rank, so the ranks' dictionaries can be merged."""
        self._forget_overflow()
        return {key: self._residuals[item][: item.numel()].clone() for key, item in self._parameters.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Takes this rank's residuals from `state`, which may hold the other ranks' too."""
        for key, parameter in self._parameters.items():
            if key not in state:
                raise refusal(f"the state has no '{key}'; each rank must save its own state_dict()")
            if state[key].numel() != parameter.numel():
                raise refusal(f"'{key}' has {state[key].numel()} elements, but its parameter has {parameter.numel()}")
        self._forget_overflow()
        for key, parameter in self._parameters.items():
            self._residuals[parameter][: parameter.numel()] = state[key].reshape(-1)

    def _forget_overflow(self) -> None:
        """Between steps. What was rounded away in a step that is skipped may be huge, and must not reach the next."""
        if self._has_overflowed:
            for residual in self._residuals.values():
                residual.zero_()
        self._has_overflowed = False

    def _padded(self, parameter: Tensor) -> int:
        """Whole blocks, and as many for each host, so that the result does not depend on how DDP fills its buckets."""
        unit = BLOCK_LENGTH * self._backend.host_count()
        return int(math.ceil(parameter.numel() / unit) * unit)

    def _average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        buffer, parameters, gradients = bucket.buffer(), bucket.parameters(), bucket.gradients()
        lengths = [self._padded(parameter) for parameter in parameters]
        data = torch.zeros(sum(lengths), dtype=torch.float32)
        pairs = [
            (whole.view(-1), part[: whole.numel()]) for whole, part in zip(gradients, data.split(lengths), strict=True)
        ]
        for gradient, place in pairs:
            place.copy_(gradient)
        residual = None
        if self._has_feedback:
            residual = torch.cat([self._residuals[parameter] for parameter in parameters])
            self._residuals.update(zip(parameters, residual.split(lengths), strict=True))

        def unpack(averaged: torch.futures.Future[list[Tensor]]) -> Tensor:
            averaged.value()  # raises the operation's error
            for gradient, place in pairs:
                gradient.copy_(place)
            if self._has_feedback and not buffer.isfinite().all():
                self._has_overflowed = True
            return buffer

        return self._backend.average_quantized(data, residual, self._bits).get_future().then(unpack)


def quantization_hook(state: QuantizationState, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """Averages a bucket of float32, float16 or bfloat16 by a quantized allreduce, and any other bucket exactly."""
    if bucket.index() == 0:
        state._forget_overflow()
    buffer = bucket.buffer()
    if buffer.is_sparse or buffer.dtype not in QUANTIZED_DTYPES:
        return allreduce_hook(state._group, bucket)
    return state._average(bucket)

"""Turns tensors into the arrays that tutti takes: contiguous, and without a shape, since Gloo ignores shapes too."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from tutti import InvalidArgumentError
from tutti._native import Array, ElementType, calling_place

ELEMENT_TYPES = {getattr(torch, name): element_type for name, element_type in ElementType.__members__.items()}


class NeedsDispatcherError(TypeError):
    """A tensor's class has its own `__torch_dispatch__`, which must see the call first."""


class Joined:
    """Tensors of one dtype that travel as one array."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        if len({tensor.dtype for tensor in tensors}) != 1:
            raise refusal(f"the tensors of a list must have one dtype, but have {[t.dtype for t in tensors]}")
        self.tensors = [checked(tensor) for tensor in tensors]
        self.dtype = tensors[0].dtype


Operand: TypeAlias = Tensor | Joined | Sequence["Operand"] | None
Arrays: TypeAlias = Array | list["Arrays"] | None


def refusal(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"the call at {calling_place()}: {problem}")


def checked(tensor: Tensor) -> Tensor:
    if type(tensor) is not Tensor and torch._C._dispatch_keys(tensor).has(torch.DispatchKey.Python):
        raise NeedsDispatcherError(f"the call at {calling_place()}: a {type(tensor).__name__} has no plain memory")
    if not tensor.is_cpu:
        raise refusal(f"tutti takes tensors on the CPU, but got one on {tensor.device}; see 'cpu:tutti,cuda:nccl'")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise refusal(f"this operation takes plain dense tensors, but got one with the layout {tensor.layout}")
    return tensor


def only(items: Sequence[Tensor]) -> Tensor:
    if len(items) != 1:
        raise refusal(f"tutti takes one tensor from each rank, but got {len(items)}")
    return items[0]


def unknown_dtypes(operand: Operand) -> set[torch.dtype]:
    """The dtypes that tutti has no element type for. Their tensors travel as bytes."""
    if isinstance(operand, Tensor | Joined):
        return {operand.dtype} - ELEMENT_TYPES.keys()
    return set().union(*map(unknown_dtypes, operand or ()))


class Staging:
    """Makes the arrays of one call. A tensor that tutti cannot use where it is gets a contiguous copy."""

    __slots__ = ("as_bytes", "copies", "copies_all", "has_unknown_dtype")

    def __init__(self, *, copies_all: bool = False, as_bytes: bool = False) -> None:
        self.copies_all = copies_all
        self.as_bytes = as_bytes
        self.has_unknown_dtype = False
        self.copies: list[tuple[Tensor, Tensor]] = []  # each output, and the copy that stands for it

    def arrays(self, operand: Operand, *, is_output: bool) -> Arrays:
        if isinstance(operand, Tensor):
            if not checked(operand).is_contiguous() or self.copies_all or operand.is_conj() or operand.is_neg():
                original, operand = operand, operand.detach().clone(memory_format=torch.contiguous_format)
                if is_output:
                    self.copies.append((original, operand))
            return self._array(operand)
        if isinstance(operand, Joined):
            return self._array(self._join(operand, is_output))
        if operand is None:
            return None
        return [self.arrays(item, is_output=is_output) for item in operand]

    def copy_back(self) -> None:
        """Writes the outputs as any collective does, unseen by autograd."""
        with torch.inference_mode():
            for output, copy in self.copies:
                output.data.copy_(copy)

    def _join(self, joined: Joined, is_output: bool) -> Tensor:
        if not is_output:
            return torch.cat([tensor.detach().reshape(-1) for tensor in joined.tensors]).resolve_conj().resolve_neg()
        sizes = [tensor.numel() for tensor in joined.tensors]
        whole = torch.empty(sum(sizes), dtype=joined.dtype, device="cpu")
        parts = zip(joined.tensors, whole.split(sizes), strict=True)
        self.copies += [(tensor, part.view(tensor.shape)) for tensor, part in parts]
        return whole

    def _array(self, tensor: Tensor) -> Array:
        element_type = ELEMENT_TYPES.get(tensor.dtype)
        if element_type is None:
            self.has_unknown_dtype = True
        if element_type is None or self.as_bytes:
            return Array(tensor, tensor.data_ptr(), tensor.nbytes, ElementType.uint8)
        return Array(tensor, tensor.data_ptr(), tensor.numel(), element_type)

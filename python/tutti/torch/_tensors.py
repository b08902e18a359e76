"""Turns tensors into the arrays that tutti takes: contiguous, and without a shape, since Gloo ignores shapes too."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from tutti import InvalidArgumentError
from tutti._native import Array, ElementType, calling_place
from tutti.torch._pending import Message, Pending

ELEMENT_TYPES = {getattr(torch, name): element_type for name, element_type in ElementType.__members__.items()}


class NeedsDispatcherError(TypeError):
    """A tensor has no memory of its own: it is on the meta device, or its class has a `__torch_dispatch__`."""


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
        if tensor.is_meta:
            raise NeedsDispatcherError(f"the call at {calling_place()}: a meta tensor has no memory")
        raise refusal(f"tutti takes tensors on the CPU, but got one on {tensor.device}; see 'cpu:tutti,cuda:nccl'")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise refusal(f"this operation takes plain dense tensors, but got one with the layout {tensor.layout}")
    if not tensor.data_ptr() and tensor.numel():
        raise refusal("a tensor's storage has been freed")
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

    __slots__ = ("as_bytes", "copies", "copies_all", "has_unknown_dtype", "pending", "sends")

    def __init__(self, pending: Pending, *, copies_all: bool = False, as_bytes: bool = False) -> None:
        self.pending = pending
        self.copies_all = copies_all
        self.as_bytes = as_bytes
        self.has_unknown_dtype = False
        self.copies: list[tuple[Tensor, Tensor]] = []  # each output, and the copy that stands for it
        self.sends: tuple[Message, ...] = ()  # those that still read an output

    def arrays(self, operand: Operand, *, is_output: bool) -> Arrays:
        if isinstance(operand, Tensor):
            return self.array(self.usable(operand, is_output))
        if isinstance(operand, Joined):
            return self.array(self._join(operand, is_output))
        if operand is None:
            return None
        return [self.arrays(item, is_output=is_output) for item in operand]

    def usable(self, tensor: Tensor, is_output: bool) -> Tensor:
        """`tensor` itself, or its copy."""
        is_plain = checked(tensor).is_contiguous() and not (self.copies_all or tensor.is_conj() or tensor.is_neg())
        if is_plain and not (self.pending.messages and self._meets_message(tensor, is_output)):
            return tensor
        copy = tensor.detach().clone(memory_format=torch.contiguous_format)
        if is_output:
            self.copies.append((tensor, copy))
        return copy

    def copy_back(self) -> None:
        """Writes the outputs as any collective does, unseen by autograd."""
        for send in self.sends:
            send.wait(send.timeout)
        with torch.inference_mode():
            for output, copy in self.copies:
                output.data.copy_(copy)

    def _meets_message(self, tensor: Tensor, is_output: bool) -> bool:
        """tutti refuses memory that an unfinished message needs, but under Gloo the peer's calls may keep the order."""
        conflicts = [message for message in self.pending.messages_on(tensor) if is_output or not message.is_send]
        self.sends += tuple(message for message in conflicts if message.is_send)
        return bool(conflicts)

    def _join(self, joined: Joined, is_output: bool) -> Tensor:
        if not is_output:
            return torch.cat([tensor.detach().reshape(-1) for tensor in joined.tensors]).resolve_conj().resolve_neg()
        sizes = [tensor.numel() for tensor in joined.tensors]
        whole = torch.empty(sum(sizes), dtype=joined.dtype, device="cpu")
        parts = zip(joined.tensors, whole.split(sizes), strict=True)
        self.copies += [(tensor, part.view(tensor.shape)) for tensor, part in parts]
        return whole

    def array(self, tensor: Tensor) -> Array:
        element_type = ELEMENT_TYPES.get(tensor.dtype)
        if element_type is None:
            self.has_unknown_dtype = True
        if element_type is None or self.as_bytes:
            return Array(tensor, tensor.data_ptr(), tensor.nbytes, ElementType.uint8)
        return Array(tensor, tensor.data_ptr(), tensor.numel(), element_type)

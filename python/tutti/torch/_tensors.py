"""Turns tensors into the arrays that tutti takes: contiguous, and without a shape, since Gloo ignores shapes too."""

from collections.abc import Sequence
from math import inf
from typing import TypeAlias

import torch
from torch import Tensor

from tutti import InvalidArgumentError
from tutti._native import Array, ElementType, calling_place
from tutti.torch._calls import Message
from tutti.torch._pending import Access, Pending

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

    __slots__ = ("accesses", "as_bytes", "copies", "copies_all", "has_unknown_dtype", "messages", "pending")

    def __init__(self, pending: Pending, *, copies_all: bool = False, as_bytes: bool = False) -> None:
        self.pending = pending
        self.copies_all = copies_all
        self.as_bytes = as_bytes
        self.has_unknown_dtype = False
        self.copies: list[tuple[Tensor, Tensor]] = []  # each output, and the copy that stands for it
        self.accesses: list[Access] = []  # those that outlast the start of the call
        self.messages: tuple[Message, ...] = ()  # the unfinished ones that use an output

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
        if is_plain and not (self.pending.watched and self._wait_for_turn(tensor, is_output, is_copied=False)):
            self.accesses.append((tensor, is_output, False))
            return tensor
        original = self.to_copy(tensor, is_output)
        copy = original.clone(memory_format=torch.contiguous_format)
        if is_output:
            self.copies.append((original, copy))
        return copy

    def to_copy(self, tensor: Tensor, is_output: bool) -> Tensor:
        """`tensor`, detached, once earlier collectives have finished with it. Every copy of a tensor starts here."""
        messages = self._wait_for_turn(tensor, is_output, is_copied=True) if self.pending.calls else ()
        if is_output:
            self.accesses.append((tensor, True, True))
            self.messages += messages
        return tensor.detach()

    def sends(self) -> list[Message]:
        """Those that must end before `copy_back`."""
        return [message for message in self.messages if message.is_send]

    def copy_back(self) -> None:
        """Writes the outputs as any collective does, unseen by autograd."""
        for message in self.messages:
            message.ready()  # an earlier receive that has ended writes first
        with torch.inference_mode():
            for output, copy in self.copies:
                output.data.copy_(copy)

    def _wait_for_turn(self, tensor: Tensor, is_output: bool, *, is_copied: bool) -> tuple[Message, ...]:
        """Waits for the collectives that must come first, and returns the messages that need the tensor.

        tutti refuses memory that an unfinished message needs, but under Gloo the peer's calls may keep the order.
        """
        messages = []
        for call in self.pending.clashes(tensor, is_output, is_copied=is_copied):
            if isinstance(call, Message):
                messages.append(call)
            else:
                call.wait(inf)
        return tuple(messages)

    def _join(self, joined: Joined, is_output: bool) -> Tensor:
        tensors = [self.to_copy(tensor, is_output) for tensor in joined.tensors]
        if not is_output:
            return torch.cat([tensor.reshape(-1) for tensor in tensors]).resolve_conj().resolve_neg()
        sizes = [tensor.numel() for tensor in tensors]
        whole = torch.empty(sum(sizes), dtype=joined.dtype, device="cpu")
        parts = zip(tensors, whole.split(sizes), strict=True)
        self.copies += [(tensor, part.view(tensor.shape)) for tensor, part in parts]
        return whole

    def array(self, tensor: Tensor) -> Array:
        element_type = ELEMENT_TYPES.get(tensor.dtype)
        if element_type is None:
            self.has_unknown_dtype = True
        if element_type is None or self.as_bytes:
            return Array(tensor, tensor.data_ptr(), tensor.nbytes, ElementType.uint8)
        return Array(tensor, tensor.data_ptr(), tensor.numel(), element_type)

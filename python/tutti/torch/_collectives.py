"""The operations of a torch back end, each as one call of a tutti set."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from math import inf
from typing import Any, TypeAlias, cast

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from tutti import ANY_RANK, InvalidArgumentError, _native
from tutti._native import Kind
from tutti.torch._calls import Call, Event, Message
from tutti.torch._pending import Access, Pending
from tutti.torch._tensors import ELEMENT_TYPES, Joined, Operand, Staging, checked, only, refusal, unknown_dtypes
from tutti.torch._work import MessageWork, Work

CallOptions: TypeAlias = Any
"""torch has a class for each operation. All have `timeout` and `asyncOp`."""

OPS = {
    int(c10d.ReduceOp.SUM): "sum",
    int(c10d.ReduceOp.AVG): "average",
    int(c10d.ReduceOp.PRODUCT): "product",
    int(c10d.ReduceOp.MIN): "min",
    int(c10d.ReduceOp.MAX): "max",
    int(c10d.ReduceOp.BAND): "bit_and",
    int(c10d.ReduceOp.BOR): "bit_or",
    int(c10d.ReduceOp.BXOR): "bit_xor",
}


def premultiplied(operand: Operand, factor: float | Tensor, staging: Staging) -> Operand:
    """Each rank may have a factor of its own, which tutti's `prescale` does not allow."""

    def product(tensor: Tensor) -> Tensor:
        return staging.to_copy(checked(tensor), is_output=False).clone().mul_(factor)

    if isinstance(operand, Tensor):
        return product(operand)
    if isinstance(operand, Joined):
        return Joined(list(map(product, operand.tensors)))
    return [premultiplied(item, factor, staging) for item in operand or ()]


def element_counts(tensor: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    """The elements of `tensor` for each rank, which gets so many rows or else an equal share."""
    if tensor.dim() == 0 or (not rows and len(tensor) % ranks != 0):
        raise refusal(f"the rows of a tensor of {tuple(tensor.shape)} do not divide among {ranks} ranks")
    row_length = tensor.shape[1:].numel() * unit_of(tensor)
    return [count * row_length for count in rows or [len(tensor) // ranks] * ranks]


def counts_of(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() * unit_of(tensor) for tensor in tensors]


def unit_of(tensor: Tensor) -> int:
    return 1 if tensor.dtype in ELEMENT_TYPES else tensor.element_size()


def gathered(operation: _native.Operation, dtype: torch.dtype) -> Tensor:
    """The result of a ragged gather of bytes."""
    operation.finish(inf)
    data = operation.bytes()
    return torch.frombuffer(data, dtype=dtype) if len(data) else torch.empty(0, dtype=dtype, device="cpu")


class Collectives:
    """torch calls these by name. A call that is not asynchronous waits, and returns no `Work`."""

    def __init__(self, process_set: _native.ProcessSet, timeout: timedelta, pending: Pending) -> None:
        self._set = process_set
        self._pending = pending
        self._rank = process_set.rank()
        self._size = process_set.size()
        self._timeout = timeout.total_seconds()
        self._calls = 0

    # ---- Reductions

    def allreduce(self, tensors: list[Tensor], opts: CallOptions) -> Work | None:
        tensor = only(tensors)
        if tensor.is_sparse:
            return self.allreduce_sparse(tensors, opts)
        return self._reduce(Kind.allreduce, tensor, tensor, tensors, opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: CallOptions) -> Work | None:
        return self._reduce(Kind.allreduce_grouped, tensors, tensors, tensors, opts)

    def allreduce_sparse(self, tensors: list[Tensor], opts: CallOptions) -> Work | None:
        """Gathers all ranks' indices and values, and lets torch add up those of one place."""
        tensor = only(tensors)
        if OPS.get(int(opts.reduceOp.op)) != "sum" or tensor.sparse_dim() == 0:
            raise refusal("a sparse tensor can only be summed, and must have a sparse dimension")
        staging, timeout = Staging(self._pending, as_bytes=True), self._timeout_of(opts)
        own = staging.to_copy(tensor, is_output=True).coalesce()
        name = f"sparse {own.dtype} of {tuple(own.shape)} with {own.sparse_dim()} sparse dimensions"
        indices, values = (
            self._set.start(Kind.allgather_ragged, staging.arrays(part, is_output=False), None, name, timeout)
            for part in (own.indices().T, own.values())
        )

        def add_up() -> None:
            places = gathered(indices, torch.int64).view(-1, own.sparse_dim())
            entries = gathered(values, own.dtype).view(len(places), *own.values().shape[1:])
            total = torch.sparse_coo_tensor(places.T, entries, own.shape, device="cpu", check_invariants=False)
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                tensor.copy_(total.coalesce())

        return self._conclude(values, tensors, opts.asyncOp, staging.accesses, add_up, [indices])

    def reduce(self, tensors: list[Tensor], opts: CallOptions) -> Work | None:
        tensor = only(tensors)
        output = tensor if opts.rootRank == self._rank else None
        return self._reduce(Kind.reduce, tensor, output, tensors, opts, root=opts.rootRank)

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: CallOptions) -> Work | None:
        parts = self._one_for_each_rank(inputs)
        counts = counts_of(parts)
        if len(set(counts)) == 1:
            return self._reduce(Kind.reduce_scatter, parts, only(outputs), outputs, opts)
        return self._reduce(Kind.reduce_scatter_ragged, Joined(parts), only(outputs), outputs, opts, counts=counts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: CallOptions) -> Work | None:
        self._check_shares([output], [tensor])
        return self._reduce(Kind.reduce_scatter, tensor, output, [output], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: CallOptions
    ) -> Work | None:
        self._check_shares(outputs, inputs)
        return self._reduce(Kind.reduce_scatter_grouped, inputs, outputs, outputs, opts)

    def host_count(self) -> int:
        return self._set.host_count()

    def average_quantized(self, tensor: Tensor, residual: Tensor | None, bits: int) -> Work:
        """For `quantization_hook`, of float32."""
        staging = Staging(self._pending)
        floats = staging.usable(tensor, is_output=True)
        errors = staging.arrays(residual, is_output=True)
        operation = self._set.start_quantized(staging.array(floats), errors, bits, "average", "", self._timeout)
        last_step = staging.copy_back if staging.copies else None
        return cast(Work, self._conclude(operation, [tensor], True, staging.accesses, last_step, staging.sends()))

    # ---- Moving data

    def broadcast(self, tensors: list[Tensor], opts: CallOptions) -> Work | None:
        tensor = only(tensors)
        output = None if opts.rootRank == self._rank else tensor
        return self._run(Kind.broadcast, tensor, output, tensors, opts, root=opts.rootRank)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: CallOptions) -> Work | None:
        parts = self._one_for_each_rank(outputs)
        counts = counts_of(parts)
        if len(set(counts)) == 1:
            return self._run(Kind.allgather, only(inputs), parts, parts, opts)
        return self._run(Kind.allgather_ragged_into, only(inputs), Joined(parts), parts, opts, counts=counts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: CallOptions) -> Work | None:
        return self._run(Kind.allgather, tensor, output, [output], opts)

    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: CallOptions) -> Work | None:
        """`outputs[r][i]` gets rank r's `inputs[i]`."""
        if [counts_of(parts) for parts in outputs] != [counts_of(inputs)] * self._size:
            raise refusal(f"the outputs must be {self._size} lists, each of tensors as large as the inputs")
        wholes = [Joined(parts) for parts in zip(*outputs, strict=True)]
        return self._run(Kind.allgather_grouped, inputs, wholes, [part for parts in outputs for part in parts], opts)

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: CallOptions
    ) -> Work | None:
        return self._run(Kind.allgather_grouped, inputs, outputs, outputs, opts)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: CallOptions) -> Work | None:
        parts = self._one_for_each_rank(outputs) if opts.rootRank == self._rank else None
        return self._run(Kind.gather, only(inputs), parts, parts or [], opts, root=opts.rootRank)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: CallOptions) -> Work | None:
        whole = output if opts.rootRank == self._rank else None
        return self._run(Kind.gather, tensor, whole, [output], opts, root=opts.rootRank)

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: CallOptions) -> Work | None:
        parts = self._one_for_each_rank(inputs) if opts.rootRank == self._rank else None
        return self._run(Kind.scatter, parts, only(outputs), outputs, opts, root=opts.rootRank)

    # A rank whose own parts are equal cannot tell whether the others' are, so both of these are always ragged.

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: CallOptions) -> Work | None:
        sent, received = Joined(self._one_for_each_rank([inputs])), Joined(self._one_for_each_rank([outputs]))
        splits, counts = counts_of(inputs), counts_of(outputs)
        return self._run(Kind.alltoall_ragged_into, sent, received, outputs, opts, splits=splits, counts=counts)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: list[int], input_rows: list[int], opts: CallOptions
    ) -> Work | None:
        splits = element_counts(tensor, input_rows, self._size)
        counts = element_counts(output, output_rows, self._size)
        return self._run(Kind.alltoall_ragged_into, tensor, output, [output], opts, splits=splits, counts=counts)

    # ---- Barriers

    def barrier(self, opts: CallOptions) -> Work | None:
        return self._barrier("", self._timeout_of(opts), is_async=opts.asyncOp)

    def monitored_barrier(self, opts: CallOptions, wait_all_ranks: bool) -> None:
        """As under Gloo, only rank 0 counts the time. The error always names every absent rank."""
        timeout = max(opts.timeout.total_seconds(), 1e-3) if self._rank == 0 else self._timeout
        self._barrier("monitored", timeout, is_async=False)

    def _barrier(self, name: str, timeout: float, *, is_async: bool) -> Work | None:
        operation, pending = self._set.start(Kind.barrier, None, None, name, timeout), self._pending
        if not pending.calls:
            return self._conclude(operation, [], is_async, ())
        return self._conclude(operation, [], is_async, (), pending.complete_messages, pending.before_barrier(self._set))

    # ---- Messages. They travel as bytes, since Gloo lets a receive have another dtype, and more room.

    def send(self, tensors: list[Tensor], to: int, tag: int) -> Work:
        return self._message(Kind.send, tensors, to, tag)

    def recv(self, tensors: list[Tensor], source: int, tag: int) -> Work:
        return self._message(Kind.receive_up_to, tensors, source, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self._message(Kind.receive_up_to, tensors, ANY_RANK, tag)

    def _message(self, kind: Kind, tensors: list[Tensor], peer: int, tag: int) -> Work:
        is_send = kind is Kind.send
        staging = Staging(self._pending, as_bytes=True)
        tensor = staging.usable(only(tensors), not is_send)
        data, out = (staging.array(tensor), None) if is_send else (None, staging.array(tensor))
        operation = self._set.start(kind, data, out, "", inf, root=peer, tag=tag)
        last_step, after = (staging.copy_back, staging.sends()) if staging.copies else (None, [])
        message = Message(operation, self._set, last_step, after)
        message.is_send, message.peer, message.tag, message.timeout = is_send, peer, tag, self._timeout
        self._pending.add(message, staging.accesses)
        return MessageWork(message, tensors, self._pending)

    # ---- What they share

    def _reduce(
        self, kind: Kind, data: Operand, out: Operand, outputs: list[Tensor], opts: CallOptions, **more: Any
    ) -> Work | None:
        reduce_op = opts.reduceOp
        op = OPS.get(int(reduce_op.op))
        if op is None:
            op, data = "sum", premultiplied(data, reduce_op.factor, Staging(self._pending))
        return self._run(kind, data, out, outputs, opts, op, **more)

    def _run(
        self,
        kind: Kind,
        data: Operand,
        out: Operand,
        outputs: list[Tensor],
        opts: CallOptions,
        op: str | None = None,
        **more: Any,
    ) -> Work | None:
        staging = Staging(self._pending)
        try:
            operation = self._start(staging, kind, data, out, opts, op, more)
        except InvalidArgumentError:
            operation = None
        if operation is None:  # Gloo allows inputs and outputs to overlap. Any other mistake raises again.
            staging = Staging(self._pending, copies_all=True)
            operation = self._start(staging, kind, data, out, opts, op, more)
        if not staging.copies:
            return self._conclude(operation, outputs, opts.asyncOp, staging.accesses)
        return self._conclude(operation, outputs, opts.asyncOp, staging.accesses, staging.copy_back, staging.sends())

    def _start(
        self,
        staging: Staging,
        kind: Kind,
        data: Operand,
        out: Operand,
        opts: CallOptions,
        op: str | None,
        more: dict[str, Any],
    ) -> _native.Operation:
        outs = staging.arrays(out, is_output=True)
        ins = outs if data is out and not staging.copies_all else staging.arrays(data, is_output=False)
        if out is None and kind is Kind.broadcast:  # the root's tensor, which is only read
            outs = ins
        name = ""
        if staging.has_unknown_dtype:
            name = ", ".join(sorted(map(str, unknown_dtypes([data, out]))))  # so that the ranks compare them
            if op is not None:
                raise refusal(f"tutti cannot reduce {name}")
        return self._set.start(kind, ins, outs, name, self._timeout_of(opts), op or "sum", **more)

    def _conclude(
        self,
        operation: _native.Operation,
        outputs: list[Tensor],
        is_async: bool,
        accesses: Sequence[Access],
        last_step: Callable[[], None] | None = None,
        after: Sequence[Event] = (),
    ) -> Work | None:
        self._calls += 1
        if not is_async and last_step is None:
            operation.finish(inf)
            return None
        call = Call(operation, self._set, last_step, after)
        if not is_async:
            call.finish()
            return None
        self._pending.add(call, accesses)
        return Work(call, outputs, self._pending)

    def _timeout_of(self, opts: CallOptions) -> float:
        seconds: float = opts.timeout.total_seconds()
        return seconds if seconds > 0 else self._timeout

    def _check_shares(self, outputs: list[Tensor], inputs: list[Tensor]) -> None:
        """tutti would take unequal shares, and so refuse the call on only some ranks."""
        for output, whole in zip(outputs, inputs, strict=False):
            if whole.numel() != output.numel() * self._size:
                raise refusal(f"an input of {whole.numel()} elements is not {self._size} outputs of {output.numel()}")

    def _one_for_each_rank(self, lists: list[list[Tensor]]) -> list[Tensor]:
        if len(lists) != 1 or len(lists[0]) != self._size:
            count = sum(map(len, lists))
            raise refusal(f"the list must have a tensor for each of the {self._size} ranks, but has {count}")
        return lists[0]

"""A process group that hands its calls straight to the back end.

torch's own group passes each call through the dispatcher, which takes several times as long as a small collective.
"""

import os
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.autograd import profiler

from tutti.torch._backend import CPU, Backend
from tutti.torch._tensors import NeedsDispatcherError
from tutti.torch._work import latest

count_dispatch_modes = torch._C._len_torch_dispatch_stack
registers_works = c10d._allow_inflight_collective_as_graph_input


def shortcut(name: str, last_type: type) -> Callable[..., Any]:
    """The method `name`. It takes the shortcut for the overload that `torch.distributed` calls, which ends with an
    argument of `last_type`, unless something watches the dispatcher or relies on it."""
    operation = getattr(Backend, name)
    arity = operation.__code__.co_argcount - 1

    def method(self: "Group", *arguments: Any, **keywords: Any) -> Any:
        if "opts" in keywords:
            arguments = (*arguments, keywords.pop("opts"))
        is_usual = len(arguments) == arity and type(arguments[-1]) is last_type and not keywords
        if is_usual and not (self._has_hooks_on_calls or count_dispatch_modes() or registers_works()):
            try:
                if not profiler._is_profiler_enabled:
                    return operation(self._backend, *arguments)
                with profiler.record_function(f"tutti:{name}"):
                    return operation(self._backend, *arguments)
            except NeedsDispatcherError:
                pass
        latest.work = None
        wrapper = getattr(dist.ProcessGroup, name)(self, *arguments, **keywords)
        if wrapper is None or latest.work is None or count_dispatch_modes() or registers_works():
            return wrapper
        return latest.work() or wrapper  # torch 2.14's wrapper forwards only `wait` and `get_future`

    # By this name, pybind11 sees that an override is calling its base, and does not call the override again.
    method.__code__ = method.__code__.replace(co_name=name, co_qualname=f"Group.{name}")
    return method


works_of_reducers: weakref.WeakKeyDictionary[dist.Reducer, dist.Work] = weakref.WeakKeyDictionary()
hand_to_reducer = dist.Reducer._set_forward_pass_work_handle


def keep_and_hand_to_reducer(reducer: dist.Reducer, work: dist.Work, uses_static_size: bool) -> None:
    """Under `join`, DDP hands a `Work` to its C++ reducer and drops it. A work that has come by the shortcut would lose
    its Python methods then, and the reducer would wait for ever. So each reducer's latest work is kept here."""
    works_of_reducers[reducer] = work
    hand_to_reducer(reducer, work, uses_static_size)


dist.Reducer._set_forward_pass_work_handle = keep_and_hand_to_reducer


class Group(dist.ProcessGroup):
    """A group whose only back end is tutti."""

    def __init__(self, store: dist.Store, backend: Backend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._register_backend(CPU, self.BackendType.CUSTOM, backend)
        self._set_default_backend(self.BackendType.CUSTOM)
        self._backend = backend
        self._has_hooks_on_calls = os.environ.get("TORCH_DIST_NAN_CHECK") == "1"

    allreduce = shortcut("allreduce", c10d.AllreduceOptions)
    allreduce_coalesced = shortcut("allreduce_coalesced", c10d.AllreduceCoalescedOptions)
    reduce = shortcut("reduce", c10d.ReduceOptions)
    reduce_scatter = shortcut("reduce_scatter", c10d.ReduceScatterOptions)
    reduce_scatter_single = shortcut("reduce_scatter_single", c10d.ReduceScatterOptions)
    reduce_scatter_single_coalesced = shortcut("reduce_scatter_single_coalesced", c10d.ReduceScatterOptions)
    broadcast = shortcut("broadcast", c10d.BroadcastOptions)
    allgather = shortcut("allgather", c10d.AllgatherOptions)
    allgather_coalesced = shortcut("allgather_coalesced", c10d.AllgatherOptions)
    all_gather_single = shortcut("all_gather_single", c10d.AllgatherOptions)
    all_gather_single_coalesced = shortcut("all_gather_single_coalesced", c10d.AllgatherOptions)
    gather = shortcut("gather", c10d.GatherOptions)
    gather_single = shortcut("gather_single", c10d.GatherOptions)
    scatter = shortcut("scatter", c10d.ScatterOptions)
    alltoall = shortcut("alltoall", c10d.AllToAllOptions)
    all_to_all_single = shortcut("all_to_all_single", c10d.AllToAllOptions)
    barrier = shortcut("barrier", c10d.BarrierOptions)
    send = shortcut("send", int)
    recv = shortcut("recv", int)
    recv_anysource = shortcut("recv_anysource", int)

    def getBackendName(self) -> str:  # noqa: N802
        return "tutti"

    def register_pre_hook(self, *arguments: Any) -> None:
        self._has_hooks_on_calls = True
        super().register_pre_hook(*arguments)

    def register_post_hook(self, *arguments: Any) -> None:
        self._has_hooks_on_calls = True
        super().register_post_hook(*arguments)

    def split_group(self, ranks: list[int], *arguments: Any, **keywords: Any) -> "Group | None":
        if self.rank() not in ranks:
            return None
        plain = super().split_group(ranks, *arguments, **keywords)
        group = Group(plain.get_group_store(), plain._get_backend(CPU))
        group._set_group_name(plain.group_name)
        group._set_group_desc(plain.group_desc)
        return group

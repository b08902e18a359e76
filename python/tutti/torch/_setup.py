"""Making process groups, and replacing one that has lost a rank."""

import sys

import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from tutti import InvalidArgumentError
from tutti.torch._backend import CPU, Backend, find_backend, given_in
from tutti.torch._group import Group
from tutti.torch._job import Job


def backend_of(group: dist.ProcessGroup | None) -> Backend:
    backend = find_backend(group)
    if backend is None:
        raise InvalidArgumentError("this needs a process group whose back end for the CPU is tutti")
    return backend


def create(request: c10d._DistributedBackendOptions, options: object) -> Backend | Group:
    """torch calls this on each member of a new group. Given a whole group, it makes no other device's back end."""
    config = sys._getframe(1).f_locals.get("backend_config")  # the request does not say whether there are others
    backend = make_backend(request, options)
    if config is None or config.get_device_backend_map() != {"cpu": "tutti"}:
        backend.job.keep(backend)  # the wrapper of TORCH_DISTRIBUTED_DEBUG=DETAIL keeps only its C++ part
        return backend
    group = Group(request.process_group.get_group_store(), backend)
    group.bound_device_id = request.process_group.bound_device_id
    return group


def make_backend(request: c10d._DistributedBackendOptions, options: object) -> Backend:
    if isinstance(options, Backend):  # from `shrink`
        return options
    ranks = request.global_ranks_in_group  # empty for the default group
    if ranks and (parent := find_backend(None)) is not None:
        return parent.subgroup(ranks, request.timeout, options)
    job = Job(request.store, request.group_rank, request.group_size, request.timeout, **given_in(options))
    return Backend(job, job.runtime.world._native, request.timeout, options)


def flight_record(group: dist.ProcessGroup | None = None) -> list[str]:
    """This rank's last few hundred operations, the oldest first, in `group` and the groups that share its job."""
    return backend_of(group).job.runtime.flight_record()


def shrink() -> list[int]:
    """Replaces the default group by one of the ranks that are still alive, and destroys all other groups.

    Every survivor calls this, usually after an error. They all get the same group, in which they keep their order and
    are numbered from 0. It works even if the lost rank was rank 0, and held torch's store.

    Returns:
        The old rank of each new rank.
    """
    old = backend_of(None)
    if dist.group.WORLD._device_types != [CPU]:
        raise InvalidArgumentError("shrink() cannot renew another device's back end: the group must be tutti's alone")
    for backend in list(old.job.backends):  # a survivor may be waiting for this rank in one of them
        if backend is not old:
            backend.abort()
    survivors = old.survivors()
    new = Backend(old.job, survivors, old.options._timeout, old.options)
    # The ranks have agreed already, so only a later group of another back end would use the store.
    store = dist.PrefixStore("shrunk", dist.group.WORLD.get_group_store())
    old_ranks = [old._set.rank_of(member) for member in survivors.members()]
    dist.destroy_process_group()
    dist.init_process_group(
        "tutti", store=store, rank=new.rank(), world_size=new.size(), timeout=old.options._timeout, pg_options=new
    )
    return old_ranks

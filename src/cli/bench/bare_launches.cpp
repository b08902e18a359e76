#include "cli/bench/bare_launches.hpp"

#include "cli/bench/collectives.hpp"

namespace tutti::detail {

namespace {

using Verb = gpu::Launch::Verb;

/// The library's average of integers does not count, since it overflows.
Launches reduction(Verb verb, const Trial& trial) {
    using enum ElementType;
    const ElementType type = trial.in.type();
    const bool averages = trial.op == Op::average;
    if (type == int16 || type == uint16 || type == boolean || trial.op > Op::max || (averages && type < float16))
        return {};
    return {{verb, start_of(trial.in), start_of(trial.out), trial.out.count(), trial.root, type, trial.op}};
}

gpu::Launch send_to(int peer, Buffer data) { return {Verb::send, start_of(data), nullptr, bytes_of(data), peer}; }

gpu::Launch receive_from(int peer, Buffer data) {
    return {Verb::receive, nullptr, start_of(data), bytes_of(data), peer};
}

Buffer block_for(int rank, Buffer whole, const Trial& trial) {
    return part_of(whole, rank, whole.count() / trial.set.size());
}

using Transfer = gpu::Launch(int peer, Buffer data);

/// Moves each rank's `part` to or from its block of the root's `whole`, unless it is that block.
Launches with_root(const Trial& trial, Buffer part, Transfer move_part, Buffer whole, Transfer move_block) {
    if (!trial.is_root()) return {move_part(trial.root, part)};
    Launches launches;
    for (int peer = 0; peer < trial.set.size(); ++peer) {
        const Buffer block = block_for(peer, whole, trial);
        if (block.data() == part.data()) continue;
        if (peer == trial.root) launches.push_back(move_part(peer, part));
        launches.push_back(move_block(peer, block));
    }
    return launches;
}

}  // namespace

Launches bare_allreduce(const Trial& trial) { return reduction(Verb::allreduce, trial); }
Launches bare_reduce(const Trial& trial) { return reduction(Verb::reduce, trial); }
Launches bare_reduce_scatter(const Trial& trial) { return reduction(Verb::reduce_scatter, trial); }

Launches bare_broadcast(const Trial& trial) {
    return {{Verb::broadcast, start_of(trial.out), start_of(trial.out), bytes_of(trial.out), trial.root}};
}

Launches bare_allgather(const Trial& trial) {
    return {{Verb::allgather, start_of(trial.in), start_of(trial.out), bytes_of(trial.in)}};
}

Launches bare_gather(const Trial& trial) { return with_root(trial, trial.in, send_to, trial.out, receive_from); }
Launches bare_scatter(const Trial& trial) { return with_root(trial, trial.out, receive_from, trial.in, send_to); }

Launches bare_alltoall(const Trial& trial) {
    if (trial.in.data() == trial.out.data()) return {};
    Launches launches;
    for (int peer = 0; peer < trial.set.size(); ++peer) {
        launches.push_back(send_to(peer, block_for(peer, trial.in, trial)));
        launches.push_back(receive_from(peer, block_for(peer, trial.out, trial)));
    }
    return launches;
}

Launches bare_sendrecv(const Trial& trial) {
    return {send_to(trial.next_rank(), trial.in), receive_from(trial.previous_rank(), trial.out)};
}

}  // namespace tutti::detail

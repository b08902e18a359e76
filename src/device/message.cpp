// A message takes no place in any order of calls, but its kernel needs one in the order of launches. So its two ends
// wait until both have called, and then take their turns, the lower world rank first. Two-phase locking in a fixed
// order gives all messages one sequence, without deadlock. An end that has a collective on its GPU cannot tell how
// that is placed at the other end, and then the message goes through the host.
#include "device/message.hpp"

#include <algorithm>

#include "collectives/operations/plain_arguments.hpp"
#include "device/forming.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr int sender = 0;
constexpr int receiver = 1;
constexpr std::size_t piece_bytes = 1 << 20;

CollectiveArguments telling(void* data, std::size_t bytes, int teller) noexcept {
    return whole_arguments(Collective::broadcast, {nullptr, data}, bytes, teller);
}

/// A message the other way with the same tag has the same envelope but for this.
unsigned strand_of(const Membership& pair) noexcept { return pair.members[sender] < pair.members[receiver] ? 1 : 2; }

/// Sets `agreed` if both ends have their turns.
Coroutine negotiate(DeviceOperation& operation, const MessageEnd& end, bool& agreed) {
    const Membership& pair = operation.membership();
    DeviceContext& context = operation.context();
    const bool is_in_reach = pair.topology.one_host || context.setup().nccl_across_hosts;
    const bool is_able = operation.has_device_buffers() && end.tag == 0 && end.bytes > 0 && is_in_reach &&
                         pair.members[sender] != pair.members[receiver];
    agreed = is_able;
    co_await operation.run_on_lane(telling(&agreed, sizeof agreed, sender));
    if (!agreed) co_return;
    agreed = is_able;
    co_await operation.run_beside(pair, telling(&agreed, sizeof agreed, receiver), strand_of(pair));

    const int lower = pair.members[sender] < pair.members[receiver] ? sender : receiver;
    for (int step = 0; step < 2 && agreed; ++step) {
        const int speaker = lower ^ step;
        if (speaker == pair.rank) agreed = !context.turns().has_collectives();
        if (speaker == pair.rank && agreed) {
            operation.ticket.emplace(context.turns(), context.engine(), nullptr);
            co_await operation.ticket->await_turn();
        }
        co_await operation.run_beside(pair, telling(&agreed, sizeof agreed, speaker), strand_of(pair));
    }
    if (!agreed) operation.ticket.reset();
}

Coroutine carry_through_nccl(DeviceOperation& operation, const MessageEnd& end) {
    const Membership& pair = operation.membership();
    const int peer = pair.members[1 - pair.rank];
    Membership ascending = pair;
    std::ranges::sort(ascending.members);
    ascending.rank = 1 - ascending.rank_of(peer);

    Clique& clique = operation.cliques().of_pair(peer);
    co_await form(operation, clique, ascending, strand_of(pair));
    operation.follow_callers(clique);
    const Launch launch{pair.rank == sender ? Launch::Verb::send : Launch::Verb::receive, end.data, end.data, end.bytes,
                        1 - ascending.rank};
    co_await operation.launch_whole(clique, std::span(&launch, 1));
    operation.announce(clique);
    co_await operation.await_kernel(clique);

    co_await operation.run_beside(pair, barrier_arguments(), strand_of(pair));  // as after a collective
}

Coroutine carry_through_host(DeviceOperation& operation, const MessageEnd& end) {
    const bool is_staged = operation.has_device_buffers();
    const bool sends = operation.membership().rank == sender;
    BlockPool::Block staging;
    if (is_staged) {
        co_await operation.await_buffers();
        staging = operation.context().engine().pool().take(std::min(end.bytes, piece_bytes));
    }
    for (std::size_t done = 0; done < end.bytes; done += piece_bytes) {
        const std::size_t bytes = std::min(piece_bytes, end.bytes - done);
        std::byte* const piece = is_staged ? staging.data() : end.data + done;
        if (is_staged && sends) co_await operation.download(piece, end.data + done, bytes);
        co_await operation.run_on_lane(telling(piece, bytes, sender));
        if (is_staged && !sends) co_await operation.upload(end.data + done, piece, bytes);
    }
}

}  // namespace

Coroutine carry_message(DeviceOperation& operation, MessageEnd end) {
    co_await operation.reach_lane();
    bool uses_nccl = false;
    co_await negotiate(operation, end, uses_nccl);
    if (uses_nccl) {
        co_await carry_through_nccl(operation, end);
    } else {
        co_await carry_through_host(operation, end);
    }
}

}  // namespace tutti::detail::gpu

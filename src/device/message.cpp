// A message takes no place in any order of calls, but its kernel needs one in the order of launches. So its two ends
// wait until they are paired, and then acquire their launch requests, the lower world rank first. Two-phase locking in
// a fixed order gives all messages one sequence, without deadlock. An end that has a collective on its GPU cannot tell
// how that is placed at the other end, and then the message goes through the host.
#include "device/routes.hpp"

#include <algorithm>

#include "collectives/operations/plain_arguments.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr int sender = 0;
constexpr int receiver = 1;
constexpr std::size_t piece_bytes = 1 << 20;

CollectiveArguments broadcast_of(void* data, std::size_t bytes, int root) noexcept {
    return whole_arguments(Collective::broadcast, {nullptr, data}, bytes, root);
}

/// A message the other way with the same number has the same envelope but for this.
unsigned subtag_of(const Membership& pair) noexcept { return pair.members[sender] < pair.members[receiver] ? 1 : 2; }

/// Sets `agreed` if both ends' launch requests are granted.
Coroutine negotiate(DeviceOperation& operation, const MessageEnd& end, bool& agreed) {
    const Membership& pair = operation.membership();
    DeviceContext& context = operation.context();
    const bool is_in_reach = pair.topology.one_host || context.setup().nccl_across_hosts;
    agreed = end.is_on_device && end.is_peer_on_device && end.label.tag == 0 && end.size > 0 && is_in_reach &&
             pair.members[sender] != pair.members[receiver];

    const int lower = pair.members[sender] < pair.members[receiver] ? sender : receiver;
    for (int step = 0; step < 2 && agreed; ++step) {
        const int root = lower ^ step;
        if (root == pair.rank) agreed = !context.launch_order().has_collectives();
        if (root == pair.rank && agreed) {
            operation.launch_request.emplace(context.launch_order(), context.engine(), nullptr);
            co_await operation.launch_request->acquire();
        }
        co_await operation.run_off_lane(pair, broadcast_of(&agreed, sizeof agreed, root), subtag_of(pair));
    }
    if (!agreed) operation.launch_request.reset();
}

Coroutine run_through_nccl(DeviceOperation& operation, const MessageEnd& end) {
    const Membership& pair = operation.membership();
    const int peer = pair.members[1 - pair.rank];
    Membership ascending = pair;
    ascending.assign_members({std::ranges::min(pair.members), std::ranges::max(pair.members)});
    ascending.rank = 1 - ascending.rank_of(peer);

    LazyCommunicator& communicator = operation.communicators().of_pair(peer);
    co_await form(operation, communicator, ascending, subtag_of(pair));
    operation.follow_callers(communicator);
    const Launch launch{pair.rank == sender ? Launch::Verb::send : Launch::Verb::receive, end.data, end.data, end.size,
                        1 - ascending.rank};
    co_await operation.launch_whole(communicator, std::span(&launch, 1));
    operation.publish_launch(communicator);
    co_await operation.await_kernel(communicator);

    co_await operation.run_off_lane(pair, barrier_arguments(), subtag_of(pair));  // as after a collective
}

Coroutine run_through_host(DeviceOperation& operation, const MessageEnd& end) {
    const bool is_staged = operation.has_device_buffers();
    const bool sends = operation.membership().rank == sender;
    BlockPool::Block staging;
    if (is_staged) {
        co_await operation.await_buffers();
        staging = operation.context().engine().pool().take(std::min(end.size, piece_bytes));
    }
    for (std::size_t done = 0; done < end.size; done += piece_bytes) {
        const std::size_t bytes = std::min(piece_bytes, end.size - done);
        std::byte* const piece = is_staged ? staging.data() : end.data + done;
        if (is_staged && sends) co_await operation.download(piece, end.data + done, bytes);
        co_await operation.run_on_lane(broadcast_of(piece, bytes, sender));
        if (is_staged && !sends) co_await operation.upload(end.data + done, piece, bytes);
    }
}

}  // namespace

Coroutine run_message(DeviceOperation& operation, const MessageEnd& end) {
    co_await operation.reach_lane();
    if (end.outcome == MessageEnd::Outcome::delivered) {  // from a host buffer, which did not have to wait
        co_await operation.await_buffers();
        co_await operation.upload(end.data, end.kept.data(), end.size);
        co_return;
    }
    bool uses_nccl = false;
    co_await negotiate(operation, end, uses_nccl);
    if (uses_nccl) {
        co_await run_through_nccl(operation, end);
    } else {
        co_await run_through_host(operation, end);
    }
}

}  // namespace tutti::detail::gpu

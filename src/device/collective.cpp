// Every member answers a placement exchange, which says where its buffers are and carries the call's signature. All
// then choose alike:
//
//   all buffers on hosts                         the host's algorithms
//   all on devices, and NCCL can do it           NCCL
//   otherwise                                    the pipeline
//
// Once a lane has a communicator of the whole set, NCCL also does the calls in which some members have host buffers,
// which they copy to their devices. So a member with device buffers knows its route without asking, and launches in
// the call.
#include "device/collective.hpp"

#include <algorithm>

#include "collectives/operations/checks.hpp"
#include "device/forming.hpp"
#include "device/pipeline.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr unsigned forming_strand = 15;

Residence residence_of(const DeviceOperation& operation, const Work& work) noexcept {
    if (!operation.has_device_buffers()) return Residence::host;
    const auto uses_host = [](const Part& part) { return part.input.is_on_host() || part.output.is_on_host(); };
    return std::ranges::any_of(work.parts, uses_host) ? Residence::both : Residence::device;
}

/// A copy of a buffer in the clique's room: of one on the host, or of an input that NCCL cannot overwrite as it goes.
struct Proxy {
    CollectiveArguments::Side* side;
    std::size_t bytes;
    bool is_on_host;
    bool is_read;
    bool is_written;
    std::byte* original = side->data;
};

std::vector<Proxy> proxies_for(Work& work, int rank) {
    std::vector<Proxy> proxies;
    for (Part& part : work.parts) {
        CollectiveArguments& arguments = part.arguments;
        const std::size_t before = proxies.size();
        if (part.input.is_on_host() || (arguments.collective == Collective::alltoall && arguments.in_place))
            proxies.push_back({&arguments.input, part.input.bytes, !part.input.on_device, true, false});
        const bool is_source = arguments.collective == Collective::broadcast && arguments.root == rank;
        if (part.output.is_on_host())
            proxies.push_back({&arguments.output, part.output.bytes, true, is_source, !is_source});
        if (proxies.size() > before) arguments.in_place = false;
    }
    return proxies;
}

/// Points the passes at the room, which grows if it must.
void place_proxies(std::span<const Proxy> proxies, Clique& clique, Device& device) {
    const auto padded = [](const Proxy& proxy) { return (proxy.bytes + 255) / 256 * 256; };
    std::size_t total = 0;
    for (const Proxy& proxy : proxies) total += padded(proxy);
    if (total > clique.room_bytes) {
        clique.room_bytes = 0;
        clique.room.reset();
        clique.room = device.allocate_on(clique.stream.get(), total);
        clique.room_bytes = total;
    }
    std::byte* at = clique.room.get();
    for (const Proxy& proxy : proxies) proxy.side->data = std::exchange(at, at + padded(proxy));
}

Coroutine launch_through_nccl(DeviceOperation& operation, Work& work, Clique& clique, const Membership& membership) {
    co_await operation.ticket->await_turn();
    if (!clique.is_formed()) co_await form(operation, clique, membership, forming_strand);
    operation.follow_callers(clique);

    const std::vector<Proxy> proxies = proxies_for(work, membership.rank);
    const bool uses_host = std::ranges::any_of(proxies, &Proxy::is_on_host);
    if (!proxies.empty()) place_proxies(proxies, clique, operation.device());
    if (uses_host) co_await operation.await_stream(clique.stream.get(), &clique);  // the ferry is another stream
    for (const Proxy& proxy : proxies) {
        if (!proxy.is_read) continue;
        if (proxy.is_on_host) co_await operation.upload(proxy.side->data, proxy.original, proxy.bytes);
        if (!proxy.is_on_host) operation.copy(proxy.side->data, proxy.original, proxy.bytes, clique.stream.get());
    }

    std::vector<Launch> launches;
    for (const Part& part : work.parts) add_launches(launches, work, part, membership);
    co_await operation.launch_whole(clique, launches);

    if (uses_host) co_await operation.await_stream(clique.stream.get(), &clique);
    for (const Proxy& proxy : proxies) {
        if (proxy.is_written) co_await operation.download(proxy.original, proxy.side->data, proxy.bytes);
    }
    operation.announce(clique);
}

/// Each member learns what the others mean to send it, and the longest block of all.
Coroutine compare_splits(DeviceOperation& operation, CollectiveArguments& arguments, const Membership& membership) {
    struct Sizes {
        std::size_t block;
        std::size_t longest;
    };
    std::vector<Sizes> sizes;
    for (int rank = 0; rank < membership.size(); ++rank)
        sizes.push_back({arguments.input.blocks.count(rank), arguments.count});
    const CollectiveArguments trade =
        block_arguments(Collective::alltoall, {sizes.data(), sizes.data(), sizeof(Sizes)}, {.each = 1}, membership);
    co_await operation.run_on_lane(trade);
    for (int rank = 0; rank < membership.size(); ++rank) {
        arguments.count = std::max(arguments.count, sizes[rank].longest);
        if (sizes[rank].block == arguments.output.blocks.count(rank)) continue;
        throw Error(Errc::mismatch,
                    fmt::format("has counts that expect {} elements from rank {}, whose splits send {}",
                                arguments.output.blocks.count(rank), membership.members[rank], sizes[rank].block),
                    {membership.members[rank]});
    }
}

}  // namespace

Coroutine carry_collective(DeviceOperation& operation, Work work, const Membership& membership) {
    Clique& clique = operation.cliques().of_set(operation.lane());
    const Residence own = residence_of(operation, work);
    const bool knows_route = work.suits_nccl && clique.is_formed() && own == Residence::device;

    // Beside the placement exchange, since a launch that makes new connections waits for the members that wait for the
    // roll.
    const Coroutine launching = operation.guarded(launch_through_nccl(operation, work, clique, membership));
    if (knows_route) launching.start();

    std::vector<Residence> roll(membership.members.size(), own);
    const CollectiveArguments roll_call =
        block_arguments(Collective::allgather, {&own, roll.data()}, {.each = 1}, membership);
    co_await operation.run_on_lane(roll_call);
    const auto all_are = [&](Residence residence) { return std::ranges::count(roll, residence) == membership.size(); };

    if (all_are(Residence::host)) {
        operation.ticket->pass_on();
        if (work.is_group) co_await operation.run_on_lane(*work.steps);
        if (!work.is_group) co_await operation.run_on_lane(work.parts.front().arguments);
        co_return;
    }
    if (work.has_splits) co_await compare_splits(operation, work.parts.front().arguments, membership);

    const bool may_span = membership.topology.one_host || operation.context().setup().nccl_across_hosts;
    if (work.suits_nccl && (clique.is_formed() || (may_span && all_are(Residence::device)))) {
        co_await launching;
        co_await operation.await_kernel(clique);
    } else {
        const Islands islands = find_islands(work, roll, membership);
        co_await carry_in_segments(operation, work, islands, membership);
        if (!islands.exist) co_return;
    }

    // An aborted kernel passes on junk, over which its peers' kernels may end as if all were well.
    co_await operation.run_on_lane(barrier_arguments());
}

}  // namespace tutti::detail::gpu

// The members first run a placement exchange, which says where their buffers are and carries the call's signature. All
// then choose alike:
//
//   all buffers on hosts                         the host's algorithms
//   all on devices, and NCCL can do it           NCCL
//   otherwise                                    the pipeline
//
// Once a lane has a communicator of the whole set, NCCL also does the calls in which some members have host buffers,
// which they copy to their devices. So a member with device buffers knows its route without asking, and launches in
// the call, unless that shares a buffer with an earlier collective.
//
// The exception is an allgather or a reduce_scatter with a list, which is a launch for each block on all members. A
// member with a list must first learn whether another has launched NCCL's own collective on a long buffer, and then has
// to copy. So once the members of a set have differed in that way, those with long buffers ask first as well.
#include "device/routes.hpp"

#include <algorithm>

#include "collectives/operations/checks.hpp"
#include "device/pipeline.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr unsigned forming_subtag = 15;

/// What a member has where NCCL's allgather or reduce_scatter takes a long buffer.
enum class Form : std::uint8_t { list, long_buffer, launched_long_buffer };

/// What a member says in the placement exchange.
struct Buffers {
    BufferPlacement placement;
    Form form;
};

BufferPlacement placement_of(const DeviceOperation& operation, const Work& work) noexcept {
    if (!operation.has_device_buffers()) return BufferPlacement::host;
    const auto uses_host = [](const Part& part) { return part.input.is_on_host() || part.output.is_on_host(); };
    return std::ranges::any_of(work.parts, uses_host) ? BufferPlacement::both : BufferPlacement::device;
}

/// A copy of a buffer in the communicator's proxy memory: of one on the host, of an input that NCCL cannot overwrite as
/// it goes, or of a list where another member has launched with a long buffer.
struct Proxy {
    /// A stretch of the program's memory, and where it lies in the proxy.
    struct Piece {
        std::byte* original;
        std::size_t offset;
        std::size_t bytes;
    };

    CollectiveArguments::Side* side;
    std::size_t bytes;
    bool is_on_host;
    bool is_read;
    bool is_written;
    std::vector<Piece> pieces{};
};

std::vector<Proxy::Piece> pieces_of(const Proxy& proxy, std::size_t element_size, int members) {
    const CollectiveArguments::Side& side = *proxy.side;
    if (side.places == nullptr) return {{side.data, 0, proxy.bytes}};
    std::vector<Proxy::Piece> pieces;
    for (int rank = 0; rank < members; ++rank) {
        if (const std::size_t count = side.blocks.count(rank); count > 0)
            pieces.push_back(
                {side.data + side.places[rank], side.blocks.offset(rank) * element_size, count * element_size});
    }
    return pieces;
}

std::vector<Proxy> proxies_for(Work& work, const Membership& membership) {
    std::vector<Proxy> proxies;
    for (Part& part : work.parts) {
        CollectiveArguments& arguments = part.arguments;
        const auto add = [&](Proxy proxy) {
            proxy.pieces = pieces_of(proxy, arguments.element_size, membership.size());
            proxies.push_back(std::move(proxy));
        };
        const auto must_join = [&](const CollectiveArguments::Side& side) {
            return side.places != nullptr && side.data != nullptr && needs_long_buffer(work, part, membership);
        };
        const std::size_t before = proxies.size();
        if (part.input.is_on_host() || must_join(arguments.input) ||
            (arguments.collective == Collective::alltoall && arguments.in_place))
            add({&arguments.input, part.input.bytes, !part.input.on_device, true, false});
        const bool is_source = arguments.collective == Collective::broadcast && arguments.root == membership.rank;
        if (part.output.is_on_host() || must_join(arguments.output))
            add({&arguments.output, part.output.bytes, !part.output.on_device, is_source, !is_source});
        if (proxies.size() > before) arguments.in_place = false;
    }
    return proxies;
}

/// Points the collectives at the proxy memory, which grows if it must.
void place_proxies(std::span<const Proxy> proxies, LazyCommunicator& communicator, Device& device) {
    const auto padded = [](const Proxy& proxy) { return (proxy.bytes + 255) / 256 * 256; };
    std::size_t total = 0;
    for (const Proxy& proxy : proxies) total += padded(proxy);
    if (total > communicator.proxy_bytes) {
        communicator.proxy_bytes = 0;
        communicator.proxy_memory.reset();
        communicator.proxy_memory = device.allocate_on(communicator.stream.get(), total);
        communicator.proxy_bytes = total;
    }
    std::byte* at = communicator.proxy_memory.get();
    for (const Proxy& proxy : proxies) {
        proxy.side->data = std::exchange(at, at + padded(proxy));
        proxy.side->places = nullptr;
    }
}

Coroutine launch_through_nccl(DeviceOperation& operation, Work& work, LazyCommunicator& communicator,
                              const Membership& membership) {
    co_await operation.launch_request->acquire();
    if (!communicator.is_formed()) co_await form(operation, communicator, membership, forming_subtag);
    operation.follow_callers(communicator);

    const std::vector<Proxy> proxies = proxies_for(work, membership);
    const bool uses_host = std::ranges::any_of(proxies, &Proxy::is_on_host);
    if (!proxies.empty()) place_proxies(proxies, communicator, operation.device());
    if (uses_host)
        co_await operation.await_stream(communicator.stream.get(),
                                        &communicator);  // the bounce buffer has another stream
    for (const Proxy& proxy : proxies) {
        if (!proxy.is_read) continue;
        for (const Proxy::Piece& piece : proxy.pieces) {
            std::byte* const copy = proxy.side->data + piece.offset;
            if (proxy.is_on_host) co_await operation.upload(copy, piece.original, piece.bytes);
            if (!proxy.is_on_host) operation.copy(copy, piece.original, piece.bytes, communicator.stream.get());
        }
    }

    std::vector<Launch> launches;
    for (const Part& part : work.parts) add_launches(launches, work, part, membership);
    co_await operation.launch_whole(communicator, launches);

    if (uses_host) co_await operation.await_stream(communicator.stream.get(), &communicator);
    for (const Proxy& proxy : proxies) {
        if (!proxy.is_written) continue;
        for (const Proxy::Piece& piece : proxy.pieces) {
            const std::byte* const copy = proxy.side->data + piece.offset;
            if (proxy.is_on_host) co_await operation.download(piece.original, copy, piece.bytes);
            if (!proxy.is_on_host) operation.copy(piece.original, copy, piece.bytes, communicator.stream.get());
        }
    }
    operation.publish_launch(communicator);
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
    const CollectiveArguments exchange =
        block_arguments(Collective::alltoall, {sizes.data(), sizes.data(), sizeof(Sizes)}, {.each = 1}, membership);
    co_await operation.run_on_lane(exchange);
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

Coroutine run_collective(DeviceOperation& operation, Work work, const Membership& membership, bool may_launch_early) {
    LazyCommunicator& communicator = operation.communicators().of_set(operation.lane());
    const BufferPlacement own = placement_of(operation, work);
    const auto needs_form = [&](const Part& part) { return needs_long_buffer(work, part, membership); };
    const bool has_form = std::ranges::any_of(work.parts, needs_form);
    const bool has_list = has_form && work.parts.front().has_list();  // a group has none
    const bool asks_forms = has_list || (has_form && operation.communicators().has_seen_mixed_forms);
    const bool knows_route = may_launch_early && work.suits_nccl && communicator.is_formed() &&
                             own == BufferPlacement::device && !asks_forms;

    // Beside the placement exchange, since a launch that makes new connections waits for the members that wait for the
    // placements.
    const Coroutine launching = operation.guarded(launch_through_nccl(operation, work, communicator, membership));
    if (knows_route) launching.start();

    const Buffers own_buffers{own, has_list      ? Form::list
                                   : knows_route ? Form::launched_long_buffer
                                                 : Form::long_buffer};
    std::vector<Buffers> buffers(membership.members.size(), own_buffers);
    const CollectiveArguments placement_exchange = block_arguments(
        Collective::allgather, {&own_buffers, buffers.data(), sizeof(Buffers)}, {.each = 1}, membership);
    co_await operation.run_on_lane(placement_exchange);
    const auto count_of = [&](Form form) { return std::ranges::count(buffers, form, &Buffers::form); };
    const auto lists = count_of(Form::list);
    work.launches_each_block = lists > 0 && count_of(Form::launched_long_buffer) == 0;
    std::vector<BufferPlacement> placements(buffers.size());
    std::ranges::transform(buffers, placements.begin(), &Buffers::placement);
    const auto all_are = [&](BufferPlacement placement) {
        return std::ranges::count(placements, placement) == membership.size();
    };

    if (all_are(BufferPlacement::host)) {
        operation.launch_request->release();
        if (work.is_group) co_await operation.run_on_lane(*work.steps);
        if (!work.is_group) co_await operation.run_on_lane(work.parts.front().arguments);
        co_return;
    }
    if (work.has_splits) co_await compare_splits(operation, work.parts.front().arguments, membership);

    const bool may_span = membership.topology.one_host || operation.context().setup().nccl_across_hosts;
    if (work.suits_nccl && (communicator.is_formed() || (may_span && all_are(BufferPlacement::device)))) {
        if (lists > 0 && lists < membership.size()) operation.communicators().has_seen_mixed_forms = true;
        co_await launching;
        co_await operation.await_kernel(communicator);
    } else {
        const GpuHosts gpu_hosts = find_gpu_hosts(work, placements, membership);
        co_await run_in_segments(operation, work, gpu_hosts, membership);
        if (!gpu_hosts.exist) co_return;
    }

    // An aborted kernel sends junk, over which its peers' kernels may end as if all were well.
    co_await operation.run_on_lane(barrier_arguments());
}

}  // namespace tutti::detail::gpu

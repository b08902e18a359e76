// Without GPU hosts, each member copies its own segments to pinned memory, and the host's algorithms do the rest. With
// them, one member of each host, its leader for that segment, sends and receives for it:
//
//   on a GPU host    NCCL reduce, copy to the host  |                      |  copy to the device, NCCL broadcast
//                                                   |  among the leaders   |
//   elsewhere        reduce in shared memory        |                      |  broadcast in shared memory
//
// Each slot takes every fourth segment through these phases, so they overlap, and has another leader.
#include "device/pipeline.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "collectives/operations/plain_arguments.hpp"
#include "device/routes.hpp"
#include "device/segments.hpp"

namespace tutti::detail::gpu {

namespace {

CollectiveArguments arguments_for(Launch::Verb verb, const Launch& range, const std::byte* from, std::byte* to,
                                  int root) noexcept {
    const Memory memory{from, to, size_of(range.type)};
    if (verb == Launch::Verb::broadcast)
        return whole_arguments(Collective::broadcast, {nullptr, to, memory.element_size}, range.count, root);
    return whole_arguments(verb == Launch::Verb::reduce ? Collective::reduce : Collective::allreduce, memory,
                           range.count, root);
}

class Pipeline {
    using enum Launch::Verb;

public:
    Pipeline(DeviceOperation& operation, const Work& work, GpuHosts gpu_hosts, const Membership& membership)
        : operation_(operation),
          membership_(membership),
          gpu_hosts_(gpu_hosts),
          segments_(cut_into_segments(work, membership, gpu_hosts.exist)),
          hosts_(membership.groups()),
          local_(subgroup(membership, hosts_[membership.hosts[membership.rank]])),
          launched_(operation.context().engine()) {}

    Coroutine run() {
        if (operation_.has_device_buffers()) {
            co_await operation_.launch_request->acquire();
            co_await operation_.await_buffers();
        } else {
            operation_.launch_request->release();
        }
        if (gpu_hosts_.include_this_host) {
            host_communicator_ = &operation_.communicators().of_host(operation_.lane());
            co_await form(operation_, *host_communicator_, local_, 1);
        }
        std::vector<Coroutine> slots;
        for (unsigned index = 0; index < std::min(segments_in_flight, segments_.size()); ++index)
            slots.emplace_back(operation_.guarded(run_slot(index))).start();
        for (const Coroutine& slot : slots) co_await slot;
        operation_.launch_request->release();
    }

private:
    struct Slot {
        unsigned index;
        std::byte* staging = nullptr;
        std::byte* scratch = nullptr;
        Stream* stream = nullptr;

        unsigned subtag() const noexcept { return index + 1; }
    };

    /// Who sends and receives for each host. On the root's host that is the root.
    struct Leaders {
        std::vector<int> ranks;
        int local = 0;  ///< This host's, as a local rank.
        int root = 0;   ///< As an index of `ranks`.
    };

    Coroutine run_slot(unsigned index) {
        Slot slot{index};
        BlockPool::Block pageable;
        if (operation_.has_device_buffers()) {
            const StagingArea& area = operation_.context().staging_memory().areas[index];
            slot = {index, area.pinned, area.scratch, area.stream.get()};
        } else {
            pageable = operation_.context().engine().pool().take(segment_bytes);
            slot.staging = pageable.data();
        }
        for (std::size_t number = index; number < segments_.size(); number += segments_in_flight) {
            const Segment& segment = segments_[number];
            if (host_communicator_ != nullptr) {
                co_await run_on_gpu_host(slot, number);
            } else if (segment.range) {
                co_await run_range(slot, *segment.part, *segment.range);
            } else {
                co_await run_slice(slot, segment);
            }
        }
    }

    Coroutine run_slice(Slot slot, const Segment& segment) {
        const Slice slice(segment, slot.staging, membership_);
        const bool reads_device = segment.part->input.on_device;
        for (const Slice::Copy& copy : slice.inward) move(slot, copy.staged, copy.buffer, copy.bytes, reads_device);
        if (reads_device) co_await operation_.await_stream(slot.stream, nullptr);

        co_await operation_.run_off_lane(membership_, slice.arguments, slot.subtag());

        const bool writes_device = segment.part->output.on_device;
        for (const Slice::Copy& copy : slice.outward) move(slot, copy.buffer, copy.staged, copy.bytes, writes_device);
        if (writes_device) co_await operation_.await_stream(slot.stream, nullptr);
    }

    /// Host buffers are used where they are.
    Coroutine run_range(Slot slot, const Part& part, const Launch& range) {
        const std::size_t bytes = range.count * size_of(range.type);
        const bool is_root = range.peer == membership_.rank;
        const bool reads = range.verb != broadcast || is_root;
        const bool writes = range.verb != reduce || is_root;
        const Part::Side& source = part.arguments.collective == Collective::broadcast ? part.output : part.input;
        const std::byte* const from = source.on_device ? slot.staging : range.from;
        std::byte* const to = writes && !part.output.on_device ? range.to : slot.staging;

        if (reads && source.on_device) {
            operation_.copy(slot.staging, range.from, bytes, slot.stream);
            co_await operation_.await_stream(slot.stream, nullptr);
        }
        if (range.verb == broadcast && is_root && to != from) copy_bytes(to, from, bytes);

        if (gpu_hosts_.exist) {
            co_await run_through_leaders(slot, range, from, to);
        } else {
            CollectiveArguments arguments = arguments_for(range.verb, range, from, to, range.peer);
            if (part.reduces()) arguments.use(part.arguments.reduction);
            co_await operation_.run_off_lane(membership_, arguments, slot.subtag());
        }

        const bool is_unchanged = range.verb == broadcast && is_root && range.from == range.to;
        if (writes && part.output.on_device && !is_unchanged) {
            operation_.copy(range.to, slot.staging, bytes, slot.stream);
            co_await operation_.await_stream(slot.stream, nullptr);
        }
    }

    Coroutine run_through_leaders(Slot slot, const Launch& range, const std::byte* from, std::byte* to) {
        const Leaders leaders = choose_leaders(slot, range);
        if (range.verb != broadcast) {
            const CollectiveArguments inward = reducing(arguments_for(reduce, range, from, to, leaders.local),
                                                        {range.type, range.op, range.factor, 1, local_.size()});
            co_await operation_.run_off_lane(local_, inward, slot.subtag());
        }
        if (leaders.local == local_.rank) co_await cross(slot, range, leaders, to);
        if (range.verb != reduce) {
            const CollectiveArguments outward = arguments_for(broadcast, range, to, to, leaders.local);
            co_await operation_.run_off_lane(local_, outward, slot.subtag());
        }
    }

    Coroutine run_on_gpu_host(Slot slot, std::size_t number) {
        if (!segments_[number].range) {
            co_await launch_inward(slot, number, nullptr);
            co_await run_slice(slot, segments_[number]);
            co_await launch_outward(slot, number, nullptr);
            co_return;
        }
        const Launch& range = *segments_[number].range;
        const std::size_t bytes = range.count * size_of(range.type);
        const Leaders leaders = choose_leaders(slot, range);
        const bool leads = leaders.local == local_.rank;
        const bool is_source = range.verb == broadcast && range.peer == membership_.rank;

        const Launch reduction{reduce,        range.from, slot.scratch, range.count,
                               leaders.local, range.type, range.op,     range.factor};
        const Launch* const inward = range.verb != broadcast ? &reduction : nullptr;
        co_await launch_inward(slot, number, inward);

        if (leads) {
            if (is_source || inward != nullptr) {
                operation_.copy(slot.staging, is_source ? range.from : slot.scratch, bytes, slot.stream);
                co_await operation_.await_stream(slot.stream, host_communicator_);
            }
            co_await cross(slot, range, leaders, slot.staging);
            if (range.to != nullptr && !is_source) operation_.copy(range.to, slot.staging, bytes, slot.stream);
        }

        const Launch spreading{broadcast, is_source ? range.from : range.to, range.to, bytes, leaders.local};
        const Launch* const outward = range.verb != reduce ? &spreading : nullptr;
        co_await launch_outward(slot, number, outward);
        co_await operation_.await_stream(slot.stream, host_communicator_);
    }

    Coroutine cross(Slot slot, const Launch& range, const Leaders& leaders, std::byte* data) {
        const Membership among = subgroup(membership_, leaders.ranks);
        CollectiveArguments arguments = arguments_for(range.verb, range, data, data, leaders.root);
        if (range.verb != broadcast) arguments.use({range.type, range.op, 1, 1, among.size()});
        co_await operation_.run_off_lane(among, arguments, slot.subtag());
    }

    // A GPU host's members launch in one order, however their slots are timed: with four slots, inward 0 to 3, then
    // outward 0, inward 4, outward 1, inward 5 and so on.

    Coroutine launch_inward(Slot slot, std::size_t number, const Launch* launch) {
        while (inward_ != number) co_await launched_;
        if (launch != nullptr) co_await operation_.launch(*host_communicator_, std::span(launch, 1), slot.stream);
        ++inward_;
        launched_.notify();
    }

    Coroutine launch_outward(Slot slot, std::size_t number, const Launch* launch) {
        while (outward_ != number || inward_ < std::min(number + segments_in_flight, segments_.size()))
            co_await launched_;
        if (launch != nullptr) co_await operation_.launch(*host_communicator_, std::span(launch, 1), slot.stream);
        ++outward_;
        launched_.notify();
    }

    Leaders choose_leaders(Slot slot, const Launch& range) const {
        Leaders leaders;
        for (const std::vector<int>& host : hosts_) leaders.ranks.push_back(host[slot.index % host.size()]);
        if (range.verb != allreduce) {
            leaders.root = membership_.hosts[range.peer];
            leaders.ranks[leaders.root] = range.peer;
        }
        leaders.local = membership_.local_ranks[leaders.ranks[membership_.hosts[membership_.rank]]];
        return leaders;
    }

    void move(Slot slot, std::byte* to, const std::byte* from, std::size_t bytes, bool by_device) {
        if (by_device) return operation_.copy(to, from, bytes, slot.stream);
        copy_bytes(to, from, bytes);
    }

    DeviceOperation& operation_;
    const Membership& membership_;
    GpuHosts gpu_hosts_;
    std::vector<Segment> segments_;
    std::vector<std::vector<int>> hosts_;
    Membership local_;
    LazyCommunicator* host_communicator_ = nullptr;
    std::size_t inward_ = 0;  // segments whose launch in that direction has been made
    std::size_t outward_ = 0;
    Notifier launched_;
};

}  // namespace

GpuHosts find_gpu_hosts(const Work& work, std::span<const BufferPlacement> placements, const Membership& membership) {
    GpuHosts gpu_hosts;
    const auto has_segments_for_them = [](const Part& part) { return goes_in_ranges(part.arguments, true); };
    if (!work.suits_nccl || std::ranges::none_of(work.parts, has_segments_for_them)) return gpu_hosts;
    for (const std::vector<int>& host : membership.groups()) {
        if (host.size() < 2 ||
            !std::ranges::all_of(host, [&](int rank) { return placements[rank] == BufferPlacement::device; }))
            continue;
        gpu_hosts.exist = true;
        gpu_hosts.include_this_host |= std::ranges::binary_search(host, membership.rank);
    }
    return gpu_hosts;
}

Coroutine run_in_segments(DeviceOperation& operation, const Work& work, GpuHosts gpu_hosts,
                          const Membership& membership) {
    Pipeline pipeline(operation, work, gpu_hosts, membership);
    co_await pipeline.run();
}

}  // namespace tutti::detail::gpu

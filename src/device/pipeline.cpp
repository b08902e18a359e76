// Without GPU hosts, each member copies its own segments to pinned memory, and the host's algorithms do the rest. With
// them, one member of each host, its leader for that segment, sends and receives for it:
//
//   on a GPU host    reduce on the devices, copy    |                      |  copy, broadcast on the devices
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
          is_on_device_(operation.has_device_buffers()),
          gpu_hosts_(gpu_hosts),
          segments_(cut_into_segments(work, membership, gpu_hosts.exist)),
          hosts_(membership.groups()),
          local_(subgroup(membership, hosts_[membership.hosts[membership.rank]])),
          launched_(operation.context().engine) {}

    Coroutine run() {
        if (is_on_device_) {
            co_await operation_.allocate_staging();
            co_await operation_.await_buffers();
        }
        if (gpu_hosts_.include_this_host) co_await form_host(operation_);
        std::vector<Coroutine> slots;
        for (unsigned index = 0; index < std::min(segments_in_flight, segments_.size()); ++index)
            slots.emplace_back(operation_.guarded(run_slot(index))).start();
        for (const Coroutine& slot : slots) co_await slot;
        if (is_on_device_) operation_.turn->release();

        // An aborted kernel sends junk, over which its peers' kernels may end as if all were well. And without segments
        // nothing has carried the signature.
        if (gpu_hosts_.exist || segments_.empty()) co_await operation_.run_on_lane(barrier_arguments());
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
        if (is_on_device_) {
            const StagingArea& area = operation_.staging().areas[index];
            slot = {index, area.pinned, area.scratch, area.stream.get()};
        } else {
            pageable = operation_.context().engine.pool().take(segment_bytes);
            slot.staging = pageable.data();
        }
        for (std::size_t number = index; number < segments_.size(); number += segments_in_flight) {
            const Segment& segment = segments_[number];
            if (gpu_hosts_.include_this_host) {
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
        co_await move(slot, slice.inward);
        co_await operation_.run_off_lane(membership_, slice.arguments, slot.subtag());
        co_await move(slot, slice.outward);
    }

    /// Host buffers are used where they are.
    Coroutine run_range(Slot slot, const Part& part, const Launch& range) {
        const std::size_t bytes = range.count * size_of(range.type);
        const bool is_root = range.peer == membership_.rank;
        const bool reads = range.verb != broadcast || is_root;
        const bool writes = range.verb != reduce || is_root;
        const std::byte* const from = is_on_device_ ? slot.staging : range.from;
        std::byte* const to = writes && !is_on_device_ ? range.to : slot.staging;

        if (reads && is_on_device_) co_await operation_.copy(slot.staging, range.from, bytes, slot.stream);
        if (range.verb == broadcast && is_root && to != from) copy_bytes(to, from, bytes);

        if (gpu_hosts_.exist) {
            co_await run_through_leaders(slot, range, from, to);
        } else {
            CollectiveArguments arguments = arguments_for(range.verb, range, from, to, range.peer);
            if (part.reduces()) arguments.use(part.arguments.reduction);
            co_await operation_.run_off_lane(membership_, arguments, slot.subtag());
        }

        const bool is_unchanged = range.verb == broadcast && is_root && range.from == range.to;
        if (writes && is_on_device_ && !is_unchanged)
            co_await operation_.copy(range.to, slot.staging, bytes, slot.stream);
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
        std::vector<Launch> inward;
        std::vector<Launch> outward;
        if (!segments_[number].range) {
            co_await run_inward(number, inward);
            co_await run_slice(slot, segments_[number]);
            co_return co_await run_outward(number, outward);
        }
        const Launch& range = *segments_[number].range;
        const std::size_t bytes = range.count * size_of(range.type);
        const Leaders leaders = choose_leaders(slot, range);
        const bool is_source = range.verb == broadcast && range.peer == membership_.rank;

        if (range.factor != 1)
            inward.push_back({scale, range.from, slot.scratch, range.count, 0, range.type, Op::sum, range.factor});
        if (range.verb != broadcast) {
            inward.push_back({reduce, inward.empty() ? range.from : slot.scratch, slot.scratch, range.count,
                              leaders.local, range.type, range.op});
        }
        co_await run_inward(number, inward);

        if (leaders.local == local_.rank) {
            if (is_source || !inward.empty())
                co_await operation_.copy(slot.staging, is_source ? range.from : slot.scratch, bytes, slot.stream);
            co_await cross(slot, range, leaders, slot.staging);
            if (range.to != nullptr && !is_source) co_await operation_.copy(range.to, slot.staging, bytes, slot.stream);
        }

        if (range.verb != reduce)
            outward.push_back({broadcast, is_source ? range.from : range.to, range.to, bytes, leaders.local});
        co_await run_outward(number, outward);
    }

    Coroutine cross(Slot slot, const Launch& range, const Leaders& leaders, std::byte* data) {
        const Membership among = subgroup(membership_, leaders.ranks);
        CollectiveArguments arguments = arguments_for(range.verb, range, data, data, leaders.root);
        if (range.verb != broadcast) arguments.use({range.type, range.op, 1, 1, among.size()});
        co_await operation_.run_off_lane(among, arguments, slot.subtag());
    }

    // A GPU host's members launch in one order, however their slots are timed: with four slots, inward 0 to 3, then
    // outward 0, inward 4, outward 1, inward 5 and so on.

    Coroutine run_inward(std::size_t number, const std::vector<Launch>& launches) {
        while (inward_ != number) co_await launched_;
        co_await run_kernel(launches, inward_);
    }

    Coroutine run_outward(std::size_t number, const std::vector<Launch>& launches) {
        while (outward_ != number || inward_ < std::min(number + segments_in_flight, segments_.size()))
            co_await launched_;
        co_await run_kernel(launches, outward_);
    }

    Coroutine run_kernel(const std::vector<Launch>& launches, std::size_t& launched) {
        DeviceOperation::Launched kernel;
        if (!launches.empty()) {
            const Coroutine launching = operation_.launch(*operation_.set().of_host, {.launches = launches});
            co_await launching;
            kernel = operation_.last_kernel();
        }
        ++launched;
        launched_.notify();
        if (!launches.empty()) co_await operation_.await_kernel(kernel);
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

    Coroutine move(Slot slot, const std::vector<Launch>& copies) {
        if (is_on_device_ && !copies.empty()) co_return co_await operation_.copy(copies, slot.stream);
        for (const Launch& one : copies) copy_bytes(one.to, one.from, one.count);
    }

    DeviceOperation& operation_;
    const Membership& membership_;
    bool is_on_device_;
    GpuHosts gpu_hosts_;
    std::vector<Segment> segments_;
    std::vector<std::vector<int>> hosts_;
    Membership local_;
    std::size_t inward_ = 0;  // segments whose launch in that direction has been made
    std::size_t outward_ = 0;
    Notifier launched_;
};

}  // namespace

Coroutine run_in_segments(DeviceOperation& operation, const Work& work, std::span<const MemberPlacement> placements) {
    const Membership& membership = operation.set().membership;
    const auto has_ranges = [](const Part& part) { return goes_in_ranges(part.arguments, true); };
    GpuHosts gpu_hosts;
    if (work.is_plain_arithmetic && std::ranges::any_of(work.parts, has_ranges))
        gpu_hosts = GpuHosts::of(placements, membership, work.types);
    Pipeline pipeline(operation, work, gpu_hosts, membership);
    co_await pipeline.run();
}

}  // namespace tutti::detail::gpu

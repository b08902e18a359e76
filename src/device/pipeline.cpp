// Without islands, each member copies its own segments to pinned memory, and the host's algorithms do the rest. With
// them, one member of each host, its leader for that segment, speaks for it:
//
//   on an island     NCCL reduce, copy to the host  |                      |  copy to the device, NCCL broadcast
//                                                   |  among the leaders   |
//   elsewhere        reduce in shared memory        |                      |  broadcast in shared memory
//
// Each slot takes every fourth segment through these phases, so they overlap, and has another leader.
#include "device/pipeline.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "collectives/operations/plain_arguments.hpp"
#include "device/forming.hpp"
#include "device/segments.hpp"

namespace tutti::detail::gpu {

namespace {

std::vector<std::vector<int>> ranks_by_host(const Membership& membership) {
    std::vector<std::vector<int>> hosts;
    for (int rank = 0; rank < membership.size(); ++rank) {
        if (membership.hosts[rank] == std::ssize(hosts)) hosts.emplace_back();
        hosts[membership.hosts[rank]].push_back(rank);
    }
    return hosts;
}

CollectiveArguments arguments_for(Launch::Verb verb, const Launch& stretch, const std::byte* from, std::byte* to,
                                  int root) noexcept {
    const Memory memory{from, to, size_of(stretch.type)};
    if (verb == Launch::Verb::broadcast)
        return whole_arguments(Collective::broadcast, {nullptr, to, memory.element_size}, stretch.count, root);
    return whole_arguments(verb == Launch::Verb::reduce ? Collective::reduce : Collective::allreduce, memory,
                           stretch.count, root);
}

class Pipeline {
    using enum Launch::Verb;

public:
    Pipeline(DeviceOperation& operation, const Work& work, Islands islands, const Membership& membership)
        : operation_(operation),
          membership_(membership),
          islands_(islands),
          segments_(cut_into_segments(work, membership, islands.exist)),
          hosts_(ranks_by_host(membership)),
          local_(subgroup(membership, hosts_[membership.hosts[membership.rank]])),
          launched_(operation.context().engine()) {}

    Coroutine run() {
        if (operation_.has_device_buffers()) {
            co_await operation_.ticket->await_turn();
            co_await operation_.await_buffers();
        } else {
            operation_.ticket->pass_on();
        }
        if (islands_.include_this_host) {
            island_ = &operation_.cliques().of_host(operation_.lane());
            co_await form(operation_, *island_, local_, 1);
        }
        std::vector<Coroutine> slots;
        for (unsigned index = 0; index < std::min(segments_in_flight, segments_.size()); ++index)
            slots.emplace_back(operation_.guarded(run_slot(index))).start();
        for (const Coroutine& slot : slots) co_await slot;
        operation_.ticket->pass_on();
    }

private:
    struct Slot {
        unsigned index;
        std::byte* staging = nullptr;
        std::byte* scratch = nullptr;
        Stream* stream = nullptr;

        unsigned strand() const noexcept { return index + 1; }
    };

    /// Who speaks for each host. On the root's host that is the root.
    struct Leaders {
        std::vector<int> ranks;
        int local = 0;  ///< This host's, as a local rank.
        int root = 0;   ///< As an index of `ranks`.
    };

    Coroutine run_slot(unsigned index) {
        Slot slot{index};
        BlockPool::Block pageable;
        if (operation_.has_device_buffers()) {
            const Bay& bay = operation_.context().equipment().bays[index];
            slot = {index, bay.pinned, bay.scratch, bay.stream.get()};
        } else {
            pageable = operation_.context().engine().pool().take(segment_bytes);
            slot.staging = pageable.data();
        }
        for (std::size_t number = index; number < segments_.size(); number += segments_in_flight) {
            const Segment& segment = segments_[number];
            if (island_ != nullptr) {
                co_await carry_on_island(slot, number);
            } else if (segment.stretch) {
                co_await carry_stretch(slot, *segment.part, *segment.stretch);
            } else {
                co_await carry_slice(slot, segment);
            }
        }
    }

    Coroutine carry_slice(Slot slot, const Segment& segment) {
        const Slice slice(segment, slot.staging, membership_);
        const bool reads_device = segment.part->input.on_device;
        for (const Slice::Copy& copy : slice.inward) move(slot, copy.staged, copy.buffer, copy.bytes, reads_device);
        if (reads_device) co_await operation_.await_stream(slot.stream, nullptr);

        co_await operation_.run_beside(membership_, slice.arguments, slot.strand());

        const bool writes_device = segment.part->output.on_device;
        for (const Slice::Copy& copy : slice.outward) move(slot, copy.buffer, copy.staged, copy.bytes, writes_device);
        if (writes_device) co_await operation_.await_stream(slot.stream, nullptr);
    }

    /// Host buffers are used where they are.
    Coroutine carry_stretch(Slot slot, const Part& part, const Launch& stretch) {
        const std::size_t bytes = stretch.count * size_of(stretch.type);
        const bool is_root = stretch.peer == membership_.rank;
        const bool reads = stretch.verb != broadcast || is_root;
        const bool writes = stretch.verb != reduce || is_root;
        const Part::Side& source = part.arguments.collective == Collective::broadcast ? part.output : part.input;
        const std::byte* const from = source.on_device ? slot.staging : stretch.from;
        std::byte* const to = writes && !part.output.on_device ? stretch.to : slot.staging;

        if (reads && source.on_device) {
            operation_.copy(slot.staging, stretch.from, bytes, slot.stream);
            co_await operation_.await_stream(slot.stream, nullptr);
        }
        if (stretch.verb == broadcast && is_root && to != from) copy_bytes(to, from, bytes);

        if (islands_.exist) {
            co_await pass_through_leaders(slot, stretch, from, to);
        } else {
            CollectiveArguments arguments = arguments_for(stretch.verb, stretch, from, to, stretch.peer);
            if (part.reduces()) arguments.use(part.arguments.reduction);
            co_await operation_.run_beside(membership_, arguments, slot.strand());
        }

        const bool is_unchanged = stretch.verb == broadcast && is_root && stretch.from == stretch.to;
        if (writes && part.output.on_device && !is_unchanged) {
            operation_.copy(stretch.to, slot.staging, bytes, slot.stream);
            co_await operation_.await_stream(slot.stream, nullptr);
        }
    }

    Coroutine pass_through_leaders(Slot slot, const Launch& stretch, const std::byte* from, std::byte* to) {
        const Leaders leaders = choose_leaders(slot, stretch);
        if (stretch.verb != broadcast) {
            const CollectiveArguments inward = reducing(arguments_for(reduce, stretch, from, to, leaders.local),
                                                        {stretch.type, stretch.op, stretch.factor, 1, local_.size()});
            co_await operation_.run_beside(local_, inward, slot.strand());
        }
        if (leaders.local == local_.rank) co_await cross(slot, stretch, leaders, to);
        if (stretch.verb != reduce) {
            const CollectiveArguments outward = arguments_for(broadcast, stretch, to, to, leaders.local);
            co_await operation_.run_beside(local_, outward, slot.strand());
        }
    }

    Coroutine carry_on_island(Slot slot, std::size_t number) {
        if (!segments_[number].stretch) {
            co_await launch_inward(slot, number, nullptr);
            co_await carry_slice(slot, segments_[number]);
            co_await launch_outward(slot, number, nullptr);
            co_return;
        }
        const Launch& stretch = *segments_[number].stretch;
        const std::size_t bytes = stretch.count * size_of(stretch.type);
        const Leaders leaders = choose_leaders(slot, stretch);
        const bool leads = leaders.local == local_.rank;
        const bool is_source = stretch.verb == broadcast && stretch.peer == membership_.rank;

        const Launch reduction{reduce,        stretch.from, slot.scratch, stretch.count,
                               leaders.local, stretch.type, stretch.op,   stretch.factor};
        const Launch* const inward = stretch.verb != broadcast ? &reduction : nullptr;
        co_await launch_inward(slot, number, inward);

        if (leads) {
            if (is_source || inward != nullptr) {
                operation_.copy(slot.staging, is_source ? stretch.from : slot.scratch, bytes, slot.stream);
                co_await operation_.await_stream(slot.stream, island_);
            }
            co_await cross(slot, stretch, leaders, slot.staging);
            if (stretch.to != nullptr && !is_source) operation_.copy(stretch.to, slot.staging, bytes, slot.stream);
        }

        const Launch spreading{broadcast, is_source ? stretch.from : stretch.to, stretch.to, bytes, leaders.local};
        const Launch* const outward = stretch.verb != reduce ? &spreading : nullptr;
        co_await launch_outward(slot, number, outward);
        co_await operation_.await_stream(slot.stream, island_);
    }

    Coroutine cross(Slot slot, const Launch& stretch, const Leaders& leaders, std::byte* data) {
        const Membership among = subgroup(membership_, leaders.ranks);
        CollectiveArguments arguments = arguments_for(stretch.verb, stretch, data, data, leaders.root);
        if (stretch.verb != broadcast) arguments.use({stretch.type, stretch.op, 1, 1, among.size()});
        co_await operation_.run_beside(among, arguments, slot.strand());
    }

    // An island's members launch in one order, however their slots are timed: with four slots, inward 0 to 3, then
    // outward 0, inward 4, outward 1, inward 5 and so on.

    Coroutine launch_inward(Slot slot, std::size_t number, const Launch* launch) {
        while (inward_ != number) co_await launched_;
        if (launch != nullptr) co_await operation_.launch(*island_, std::span(launch, 1), slot.stream);
        ++inward_;
        launched_.ring();
    }

    Coroutine launch_outward(Slot slot, std::size_t number, const Launch* launch) {
        while (outward_ != number || inward_ < std::min(number + segments_in_flight, segments_.size()))
            co_await launched_;
        if (launch != nullptr) co_await operation_.launch(*island_, std::span(launch, 1), slot.stream);
        ++outward_;
        launched_.ring();
    }

    Leaders choose_leaders(Slot slot, const Launch& stretch) const {
        Leaders leaders;
        for (const std::vector<int>& host : hosts_) leaders.ranks.push_back(host[slot.index % host.size()]);
        if (stretch.verb != allreduce) {
            leaders.root = membership_.hosts[stretch.peer];
            leaders.ranks[leaders.root] = stretch.peer;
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
    Islands islands_;
    std::vector<Segment> segments_;
    std::vector<std::vector<int>> hosts_;
    Membership local_;
    Clique* island_ = nullptr;
    std::size_t inward_ = 0;  // segments whose launch in that direction has been made
    std::size_t outward_ = 0;
    Bell launched_;
};

}  // namespace

Islands find_islands(const Work& work, std::span<const Residence> roll, const Membership& membership) {
    Islands islands;
    const auto has_segments_for_them = [](const Part& part) { return goes_in_stretches(part.arguments, true); };
    if (!work.suits_nccl || std::ranges::none_of(work.parts, has_segments_for_them)) return islands;
    for (const std::vector<int>& host : ranks_by_host(membership)) {
        if (host.size() < 2 || !std::ranges::all_of(host, [&](int rank) { return roll[rank] == Residence::device; }))
            continue;
        islands.exist = true;
        islands.include_this_host |= std::ranges::binary_search(host, membership.rank);
    }
    return islands;
}

Coroutine carry_in_segments(DeviceOperation& operation, const Work& work, Islands islands,
                            const Membership& membership) {
    Pipeline pipeline(operation, work, islands, membership);
    co_await pipeline.run();
}

}  // namespace tutti::detail::gpu

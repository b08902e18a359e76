#include "collectives/engine/plan.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/helpers.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

// Mapped zero-copy costs a round trip. Where ranks share cores, that is two context switches.
constexpr std::size_t least_zero_copy_bytes = 2 << 10;
constexpr std::size_t least_oversubscribed_zero_copy_bytes = 32 << 10;
constexpr std::size_t cross_memory_chunk_bytes = 1 << 20;

// Longer blocks have a message each, since a receiver can read only one buffer of the sender's in place.
constexpr std::size_t most_joined_block_bytes = 32 << 10;

/// Where a rank receives as much as it sends, one copy by the receiver beats one by each side.
bool uses_cross_memory(const CollectiveArguments& arguments) noexcept {
    return arguments.collective == Collective::allgather || arguments.collective == Collective::alltoall;
}

/// Whether a rank may finish the collective before the ranks that it sends to have called it.
bool is_one_way(const CollectiveArguments& arguments) noexcept {
    using enum Collective;
    const Collective kind = arguments.collective;
    return kind == broadcast || kind == reduce || kind == gather || kind == scatter || kind == scan ||
           kind == exclusive_scan;
}

/// A lower bound on the bytes of `chunks` in all segments together.
std::size_t bytes_in_all_segments(const Segmentation& segmentation, Chunks chunks) noexcept {
    const CollectiveArguments& arguments = *segmentation.arguments;
    if (arguments.in_blocks) return Layout{arguments.input.blocks}.extent(chunks).count * arguments.element_size;
    const std::size_t last_length = arguments.count - (segmentation.segment_count - 1) * segmentation.segment_length;
    const auto divisor = static_cast<std::size_t>(segmentation.schedule->chunk_count);
    const std::size_t in_chunk =
        (segmentation.segment_count - 1) * (segmentation.segment_length / divisor) + last_length / divisor;
    return in_chunk * static_cast<std::size_t>(chunks.count) * arguments.element_size;
}

/// Mapped zero-copy makes the sender wait for the receiver's call. So it is not used where eager frames might spare the
/// sender that wait, or a program that works on ordinary memory would deadlock on mapped memory.
Protocol protocol_of(const Segmentation& segmentation, Chunks chunks, std::size_t bytes) noexcept {
    if (uses_cross_memory(*segmentation.arguments) && bytes >= least_cross_memory_bytes) return Protocol::cross_memory;
    if (bytes < (segmentation.topology->oversubscribed ? least_oversubscribed_zero_copy_bytes : least_zero_copy_bytes))
        return Protocol::frames;
    const bool may_run_ahead =
        is_one_way(*segmentation.arguments) && bytes_in_all_segments(segmentation, chunks) <= segmentation.eager_bytes;
    return may_run_ahead ? Protocol::frames : Protocol::mapped;
}

/// A chunk should stay in the core's own cache between two rounds, beside the chunk that it is reduced with. Ranks that
/// share a core share that cache. Between hosts, a chunk must be large enough to be worth its messages, or its
/// registration with an RDMA device.
std::size_t chunk_bytes_of(const Topology& topology, std::size_t chunks) noexcept {
    constexpr std::size_t across_hosts = 256 << 10;
    constexpr std::size_t least = 32 << 10;
    if (!topology.one_host) return topology.has_remote_reads ? max_segment_bytes : across_hosts;
    const std::size_t sharers = topology.oversubscribed ? std::max<std::size_t>(chunks, 2) : 2;
    return std::max(std::bit_floor(topology.caches.own / sharers), least);
}

std::size_t segment_bytes_of(const CollectiveArguments& arguments, const Topology& topology, std::size_t chunks,
                             std::size_t most_bytes) noexcept {
    if (arguments.collective == Collective::allgather)
        return chunks * cross_memory_chunk_bytes;  // it needs no scratch memory
    return std::min(
        chunks * (uses_cross_memory(arguments) ? cross_memory_chunk_bytes : chunk_bytes_of(topology, chunks)),
        most_bytes);
}

/// Helpers need long chunks. Returns the most that fit in the last-level cache and a staging area, and that need no
/// more scratch memory than two ordinary segments. Returns zero for a schedule whose bits may depend on its segments.
std::size_t shared_segment_bytes_of(const CollectiveArguments& arguments, const Topology& topology,
                                    const Schedule& schedule, std::size_t most_bytes) noexcept {
    if (!topology.has_helpers || !topology.one_host) return 0;
    const auto chunks = static_cast<std::size_t>(schedule.chunk_count);
    const std::size_t room = std::min(topology.caches.share / 2, staging_bytes);
    const Collective kind = arguments.collective;
    const bool keeps_one_chunk =
        kind == Collective::broadcast || kind == Collective::allgather || (schedule.is_direct && is_reduction(kind));
    if (keeps_one_chunk) return chunks * std::min(std::bit_floor(room / chunks), 2 * most_bytes);
    const std::size_t from_each = 2 * most_bytes / static_cast<std::size_t>(std::max(topology.size, 2));
    return chunks == 1 ? std::min(room, std::bit_floor(from_each)) : 0;
}

/// A direct allreduce adds the members in an order that depends on the chunk. Its buffer is therefore sliced like one
/// in blocks, so that an element's chunk, and with it the result, is the same for segments of any length.
bool is_sliced_evenly(const CollectiveArguments& arguments, const Topology& topology,
                      const Schedule& schedule) noexcept {
    return schedule.is_direct && !arguments.in_blocks && topology.one_host && topology.size > 2;
}

std::size_t segment_length_of(const CollectiveArguments& arguments, const Topology& topology, const Schedule& schedule,
                              std::size_t most_bytes) noexcept {
    const auto chunks = static_cast<std::size_t>(schedule.chunk_count);
    const std::size_t bytes = std::max(segment_bytes_of(arguments, topology, chunks, most_bytes),
                                       shared_segment_bytes_of(arguments, topology, schedule, most_bytes));
    const std::size_t slice = std::max<std::size_t>(bytes / chunks / arguments.partial_size, 1);
    if (arguments.in_blocks) return slice;
    if (is_sliced_evenly(arguments, topology, schedule)) return slice * chunks;
    return std::max<std::size_t>(bytes / arguments.partial_size, 1);
}

/// An output that does not fit in the cache beside its input will not be there when the caller reads it.
bool streams_output(const Segmentation& segmentation) noexcept {
    const CollectiveArguments& arguments = *segmentation.arguments;
    const bool has_all_blocks = arguments.in_blocks && arguments.collective != Collective::reduce_scatter &&
                                arguments.collective != Collective::scatter;
    const std::size_t count =
        has_all_blocks ? arguments.output.blocks.offset(segmentation.schedule->chunk_count) : arguments.count;
    return count * arguments.element_size >= segmentation.topology->caches.share / 2 && !arguments.in_place;
}

/// Covers the chunks that are read again from the output.
Chunks reread_chunks(const Schedule& schedule) noexcept {
    Chunks reread;
    for (const Step& step : schedule.steps) {
        if (step.from == output) reread = reread.with(step.chunks);
    }
    return reread;
}

std::size_t chunks_in_messages(const Schedule& schedule) noexcept {
    std::size_t count = 0;
    for (const Step& step : schedule.steps) {
        if (step.peer >= 0) count += static_cast<std::size_t>(step.chunks.count);
    }
    return count;
}

ReceiveAction receive_action_of(const Step& step, bool streams, const Reduction& reduction) noexcept {
    if (step.action != Action::receive_reduce) return streams ? stream_received : nullptr;
    if (reduction.combiner() != nullptr) return combine_received;
    if (streams) return step.other_first ? reduce_received<true> : reduce_received<false>;
    return step.other_first ? reduce_received_cached<true> : reduce_received_cached<false>;
}

/// The copy that `protect_input` has added, if it can be put off. Helpers could not share what is copied frame by
/// frame.
std::optional<Place> deferred_copy(const Segmentation& segmentation) noexcept {
    const Topology& topology = *segmentation.topology;
    if (topology.has_helpers && topology.one_host && segmentation.segment_count > 1) return std::nullopt;
    return segmentation.schedule->deferrable_copy;
}

class PlanWriter {
public:
    PlanWriter(const Segmentation& segmentation, std::size_t segment, Plan& plan) noexcept
        : segmentation_(segmentation),
          arguments_(*segmentation.arguments),
          segment_(segment),
          streams_(streams_output(segmentation)),
          plan_(plan) {
        const std::size_t begin = segment * segmentation.segment_length;
        if (arguments_.in_blocks) {
            const std::size_t slice = segmentation.segment_count > 1 ? segmentation.segment_length : 0;
            in_ = {arguments_.input.blocks, begin, slice};
            out_ = {arguments_.output.blocks, begin, slice};
            joins_blocks_ = slice == 0 && arguments_.count * arguments_.element_size <= most_joined_block_bytes;
        } else if (segmentation.segment_count > 1 &&
                   is_sliced_evenly(arguments_, *segmentation.topology, *segmentation.schedule)) {
            const int chunks = segmentation.schedule->chunk_count;
            const std::size_t slice = segmentation.segment_length / static_cast<std::size_t>(chunks);
            in_ = out_ = {Blocks::even(arguments_.count, chunks), segment * slice, slice};
        } else {
            const std::size_t count = std::min(segmentation.segment_length, arguments_.count - begin);
            in_ = out_ = {Blocks::even(count, segmentation.schedule->chunk_count), begin};
        }
    }

    void add_scratch(const ScratchBuffer& buffer) {
        plan_.scratch_offsets.push_back(plan_.scratch_bytes);
        const std::size_t count = in_.packed_offset(buffer.chunks.end()) - in_.packed_offset(buffer.chunks.first);
        plan_.scratch_bytes += (count * value_size(buffer.form) + 63) & ~std::size_t{63};
    }

    /// Sends come first, since others wait for them, and reductions last, since they wait for one another.
    void add_round(std::span<const Step> round) {
        const std::size_t first = plan_.steps.size();
        for (const Action action : {Action::send, Action::receive, Action::copy}) {
            for (const Step& step : round) {
                if (step.action == action) add_step(step);
            }
        }
        reducing_ = {};
        for (const Step& step : round) {
            if (is_reduction(step.action)) add_step(step);
        }
        const std::span added = std::span(plan_.steps).subspan(first);
        if (added.empty()) return;
        added.front().after = PlanStep::After::all;
        plan_.most_transfers = std::max(plan_.most_transfers, added.size());
    }

private:
    /// The peer need not have a list, so the messages do not depend on whether this rank has one.
    void add_step(const Step& step) {
        const bool is_local_on_parts = step.peer < 0 && (is_in_parts(step.from) || is_in_parts(step.to));
        if (joins_blocks_ && !is_local_on_parts) return add_plan_step(step, step.chunks);
        for (int chunk = step.chunks.first; chunk < step.chunks.end(); ++chunk) add_plan_step(step, {chunk, 1});
    }

    /// Whether each block of `place` is a buffer of its own.
    bool is_in_parts(Place place) const noexcept {
        return place.storage != Storage::scratch && side_of(place).places != nullptr;
    }

    const CollectiveArguments::Side& side_of(Place place) const noexcept {
        return place.storage == Storage::input ? arguments_.input : arguments_.output;
    }

    void add_plan_step(const Step& step, Chunks chunks) {
        const bool is_send = step.action == Action::send;
        const Place measured = is_send ? step.from : step.to;
        const std::size_t count = (measured.storage == Storage::output ? out_ : in_).extent(chunks).count;
        // An empty message still carries the signature, but once is enough.
        if (count == 0 && (segment_ > 0 || step.peer < 0)) return;

        PlanStep& planned = plan_.steps.emplace_back();
        const bool is_plain_copy = step.action == Action::convert && arguments_.reduction.combiner() != nullptr;
        planned.action = is_plain_copy ? Action::copy : step.action;
        planned.forms = {step.to.form, step.from.form, step.sent,
                         streams_ && step.to == output && reread_.shared_with(chunks).count == 0, step.other_first};
        if (step.action != Action::receive) planned.from = locate(step.from == deferred_ ? input : step.from, chunks);
        if (!is_send) planned.to = locate(step.to, chunks);
        if (is_reduction(step.action)) planned.after = order_reduction(chunks);

        const Form form = step.action == Action::receive_reduce ? step.sent : measured.form;
        planned.size = planned.action == Action::convert ? count : count * value_size(form);
        const Topology& topology = *segmentation_.topology;
        if (topology.has_helpers && count * value_size(form) >= Helpers::least_bytes(topology.caches.own))
            planned.route = PlanStep::Route::shared;
        if (step.peer < 0) return;

        planned.receive_action = receive_action_of(step, planned.forms.streams, arguments_.reduction);
        planned.saves_unsent = step.from == deferred_;
        if (is_send && !planned.saves_unsent) planned.protocol = protocol_of(segmentation_, step.chunks, planned.size);
        planned.route = PlanStep::Route::message;
        if (chunks.count > 1 && count > 0) scatter(planned, step, chunks, form);
        planned.peer = segmentation_.members[step.peer];
        // Eight bits tell the segments in flight apart. Those that are further apart match in order.
        const auto ordinal = step.ordinal + static_cast<std::uint32_t>(chunks.first - step.chunks.first);
        planned.step = ordinal << 8 | static_cast<std::uint8_t>(segment_);
        if (arguments_.compares_lengths()) planned.digest = (is_send ? in_ : out_).blocks.count(chunks.first);
    }

    /// Makes a message of several blocks go straight to or from them, if they are separate buffers. A list is the input
    /// of a reduction and never its output, and only an alltoall, whose messages have one block, has two lists.
    void scatter(PlanStep& planned, const Step& step, Chunks chunks, Form form) {
        const Place place = step.action == Action::receive ? step.to : step.from;
        if (!is_in_parts(place)) return;
        const CollectiveArguments::Side& side = side_of(place);
        planned.route = PlanStep::Route::scattered_message;
        planned.protocol = Protocol::gathered;
        if (plan_.entries.empty()) plan_.entries.reserve(chunks_in_messages(*segmentation_.schedule));  // none may move
        const std::size_t first = plan_.entries.size();
        for (int chunk = chunks.first; chunk < chunks.end(); ++chunk) {
            const std::size_t count = side.blocks.count(chunk);
            if (count == 0) continue;
            plan_.entries.push_back({side.places[chunk], count * value_size(form)});
        }
        planned.entries = std::span(plan_.entries).subspan(first);
    }

    /// Reductions of different chunks need not wait for one another.
    PlanStep::After order_reduction(Chunks chunks) noexcept {
        const bool waits = reducing_.shared_with(chunks).count > 0;
        reducing_ = waits ? chunks : reducing_.with(chunks);
        return waits ? PlanStep::After::reductions : PlanStep::After::none;
    }

    PlanStep::Location locate(Place place, Chunks chunks) const noexcept {
        if (place.storage == Storage::scratch) {
            const int first = segmentation_.schedule->scratch_buffers[place.buffer].chunks.first;
            const std::size_t offset = in_.packed_offset(chunks.first) - in_.packed_offset(first);
            return {place.storage, plan_.scratch_offsets[place.buffer] + offset * value_size(place.form)};
        }
        const Layout& layout = place.storage == Storage::input ? in_ : out_;
        const CollectiveArguments::Side& side = side_of(place);
        const std::size_t offset = layout.extent(chunks).offset;
        if (side.places == nullptr) return {place.storage, (offset - side.origin) * arguments_.element_size};
        const std::size_t within = offset - layout.blocks.offset(chunks.first);
        return {place.storage, side.places[chunks.first] + within * arguments_.element_size};
    }

    std::size_t value_size(Form form) const noexcept {
        return form == Form::element ? arguments_.element_size : arguments_.partial_size;
    }

    const Segmentation& segmentation_;
    const CollectiveArguments& arguments_;
    std::size_t segment_;
    bool streams_;
    Chunks reread_ = reread_chunks(*segmentation_.schedule);
    std::optional<Place> deferred_ = deferred_copy(segmentation_);
    Plan& plan_;
    Layout in_;
    Layout out_;                // differs only in an alltoall
    Chunks reducing_;           // covers the reductions of this round that may still be under way
    bool joins_blocks_ = true;  // a step's chunks are one message
};

}  // namespace

Segmentation::Segmentation(const CollectiveArguments& planned, const Schedule& followed, const Topology& shared,
                           std::span<const int> world_ranks, std::size_t most_bytes) noexcept
    : arguments(&planned),
      schedule(&followed),
      topology(&shared),
      members(world_ranks),
      segment_length(segment_length_of(planned, shared, followed, most_bytes)) {
    if (planned.count > segment_length) segment_count = (planned.count - 1) / segment_length + 1;
}

void Plan::assign(const Segmentation& segmentation, std::size_t segment) {
    steps.clear();
    entries.clear();
    scratch_offsets.clear();
    scratch_bytes = most_transfers = 0;
    PlanWriter writer(segmentation, segment, *this);
    const std::span scratch_buffers = segmentation.schedule->scratch_buffers;
    const std::size_t deferred = deferred_copy(segmentation) ? 1 : 0;
    for (const ScratchBuffer& buffer : scratch_buffers.first(scratch_buffers.size() - deferred))
        writer.add_scratch(buffer);
    for (std::size_t round = deferred; round < segmentation.schedule->round_count(); ++round) {
        writer.add_round(segmentation.schedule->round(round));
    }
}

}  // namespace tutti::detail

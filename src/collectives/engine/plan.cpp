#include "collectives/engine/plan.hpp"

#include <algorithm>
#include <bit>

namespace tutti::detail {

namespace {

// Each of these costs a round trip, and a loan a system call too. Where ranks take turns, a round trip is two switches.
constexpr std::size_t least_window_bytes = 2 << 10;
constexpr std::size_t least_crowded_window_bytes = 32 << 10;
constexpr std::size_t least_lent_bytes = 128 << 10;
constexpr std::size_t lent_chunk_bytes = 1 << 20;

/// Where a rank has as much to take as to give, one copy by the receiver beats one by each side.
bool lends_blocks(const Pass& pass) noexcept {
    return pass.collective == Collective::allgather || pass.collective == Collective::alltoall;
}

/// Whether a rank may be through with the pass before those that it sends to have called.
bool is_one_way(const Pass& pass) noexcept {
    using enum Collective;
    const Collective kind = pass.collective;
    return kind == broadcast || kind == reduce || kind == gather || kind == scatter;
}

/// A lower bound on the bytes of `chunks` in all segments together.
std::size_t bytes_in_all_segments(const Plan& plan, Chunks chunks) noexcept {
    const Pass& pass = *plan.pass;
    if (pass.in_blocks) return Layout{pass.input.blocks}.extent(chunks).count * pass.element_size;
    const std::size_t last_length = pass.count - (plan.segment_count - 1) * plan.segment_length;
    const auto divisor = static_cast<std::size_t>(plan.schedule->chunk_count);
    const std::size_t in_chunk = (plan.segment_count - 1) * (plan.segment_length / divisor) + last_length / divisor;
    return in_chunk * static_cast<std::size_t>(chunks.count) * pass.element_size;
}

/// A window makes its sender wait for the reader's call. So there is none where frames might spare it that wait, or a
/// program that works on ordinary memory would deadlock on mapped memory.
Conveyance conveyance_of(const Plan& plan, Chunks chunks, std::size_t bytes) noexcept {
    if (lends_blocks(*plan.pass) && bytes >= least_lent_bytes) return Conveyance::loan;
    if (bytes < (plan.topology->crowded ? least_crowded_window_bytes : least_window_bytes)) return Conveyance::frames;
    const bool may_run_ahead = is_one_way(*plan.pass) && bytes_in_all_segments(plan, chunks) <= plan.eager_bytes;
    return may_run_ahead ? Conveyance::frames : Conveyance::window;
}

/// A chunk stays in the core's own cache between two rounds, beside the one that it is folded with. Ranks that take
/// turns share that cache. Between hosts it is the link that counts, and a chunk is to be worth its messages.
std::size_t chunk_bytes_of(const Topology& topology, std::size_t chunks) noexcept {
    constexpr std::size_t across_hosts = 256 << 10;
    constexpr std::size_t least = 32 << 10;
    if (!topology.one_host) return across_hosts;
    const std::size_t sharers = topology.crowded ? std::max<std::size_t>(chunks, 2) : 2;
    return std::max(std::bit_floor(topology.caches.own / sharers), least);
}

std::size_t segment_bytes_of(const Pass& pass, const Topology& topology, std::size_t chunks,
                             std::size_t most_bytes) noexcept {
    if (pass.collective == Collective::allgather) return chunks * lent_chunk_bytes;  // it needs no scratch memory
    return std::min(chunks * (lends_blocks(pass) ? lent_chunk_bytes : chunk_bytes_of(topology, chunks)), most_bytes);
}

std::size_t segment_length_of(const Pass& pass, const Topology& topology, int chunk_count,
                              std::size_t most_bytes) noexcept {
    const auto chunks = static_cast<std::size_t>(chunk_count);
    const std::size_t bytes = segment_bytes_of(pass, topology, chunks, most_bytes);
    const std::size_t room = pass.in_blocks ? std::max<std::size_t>(bytes / chunks, 1) : bytes;
    return std::max<std::size_t>(room / pass.partial_size, 1);
}

/// An output that does not fit in the cache beside its input will not be there when the caller reads it.
bool streams_output(const Plan& plan) noexcept {
    const Pass& pass = *plan.pass;
    const bool has_all_blocks =
        pass.in_blocks && pass.collective != Collective::reduce_scatter && pass.collective != Collective::scatter;
    const std::size_t count = has_all_blocks ? pass.output.blocks.offset(plan.schedule->chunk_count) : pass.count;
    return count * pass.element_size >= plan.topology->caches.share / 2 && !pass.in_place;
}

/// Covers the chunks that are read again from the output.
Chunks reread_chunks(const Schedule& schedule) noexcept {
    Chunks reread;
    for (const Step& step : schedule.steps) {
        if (step.from == output || step.other == output) reread = reread.with(step.chunks);
    }
    return reread;
}

class ItineraryWriter {
public:
    ItineraryWriter(const Plan& plan, std::size_t segment, Itinerary& itinerary) noexcept
        : plan_(plan), pass_(*plan.pass), segment_(segment), streams_(streams_output(plan)), itinerary_(itinerary) {
        const std::size_t begin = segment * plan.segment_length;
        if (pass_.in_blocks) {
            const std::size_t slice = plan.segment_count > 1 ? plan.segment_length : 0;
            in_ = {pass_.input.blocks, begin, slice};
            out_ = {pass_.output.blocks, begin, slice};
        } else {
            const std::size_t count = std::min(plan.segment_length, pass_.count - begin);
            in_ = out_ = {Blocks::even(count, plan.schedule->chunk_count), begin};
        }
    }

    void add_plane(const Plane& plane) {
        itinerary_.plane_offsets.push_back(itinerary_.scratch_bytes);
        const std::size_t count = in_.packed_offset(plane.chunks.end()) - in_.packed_offset(plane.chunks.first);
        itinerary_.scratch_bytes += (count * value_size(plane.form) + 63) & ~std::size_t{63};
    }

    /// Sends come first, since others wait for them, and folds last, since they wait for one another.
    void add_round(std::span<const Step> round) {
        const std::size_t first = itinerary_.moves.size();
        for (const Action action : {Action::send, Action::receive, Action::copy}) {
            for (const Step& step : round) {
                if (step.action == action) add_step(step);
            }
        }
        folding_ = {};
        for (const Step& step : round) {
            if (is_fold(step.action)) add_step(step);
        }
        const std::span added = std::span(itinerary_.moves).subspan(first);
        if (added.empty()) return;
        added.front().after = Move::After::all;
        itinerary_.most_transfers = std::max(itinerary_.most_transfers, added.size());
    }

private:
    void add_step(const Step& step) {
        if (in_.slice == 0) return add_move(step, step.chunks);
        for (int chunk = step.chunks.first; chunk < step.chunks.end(); ++chunk) add_move(step, {chunk, 1});
    }

    void add_move(const Step& step, Chunks chunks) {
        const bool is_send = step.action == Action::send;
        const Place measured = is_send ? step.from : step.to;
        const std::size_t count = (measured.storage == Storage::output ? out_ : in_).extent(chunks).count;
        // An empty message still carries the signature, but once is enough.
        if (count == 0 && (segment_ > 0 || step.peer < 0)) return;

        Move& move = itinerary_.moves.emplace_back();
        move.action = step.action;
        move.landing = {.to = step.to.form,
                        .mine = step.from.form,
                        .theirs = step.other.form,
                        .theirs_first = step.other_first,
                        .streams = streams_ && step.to == output && reread_.shared_with(chunks).count == 0};
        if (step.action != Action::receive) move.from = locate(step.from == deferred_ ? input : step.from, chunks);
        if (step.action == Action::reduce) move.other = locate(step.other, chunks);
        if (!is_send) move.to = locate(step.to, chunks);
        if (is_fold(step.action)) move.after = order_fold(chunks);

        const bool is_local_fold = is_fold(step.action) && step.peer < 0;
        const Form form = step.action == Action::receive_reduce ? step.other.form : measured.form;
        move.size = is_local_fold ? count : count * value_size(form);
        if (step.peer < 0) return;

        move.spills = step.from == deferred_;
        if (is_send && !move.spills) move.conveyance = conveyance_of(plan_, step.chunks, move.size);
        move.peer = plan_.members[step.peer];
        // Eight bits tell the segments in flight apart. Those that are further apart match in order.
        const auto ordinal = step.ordinal + static_cast<std::uint32_t>(chunks.first - step.chunks.first);
        move.step = ordinal << 8 | static_cast<std::uint8_t>(segment_);
        // Only the two ends know the size of an alltoall's block, so it is compared here.
        if (pass_.collective == Collective::alltoall) move.digest = (is_send ? in_ : out_).blocks.count(chunks.first);
    }

    /// Folds of different chunks need not wait for one another.
    Move::After order_fold(Chunks chunks) noexcept {
        const bool waits = folding_.shared_with(chunks).count > 0;
        folding_ = waits ? chunks : folding_.with(chunks);
        return waits ? Move::After::folds : Move::After::none;
    }

    Move::Location locate(Place place, Chunks chunks) const noexcept {
        if (place.storage == Storage::scratch) {
            const int first = plan_.schedule->planes[place.plane].chunks.first;
            const std::size_t offset = in_.packed_offset(chunks.first) - in_.packed_offset(first);
            return {place.storage, itinerary_.plane_offsets[place.plane] + offset * value_size(place.form)};
        }
        const bool is_input = place.storage == Storage::input;
        const std::size_t offset = (is_input ? in_ : out_).extent(chunks).offset;
        return {place.storage, (offset - (is_input ? pass_.input : pass_.output).origin) * pass_.element_size};
    }

    std::size_t value_size(Form form) const noexcept {
        return form == Form::element ? pass_.element_size : pass_.partial_size;
    }

    const Plan& plan_;
    const Pass& pass_;
    std::size_t segment_;
    bool streams_;
    Chunks reread_ = reread_chunks(*plan_.schedule);
    std::optional<Place> deferred_ = plan_.schedule->deferrable_copy;
    Itinerary& itinerary_;
    Layout in_;
    Layout out_;      // differs only in an alltoall
    Chunks folding_;  // covers the folds of this round that may still be under way
};

}  // namespace

Plan::Plan(const Pass& planned, const Schedule& followed, const Topology& shared, std::span<const int> world_ranks,
           std::size_t most_bytes) noexcept
    : pass(&planned),
      schedule(&followed),
      topology(&shared),
      members(world_ranks),
      segment_length(segment_length_of(planned, shared, followed.chunk_count, most_bytes)) {
    if (planned.count > segment_length) segment_count = (planned.count - 1) / segment_length + 1;
}

void Itinerary::assign(const Plan& plan, std::size_t segment) {
    moves.clear();
    plane_offsets.clear();
    scratch_bytes = most_transfers = 0;
    ItineraryWriter writer(plan, segment, *this);
    const std::span planes = plan.schedule->planes;
    const std::size_t deferred = plan.schedule->deferrable_copy ? 1 : 0;
    for (const Plane& plane : planes.first(planes.size() - deferred)) writer.add_plane(plane);
    for (std::size_t round = deferred; round < plan.schedule->round_count(); ++round) {
        writer.add_round(plan.schedule->round(round));
    }
}

}  // namespace tutti::detail

#include "collectives/algorithms/algorithms.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "collectives/algorithms/in_place.hpp"
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail {
namespace {

// How many chunks an algorithm cuts a segment into, for a set of `size`.
int one_chunk(int /*size*/) { return 1; }
int chunk_per_member(int size) { return size; }
int chunk_per_receiver(int size) { return std::max(size - 1, 1); }
int power_of_two_chunks(int size) { return static_cast<int>(std::bit_floor<unsigned>(size)); }

Group everyone(const Role& role) { return Group::whole_set(role.topology.size, role.rank); }

template <auto Barrier>
Schedule build_barrier(const Role& role) {
    ScheduleBuilder builder(token.end());
    Barrier(builder, everyone(role));
    return std::move(builder).finish();
}

template <auto ChunkCount, auto Broadcast>
Schedule build_broadcast(const Role& role) {
    ScheduleBuilder builder(ChunkCount(role.topology.size));
    Broadcast(builder, everyone(role).starting_at(role.root), builder.all_chunks(), output);
    return std::move(builder).finish();
}

/// `Spread` is needed where `Reduce` leaves each member with less than the whole result.
template <auto ChunkCount, auto Reduce, auto... Spread>
Schedule build_allreduce(const Role& role) {
    ScheduleBuilder builder(ChunkCount(role.topology.size));
    const Group group = everyone(role);
    Reduce(builder, group, builder.all_chunks(), input, output);
    (Spread(builder, group, builder.all_chunks(), output), ...);
    return std::move(builder).finish();
}

using enum Collective;

constexpr auto table = std::to_array<Algorithm>({
    {barrier, "dissemination", build_barrier<dissemination_barrier>},
    {barrier, "star", build_barrier<star_barrier>},
    {broadcast, "binomial", build_broadcast<one_chunk, binomial_broadcast>},
    {broadcast, "chain", build_broadcast<one_chunk, chain_broadcast>},
    {broadcast, "scatter_allgather", build_broadcast<chunk_per_receiver, scatter_allgather_broadcast>},
    {broadcast, "star", build_broadcast<one_chunk, star_broadcast>},
    {allreduce, "recursive_doubling", build_allreduce<one_chunk, recursive_doubling_allreduce>},
    {allreduce, "halving_doubling", build_allreduce<power_of_two_chunks, halving_doubling_allreduce>},
    {allreduce, "ring", build_allreduce<chunk_per_member, ring_reduce_scatter, ring_allgather>},
    {allreduce, "direct", build_allreduce<chunk_per_member, direct_reduce_scatter, direct_allgather>},
    {allreduce, "star", build_allreduce<one_chunk, star_reduce, star_broadcast>},
});

constexpr std::size_t position_of(Collective collective, std::string_view name) noexcept {
    const auto matches = [&](const Algorithm& entry) { return entry.collective == collective && entry.name == name; };
    return std::ranges::find_if(table, matches) - table.begin();
}

/// A name that is not in the table does not compile.
consteval const Algorithm& named(Collective collective, std::string_view name) {
    return table.at(position_of(collective, name));
}

constexpr std::size_t kib = 1024;

/// Where ranks take turns on the cores, each round that depends on another rank costs a context switch. Few rounds then
/// matter more than an even load.
bool takes_turns(const Topology& topology) noexcept { return topology.crowded && topology.one_host; }

const Algorithm& select_barrier(const Topology& topology) noexcept {
    if (topology.size > 2 && takes_turns(topology)) return named(barrier, "star");
    return named(barrier, "dissemination");
}

const Algorithm& select_broadcast(const Topology& topology, std::size_t bytes) noexcept {
    const auto size = static_cast<std::size_t>(topology.size);
    if (takes_turns(topology)) return named(broadcast, "star");
    if (size <= 2 || bytes <= 32 * kib || bytes / size < 4 * kib) return named(broadcast, "binomial");
    // A chain is idle while it fills and drains, so it needs many more segments than links.
    if (bytes / size < 2048 * kib) return named(broadcast, "scatter_allgather");
    return named(broadcast, "chain");
}

const Algorithm& select_allreduce(const Topology& topology, std::size_t bytes) noexcept {
    const auto size = static_cast<std::size_t>(topology.size);
    if (size > 2 && takes_turns(topology)) {
        if (bytes <= 32 * kib) return named(allreduce, "star");
        return named(allreduce, "direct");
    }
    if (bytes <= (topology.one_host ? 8 : 32) * kib) return named(allreduce, "recursive_doubling");
    // Unless the size is a power of two, halving and doubling moves all the data twice more than a ring does.
    const std::size_t least_ring_chunk = (std::has_single_bit(size) ? 128 : 16) * kib;
    if (size > 3 && bytes / size < least_ring_chunk) return named(allreduce, "halving_doubling");
    return named(allreduce, "ring");
}

}  // namespace

std::span<const Algorithm> algorithms() noexcept { return table; }

const Algorithm* find_algorithm(Collective collective, std::string_view name) noexcept {
    const std::size_t position = position_of(collective, name);
    return position < table.size() ? &table[position] : nullptr;
}

const Algorithm& select_algorithm(Collective collective, const Topology& topology, std::size_t bytes) noexcept {
    switch (collective) {
    case barrier: return select_barrier(topology);
    case broadcast: return select_broadcast(topology, bytes);
    case allreduce: break;
    }
    return select_allreduce(topology, bytes);
}

Schedule build_schedule(const Algorithm& algorithm, const Role& role, bool in_place) {
    Schedule schedule = algorithm.build(role);
    if (in_place) protect_input(schedule);
    return schedule;
}

}  // namespace tutti::detail

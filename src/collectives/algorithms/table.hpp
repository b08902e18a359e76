// Every algorithm, put together from pieces. It is a header so that selection can look names up at compile time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/hierarchy.hpp"
#include "collectives/algorithms/pieces.hpp"

namespace tutti::detail::table {

// How many chunks an algorithm cuts a segment into, for a set of `size`.
constexpr int one_chunk(int /*size*/) { return 1; }
constexpr int chunk_per_member(int size) { return size; }
constexpr int chunk_per_receiver(int size) { return std::max(size - 1, 1); }
constexpr int power_of_two_chunks(int size) { return static_cast<int>(std::bit_floor<unsigned>(size)); }

inline Group everyone(const Role& role) { return Group::whole_set(role.topology.size, role.rank, role.in_rank_order); }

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

template <auto ChunkCount, auto Reduce>
Schedule build_reduce(const Role& role) {
    ScheduleBuilder builder(ChunkCount(role.topology.size));
    Reduce(builder, everyone(role).starting_at(role.root), builder.all_chunks(), input, output);
    return std::move(builder).finish();
}

template <auto ChunkCount, auto Piece>
Schedule build_unrooted(const Role& role) {
    ScheduleBuilder builder(ChunkCount(role.topology.size));
    Piece(builder, everyone(role), builder.all_chunks(), input, output);
    return std::move(builder).finish();
}

/// For a piece that takes the root's index.
template <auto ChunkCount, auto Piece>
Schedule build_with_root(const Role& role) {
    ScheduleBuilder builder(ChunkCount(role.topology.size));
    Piece(builder, everyone(role), role.root, builder.all_chunks(), input, output);
    return std::move(builder).finish();
}

using enum Collective;

inline constexpr auto entries = std::to_array<Algorithm>({
    {barrier, "dissemination", build_barrier<dissemination_barrier>},
    {barrier, "star", build_barrier<star_barrier>},
    {barrier, "leaders", leaders_barrier},
    {broadcast, "binomial", build_broadcast<one_chunk, binomial_broadcast>},
    {broadcast, "binary", build_broadcast<one_chunk, binary_broadcast>},
    {broadcast, "chain", build_broadcast<one_chunk, chain_broadcast>},
    {broadcast, "scatter_allgather", build_broadcast<chunk_per_receiver, scatter_allgather_broadcast>},
    {broadcast, "star", build_broadcast<one_chunk, star_broadcast>},
    {broadcast, "leaders", leaders_broadcast},
    {broadcast, "striped", striped_broadcast},
    {broadcast, "striped_binary", striped_binary_broadcast},
    {allreduce, "recursive_doubling", build_unrooted<one_chunk, recursive_doubling_allreduce>},
    {allreduce, "halving_doubling", build_unrooted<power_of_two_chunks, halving_doubling_allreduce>},
    {allreduce, "ring", build_unrooted<chunk_per_member, ring_allreduce>},
    {allreduce, "direct", build_unrooted<chunk_per_member, direct_allreduce>},
    {allreduce, "star", build_unrooted<one_chunk, star_allreduce>},
    {allreduce, "leaders", leaders_allreduce},
    {allreduce, "striped", striped_allreduce},
    {allreduce, "striped_halving", striped_halving_allreduce},
    {reduce, "binomial", build_reduce<one_chunk, binomial_reduce>},
    {reduce, "binary", build_reduce<one_chunk, binary_reduce>},
    {reduce, "chain", build_reduce<one_chunk, chain_reduce>},
    {reduce, "scatter_gather", build_reduce<chunk_per_member, scatter_gather_reduce>},
    {reduce, "star", build_reduce<one_chunk, star_reduce>},
    {reduce, "ordered_binomial", build_with_root<one_chunk, ordered_reduce>},
    {reduce, "ordered_halving", build_with_root<power_of_two_chunks, ordered_reduce>},
    {reduce, "leaders", leaders_reduce},
    {reduce, "striped", striped_reduce},
    {reduce, "striped_binary", striped_binary_reduce},
    {scan, "recursive_doubling", build_unrooted<one_chunk, doubling_scan>},
    {scan, "chain", build_unrooted<one_chunk, chain_scan>},
    {exclusive_scan, "recursive_doubling", build_unrooted<one_chunk, shifted_scan<doubling_scan>>},
    {exclusive_scan, "chain", build_unrooted<one_chunk, shifted_scan<chain_scan>>},
    {reduce_scatter, "recursive_halving", build_unrooted<chunk_per_member, halving_reduce_scatter>},
    {reduce_scatter, "ring", build_unrooted<chunk_per_member, ring_reduce_scatter>},
    {reduce_scatter, "direct", build_unrooted<chunk_per_member, direct_reduce_scatter>},
    {reduce_scatter, "ordered_halving", build_unrooted<chunk_per_member, ordered_reduce_scatter>},
    {reduce_scatter, "leaders", leaders_reduce_scatter},
    {reduce_scatter, "striped", striped_reduce_scatter},
    {allgather, "bruck", build_unrooted<chunk_per_member, bruck_allgather>},
    {allgather, "ring", build_unrooted<chunk_per_member, ring_allgather>},
    {allgather, "direct", build_unrooted<chunk_per_member, direct_allgather>},
    {allgather, "leaders", leaders_allgather},
    {allgather, "striped", striped_allgather},
    {gather, "binomial", build_with_root<chunk_per_member, binomial_gather>},
    {gather, "star", build_with_root<chunk_per_member, star_gather>},
    {scatter, "binomial", build_with_root<chunk_per_member, binomial_scatter>},
    {scatter, "star", build_with_root<chunk_per_member, star_scatter>},
    {alltoall, "direct", build_unrooted<chunk_per_member, direct_alltoall>},
    {alltoall, "pairwise", build_unrooted<chunk_per_member, pairwise_alltoall>},
});

/// The number of entries, if there is no such algorithm.
constexpr std::size_t position_of(Collective collective, std::string_view name) noexcept {
    const auto matches = [&](const Algorithm& entry) { return entry.collective == collective && entry.name == name; };
    return std::ranges::find_if(entries, matches) - entries.begin();
}

}  // namespace tutti::detail::table

// The table of algorithms, which drives both selection and the verifier's tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// What a schedule achieves. From `reduce_scatter` on, the data is in blocks: there is a chunk for each rank, and they
/// may differ in length. A rank's *own* chunk has its rank for an index. Scratch memory is laid out like the input, so
/// a rank must know the lengths of all the input's blocks, even of those that it does not have.
enum class Collective : std::uint8_t {
    barrier,
    broadcast,       ///< The data is in `output` on every rank, the root too.
    allreduce,       ///< Every rank has all chunks in `input` and in `output`.
    reduce,          ///< Only the root has an `output`.
    scan,            ///< As `allreduce`, but rank r's result comes from ranks 0 to r.
    exclusive_scan,  ///< Rank r's result comes from ranks 0 to r - 1. Rank 0 has no `output`.
    reduce_scatter,  ///< `input` has all chunks, and `output` the own one.
    allgather,       ///< `input` has the own chunk, and `output` all.
    gather,          ///< `input` has the own chunk. Only the root has an `output`, with all.
    scatter,         ///< Only the root has an `input`, with all chunks. `output` has the own one.
    /// Input chunk j goes to rank j, and output chunk j comes from rank j. Only the two ranks know how long it is, so
    /// each step has one chunk, and nothing is passed on.
    alltoall,
};

constexpr bool is_reduction(Collective collective) noexcept {
    return collective >= Collective::allreduce && collective <= Collective::reduce_scatter;
}

/// Whether there is a chunk for each rank.
constexpr bool is_in_blocks(Collective collective) noexcept { return collective >= Collective::reduce_scatter; }

/// The bytes of cache that a rank can count on. The defaults serve where the system does not tell.
struct Caches {
    std::size_t own = std::size_t{512} << 10;  ///< The largest data cache that a core has to itself, usually L2.
    std::size_t share = std::size_t{4} << 20;  ///< The last-level cache, divided by the job's ranks that run under it.
};

/// What all members of a set know about it alike.
struct Topology {
    int size = 1;
    bool one_host = true;
    bool oversubscribed = false;  ///< Some member shares its cores with more ranks than there are cores.
    /// The ranks on each host, or in each group that stands for one, ascending. Empty means one group of all.
    std::vector<std::vector<int>> groups{};
    Caches caches{};           ///< The least of any member.
    bool has_helpers = false;  ///< Some member shares large steps among threads. No choice of an algorithm rests on it.
    bool has_remote_reads = false;  ///< Between hosts, RDMA reads large messages from the sender's buffer.
};

struct TuningEntry;

/// The settings that affect the choice of algorithms. Of the first three, each overrules those before it.
struct Preferences {
    std::string_view algorithm = "auto";
    std::optional<bool> hierarchical{};
    bool reproducible = false;

    bool rounds_on_each_host = false;  ///< For the sums of half types. Only `reproducible` overrules it.

    const TuningEntry* tuned = nullptr;  ///< What was measured for sets of this shape. All the others overrule it.

    /// Of one call, not the user's: its reductions convert the elements, and are slower than its copies.
    bool widens = false;

    bool in_rank_order = false;  ///< Also of one call: see `Role`.
};

/// All that an algorithm's schedule depends on.
struct Role {
    const Topology& topology;
    int rank = 0;
    int root = 0;

    /// The reduction is not commutative, so each of its steps joins two adjacent runs of ranks, with the lower on the
    /// left. Every algorithm can do that.
    bool in_rank_order = false;
};

struct Algorithm {
    Collective collective;
    std::string_view name;
    Schedule (*build)(const Role&);  ///< Works for any number of ranks, with an input that is not the output.
};

std::span<const Algorithm> algorithms() noexcept;

/// Null if `collective` has no algorithm of that name.
const Algorithm* find_algorithm(Collective collective, std::string_view name) noexcept;

/// The fastest algorithm for `bytes` of data, or in the longest block. For alltoall, where ranks may differ in `bytes`,
/// they do not count.
const Algorithm& select_algorithm(Collective collective, const Topology& topology, std::size_t bytes,
                                  const Preferences& preferences = {}) noexcept;

/// The allreduce for `rounds_on_each_host`, in which only elements cross the network. It rounds each host's sum, which
/// the entries of `algorithms()` never do, so it is not among them.
const Algorithm& select_rounding_allreduce(const Topology& topology) noexcept;

/// For values whose sizes only their senders know. It has one chunk, and each of its rounds only sends, only receives,
/// or has one peer. So no rank is held up if a round passes all the sizes before any of the values.
const Algorithm& select_value_allreduce(const Topology& topology, const Preferences& preferences) noexcept;

/// The algorithm's schedule. With `in_place`, it is also right when chunk c of the input is chunk c of the output,
/// wherever both exist. Ranks need not agree on `in_place`.
inline Schedule build_schedule(const Algorithm& algorithm, const Role& role, bool in_place) {
    Schedule schedule = algorithm.build(role);
    schedule.is_direct = algorithm.name == "direct";
    if (in_place) protect_input(schedule);
    return schedule;
}

}  // namespace tutti::detail

// Which algorithm is the fastest. All members must choose alike, so a choice rests only on what they share.
#include <algorithm>
#include <bit>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/table.hpp"
#include "collectives/algorithms/tuning.hpp"

namespace tutti::detail {
namespace {

using enum Collective;

/// A name that is not in the table does not compile.
consteval const Algorithm& named(Collective collective, std::string_view name) {
    return table::entries.at(table::position_of(collective, name));
}

constexpr std::size_t kib = 1024;

/// Where ranks share cores, each round that depends on another rank costs a context switch. Few rounds then
/// matter more than an even load.
bool is_oversubscribed(const Topology& topology) noexcept { return topology.oversubscribed && topology.one_host; }

const Algorithm& select_barrier(const Topology& topology) noexcept {
    if (topology.size > 2 && is_oversubscribed(topology)) return named(barrier, "star");
    return named(barrier, "dissemination");
}

/// Whether a segment of `bytes` is too little to share out among `size` members.
bool is_thin(std::size_t bytes, std::size_t size) noexcept {
    return std::min(bytes, max_segment_bytes) / size < 4 * kib;
}

/// For a broadcast or a reduce, whose algorithms mirror each other.
std::string_view rooted_name(const Topology& topology, std::size_t bytes, std::string_view shared_out) noexcept {
    const auto size = static_cast<std::size_t>(topology.size);
    if (is_oversubscribed(topology)) return "star";
    if (size <= 2 || bytes <= 32 * kib) return "binomial";
    // A chain is idle while it fills and drains, so it needs many more segments than links.
    if (bytes / size >= 2048 * kib) return "chain";
    return is_thin(bytes, size) ? "binary" : shared_out;
}

/// The most that is best reduced whole in each of a few rounds: about what the link carries in the time of a round.
std::size_t most_for_doubling(const Topology& topology) noexcept { return (topology.one_host ? 8 : 32) * kib; }

/// Whether a ring of `length` beats halving and doubling, when `sharers` such rings share the data. Unless the length
/// is a power of two, halving and doubling moves all the data twice more.
bool favours_ring(std::size_t length, std::size_t bytes, std::size_t sharers = 1) noexcept {
    const std::size_t least_chunk = (std::has_single_bit(length) ? 128 : 16) * kib;
    return length <= 3 || std::min(bytes, max_segment_bytes) / length / sharers >= least_chunk;
}

/// So few neighbours can each read from all the others. Only inputs and results travel then, which the reader takes in
/// their place if they are mapped.
bool are_few_neighbours(const Topology& topology) noexcept { return topology.one_host && topology.size <= 8; }

const Algorithm& select_allreduce(const Topology& topology, std::size_t bytes, bool widens) noexcept {
    const auto size = static_cast<std::size_t>(topology.size);
    const std::size_t cache = topology.caches.own;
    // The root of a star reduces alone, which is quick while everybody's data fits in its cache.
    if (size > 2 && is_oversubscribed(topology))
        return bytes <= cache / size ? named(allreduce, "star") : named(allreduce, "direct");
    // Two members move the same bytes either way, and one exchange spares them a round. But each reduces all of the
    // data, which shows once that has outgrown the cache or must be converted, unless a network is slower still.
    const bool has_slow_link = !topology.one_host && !topology.has_remote_reads;
    const bool is_one_exchange = size == 2 && (has_slow_link || (bytes <= cache / 2 && !widens));
    if (is_one_exchange || bytes <= most_for_doubling(topology)) return named(allreduce, "recursive_doubling");
    if (are_few_neighbours(topology)) return named(allreduce, "direct");
    if (favours_ring(size, bytes)) return named(allreduce, "ring");
    return named(allreduce, "halving_doubling");
}

/// Doubling moves the data once in each round. A chain moves it once in all, but its last member waits for a chunk to
/// pass every link.
std::string_view scan_name(const Topology& topology, std::size_t bytes) noexcept {
    if (bytes <= most_for_doubling(topology)) return "recursive_doubling";
    const auto links = static_cast<std::size_t>(topology.size - 1);
    const std::size_t chunks = bytes / (256 * kib) + 1;
    const auto rounds = static_cast<std::size_t>(std::bit_width(links));
    return is_oversubscribed(topology) || links + chunks <= chunks * rounds ? "chain" : "recursive_doubling";
}

/// With so few members, passing data on would save each at most one message, and cost a round.
bool favours_one_round(const Topology& topology) noexcept { return topology.size <= 4 || is_oversubscribed(topology); }

const Algorithm& select_reduce_scatter(const Topology& topology, std::size_t block_bytes) noexcept {
    if (favours_one_round(topology)) return named(reduce_scatter, "direct");
    if (block_bytes <= 32 * kib) return named(reduce_scatter, "recursive_halving");
    return are_few_neighbours(topology) ? named(reduce_scatter, "direct") : named(reduce_scatter, "ring");
}

const Algorithm& select_allgather(const Topology& topology, std::size_t block_bytes) noexcept {
    if (favours_one_round(topology)) return named(allgather, "direct");
    if (block_bytes <= 32 * kib) return named(allgather, "bruck");
    return named(allgather, "ring");
}

/// The root of a gather or a scatter moves every block in any case. A tree spares it only messages, and moves blocks
/// several times for that.
std::string_view gather_name(const Topology& topology, std::size_t block_bytes) noexcept {
    return !favours_one_round(topology) && block_bytes <= 2 * kib ? "binomial" : "star";
}

const Algorithm& select_alltoall(const Topology& topology) noexcept {
    if (topology.size <= 32 || is_oversubscribed(topology)) return named(alltoall, "direct");
    return named(alltoall, "pairwise");
}

/// Null if the collective reduces nothing. All of these but the scans use one tree.
const Algorithm* select_reproducible(Collective collective, const Topology& topology, std::size_t bytes) noexcept {
    const bool is_small = topology.size <= 2 || bytes <= most_for_doubling(topology);
    switch (collective) {
    case allreduce: return is_small ? &named(allreduce, "recursive_doubling") : &named(allreduce, "halving_doubling");
    case reduce: return is_small ? &named(reduce, "ordered_binomial") : &named(reduce, "ordered_halving");
    case reduce_scatter: return &named(reduce_scatter, "ordered_halving");
    case scan:
    case exclusive_scan: return find_algorithm(collective, "recursive_doubling");
    case barrier:
    case broadcast:
    case allgather:
    case gather:
    case scatter:
    case alltoall: break;
    }
    return nullptr;
}

/// Null if there is nothing to gain: the collective moves each byte once anyway, or there is only one level.
const Algorithm* select_hierarchical(Collective collective, const Topology& topology, std::size_t bytes) noexcept {
    const std::size_t hosts = topology.groups.size();
    const auto size = static_cast<std::size_t>(topology.size);
    if (hosts <= 1 || hosts == size) return nullptr;
    if (collective == barrier || bytes <= (is_in_blocks(collective) ? 4 : 32) * kib)
        return find_algorithm(collective, "leaders");
    if (collective == allreduce && !favours_ring(hosts, bytes, size / hosts))
        return &named(allreduce, "striped_halving");
    const bool is_rooted = collective == broadcast || collective == reduce;
    return find_algorithm(collective, is_rooted && is_thin(bytes, size) ? "striped_binary" : "striped");
}

bool has_interleaved_groups(const Topology& topology) noexcept {
    return std::ranges::any_of(topology.groups, [](const std::vector<int>& ranks) {
        return !ranks.empty() && ranks.back() - ranks.front() >= std::ssize(ranks);
    });
}

const Algorithm& select_flat(Collective collective, const Topology& topology, std::size_t bytes, bool widens) noexcept {
    switch (collective) {
    case barrier: return select_barrier(topology);
    case broadcast: return *find_algorithm(broadcast, rooted_name(topology, bytes, "scatter_allgather"));
    case allreduce: return select_allreduce(topology, bytes, widens);
    case reduce: return *find_algorithm(reduce, rooted_name(topology, bytes, "scatter_gather"));
    case scan:
    case exclusive_scan: return *find_algorithm(collective, scan_name(topology, bytes));
    case reduce_scatter: return select_reduce_scatter(topology, bytes);
    case allgather: return select_allgather(topology, bytes);
    case gather: return *find_algorithm(gather, gather_name(topology, bytes));
    case scatter: return *find_algorithm(scatter, gather_name(topology, bytes));
    case alltoall: break;
    }
    return select_alltoall(topology);
}

}  // namespace

std::span<const Algorithm> algorithms() noexcept { return table::entries; }

const Algorithm* find_algorithm(Collective collective, std::string_view name) noexcept {
    const std::size_t position = table::position_of(collective, name);
    return position < table::entries.size() ? &table::entries[position] : nullptr;
}

const Algorithm& select_rounding_allreduce(const Topology& topology) noexcept {
    static constexpr Algorithm striped{allreduce, "striped_rounding", striped_rounding_allreduce};
    const bool has_levels = topology.groups.size() > 1 && std::ssize(topology.groups) < topology.size;
    return has_levels ? striped : named(allreduce, "direct");
}

const Algorithm& select_algorithm(Collective collective, const Topology& topology, std::size_t bytes,
                                  const Preferences& preferences) noexcept {
    // In rank order, the members of a host can reduce among themselves only if their ranks are adjacent.
    const bool is_flat = preferences.in_rank_order && has_interleaved_groups(topology);
    const Algorithm* const hierarchical = is_flat ? nullptr : select_hierarchical(collective, topology, bytes);
    for (const Algorithm* choice :
         {preferences.reproducible ? select_reproducible(collective, topology, bytes) : nullptr,
          preferences.hierarchical.value_or(false) ? hierarchical : nullptr,
          find_algorithm(collective, preferences.algorithm),
          preferences.hierarchical.has_value() ? nullptr : select_tuned(preferences.tuned, collective, bytes),
          preferences.hierarchical.has_value() ? nullptr : hierarchical}) {
        if (choice != nullptr) return *choice;
    }
    return select_flat(collective, topology, bytes, preferences.widens);
}

const Algorithm& select_value_allreduce(const Topology& topology, const Preferences& preferences) noexcept {
    return select_algorithm(
        allreduce, topology, 0,
        {.hierarchical = preferences.hierarchical, .reproducible = preferences.reproducible, .in_rank_order = true});
}

}  // namespace tutti::detail

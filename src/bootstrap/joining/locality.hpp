#pragma once

#include <span>
#include <vector>

#include "bootstrap/settings.hpp"
#include "collectives/algorithms/tuning.hpp"
#include "collectives/engine/membership.hpp"

namespace tutti::detail {

/// What every rank knows about every rank.
struct Locality {
    int host = -1;                ///< Equal for the ranks of one host. -1 for a replacement that this rank has not met.
    bool oversubscribed = false;  ///< Its machine has more of the job's ranks than cores for them.
    int machine = 0;              ///< Equal for ranks with one loopback interface, as those of virtual hosts have.
    int gpu_rank = -1;            ///< Its number among that machine's ranks that may pass device buffers, or -1.
    bool has_remote_reads = false;  ///< All of the ranks with which the job started have them, on every rail.

    // A replacement counts as having those of the rank in whose place it comes.
    Caches caches{};
    int threads = 1;  ///< For a large operation: the caller's, and the helpers.
};

/// How `rank` sees the set of `members`. All are world ranks, which index `world`. The view refers to
/// `settings` and to `tuning`.
Membership view_of_set(std::vector<int> members, int rank, std::span<const Locality> world, const Settings& settings,
                       const TuningTable* tuning = nullptr);

SetShape shape_of(const Membership& view, const Settings& settings);

}  // namespace tutti::detail

#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/mix.hpp"
#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// This rank's view of a set.
struct Membership {
    int size() const noexcept { return topology.size; }

    /// A lane's share of memory that is `bytes` for each of a few lanes. More lanes get less.
    std::size_t for_one_lane(std::size_t bytes) const noexcept {
        constexpr int few = 4;
        return std::bit_floor(bytes * few / static_cast<std::size_t>(std::max(lanes, few)));
    }

    /// Sets `members` and what is derived from it alone.
    void assign_members(std::vector<int> world_ranks) {
        members = std::move(world_ranks);
        order_digest = 1;
        for (const int member : members) order_digest = mix(order_digest, static_cast<std::uint64_t>(member));
        by_world_rank.resize(members.size());
        std::iota(by_world_rank.begin(), by_world_rank.end(), 0);
        std::ranges::sort(by_world_rank, {}, [&](int member) { return members[member]; });
    }

    /// -1 if it is no member.
    int rank_of(int world_rank) const noexcept {
        if (world_rank >= 0 && world_rank < std::ssize(members) && members[world_rank] == world_rank) return world_rank;
        const auto found =
            std::ranges::lower_bound(by_world_rank, world_rank, {}, [&](int member) { return members[member]; });
        return found != by_world_rank.end() && members[*found] == world_rank ? *found : -1;
    }

    /// The ranks of each host, or with a `group_size` those of each run of so many ranks.
    std::vector<std::vector<int>> groups(std::optional<int> group_size = std::nullopt) const {
        std::vector<std::vector<int>> all;
        for (int member = 0; member < size(); ++member) {
            const int group = group_size ? member / *group_size : hosts[member];
            if (group == std::ssize(all)) all.emplace_back();
            all[group].push_back(member);
        }
        return all;
    }

    bool is_mixed() const noexcept { return has_gpus && has_host_ranks; }

    std::vector<int> members;      ///< World ranks, by rank in the set.
    std::vector<int> hosts;        ///< Each member's, numbered in the order of their first members.
    std::vector<int> local_ranks;  ///< Each member's number among those on its host.
    int rank = -1;                 ///< In the set, or -1.
    Topology topology;
    Preferences preferences;
    int lanes = 1;
    bool has_gpus = false;        ///< Some member may pass device buffers.
    bool has_host_ranks = false;  ///< Some member may not.
    bool has_high_priority = false;

    std::vector<int> by_world_rank;  ///< The ranks in the set, in the order of their world ranks.

    /// A set's identity does not depend on the order of its members, so its calls' digests include this.
    std::uint64_t order_digest = 0;
};

}  // namespace tutti::detail

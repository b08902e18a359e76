// Choices of algorithm that were measured on the user's cluster, and take the place of the built-in ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

/// What sets must have in common for one measurement to serve them all.
struct SetShape {
    struct Hosts {
        bool operator==(const Hosts&) const = default;

        int count = 1;
        int members = 1;  ///< On each.
    };

    bool operator==(const SetShape&) const = default;

    /// Keeps `hosts` in order: one element for each number of members, the largest first.
    void add(Hosts more);

    std::vector<Hosts> hosts{};
    bool oversubscribed = false;
    int group_size = 0;  ///< Zero if the hierarchy is one of hosts.
};

inline constexpr std::size_t no_size_limit = SIZE_MAX;

/// The sizes are those that `select_algorithm` gets. A rule for a collective that `ignores_size` covers them all.
struct TuningRule {
    bool operator==(const TuningRule&) const = default;

    const Algorithm* algorithm = nullptr;
    std::size_t from = 0;
    std::size_t below = no_size_limit;
};

struct TuningEntry {
    bool operator==(const TuningEntry&) const = default;

    SetShape shape;
    std::vector<TuningRule> rules{};  ///< Those of one collective do not overlap.
};

using TuningTable = std::vector<TuningEntry>;

/// A barrier has no size, and the members of an alltoall may differ in theirs.
constexpr bool ignores_size(Collective collective) noexcept {
    return collective == Collective::barrier || collective == Collective::alltoall;
}

/// As the user calls it.
std::string_view collective_name(Collective collective) noexcept;

/// Null if the table has none for that shape.
const TuningEntry* find_entry(const TuningTable& table, const SetShape& shape) noexcept;

/// Null if `entry` is, or has no rule for the call.
const Algorithm* select_tuned(const TuningEntry* entry, Collective collective, std::size_t bytes) noexcept;

}  // namespace tutti::detail

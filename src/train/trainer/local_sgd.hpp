#pragma once

#include <tutti/train/checkpoint.hpp>

#include <array>
#include <deque>

#include "train/trainer/layout.hpp"
#include "train/trainer/vote.hpp"

namespace tutti::train::detail {

/// Decides when the members average their parameters, and does so.
class LocalSgd {
public:
    LocalSgd(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Layout& layout,
             bool has_subsets);

    bool is_due(std::int64_t steps) const noexcept;

    /// Whether a member that is at `steps` has any that the others' parameters lack.
    bool has_news(std::int64_t steps) const noexcept { return steps > schedule_[last_averaging]; }

    /// A collective, after a vote. Members without data get the average and add nothing to it. Returns the most steps
    /// that any has taken.
    Task<std::int64_t> average(std::span<const Ballot> ballots);

    void add_to(Checkpoint& checkpoint);

private:
    Task<> average_parameters(std::span<const Ballot> ballots);
    void adapt(std::span<const Ballot> ballots) noexcept;

    enum : std::uint8_t { last_averaging, period };
    enum : std::uint8_t { first_loss, first_rate };

    int rank_;
    const Strategy& strategy_;
    std::deque<Entry>& entries_;
    const Layout& layout_;
    std::array<std::int64_t, 2> schedule_;  // arrays, for the checkpoint
    std::array<double, 2> baseline_{};
    std::vector<std::uint8_t> size_marker_;
};

}  // namespace tutti::train::detail

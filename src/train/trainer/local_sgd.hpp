#pragma once

#include <tutti/train/checkpoint.hpp>

#include <array>
#include <deque>

#include "train/trainer/announcements.hpp"
#include "train/trainer/gradient_layout.hpp"

namespace tutti::train::detail {

/// Under local SGD a member may wait a whole period for the others, so it gets the set's timeout for each step of that.
std::chrono::milliseconds timeout_for_period(const ProcessSet& set, const Strategy& strategy) noexcept;

/// Decides when the members average their parameters, and does so.
class LocalSgd {
public:
    LocalSgd(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries,
             const GradientLayout& layout, bool has_subsets);

    bool is_due(std::int64_t steps) const noexcept;

    /// Whether a member that is at `steps` has any that the others' parameters lack.
    bool has_unaveraged_steps(std::int64_t steps) const noexcept { return steps > schedule_[last_averaging]; }

    /// A collective, after the announcements. Members without data get the average and add nothing to it. Returns the
    /// most steps that any has taken.
    Task<std::int64_t> average(std::span<const Announcement> announcements);

    void add_to(Checkpoint& checkpoint);

private:
    Task<> average_parameters(std::span<const Announcement> announcements);
    void adapt(std::span<const Announcement> announcements) noexcept;

    enum : std::uint8_t { last_averaging, period };
    enum : std::uint8_t { first_loss, first_rate };

    int rank_;
    const Strategy& strategy_;
    std::deque<ParameterEntry>& entries_;
    const GradientLayout& layout_;
    std::array<std::int64_t, 2> schedule_;  // arrays, for the checkpoint
    std::array<double, 2> baseline_{};
    std::vector<std::uint8_t> size_marker_;
};

}  // namespace tutti::train::detail

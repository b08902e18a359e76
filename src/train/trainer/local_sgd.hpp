#pragma once

#include <tutti/train/checkpoint.hpp>
#include <tutti/train/trainer.hpp>

#include <array>
#include <deque>

#include "train/trainer/layout.hpp"

namespace tutti::train::detail {

/// Decides when the members average their parameters, and does so.
class LocalSgd {
public:
    LocalSgd(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Layout& layout);

    bool is_due(std::int64_t step) const noexcept;

    /// A collective. Members that have taken no step since the last one get the average without adding to it. It sets
    /// `step` to the highest of all, and returns whether any member `goes_on`.
    Task<bool> average(std::int64_t& step, StepReport report, bool goes_on);

    void add_to(Checkpoint& checkpoint);

private:
    struct Standing {
        std::int64_t step;
        StepReport report;
        std::int64_t goes_on;
    };

    Task<> average_parameters(std::span<const Standing> standings);
    void adapt(std::span<const Standing> standings) noexcept;
    bool has_worked(const Standing& standing) const noexcept { return standing.step > schedule_[last_averaging]; }

    enum : std::uint8_t { last_averaging, period };
    enum : std::uint8_t { first_loss, first_rate };

    ProcessSet set_;
    const Strategy& strategy_;
    std::deque<Entry>& entries_;
    const Layout& layout_;
    std::array<std::int64_t, 2> schedule_;  // arrays, for the checkpoint
    std::array<double, 2> baseline_{};
};

}  // namespace tutti::train::detail

#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "train/trainer/agreement.hpp"
#include "train/trainer/reducer.hpp"

namespace tutti::train::detail {

/// Gives the entries their teams, their gradients' storage and their buckets.
class Layout {
public:
    Layout(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Agreement& agreement);

    /// In an order that all members have in common, as device operations need.
    const std::deque<Team>& teams() const noexcept { return teams_; }

    /// For the gradients that a step combines, and for those that an adapter's backward pass does.
    Reducer& step_reducer() noexcept { return step_reducer_; }
    Reducer& backward_reducer() noexcept { return backward_reducer_; }
    Reducer& reducer_of(const Entry& entry) noexcept {
        return entry.is_reduced_in_backward ? backward_reducer_ : step_reducer_;
    }

private:
    void form_teams(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries);
    void add_bucket(const Strategy& strategy, std::vector<Entry*> entries, const Agreement& agreement);

    /// Lays the entries' gradients side by side, and returns them as one buffer.
    static Buffer offer_storage(std::span<Entry* const> entries);

    std::deque<Team> teams_;
    Reducer step_reducer_;
    Reducer backward_reducer_;
};

}  // namespace tutti::train::detail

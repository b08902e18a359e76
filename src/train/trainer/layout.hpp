#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "train/trainer/agreement.hpp"
#include "train/trainer/bucket.hpp"

namespace tutti::train::detail {

/// Gives the entries their teams, their gradients' storage and their buckets.
class Layout {
public:
    Layout(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries, const Agreement& agreement);

    /// Both are in an order that all members have in common, as device operations need. The buckets' is that in which
    /// a backward pass fills them.
    const std::deque<Team>& teams() const noexcept { return teams_; }
    const std::vector<std::unique_ptr<Bucket>>& buckets() const noexcept { return buckets_; }

private:
    void form_teams(const ProcessSet& set, const Strategy& strategy, std::deque<Entry>& entries);
    void add_bucket(const Strategy& strategy, std::vector<Entry*> entries, const Agreement& agreement);

    /// Lays the entries' gradients side by side, and returns them as one buffer.
    Buffer offer_storage(std::span<Entry* const> entries);

    std::deque<Team> teams_;
    std::vector<std::shared_ptr<void>> memory_;
    std::vector<std::unique_ptr<Bucket>> buckets_;
};

}  // namespace tutti::train::detail

#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "train/trainer/model_check.hpp"
#include "train/trainer/reducer.hpp"
#include "train/trainer/shards.hpp"

namespace tutti::train::detail {

/// Gives the entries their sets of sharers, their gradients' storage and their buckets.
class GradientLayout {
public:
    GradientLayout(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries,
                   const ModelFacts& facts);

    /// In an order that all members have in common, as device operations need.
    const std::deque<SharerSet>& sharer_sets() const noexcept { return sharer_sets_; }

    /// For the gradients that a step combines, and for those that come first: the sharded ones, or those that an
    /// adapter's backward pass combines.
    Reducer& step_reducer() noexcept { return step_reducer_; }
    Reducer& backward_reducer() noexcept { return backward_reducer_; }
    Reducer& reducer_of(const ParameterEntry& entry) noexcept {
        return entry.is_reduced_in_backward ? backward_reducer_ : step_reducer_;
    }

    Shards& shards() noexcept { return shards_; }

    /// Whether the sharded gradients travel in every pass of an accumulation. In reproducible mode they do not, since
    /// that changes the order of their sum.
    bool reduces_each_pass() const noexcept { return reduces_each_pass_; }

private:
    void make_sharer_sets(const ProcessSet& set, const Strategy& strategy, std::deque<ParameterEntry>& entries);
    void add_bucket(const Strategy& strategy, std::vector<ParameterEntry*> entries, const ModelFacts& facts);

    /// Lays the entries' gradients side by side, and returns them as one buffer.
    static Buffer allocate_storage(std::span<ParameterEntry* const> entries);

    std::deque<SharerSet> sharer_sets_;
    bool reduces_each_pass_;
    BufferPool pass_gradients_;
    Shards shards_;
    Reducer step_reducer_;
    Reducer backward_reducer_;
};

}  // namespace tutti::train::detail

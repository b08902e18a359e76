#pragma once

#include <memory>
#include <vector>

#include "train/trainer/announcements.hpp"
#include "train/trainer/bucket.hpp"

namespace tutti::train::detail {

/// What an average over `members` divides by, if `active` of them have data.
double divisor_for(const Strategy& strategy, std::ptrdiff_t active, int members) noexcept;

/// Combines the members' gradients of some parameters, bucket by bucket, as often as it is asked to.
class Reducer {
public:
    explicit Reducer(const Strategy& strategy) noexcept : strategy_(strategy) {}

    /// Buckets come in the order in which they start, and entries in an order that all members have in common.
    void add(std::unique_ptr<Bucket> bucket) { buckets_.push_back(std::move(bucket)); }
    void add(ParameterEntry& entry);

    /// `entry`'s gradient is complete. If it holds none, it counts as zeros.
    static void complete(ParameterEntry& entry);

    /// Buckets start in one order on all members, whatever the order in which they fill.
    bool is_next_bucket_full() const noexcept { return launched_ < buckets_.size() && buckets_[launched_]->is_full(); }
    void launch_full_buckets();
    void launch_all();

    /// After `launch_all`. Returns when each entry has the combined gradient, and holds one if any of its sharers did.
    /// It awaits every bucket even after a failure, so that the gradients are the caller's again.
    /// `Divisor::active` takes effect only in the reduction that `is_last` in its step.
    Task<> finish(std::span<const Announcement> announcements, WaitMode mode, bool is_last);

    /// Gives all members the gradients that `root` holds. All members must share all of the entries.
    Task<> broadcast(ProcessSet set, int root);

    void discard_gradients() noexcept;

private:
    /// Finds out for which parameters of one set of sharers any member has a gradient.
    struct Usage {
        std::vector<ParameterEntry*> entries;
        std::vector<std::uint8_t> is_used;
        Future<> reduced;
    };

    const Strategy& strategy_;
    std::vector<ParameterEntry*> entries_;
    std::vector<std::unique_ptr<Bucket>> buckets_;
    std::vector<Usage> usages_;  // one for each set of sharers
    std::size_t launched_ = 0;
};

}  // namespace tutti::train::detail

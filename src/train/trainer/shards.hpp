// The communication of sharded parameters: gradients are reduce-scattered, and the updated shares are allgathered.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "train/trainer/bucket.hpp"

namespace tutti::train::detail {

class ShardedBucket;

/// What the buckets of sharded parameters have in common. Each travels in a staging buffer that it borrows.
class Shards {
public:
    explicit Shards(const Strategy& strategy) noexcept : strategy_(strategy) {}

    /// The entries have one type and one place. It gives them their `share_gradient`.
    std::unique_ptr<Bucket> make_bucket(std::vector<ParameterEntry*> entries);

    /// Whether the next reductions are added to the shares' gradients, as in the later passes of an accumulation.
    void set_adding(bool adds) noexcept { adds_ = adds; }

    /// After the update. Gives all members the whole parameters.
    Task<> gather_parameters();

private:
    friend ShardedBucket;

    /// So many buckets travel while another is filled.
    static constexpr std::size_t most_under_way = 2;

    /// Blocks until another bucket may take a staging buffer. A member that has not reported all gradients starts their
    /// buckets only in its step, and may wait for this one before that. So after one long wait it blocks no more.
    void make_room();

    const Strategy& strategy_;
    BufferPool staging_;
    std::vector<ShardedBucket*> buckets_;
    std::deque<ShardedBucket*> under_way_;
    bool adds_ = false;
    bool bounds_staging_ = true;
};

}  // namespace tutti::train::detail

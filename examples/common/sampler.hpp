#pragma once

#include "dataset.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace example {

/// Draws batches without end, shuffling before each epoch. The global batches depend on the seed but not on the number
/// of ranks. All have `batch_size` samples, at most the whole data set: an epoch skips the few that are left over.
class Sampler {
public:
    Sampler(const Dataset& dataset, std::size_t batch_size, Share share, std::uint64_t seed)
        : dataset_(dataset), batch_size_(batch_size), share_(share), random_(seed), order_(dataset.size()) {
        std::iota(order_.begin(), order_.end(), 0);
    }

    /// This rank's share of the next global batch. It is valid until the next call.
    const Batch& next() {
        if (position_ == 0) std::ranges::shuffle(order_, random_);
        batch_.fill(dataset_, std::span(order_).subspan(position_, batch_size_), share_);
        position_ += batch_size_;
        if (position_ + batch_size_ > order_.size()) position_ = 0;
        return batch_;
    }

private:
    const Dataset& dataset_;
    std::size_t batch_size_;
    Share share_;
    std::mt19937_64 random_;
    std::vector<std::size_t> order_;
    std::size_t position_ = 0;
    Batch batch_;
};

}  // namespace example

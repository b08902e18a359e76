#include "train/trainer/shards.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <map>

#include "base/log.hpp"
#include "train/trainer/master_weights.hpp"
#include "train/trainer/numbers.hpp"

namespace tutti::train::detail {

/// Its staging buffer has a block for each member, in which that member's shares of the entries lie side by side. The
/// blocks are padded to one length.
class ShardedBucket final : public Bucket {
public:
    ShardedBucket(Shards& shards, std::vector<ParameterEntry*> entries)
        : Bucket(shards.strategy_, std::move(entries)), shards_(shards), sums_(allocate_sums()) {
        tutti::detail::device_memory::clear(sums_.buffer);
        for (ParameterEntry* entry : entries_)
            entry->share_gradient = sums_.buffer.slice(offsets_.at(entry)[set().rank()], entry->weights.count());
    }

    void launch() override {
        const double predivide = set().size() > 1 ? strategy_.predivide : 1;  // a member alone adds nothing up
        const ReductionOptions options{
            .op = strategy_.op, .prescale = 1 / predivide, .postscale = predivide, .name = name()};
        operation_ = set().reduce_scatter(staging_->buffer, shards_.adds_ ? own_block() : sums_.buffer, options);
        shards_.under_way_.push_back(this);
    }

    /// Blocks for a while, and says whether the reduction has ended. An error waits for `collect`, where it ends the
    /// run on all members.
    bool end_reduction_early() {
        if (!operation_.wait_for(std::min<std::chrono::milliseconds>(set().timeout() / 2, std::chrono::seconds(30))))
            return false;
        try {
            operation_.get();
        } catch (const Error&) {
            error_ = std::current_exception();
        }
        keep_sums();
        return true;
    }

    void start_gather() {
        borrow_staging(entries_.front()->value.type());
        for (const ParameterEntry* entry : entries_) {
            round_master_weights(*entry);
            convert(place_of(*entry, set().rank()), part_of(*entry, entry->value, set().rank()));
        }
        operation_ = set().allgather(own_block(), staging_->buffer, {.name = name()});
    }

    Task<> finish_gather() {
        co_await operation_;
        for (const ParameterEntry* entry : entries_) {
            for (int rank = 0; rank < set().size(); ++rank) {
                if (rank != set().rank()) convert(part_of(*entry, entry->value, rank), place_of(*entry, rank));
            }
        }
        return_staging();
    }

private:
    void prepare(ParameterEntry& entry) override {
        if (!staging_) {
            shards_.make_room();
            borrow_staging(sums_.buffer.type());
        }
        std::optional<Buffer> gradient = entry.gradient;
        if (!gradient && entry.is_reported) gradient = entry.pass_gradient->buffer;
        for (int rank = 0; rank < set().size(); ++rank) {
            if (gradient) convert(place_of(entry, rank), part_of(entry, *gradient, rank));
            if (!gradient) tutti::detail::device_memory::clear(place_of(entry, rank));
        }
    }

    Task<> collect(double factor, WaitMode mode) override {
        if (operation_.valid()) {
            co_await keeping_first_error(wait_for(operation_, mode), error_);
            keep_sums();
        }
        if (error_) std::rethrow_exception(error_);
        scale(sums_.buffer, factor);
    }

    /// Reductions end in the order in which they were launched.
    void keep_sums() {
        shards_.under_way_.pop_front();
        if (shards_.adds_ && !error_) add(sums_.buffer, own_block());
        return_staging();
    }

    /// Also gives each entry its offsets.
    Storage allocate_sums() {
        std::vector<std::size_t> lengths(set().members().size());
        for (const ParameterEntry* entry : entries_) {
            offsets_[entry] = lengths;
            for (int rank = 0; rank < set().size(); ++rank) lengths[rank] += entry->division->share_of(rank).count;
        }
        const ParameterEntry& first = *entries_.front();
        return allocate_beside(first.value, first.weights.type(), std::ranges::max(lengths));
    }

    void borrow_staging(ElementType type) {
        staging_ = shards_.staging_.lend(sums_.buffer, type, block_length() * set().members().size());
    }

    void return_staging() { shards_.staging_.take_back(*std::exchange(staging_, std::nullopt)); }

    const ProcessSet& set() const noexcept { return sharer_set().set; }
    std::size_t block_length() const noexcept { return sums_.buffer.count(); }
    Buffer block_of(int rank) const { return staging_->buffer.slice(rank * block_length(), block_length()); }
    Buffer own_block() const { return block_of(set().rank()); }

    /// Where `rank`'s share of `entry` is in the staging buffer, and in a buffer as long as the parameter.
    Buffer place_of(const ParameterEntry& entry, int rank) const {
        return block_of(rank).slice(offsets_.at(&entry)[rank], entry.division->share_of(rank).count);
    }

    static Buffer part_of(const ParameterEntry& entry, const Buffer& whole, int rank) {
        const Share share = entry.division->share_of(rank);
        return whole.slice(share.offset, share.count);
    }

    Shards& shards_;
    std::map<const ParameterEntry*, std::vector<std::size_t>> offsets_;  // within each rank's block
    Storage sums_;  // this member's block of the combined gradients
    std::optional<BufferPool::Loan> staging_;
    std::exception_ptr error_;
    Future<> operation_;
};

std::unique_ptr<Bucket> Shards::make_bucket(std::vector<ParameterEntry*> entries) {
    auto bucket = std::make_unique<ShardedBucket>(*this, std::move(entries));
    buckets_.push_back(bucket.get());
    return bucket;
}

void Shards::make_room() {
    while (bounds_staging_ && under_way_.size() > most_under_way) {
        if (under_way_.front()->end_reduction_early()) continue;
        bounds_staging_ = false;
        tutti::detail::log_warning_and_flush(
            "the backward pass has waited long for another member's gradients, and from now on takes memory for more "
            "buckets instead; that member is slow, or waits for a collective before it has reported all gradients");
    }
}

Task<> Shards::gather_parameters() {
    for (std::size_t index = 0; index < buckets_.size() + most_under_way; ++index) {
        if (index < buckets_.size()) buckets_[index]->start_gather();
        if (index >= most_under_way) co_await buckets_[index - most_under_way]->finish_gather();
    }
}

}  // namespace tutti::train::detail

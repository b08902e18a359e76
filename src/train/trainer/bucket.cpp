#include "train/trainer/bucket.hpp"

#include <tutti/when_all.hpp>

#include <algorithm>
#include <array>
#include <map>

#include "train/trainer/numbers.hpp"
#include "train/trainer/storage.hpp"
#include "train/trainer/strategy_checks.hpp"

namespace tutti::train::detail {

namespace {

/// Where the entries lie in a buffer that has all of them side by side.
class Packing {
public:
    explicit Packing(std::span<ParameterEntry* const> entries) {
        for (const ParameterEntry* entry : entries)
            offsets_[entry] = std::exchange(count_, count_ + entry->value.count());
    }

    std::size_t count() const noexcept { return count_; }
    Buffer part_of(const Buffer& whole, const ParameterEntry& entry) const {
        return whole.slice(offsets_.at(&entry), entry.value.count());
    }

private:
    std::map<const ParameterEntry*, std::size_t> offsets_;
    std::size_t count_ = 0;
};

/// The gradients are reduced where they are.
class PlainBucket final : public Bucket {
public:
    PlainBucket(const Strategy& strategy, std::vector<ParameterEntry*> entries, std::vector<Buffer> buffers)
        : Bucket(strategy, std::move(entries)), buffers_(std::move(buffers)) {}

    void launch() override {
        const ReductionOptions options{
            .op = strategy_.op, .prescale = 1 / strategy_.predivide, .postscale = strategy_.predivide, .name = name()};
        const ProcessSet& set = sharer_set().set;
        reduced_ =
            buffers_.size() == 1 ? set.allreduce(buffers_.front(), options) : set.allreduce_grouped(buffers_, options);
    }

private:
    Task<> collect(double factor, WaitMode mode) override {
        co_await wait_for(reduced_, mode);
        for (const Buffer& buffer : buffers_) scale(buffer, factor);
    }

    std::vector<Buffer> buffers_;
    Future<> reduced_;
};

/// The operation is a sum without scales, which alone may be rounded on each host.
class CompressedBucket final : public Bucket {
public:
    CompressedBucket(const Strategy& strategy, std::vector<ParameterEntry*> entries)
        : Bucket(strategy, std::move(entries)), halves_(allocate_halves()) {
        if (!all().on_device()) return;
        // Loading a kernel may wait for all that the device runs, so that is done before any bucket is under way.
        for (ParameterEntry* entry : entries_) prepare(*entry);
        is_sum_finite();
    }

    void launch() override { reduced_ = sharer_set().set.allreduce(all(), {.name = name()}); }

private:
    void prepare(ParameterEntry& entry) override { convert(part_for(entry), *entry.gradient, 1 / strategy_.predivide); }

    Task<> collect(double factor, WaitMode mode) override {
        co_await wait_for(reduced_, mode);
        if (!is_sum_finite()) co_return co_await reduce_uncompressed(factor, mode);
        for (const ParameterEntry* entry : entries_)
            convert(*entry->gradient, part_for(*entry), factor * strategy_.predivide * averaging());
    }

    /// For a sum beyond the half type's range, which all members see alike. To divide before rounding instead would
    /// cost every small gradient its last bits.
    Task<> reduce_uncompressed(double factor, WaitMode mode) {
        std::vector<Buffer> gradients;
        gradients.reserve(entries_.size());
        for (const ParameterEntry* entry : entries_)
            gradients.push_back(entry->gradient->slice(0, entry->value.count()));
        reduced_ = sharer_set().set.allreduce_grouped(gradients, {.op = strategy_.op, .name = name()});
        co_await wait_for(reduced_, mode);
        for (const Buffer& gradient : gradients) scale(gradient, factor);
    }

    Storage allocate_halves() const {
        const bool is_float16 = strategy_.compression == Compression::float16;
        const ParameterEntry* const largest =
            std::ranges::max(entries_, {}, [](const ParameterEntry* entry) { return entry->value.count(); });
        return allocate_beside(*largest->gradient, is_float16 ? ElementType::float16 : ElementType::bfloat16,
                               packing_.count());
    }

    Buffer all() const noexcept { return halves_.buffer; }
    bool is_sum_finite() { return examiner_.are_finite(std::array{ConstBuffer(all())}); }

    Buffer part_for(const ParameterEntry& entry) { return packing_.part_of(all(), entry); }

    Packing packing_{entries_};
    Storage halves_;
    Examiner examiner_;
    Future<> reduced_;
};

/// The gradients travel from host memory, since they are on their way to a slow network.
class QuantizedBucket final : public Bucket {
public:
    QuantizedBucket(const Strategy& strategy, std::vector<ParameterEntry*> entries)
        : Bucket(strategy, std::move(entries)) {
        for (ParameterEntry* entry : entries_)
            entry->residual = {packing_.part_of(residuals_.buffer, *entry), residuals_.memory};
    }

    void launch() override {
        const std::span residuals(static_cast<float*>(residuals_.buffer.data()), floats_.size());
        reduced_ = sharer_set().set.allreduce_quantized(floats_, residuals,
                                                        {.bits = quantized_bits(strategy_), .name = name()});
    }

private:
    void prepare(ParameterEntry& entry) override {
        convert_anywhere(packing_.part_of(floats_, entry), *entry.gradient, 1 / strategy_.predivide);
    }

    Task<> collect(double factor, WaitMode mode) override {
        co_await wait_for(reduced_, mode);
        for (const ParameterEntry* entry : entries_)
            convert_anywhere(*entry->gradient, packing_.part_of(floats_, *entry),
                             factor * strategy_.predivide * averaging());
    }

    Packing packing_{entries_};
    std::vector<float> floats_ = std::vector<float>(packing_.count());
    Storage residuals_ = allocate_floats(packing_.count());
    Future<> reduced_;
};

/// Every member gathers all rows, and adds them up in the order of the ranks.
class SparseBucket final : public Bucket {
public:
    SparseBucket(const Strategy& strategy, std::vector<ParameterEntry*> entries)
        : Bucket(strategy, std::move(entries)) {}

    void launch() override {
        indices_ = sharer_set().set.allgather_ragged(rows().indices, {.name = name()});
        bytes_ = sharer_set().set.allgather_ragged(rows().bytes, {.name = name()});
    }

private:
    Task<> collect(double factor, WaitMode /*an adapter has no sparse parameters*/) override {
        auto gathered = co_await when_all(indices_, bytes_);
        rows().indices = std::move(std::get<0>(gathered).values);
        rows().bytes = std::move(std::get<1>(gathered).values);
        rows().coalesce(factor * averaging());
    }

    SparseRows& rows() const noexcept { return *entries_.front()->sparse; }

    Future<Ragged<std::int64_t>> indices_;
    Future<Ragged<std::byte>> bytes_;
};

}  // namespace

std::unique_ptr<Bucket> Bucket::make(const Strategy& strategy, std::vector<ParameterEntry*> entries,
                                     std::vector<Buffer> buffers) {
    if (entries.front()->sparse) return std::make_unique<SparseBucket>(strategy, std::move(entries));
    if (quantized_bits(strategy) > 0) return std::make_unique<QuantizedBucket>(strategy, std::move(entries));
    if (strategy.compression != Compression::none)
        return std::make_unique<CompressedBucket>(strategy, std::move(entries));
    return std::make_unique<PlainBucket>(strategy, std::move(entries), std::move(buffers));
}

}  // namespace tutti::train::detail

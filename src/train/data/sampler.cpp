#include <tutti/train/sampler.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "train/common/errors.hpp"
#include "train/data/sampler_agreement.hpp"

namespace tutti::train {

namespace {

/// The finalizer of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t bits) noexcept {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

/// A permutation of 0 to `count - 1` that needs no table: a Feistel network over a power of four, applied again until
/// the result is below `count`. Resumed runs rely on it, so it must never change.
class Permutation {
public:
    Permutation(std::uint64_t count, std::uint64_t seed, std::uint64_t epoch) noexcept
        : count_(count), half_bits_(std::max((static_cast<int>(std::bit_width(count - 1)) + 1) / 2, least_half_bits)) {
        constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        std::uint64_t state = scramble(scramble(seed + golden_ratio) + epoch);
        for (std::uint64_t& key : keys_) key = scramble(state += golden_ratio);
    }

    std::uint64_t operator()(std::uint64_t index) const noexcept {
        const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
        do {
            std::uint64_t high = index >> half_bits_;
            std::uint64_t low = index & mask;
            for (const std::uint64_t key : keys_) high = std::exchange(low, high ^ (scramble(low + key) & mask));
            index = high << half_bits_ | low;
        } while (index >= count_);
        return index;
    }

private:
    static constexpr int least_half_bits = 4;  // a narrower network favours some orders

    std::uint64_t count_;
    int half_bits_;
    std::array<std::uint64_t, 8> keys_{};
};

/// Zero if the options make no epoch.
std::int64_t count_batches(const SamplerOptions& options) {
    if (options.batch == 0) return 0;
    const bool has_short_batch = !options.drop_last && options.samples % options.batch > 0;
    const std::size_t batches = options.samples / options.batch + (has_short_batch ? 1 : 0);
    return std::in_range<std::int64_t>(batches) ? static_cast<std::int64_t>(batches) : 0;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Sampler::State {
    State(const ProcessSet& members, const SamplerOptions& given)
        : set(members), options(given), batches(count_batches(given)), agreement(members, given) {}

    /// Where the batch begins in its epoch.
    std::size_t start_of(std::int64_t batch_number) const {
        if (batch_number < 0) detail::throw_invalid("batches count from 0, so {} is none", batch_number);
        return static_cast<std::size_t>(batch_number % batches) * options.batch;
    }

    ProcessSet set;
    SamplerOptions options;
    std::int64_t batches;
    mutable detail::SamplerAgreement agreement;
};

Sampler::Sampler(const ProcessSet& set, const SamplerOptions& options) try {
    if (!set.included()) detail::throw_invalid("only a member of a set can make a sampler for it");
    state_ = std::make_shared<State>(set, options);
    if (state_->batches > 0) return;
    state_->agreement.expect();  // the other members may have sound options, and must hear of these
    detail::throw_invalid(
        "a sampler cannot make an epoch of {} samples in batches of {}; it needs at least one "
        "sample, and with drop_last a whole batch",
        options.samples, options.batch);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

std::int64_t Sampler::batches_per_epoch() const noexcept { return state_->batches; }

std::vector<std::size_t> Sampler::indices(std::int64_t batch_number) const try {
    const SamplerOptions& options = state_->options;
    const Share share = state_->set.share_of(global_size(batch_number));
    const Permutation shuffled(options.samples, options.seed, batch_number / state_->batches);
    std::vector<std::size_t> chosen(share.count);
    std::size_t position = state_->start_of(batch_number) + share.offset;
    for (std::size_t& index : chosen) {
        index = options.shuffle ? shuffled(position) : position;
        ++position;
    }
    return chosen;
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

double Sampler::weight(std::int64_t batch_number) const {
    const std::size_t size = global_size(batch_number);
    return static_cast<double>(state_->set.share_of(size).count) * state_->set.size() / static_cast<double>(size);
}

std::size_t Sampler::global_size(std::int64_t batch_number) const {
    state_->agreement.expect();
    return std::min(state_->options.batch, state_->options.samples - state_->start_of(batch_number));
}

}  // namespace tutti::train

#include "transport/shm/copier.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/copy.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t least_streamed = 1024;
constexpr std::size_t trial_bytes = 4096;
constexpr std::ptrdiff_t bytes_between_trials = 256 << 10;

// Streamed bytes reach the reader from memory, which costs it time that the writer does not see.
constexpr float needed_lead = 1.5F;

void store(bool stream, std::byte* to, std::span<const std::byte> from) noexcept {
    if (stream) return stream_copy(to, from.data(), from.size());
    copy_bytes(to, from.data(), from.size());
}

}  // namespace

void Copier::copy(std::byte* to, std::span<const std::byte> from) noexcept {
    if (from.size() < least_streamed) return store(false, to, from);
    until_trial_ -= std::ssize(from);
    if (until_trial_ < 0) return copy_on_trial(to, from);
    store(streams_, to, from);
}

[[gnu::noinline]] void Copier::copy_on_trial(std::byte* to, std::span<const std::byte> from) noexcept {
    using Clock = std::chrono::steady_clock;
    const std::span sample = from.first(std::min(from.size(), trial_bytes));
    // The wait for the source, and for earlier stores, is no part of the trial.
    for (std::size_t line = 0; line < sample.size(); line += 64) {
        [[maybe_unused]] const std::byte fetched = static_cast<const volatile std::byte&>(sample[line]);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);

    tried_streaming_last_ = !tried_streaming_last_;
    const Clock::time_point start = Clock::now();
    store(tried_streaming_last_, to, sample);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::chrono::duration<float, std::nano> took = Clock::now() - start;

    Trials& trials = tried_streaming_last_ ? streamed_ : cached_;
    trials = {took.count() / static_cast<float>(sample.size()), trials.front()};
    streams_ = std::ranges::min(cached_) > needed_lead * std::ranges::min(streamed_);
    until_trial_ = bytes_between_trials;
    store(streams_, to + sample.size(), from.subspan(sample.size()));
}

}  // namespace tutti::detail

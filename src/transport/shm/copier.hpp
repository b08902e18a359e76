#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace tutti::detail {

/// Copies payloads into memory that another core reads next, by whichever kind of store is faster there.
///
/// An ordinary store must first take its cache line from the reader. Between cores that share a cache, that is cheap.
/// Between others it costs several times as much as a store that goes past the caches. A virtual machine hides which
/// cores share a cache, and moves them, so the copier times a little of both kinds now and then.
class Copier {
public:
    /// `to` is aligned to a cache line. A release store that follows publishes the bytes.
    void copy(std::byte* to, std::span<const std::byte> from) noexcept;

    /// Whether the trials so far show that the cores share a cache.
    bool has_found_shared_cache() const noexcept { return !streams_ && cached_.back() > 0; }

private:
    /// The latest trials of one kind of store, in nanoseconds a byte. A disturbance only ever adds time.
    using Trials = std::array<float, 2>;

    void copy_on_trial(std::byte* to, std::span<const std::byte> from) noexcept;

    Trials cached_{};
    Trials streamed_{};
    std::ptrdiff_t until_trial_ = 0;  // bytes
    bool streams_ = false;
    bool tried_streaming_last_ = false;
};

}  // namespace tutti::detail

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "collectives/operations/signature.hpp"

namespace tutti::detail {

/// The signatures of a set's unfinished collectives and of some hundreds before them, by sequence number.
class History {
public:
    explicit History(std::uint64_t seed) noexcept : digest_(seed) {}

    /// The next sequence number.
    std::uint64_t end() const noexcept { return end_; }

    /// The oldest that is remembered.
    std::uint64_t begin() const noexcept { return begin_; }

    const Signature& operator[](std::uint64_t sequence) const noexcept { return ring_[sequence & (size_ - 1)]; }

    /// Does nothing if it is forgotten.
    void mark_failed(std::uint64_t sequence, bool has_failed = true) noexcept {
        if (sequence >= begin_) ring_[sequence & (size_ - 1)].has_failed = has_failed;
    }

    /// Records the call with sequence number `end()`. Those from `unfinished` on must not be forgotten. `first` may
    /// be the signature of a call that this one repeats.
    Signature& append(const Call& call, std::uint64_t unfinished, std::uint64_t ordinal,
                      const Signature* first = nullptr) {
        if (end_ - begin_ == size_) {
            if (size_ < least_remembered || begin_ >= unfinished) [[unlikely]] {
                grow();
            } else {
                ++begin_;
            }
        }
        Signature& signature = ring_[end_ & (size_ - 1)];
        first != nullptr ? signature.assign(call, digest_, *first) : signature.assign(call, digest_);
        signature.ordinal = ordinal;
        signature.has_failed = false;
        digest_ = signature.digest();
        ++end_;
        return signature;
    }

    /// Gives back the memory that many unfinished calls have needed. None is unfinished any more.
    void forget_oldest() {
        if (size_ > least_remembered) resize(least_remembered);
    }

private:
    static constexpr std::size_t least_remembered = 256;

    [[gnu::noinline]] void grow() { resize(std::max<std::size_t>(2 * size_, 1)); }

    void resize(std::size_t size) {
        std::vector<Signature> resized(size);
        begin_ = end_ - std::min<std::uint64_t>(end_ - begin_, size);
        for (std::uint64_t sequence = begin_; sequence < end_; ++sequence) {
            resized[sequence & (size - 1)] = std::move(ring_[sequence & (size_ - 1)]);
        }
        ring_ = std::move(resized);
        size_ = size;
    }

    std::vector<Signature> ring_;
    std::size_t size_ = 0;  // of `ring_`, a power of two
    std::uint64_t begin_ = 0;
    std::uint64_t end_ = 0;
    std::uint64_t digest_;
};

}  // namespace tutti::detail

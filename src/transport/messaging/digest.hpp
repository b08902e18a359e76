#pragma once

#include <cstdint>

namespace tutti::detail {

/// Identifies the task or thread that makes a call on a shared set, so that ranks notice if they pair the calls of
/// different tasks. It is added to the top bits of the call's digest, and is zero for other calls. From the lowest bit:
///
/// - an *order*: how many of the tasks that called lately come after this one in their list. It must be the same on
///   all ranks;
/// - a *caller*, which must be the same on ranks that have the same candidates;
/// - a digest of the *candidates*, those that may call the set. It is zero where there is only one.
class CallerMark {
public:
    /// Digests of candidates are compared modulo this.
    static constexpr std::uint64_t candidate_digests = 16383;

    CallerMark() noexcept = default;

    static CallerMark of_order(std::uint64_t steps_back) noexcept {
        return CallerMark(steps_back == 0 ? 0 : nonzero(steps_back, caller_shift - order_shift) << order_shift);
    }

    CallerMark with_label(std::uint64_t candidates, std::uint64_t caller) const noexcept {
        return CallerMark(word_ | caller % callers << caller_shift |
                          nonzero(candidates, 64 - candidates_shift) << candidates_shift);
    }

    /// Both orders, with this label or else with that of `other`.
    CallerMark over(CallerMark other) const noexcept {
        constexpr std::uint64_t order_bits = (std::uint64_t{1} << caller_shift) - 1;
        const std::uint64_t labelled = word_ > order_bits ? word_ : other.word_;
        return CallerMark((labelled & ~order_bits) | ((word_ + other.word_) & order_bits));
    }

    explicit operator bool() const noexcept { return word_ != 0; }
    std::uint64_t word() const noexcept { return word_; }

    /// Whether two digests that differ by this much differ in their marks alone.
    static bool explains(std::uint64_t difference) noexcept { return difference << (64 - order_shift) == 0; }

    /// Whether they differ only in having other candidates, which proves nothing.
    static bool allows(std::uint64_t difference) noexcept {
        const std::int64_t labels = static_cast<std::int64_t>(difference) >> caller_shift;
        return difference << (64 - caller_shift) == 0 && (labels >= callers || labels <= -callers);
    }

private:
    static constexpr int order_shift = 36;
    static constexpr int caller_shift = 40;
    static constexpr int candidates_shift = 50;
    static_assert(candidate_digests == (std::uint64_t{1} << (64 - candidates_shift)) - 1);

    /// Half of what their bits hold, so that no difference of callers looks like one of candidates.
    static constexpr int callers = 1 << (candidates_shift - caller_shift - 1);

    explicit CallerMark(std::uint64_t word) noexcept : word_(word) {}

    static std::uint64_t nonzero(std::uint64_t value, int bits) noexcept {
        return 1 + value % ((std::uint64_t{1} << bits) - 1);
    }

    std::uint64_t word_ = 0;
};

/// A digest of a call's signature, plus its `CallerMark`. It travels as a plain word.
class Digest {
public:
    Digest(std::uint64_t word = 0) noexcept : word_(word) {}   // NOLINT(google-explicit-constructor)
    operator std::uint64_t() const noexcept { return word_; }  // NOLINT(google-explicit-constructor)

    /// Whether the two calls may be paired.
    bool operator==(const Digest& other) const noexcept {
        if (word_ == other.word_) [[likely]]
            return true;
        return CallerMark::allows(word_ - other.word_);
    }

private:
    std::uint64_t word_;
};

}  // namespace tutti::detail

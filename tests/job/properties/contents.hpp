// What a buffer holds, told in repeating patterns, so that gigabytes are written and compared at the speed of memory.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace tutti::test {

using Bytes = std::vector<std::byte>;

/// The elements in a pattern that repeats. It is a prime that no case has for a count, so data in the wrong place does
/// not happen to fit.
constexpr std::size_t period = 1009;

/// All sizes and offsets are in bytes.
class Contents {
public:
    Contents() = default;

    /// `pattern`, over and over.
    Contents(Bytes pattern, std::size_t size);

    std::size_t size() const { return size_; }

    Contents slice(std::size_t offset, std::size_t size) const;
    Contents& operator+=(const Contents& more);

    /// Differs in every byte.
    Contents inverted() const;

    void write(std::byte* to) const;
    std::optional<std::size_t> first_difference(const std::byte* actual) const;

private:
    struct Stretch {
        std::shared_ptr<const Bytes> pattern;
        std::size_t phase;  ///< Where in the pattern it begins.
        std::size_t size;
    };

    template <class Visitor>
    void for_each_piece(Visitor visit) const;

    std::vector<Stretch> stretches_;
    std::size_t size_ = 0;
};

/// Memory with known bytes before and after it.
class GuardedMemory {
public:
    /// It begins `skew` bytes past an aligned address.
    explicit GuardedMemory(std::size_t size, std::size_t skew = 0, bool is_mapped = false);

    std::byte* data() const { return bytes_.get() + lead_; }
    bool guards_hold() const;

private:
    std::size_t lead_;
    std::size_t size_;
    std::shared_ptr<std::byte> bytes_;  // a vector would first clear gigabytes
};

}  // namespace tutti::test

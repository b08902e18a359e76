#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "transport/scatter_list.hpp"

namespace tutti::detail {

/// A shorter copy does not repay the system call and the round trip.
inline constexpr std::size_t least_cross_memory_bytes = 128 << 10;

/// Cross-memory attach: lets a process on the same host copy some bytes straight out of this one's memory.
///
/// The sender keeps a cookie, a word with a value that is unique to the range, and clears it before it releases the
/// bytes. The receiver reads the cookie after the bytes, and discards them if it has changed. That also catches a
/// process id that means another process.
class CrossMemoryRange {
public:
    CrossMemoryRange() = default;

    /// Sets `cookie`, which must not move until it is invalidated.
    CrossMemoryRange(std::span<const std::byte> bytes, std::uint64_t& cookie) noexcept;

    static void invalidate(std::uint64_t& cookie) noexcept;

    std::size_t size() const noexcept { return size_; }

    /// Returns false if the system forbids it or the range is invalidated. What is at `to` is then unspecified.
    bool copy_to(std::byte* to) const noexcept;

    /// The same into several buffers, which have `size()` bytes in all.
    bool copy_to(ScatterList to) const noexcept;

private:
    const std::byte* bytes_ = nullptr;
    std::size_t size_ = 0;
    const std::uint64_t* cookie_ = nullptr;
    std::uint64_t expected_ = 0;
    std::int64_t process_ = 0;
};

}  // namespace tutti::detail

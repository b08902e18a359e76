#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tutti::detail {

/// Lets a process on the same host copy some bytes straight out of this one's memory.
///
/// The lender keeps a seal, a word that is unique to the loan, and breaks it before the bytes go back to their owner. A
/// copy counts only if the seal is found whole after it. That also catches a process id that means another process.
class CrossMemoryRange {
public:
    CrossMemoryRange() = default;

    /// Sets `seal`, which stays where it is until it is broken.
    CrossMemoryRange(std::span<const std::byte> bytes, std::uint64_t& seal) noexcept;

    static void break_seal(std::uint64_t& seal) noexcept;

    std::size_t size() const noexcept { return size_; }

    /// Returns false if the system forbids it or the loan has ended. What is at `to` is then unspecified.
    bool copy_to(std::byte* to) const noexcept;

private:
    const std::byte* bytes_ = nullptr;
    std::size_t size_ = 0;
    const std::uint64_t* seal_ = nullptr;
    std::uint64_t imprint_ = 0;
    std::int64_t lender_ = 0;
};

}  // namespace tutti::detail

#pragma once

#include <cstdint>

namespace tutti::detail {

/// Folds `word` into `digest`. Different words give different results.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t word) noexcept {
    const std::uint64_t product = (digest ^ word) * 0x9e37'79b9'7f4a'7c15U;
    return product ^ product >> 29;
}

}  // namespace tutti::detail

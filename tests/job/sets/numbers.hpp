#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace tutti::test {

/// More ints than a sender may run ahead.
inline constexpr std::size_t large = 3'000'001;

inline std::vector<int> counting(std::size_t count, int first = 0) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

}  // namespace tutti::test

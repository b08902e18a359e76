// The rule of the quantized allreduce, as the manual states it, in one process and in float64.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

namespace tutti::test {

inline constexpr std::size_t block_length = 128;

struct ReferenceBlock {
    std::vector<double> result;
    double bound = 0;       ///< On the error of the result.
    bool is_close = false;  ///< Some value is so near to a boundary that `float` may round it the other way.
};

inline double nearest_level(double units, int bits) {
    constexpr std::array few{-111, -84, -65, -50, -35, -22, -11, 0, 11, 22, 33, 46, 61, 78, 99, 126};
    if (bits == 8) return std::round(units);
    return std::ranges::min(few, {}, [&](int level) { return std::abs(units - level); });
}

/// Rounds `values`, and adds `weight` times its bound to the block's.
inline void quantize(std::vector<double>& values, int bits, double weight, ReferenceBlock& block) {
    const double largest = std::ranges::max(values, {}, [](double value) { return std::abs(value); });
    const auto unit_of = [](double magnitude) {
        int exponent = 0;
        const double fraction = std::frexp(magnitude / 127, &exponent);
        return std::clamp(std::ldexp(std::ceil(fraction * 256), exponent - 8), 0x1p-126, 0x1.02p121);
    };
    const double unit = std::copysign(unit_of(std::abs(largest)), largest);
    block.is_close |= unit_of(std::abs(largest) * (1 - 1e-6)) != unit_of(std::abs(largest) * (1 + 1e-6));
    block.bound += weight * std::max(std::abs(largest), 0x1p-119) / (bits == 8 ? 250 : 7);
    for (double& value : values) {
        const double level = nearest_level(value / unit - 1e-4, bits);
        block.is_close |= level != nearest_level(value / unit + 1e-4, bits);
        value = level * unit;
    }
}

/// `sums` has each host's sum for the block with this `index`. `divisor` is the number of members for an average.
inline ReferenceBlock quantized_block(std::vector<std::vector<double>> sums, std::size_t index, int bits,
                                      double divisor) {
    ReferenceBlock block{.result = std::vector<double>(sums.front().size())};
    for (std::size_t host = 0; host < sums.size(); ++host) {
        if (host != index % sums.size()) quantize(sums[host], bits, 1 / divisor, block);
        for (std::size_t at = 0; at < block.result.size(); ++at) block.result[at] += sums[host][at] / divisor;
    }
    if (sums.size() > 1) quantize(block.result, bits, 1, block);
    return block;
}

}  // namespace tutti::test

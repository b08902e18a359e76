#include "collectives/kernels/adasum_tree.hpp"

#include <array>
#include <bit>
#include <cstdint>

#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {
namespace {

/// Elements of a node at a time. They stay in the first-level cache.
constexpr std::size_t block_length = 512;
using Block = std::array<double, block_length>;
using FloatBlock = std::array<std::byte, block_length * sizeof(float)>;

/// The square root of the least normal `double`. A vector whose squared norm is below it has no direction.
constexpr double least_squared_norm = 0x1p-511;

template <class T>
void add_weighted(Block& sum, double weight, const std::byte* values, std::size_t count) noexcept {
    for (std::size_t index = 0; index < count; ++index) sum[index] += weight * load_value<T>(values, index);
}

/// The node above the ranks from `first` on, `width` of them or as many as there are. `slices` fit in a block.
void evaluate(Block& node, const Slices& slices, std::span<const double> weights, std::size_t first,
              std::size_t width) noexcept {
    std::fill_n(node.begin(), slices.count, -0.0);  // adding to it changes nothing, not even the sign of a zero
    for (std::size_t rank = first; rank < std::min(first + width, weights.size()); ++rank) {
        if (slices.type == ElementType::float64) {
            add_weighted<double>(node, weights[rank], slices.of(rank), slices.count);
        } else if (slices.type == ElementType::float32) {
            add_weighted<float>(node, weights[rank], slices.of(rank), slices.count);
        } else {
            FloatBlock floats;
            find_kernels(slices.type, Op::sum).widen(floats.data(), slices.of(rank), slices.count, 1);
            add_weighted<float>(node, weights[rank], floats.data(), slices.count);
        }
    }
}

/// A fixed number of running sums lets the compiler use vectors without changing the result.
double dot(const Block& left, const Block& right, std::size_t count) noexcept {
    std::array<double, 8> sums{};
    std::size_t index = 0;
    for (; index + sums.size() <= count; index += sums.size()) {
        for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += left[index + lane] * right[index + lane];
    }
    double total = 0;
    for (; index < count; ++index) total += left[index] * right[index];
    for (const double sum : sums) total += sum;
    return total;
}

/// A `float` that rounds to the same half as `value` does. The nearest one might be a tie where `value` is none. This
/// one keeps 12 bits of the fraction, two more than a half needs, and sets the last if any later bit was set.
float round_to_odd(double value) noexcept {
    constexpr std::uint64_t dropped = (std::uint64_t{1} << 40) - 1;
    const auto bits = std::bit_cast<std::uint64_t>(value);
    return static_cast<float>(std::bit_cast<double>((bits | ((bits & dropped) + dropped)) & ~dropped));
}

void store(std::byte* to, ElementType type, const Block& node, std::size_t count, double scale) noexcept {
    if (type == ElementType::float64) {
        for (std::size_t index = 0; index < count; ++index) store_value(node[index] * scale, to, index);
    } else if (type == ElementType::float32) {
        for (std::size_t index = 0; index < count; ++index) {
            store_value(static_cast<float>(node[index] * scale), to, index);
        }
    } else {
        FloatBlock floats;
        for (std::size_t index = 0; index < count; ++index) {
            store_value(round_to_odd(node[index] * scale), floats.data(), index);
        }
        find_kernels(type, Op::sum).finish(to, floats.data(), count, 1, 1);
    }
}

double coefficient(double product, double squared_norm) noexcept {
    return squared_norm < least_squared_norm ? 1 : 1 - product / squared_norm / 2;
}

}  // namespace

void AdasumTree::add_products(const Slices& slices, std::span<double> products) const noexcept {
    Block left;
    Block right;
    for (std::size_t pair = 0; pair < pair_count(); ++pair) {
        for (std::size_t first = 0; first < slices.count; first += block_length) {
            const Slices block = slices.part(first, block_length);
            evaluate(left, block, weights_, 2 * pair * width_, width_);
            evaluate(right, block, weights_, (2 * pair + 1) * width_, width_);
            products[3 * pair] += dot(left, right, block.count);
            products[3 * pair + 1] += dot(left, left, block.count);
            products[3 * pair + 2] += dot(right, right, block.count);
        }
    }
}

void AdasumTree::ascend(std::span<const double> products) noexcept {
    const std::size_t paired_ranks = std::min(2 * pair_count() * width_, weights_.size());
    for (std::size_t rank = 0; rank < paired_ranks; ++rank) {
        const std::size_t node = rank / width_;
        const auto of_pair = products.subspan(3 * (node / 2), 3);
        weights_[rank] *= coefficient(of_pair[0], of_pair[1 + node % 2]);
    }
    width_ *= 2;
}

void AdasumTree::write_root(const Slices& slices, std::size_t rank, double postscale) const noexcept {
    Block root;
    for (std::size_t first = 0; first < slices.count; first += block_length) {
        const Slices block = slices.part(first, block_length);
        evaluate(root, block, weights_, 0, weights_.size());
        store(block.of(rank), block.type, root, block.count, postscale);
    }
}

}  // namespace tutti::detail

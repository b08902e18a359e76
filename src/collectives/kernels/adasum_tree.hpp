// The arithmetic of Adasum. Two vectors combine as
//
//   (1 - a.b / (2 |a|^2)) a  +  (1 - a.b / (2 |b|^2)) b
//
// first in the pairs of ranks (0, 1), (2, 3) and so on, then in pairs of pairs. A node without a partner passes up
// unchanged. So every node is a weighted sum of the inputs below it, and one weight for each rank describes a level.
// No node is ever stored, and nothing is rounded to the element type before the root.
#pragma once

#include <tutti/element.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace tutti::detail {

/// The same `count` elements of every rank's input. They have a floating-point type, and any alignment.
struct Slices {
    std::byte* of(std::size_t rank) const noexcept { return data + rank * stride; }

    /// At most `most` elements of each, from `first` on.
    Slices part(std::size_t first, std::size_t most) const noexcept {
        return {data + first * size_of(type), stride, std::min(most, count - first), type};
    }

    std::byte* data = nullptr;
    std::size_t stride = 0;  ///< In bytes.
    std::size_t count = 0;
    ElementType type = ElementType::float32;
};

/// One buffer's way from the leaves to the root. It computes in `double`, in an order that no CPU changes.
class AdasumTree {
public:
    AdasumTree(std::size_t ranks, double prescale) : weights_(ranks, prescale) {}

    /// How many dot products the present level has: a.b, |a|^2 and |b|^2 for each pair. Zero at the root.
    std::size_t product_count() const noexcept { return 3 * pair_count(); }

    /// Adds these elements' terms to the level's dot products.
    void add_products(const Slices& slices, std::span<double> products) const noexcept;

    /// Goes up one level, given its dot products over all elements.
    void ascend(std::span<const double> products) noexcept;

    /// Overwrites `rank`'s slice with these elements of the root, scaled and then rounded to nearest even.
    void write_root(const Slices& slices, std::size_t rank, double postscale) const noexcept;

private:
    std::size_t pair_count() const noexcept { return (weights_.size() + width_ - 1) / (2 * width_); }

    std::vector<double> weights_;  // of each rank's input in the node above it
    std::size_t width_ = 1;        // the ranks below a node, unless it is the last
};

}  // namespace tutti::detail

// Inputs whose result is known to the bit, in whatever order the ranks are combined.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/options.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace tutti::detail {

/// Gives the value of an element from its index. Values are from 0 to 127, which every type but `bool` holds exactly.
using Values = std::function<int(std::size_t index)>;

/// The data of one checked operation. Each `seed` gives other values, so that a stale result is a wrong one.
struct CheckData {
    ElementType type = ElementType::float32;
    Op op = Op::sum;
    int ranks = 1;
    std::uint64_t seed = 0;

    /// Other values, for the block that goes to `rank`.
    CheckData block(int rank) const { return {type, op, ranks, seed * ranks + rank}; }

    /// What `rank` contributes to the reduction.
    Values input(int rank) const;

    Values reduced() const;

    /// For data that is moved and not reduced.
    Values message_from(int rank) const;

    /// The relative error that `reduced` may have on a GPU. It is zero but for a floating average, where the library
    /// rounds the factor, each scaled input and each sum.
    double tolerance_on_gpu() const;
};

void fill(Buffer buffer, const Values& values);

/// Makes every element differ from its value.
void poison(Buffer buffer, const Values& values);

/// Without a `tolerance`, which is relative and for floating types alone, it compares bits.
std::size_t count_wrong(ConstBuffer buffer, const Values& values, double tolerance = 0);

}  // namespace tutti::detail

// The promised arithmetic, one value at a time, sharing no code with the kernels.
#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace tutti::detail {

using Bytes = std::vector<std::byte>;

struct Arithmetic {
    ElementType type;
    Op op;
    double prescale;
    double postscale;
    int members;
};

struct Samples {
    Bytes left;
    Bytes right;
};

/// Every pair of the type's special values, among random ones. They are the same on every run.
Samples make_samples(ElementType type, std::size_t count);

/// The final result of reducing `inputs`, from left to right.
Bytes reference_result(const Arithmetic& arithmetic, std::span<const Bytes> inputs);

/// One element.
Bytes reference_identity(ElementType type, Op op);

/// The index of the first element that differs in its bits, or -1. Any two NaNs count as equal.
std::ptrdiff_t first_difference(ElementType type, const Bytes& left, const Bytes& right);

}  // namespace tutti::detail

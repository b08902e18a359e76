#pragma once

#include <tutti/detail/torch_tensor.hpp>

#include <ATen/core/ivalue.h>  // Clang cannot compile LibTorch 1.13 unless this comes first
#include <torch/types.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace tutti::train::detail {

struct NamedTensor {
    std::string name;
    torch::Tensor tensor;
};

/// The same memory with its axes in the order in which it lies, so that a tensor in `channels_last` is contiguous. The
/// name says so, lest another member or a checkpoint take it for one that lies otherwise. Autograd does not see what is
/// written through it.
inline NamedTensor in_memory_order(std::string name, const torch::Tensor& tensor) {
    if (tensor.layout() != torch::kStrided || tensor.is_contiguous()) return {std::move(name), tensor.variable_data()};
    std::vector<std::int64_t> axes(static_cast<std::size_t>(tensor.dim()));
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](std::int64_t axis) { return std::pair(-tensor.stride(axis), axis); });
    name += ".permute(";
    for (const std::int64_t axis : axes) name += std::to_string(axis) + ",";
    name.back() = ')';
    return {std::move(name), tensor.variable_data().permute(axes)};
}

}  // namespace tutti::train::detail

// NCCL's arithmetic: every step is rounded, or wraps, in the element type.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti::gpu_double {

/// Stands for every operator that `ncclRedOpCreatePreMulSum` makes.
constexpr ncclRedOp_t scaled_sum = ncclNumOps;

struct Contribution {
    std::span<std::byte> elements;  ///< May be overwritten.
    std::uint64_t scalar = 0;       ///< For `scaled_sum`: an element, in the first bytes.
};

/// A fault for a type that is not modelled.
std::size_t size_of(ncclDataType_t type);

/// Folds the contributions, one from each rank, in the order given.
void reduce(ncclDataType_t type, ncclRedOp_t op, const std::vector<Contribution>& contributions,
            std::span<std::byte> result);

}  // namespace tutti::gpu_double

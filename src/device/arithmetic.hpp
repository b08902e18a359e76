// Runs the functions of kernels.h. Each queues its work on `stream`, for floating-point elements.
#pragma once

#include "device/device.hpp"

namespace tutti::detail::gpu {

enum class Store : std::uint8_t { replace, add };

/// Stores `from` times `factor` in `to`, for `count` elements. The two are the same or apart.
void convert(Device& device, std::byte* to, ElementType to_type, const std::byte* from, ElementType from_type,
             std::size_t count, double factor, Store store, Stream* stream);

/// Sets the 64-bit word at `flag` to 1 if an element is infinite or NaN, and otherwise leaves it.
void flag_non_finite(Device& device, std::byte* flag, const std::byte* values, ElementType type, std::size_t count,
                     Stream* stream);

/// The two halves of a sum of squares, whose order <tutti/detail/device_arithmetic.hpp> defines. The first writes a
/// double for each lane of each piece, and the second one for each piece.
void square_lanes(Device& device, std::byte* lanes, const std::byte* values, ElementType type, std::size_t count,
                  Stream* stream);
void add_lanes(Device& device, std::byte* sums, const std::byte* lanes, std::size_t pieces, Stream* stream);

}  // namespace tutti::detail::gpu

// Arithmetic on floating-point buffers. One on the device is worked on in the host's memory, a piece at a time.
#pragma once

#include <tutti/buffer.hpp>

#include <cstddef>
#include <span>

namespace tutti::train::detail {

using tutti::detail::is_floating;

/// `to` = `from` times `factor`, rounded to its type. They have as many elements, and are the same or apart.
void convert(Buffer to, ConstBuffer from, double factor = 1);

inline void scale(Buffer buffer, double factor) {
    if (factor != 1) convert(buffer, buffer, factor);
}

/// Whether no element is infinite or NaN.
bool is_finite(ConstBuffer buffer);

/// Its bits do not depend on where the buffer is.
double sum_of_squares(ConstBuffer buffer);

}  // namespace tutti::train::detail

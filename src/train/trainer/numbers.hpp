// Arithmetic on floating-point buffers. It is done where they are: on a device, by kernels on their streams.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/device_arithmetic.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace tutti::train::detail {

using tutti::detail::is_floating;

/// `to` = `from` times `factor`, rounded to its type. They have as many elements, are in one place, and are the same or
/// apart.
void convert(Buffer to, ConstBuffer from, double factor = 1);

/// The same for buffers of which one may be on the host and the other on a device. That blocks.
void convert_anywhere(Buffer to, ConstBuffer from, double factor = 1);

/// `to` += `from`. They have as many elements, and are in one place.
void add(Buffer to, ConstBuffer from);

inline void scale(Buffer buffer, double factor) {
    if (factor != 1) convert(buffer, buffer, factor);
}

/// Examines lists of buffers, of which some may be on the device. Each call waits for the device at most once.
class Examiner {
public:
    /// Whether no element is infinite or NaN.
    bool are_finite(std::span<const ConstBuffer> buffers);

    /// The sum of squares of each piece of each buffer, until the next call. The bits do not depend on where the
    /// buffers are.
    std::span<const double> square_pieces(std::span<const ConstBuffer> buffers);

private:
    std::span<const ConstBuffer> those_on_device(std::span<const ConstBuffer> buffers);

    tutti::detail::device_arithmetic::Gauge gauge_;
    std::vector<ConstBuffer> on_device_;
    std::vector<double> squares_;
};

}  // namespace tutti::train::detail

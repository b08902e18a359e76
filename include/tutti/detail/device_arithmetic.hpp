// The trainer's arithmetic on device buffers of floating-point elements. Each function throws `Error`.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace tutti::detail::device_arithmetic {

/// A sum of squares has one order on the host and on every device. A buffer is cut into pieces. In a piece, element `i`
/// belongs to lane `i % lane_count`. Each lane adds its squares in order, as doubles, and then the lanes are added in
/// order.
inline constexpr std::size_t piece_length = 1 << 16;
inline constexpr std::size_t lane_count = 256;

constexpr std::size_t pieces_in(std::size_t count) noexcept { return (count + piece_length - 1) / piece_length; }

/// `to` = `from` times `factor`, rounded to its type. They have as many elements, are on one device, and are the same
/// or apart. The work comes after what both streams hold, and before what they get later.
TUTTI_API void convert(Buffer to, ConstBuffer from, double factor);

/// `to` += `from`, under the rules of `convert`. The sum is a `float`, or a `double` if either type is, and is then
/// rounded to the type of `to`.
TUTTI_API void add(Buffer to, ConstBuffer from);

/// Returns when the streams of these device buffers are idle.
TUTTI_API void await_streams(std::span<const ConstBuffer> buffers);

/// Examines lists of buffers that are on one device, after what their streams hold. Each call waits for the device
/// once. It keeps its memory, so a call that is like an earlier one allocates nothing.
class TUTTI_API Gauge {
public:
    Gauge();
    Gauge(const Gauge&) = delete;
    ~Gauge();

    /// Whether no element is infinite or NaN.
    bool are_finite(std::span<const ConstBuffer> buffers);

    /// The sum of squares of each piece of each buffer. The result is valid until the next call.
    std::span<const double> square_pieces(std::span<const ConstBuffer> buffers);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::detail::device_arithmetic

// What the headers of the accelerators share. Each shows these names in its own namespace.
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tutti::detail {

/// Says that the program may pass buffers of the platform with this number.
TUTTI_API bool announce_gpu_use(std::uint8_t platform) noexcept;

/// Whether the buffer's stream is another one in each thread.
TUTTI_API bool is_on_per_thread_stream(const View& buffer) noexcept;

// For code that makes no calls of the platform itself. Each throws `Error`.
namespace device_memory {

/// Owns device memory, which it frees after the work that is queued on its stream. The stream must outlive it.
class TUTTI_API Array {
public:
    /// `count` elements with the type, the device and the stream of `like`, which is a device buffer. They are not
    /// cleared. An empty `like` stands for the device of its stream, or else the calling thread's current one.
    Array(ConstBuffer like, std::size_t count);

    Buffer buffer() const noexcept { return buffer_; }

private:
    std::shared_ptr<void> memory_;
    Buffer buffer_;
};

/// Copies between two buffers of as many bytes, wherever they are, after what their streams hold. It blocks until the
/// copy is done, unless both are on the device with one stream.
TUTTI_API void copy(ConstBuffer from, Buffer to);

/// Fills a buffer with zero bytes, wherever it is. On the device that is put on its stream.
TUTTI_API void clear(Buffer buffer);

}  // namespace device_memory

}  // namespace tutti::detail

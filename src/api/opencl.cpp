#include <tutti/detail/out_of_memory.hpp>
#include <tutti/opencl.hpp>

#include "base/text.hpp"
#include "device/opencl/platform.hpp"

namespace tutti::detail {

std::byte* opencl_address_of(const OpenclPlace& place, std::size_t element_size) try {
    return gpu::opencl_address(place.memory, place.queue, place.offset, element_size);
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

OpenclPlace opencl_place_of(const View& buffer) try {
    if (!buffer.on_device || buffer.platform != opencl_number)
        throw Error(Errc::invalid_argument, "passed a buffer that is not on an OpenCL device");
    auto* const queue = static_cast<opencl::Queue>(buffer.stream);
    if (buffer.count == 0) return {.queue = queue};
    const auto [memory, offset] = gpu::opencl_place(buffer.data);
    return {static_cast<opencl::Memory>(memory), offset / buffer.element_size, queue};
} catch (const Error& error) {
    throw Error(error.code(), fmt::format("the caller of opencl::span_of {}", error.what()));
}

}  // namespace tutti::detail

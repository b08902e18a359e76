#include "device/opencl/platform.hpp"

#include "base/text.hpp"
#include "device/handle_table.hpp"
#include "device/opencl/addresses.hpp"
#include "device/opencl/opencl_device.hpp"

namespace tutti::detail::gpu {

namespace cl {
namespace {

/// Every OpenCL object starts with a pointer to its platform's functions, which the loader jumps through. Freeing an
/// object overwrites that pointer, as a rule. This reads it without jumping, so the object may be a freed one.
__attribute__((no_sanitize("address", "thread"))) const void* functions_of(const void* object) noexcept {
    return *static_cast<const void* const*>(object);
}

bool has_platform() {
    try {
        loader();
        return true;
    } catch (const Error&) {
        return false;
    }
}

[[noreturn]] void refuse(const std::string& what) { throw Error(Errc::invalid_argument, "passed " + what); }

void check_memory(const View& buffer, cl_context context) {
    const auto [memory, offset] = place_of(buffer.data);
    const auto memory_info = loader().memory_info;
    if (ask<cl_context>(memory_info, memory, CL_MEM_CONTEXT) != context)
        refuse("a cl_mem of another context than its command queue");
    if (ask<cl_mem_object_type>(memory_info, memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER)
        refuse("a cl_mem that is not a buffer");
    constexpr cl_mem_flags host_limits = CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY;
    if ((ask<cl_mem_flags>(memory_info, memory, CL_MEM_FLAGS) & host_limits) != 0)
        refuse("a cl_mem that the host may not both read and write; create it without CL_MEM_HOST_ flags");
    const auto size = ask<std::size_t>(memory_info, memory, CL_MEM_SIZE);
    if (size > HandleTable::largest_offset) refuse("a cl_mem of 1 TiB or more");
    if (offset > size || buffer.count > (size - offset) / buffer.element_size) {
        refuse(fmt::format(
            "a span past the end of its cl_mem, which has {} bytes: {} elements of {} bytes from byte {}{}", size,
            buffer.count, buffer.element_size, offset, offset == HandleTable::largest_offset ? " or later" : ""));
    }
}

class OpenclPlatform final : public Platform {
public:
    std::string why_unavailable() override { return try_loader(); }

    Device& device_of(const View& buffer, Device* preferred) override {
        const auto queue_info = loader().queue_info;
        auto* const queue = static_cast<cl_command_queue>(buffer.stream);
        if (queue == nullptr) {
            if (buffer.count == 0 && is_open(preferred)) return *preferred;
            refuse("an OpenCL span without a command queue");
        }
        const auto properties = ask<cl_command_queue_properties>(queue_info, queue, CL_QUEUE_PROPERTIES);
        if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
            refuse("an out-of-order command queue; create it without CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE");
        auto* const context = ask<cl_context>(queue_info, queue, CL_QUEUE_CONTEXT);
        if (buffer.count > 0) check_memory(buffer, context);
        return open_device(context, ask<cl_device_id>(queue_info, queue, CL_QUEUE_DEVICE));
    }
};

}  // namespace
}  // namespace cl

Platform& opencl_platform() noexcept {
    static cl::OpenclPlatform platform;
    return platform;
}

std::byte* opencl_address(void* memory, void* queue, std::size_t offset, std::size_t element_size) {
    const bool is_usable = memory != nullptr && queue != nullptr && cl::has_platform() &&
                           cl::functions_of(memory) == cl::functions_of(queue);
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(offset, element_size, &bytes) || bytes > HandleTable::largest_offset)
        bytes = HandleTable::largest_offset;
    return (is_usable ? cl::address_for(static_cast<cl_mem>(memory)) : HandleTable::nowhere()) + bytes;
}

OpenclPlace opencl_place(const void* address) {
    const cl::Place place = cl::place_of(address);
    return {place.memory, place.offset};
}

}  // namespace tutti::detail::gpu

#include <tutti/detail/device.hpp>

#include <cstring>

#include "collectives/operations/checks.hpp"
#include "device/device.hpp"

namespace tutti::detail {

namespace {

View usable_view(const ConstBuffer& buffer, std::string_view function) {
    View view = view_of(buffer);
    view.shape = nullptr;
    if (view.problem == nullptr) return view;
    throw Error(Errc::invalid_argument, fmt::format("{} was given a tensor that {}", function, view.problem));
}

gpu::Device& device_holding(const View& buffer) { return gpu::platform_at(buffer.platform).device_of(buffer, nullptr); }

/// Says in an error which function it came from.
[[noreturn]] void throw_for_caller(std::string_view function, const Error& error) {
    throw Error(error.code(), fmt::format("the caller of {} {}", function, error.what()));
}

void copy_with_device(const View& source, const View& target, std::size_t bytes) {
    const View& leading = target.on_device ? target : source;
    gpu::Device& device = device_holding(leading);
    bool is_one_stream = false;
    if (target.on_device && source.on_device) {
        if (source.platform != target.platform)
            throw Error(Errc::invalid_argument, "passed buffers of two platforms; copy through the host's memory");
        gpu::Device& other = device_holding(source);
        is_one_stream = target.stream == source.stream;
        if (!is_one_stream) other.await_idle(gpu::stream_of(source));
    }
    device.copy(gpu::address_of(target), gpu::address_of(source), bytes, gpu::stream_of(leading));
    if (!is_one_stream) device.await_idle(gpu::stream_of(leading));
}

}  // namespace

bool is_on_per_thread_stream(const View& buffer) noexcept {
    return buffer.on_device && gpu::platform_at(buffer.platform).is_per_thread(gpu::stream_of(buffer));
}

device_memory::Array::Array(ConstBuffer like, std::size_t count) : buffer_(nullptr, 0, like.type()) {
    View view = usable_view(like, "Array");
    if (!view.on_device || view.type >= ElementType::opaque || count > max_buffer_bytes / view.element_size)
        throw Error(Errc::invalid_argument, "an Array needs a device buffer of numbers, and a count that can fit");
    try {
        gpu::Device& device = device_holding(view);
        if (count > 0) {
            std::shared_ptr<void> memory = device.allocate(count * view.element_size);
            memory_ = {memory.get(), [&device, memory, stream = gpu::stream_of(view)](void* /*same*/) {
                           try {
                               device.await_idle(stream);
                           } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing
                           }
                       }};
        }
    } catch (const Error& error) {
        throw_for_caller("Array", error);
    }
    view.data = memory_.get();
    view.count = count;
    buffer_ = Access::make<Buffer>(view);
}

void device_memory::copy(ConstBuffer from, Buffer to) {
    const View target = usable_view(to, "copy");
    const View source = usable_view(from, "copy");
    const std::size_t bytes = bytes_in(source);
    if (bytes_in(target) != bytes) {
        throw Error(Errc::invalid_argument,
                    fmt::format("copy was given a source of {} bytes and a target of {}", bytes, bytes_in(target)));
    }
    if (bytes == 0) return;
    if (!target.on_device && !source.on_device) return (void)std::memmove(to.data(), from.data(), bytes);
    try {
        copy_with_device(source, target, bytes);
    } catch (const Error& error) {
        throw_for_caller("copy", error);
    }
}

void device_memory::clear(Buffer buffer) {
    const View view = usable_view(buffer, "clear");
    if (view.count == 0) return;
    if (!view.on_device) return (void)std::memset(buffer.data(), 0, bytes_in(view));
    try {
        device_holding(view).clear(gpu::address_of(view), bytes_in(view), gpu::stream_of(view));
    } catch (const Error& error) {
        throw_for_caller("clear", error);
    }
}

}  // namespace tutti::detail

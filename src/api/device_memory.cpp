#include <tutti/cuda.hpp>

#include <cstring>

#include "collectives/operations/checks.hpp"
#include "device/device.hpp"

namespace tutti {

using detail::View;

namespace {

std::byte* bytes_of(const View& buffer) noexcept { return static_cast<std::byte*>(const_cast<void*>(buffer.data)); }
detail::gpu::Stream* stream_of(const View& buffer) noexcept { return static_cast<detail::gpu::Stream*>(buffer.stream); }

View usable_view(const ConstBuffer& buffer, std::string_view function) {
    View view = detail::view_of(buffer);
    view.shape = nullptr;
    if (view.problem == nullptr) return view;
    throw Error(Errc::invalid_argument, fmt::format("{} was given a tensor that {}", function, view.problem));
}

/// Calls `action` with the device of `buffer`, and says in an error which function it came from.
template <class Action>
void on_device_of(const View& buffer, std::string_view function, Action action) {
    using namespace detail::gpu;
    try {
        const std::optional<int> index = buffer.count > 0 ? find_device_of(buffer.data, {}) : current_device();
        if (!index) throw Error(Errc::invalid_argument, "was given host memory as a device buffer");
        action(open_device(*index));
    } catch (const Error& error) {
        throw Error(error.code(), fmt::format("{} {}", function, error.what()));
    }
}

}  // namespace

cuda::Array::Array(ConstBuffer like, std::size_t count) {
    const View model = usable_view(like, "cuda::Array");
    if (!model.on_device || model.type >= ElementType::opaque || count > detail::max_buffer_bytes / model.element_size)
        throw Error(Errc::invalid_argument, "cuda::Array needs a device buffer of numbers, and a count that can fit");
    on_device_of(model, "cuda::Array", [&](detail::gpu::Device& device) {
        if (count == 0) return;
        std::shared_ptr<void> memory = device.allocate(count * model.element_size);
        memory_ = {memory.get(), [&device, memory, stream = stream_of(model)](void* /*same*/) {
                       try {
                           device.await_idle(stream);
                       } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing
                       }
                   }};
    });
    span_ = {memory_.get(), count, model.type, static_cast<Stream>(model.stream)};
}

void cuda::copy(ConstBuffer from, Buffer to) {
    const View target = usable_view(to, "cuda::copy");
    const View source = usable_view(from, "cuda::copy");
    const std::size_t bytes = detail::bytes_in(source);
    if (detail::bytes_in(target) != bytes) {
        throw Error(Errc::invalid_argument, fmt::format("cuda::copy was given a source of {} bytes and a target of {}",
                                                        bytes, detail::bytes_in(target)));
    }
    if (bytes == 0) return;
    if (!target.on_device && !source.on_device) return (void)std::memmove(to.data(), from.data(), bytes);

    const View& leading = target.on_device ? target : source;
    const bool is_one_stream = target.on_device && source.on_device && target.stream == source.stream;
    on_device_of(leading, "cuda::copy", [&](detail::gpu::Device& device) {
        if (target.on_device && source.on_device && !is_one_stream) device.await_idle(stream_of(source));
        device.copy(bytes_of(target), bytes_of(source), bytes, stream_of(leading));
        if (!is_one_stream) device.await_idle(stream_of(leading));
    });
}

void cuda::clear(Buffer buffer) {
    const View view = usable_view(buffer, "cuda::clear");
    if (view.count == 0) return;
    if (!view.on_device) return (void)std::memset(buffer.data(), 0, detail::bytes_in(view));
    on_device_of(view, "cuda::clear", [&](detail::gpu::Device& device) {
        device.clear(bytes_of(view), detail::bytes_in(view), stream_of(view));
    });
}

}  // namespace tutti

#include "device/opencl/opencl_device.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "device/handle_table.hpp"
#include "device/opencl/addresses.hpp"
#include "device/opencl/program.hpp"

namespace tutti::detail::gpu::cl {

namespace {

/// A `cl_event` belongs to one command, so an `Event` holds that of its latest marker.
struct Marker {
    std::mutex mutex;
    cl_event event = nullptr;
};

cl_command_queue queue_of(Stream* stream) noexcept { return reinterpret_cast<cl_command_queue>(stream); }
Marker& marker_of(Event* event) noexcept { return *reinterpret_cast<Marker*>(event); }

class OpenclDevice final : public Device {
public:
    OpenclDevice(cl_context context, cl_device_id device)
        : context_(context),
          device_(device),
          name_("OpenCL device " + quote(ask_text(cl_.device_info, device, CL_DEVICE_NAME))),
          program_(context, device),
          upkeep_(make_stream(Priority::normal)) {
        cl_.retain_context(context);
    }

    std::string name() const override { return name_; }

    /// OpenCL 1.2 has no priorities. They only keep a collective library's kernels apart, and there is none.
    Owned<Stream> make_stream(Priority /*priority*/) override {
        const SignalBlock block;  // for the driver's threads
        cl_int status = CL_SUCCESS;
        cl_command_queue queue = cl_.create_queue(context_, device_, 0, &status);
        check(status, "make a command queue");
        return {reinterpret_cast<Stream*>(queue), [this](Stream* made) { cl_.release_queue(queue_of(made)); }};
    }

    Owned<Event> make_event() override {
        return {reinterpret_cast<Event*>(new Marker), [this](Event* made) {
                    const std::unique_ptr<Marker> marker(&marker_of(made));
                    if (marker->event != nullptr) cl_.release_event(marker->event);
                }};
    }

    void record(Event* event, Stream* stream) override {
        cl_event marked = nullptr;
        if (stream != nullptr)  // an empty span need not have a queue
            submit(cl_.enqueue_marker(queue_of(stream), 0, nullptr, &marked), stream, "mark a command queue");
        Marker& marker = marker_of(event);
        const std::scoped_lock hold(marker.mutex);
        if (cl_event before = std::exchange(marker.event, marked)) cl_.release_event(before);
    }

    void wait(Stream* stream, Event* event) override {
        Marker& marker = marker_of(event);
        const std::scoped_lock hold(marker.mutex);
        if (marker.event == nullptr) return;
        submit(cl_.enqueue_barrier(queue_of(stream), 1, &marker.event, nullptr), stream, "make a command queue wait");
    }

    bool has_happened(Event* event) override {
        Marker& marker = marker_of(event);
        const std::scoped_lock hold(marker.mutex);
        if (marker.event == nullptr) return true;
        const auto status = ask<cl_int>(cl_.event_info, marker.event, CL_EVENT_COMMAND_EXECUTION_STATUS);
        if (status < 0) throw_status(status, "go on, since a command on its OpenCL device has failed");
        return status == CL_COMPLETE;
    }

    void await_idle(Stream* stream) override { check(cl_.finish(queue_of(stream)), "wait for a command queue"); }

    /// Drivers find the memory only when it is first used. The migration makes them do that now.
    Owned<std::byte> allocate(std::size_t bytes) override {
        const std::string action = fmt::format("allocate {} bytes on {}", bytes, name_);
        auto buffer = make_buffer(CL_MEM_READ_WRITE, bytes, action);
        cl_mem memory = buffer.get();
        cl_command_queue queue = queue_of(upkeep_.get());
        check(cl_.enqueue_migration(queue, 1, &memory, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr),
              action);
        check(cl_.finish(queue), action);
        return {address_for(memory), [buffer](std::byte* /*made*/) mutable { buffer.reset(); }};
    }

    /// Drivers pin the mapping of such a buffer, and recognise it as an end of a copy.
    Owned<std::byte> allocate_pinned(std::size_t bytes) override {
        const std::string action = fmt::format("pin {} bytes of host memory for {}", bytes, name_);
        auto buffer = make_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, action);
        cl_command_queue queue = queue_of(upkeep_.get());
        cl_int status = CL_SUCCESS;
        void* const mapped = cl_.enqueue_map(queue, buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0,
                                             nullptr, nullptr, &status);
        check(status, action);
        return {static_cast<std::byte*>(mapped), [this, queue, buffer](std::byte* made) mutable {
                    cl_.enqueue_unmap(queue, buffer.get(), made, 0, nullptr, nullptr);
                    cl_.finish(queue);
                    buffer.reset();
                }};
    }

    void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream* stream) override {
        if (bytes > 0 && to != from)
            submit(enqueue_copy(to, from, bytes, queue_of(stream)), stream, "copy device memory");
    }

    void clear(std::byte* memory, std::size_t bytes, Stream* stream) override {
        if (bytes == 0) return;
        const Place place = place_of(memory);
        const cl_uint zero = 0;
        const std::size_t width = (place.offset | bytes) % sizeof zero == 0 ? sizeof zero : 1;
        submit(cl_.enqueue_fill(queue_of(stream), place.memory, &zero, width, place.offset, bytes, 0, nullptr, nullptr),
               stream, "clear device memory");
    }

    void run_kernel(const char* name, std::size_t threads, std::span<const Argument> arguments,
                    Stream* stream) override {
        program_.run(name, threads, arguments, queue_of(stream));
        check(cl_.flush(queue_of(stream)), "run a kernel");
    }

private:
    /// A driver may hold a command back until its queue is flushed.
    void submit(cl_int status, Stream* stream, std::string_view action) const {
        check(status, action);
        check(cl_.flush(queue_of(stream)), action);
    }

    std::shared_ptr<_cl_mem> make_buffer(cl_mem_flags flags, std::size_t bytes, std::string_view action) const {
        cl_int status = CL_SUCCESS;
        cl_mem memory = cl_.create_buffer(context_, flags, bytes, nullptr, &status);
        check(status, action);
        return {memory, cl_.release_memory};
    }

    cl_int enqueue_copy(std::byte* to, const std::byte* from, std::size_t bytes, cl_command_queue queue) const {
        if (!HandleTable::is_in_range(to)) {
            const Place source = place_of(from);
            return cl_.enqueue_read(queue, source.memory, CL_FALSE, source.offset, bytes, to, 0, nullptr, nullptr);
        }
        const Place target = place_of(to);
        if (!HandleTable::is_in_range(from))
            return cl_.enqueue_write(queue, target.memory, CL_FALSE, target.offset, bytes, from, 0, nullptr, nullptr);
        const Place source = place_of(from);
        return cl_.enqueue_copy(queue, source.memory, target.memory, source.offset, target.offset, bytes, 0, nullptr,
                                nullptr);
    }

    const Loader& cl_ = loader();
    cl_context context_;
    cl_device_id device_;
    std::string name_;
    Program program_;
    Owned<Stream> upkeep_;  // for allocating and freeing
};

struct OpenDevices {
    std::mutex mutex;
    std::map<std::pair<cl_context, cl_device_id>, OpenclDevice> by_handles;
};

OpenDevices& open_devices() {
    static OpenDevices& devices = *new OpenDevices;  // a background task may outlast the program's statics
    return devices;
}

}  // namespace

Device& open_device(cl_context context, cl_device_id device) {
    const std::scoped_lock hold(open_devices().mutex);
    return open_devices().by_handles.try_emplace({context, device}, context, device).first->second;
}

bool is_open(const Device* device) {
    const std::scoped_lock hold(open_devices().mutex);
    return std::ranges::any_of(open_devices().by_handles, [&](const auto& entry) { return &entry.second == device; });
}

}  // namespace tutti::detail::gpu::cl

// What gpu_job.hpp needs of OpenCL. Every rank has the first device of the first platform.
#pragma once

#include <tutti/opencl.hpp>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include <cstring>
#include <deque>

#include "support/gpu_double/control.hpp"
#include "support/job.hpp"

namespace tutti::test {

namespace backend = tutti::opencl;

constexpr bool on_opencl = true;

using Stream = cl_command_queue;

inline void require_opencl(cl_int status) { REQUIRE(status == CL_SUCCESS); }

inline gpu_double::Control* the_double() { return nullptr; }

inline cl_device_id opencl_device() {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    require_opencl(clGetPlatformIDs(1, &platform, nullptr));
    require_opencl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    return device;
}

/// One for the process.
inline cl_context opencl_context() {
    static const cl_context context = [] {
        const cl_device_id device = opencl_device();
        cl_int status = CL_SUCCESS;
        const cl_context made = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
        require_opencl(status);
        return made;
    }();
    return context;
}

inline int choose_device(const ProcessSet& /*set*/) { return 0; }

inline Stream open_stream() {
    cl_int status = CL_SUCCESS;
    const Stream queue = clCreateCommandQueue(opencl_context(), opencl_device(), 0, &status);
    require_opencl(status);
    return queue;
}

inline void close_stream(Stream queue) { clReleaseCommandQueue(queue); }
inline void finish_stream(Stream queue) { require_opencl(clFinish(queue)); }

inline bool can_hold_streams() { return true; }

/// Holds up a queue until it is opened.
class Gate {
public:
    explicit Gate(Stream queue) { require_opencl(clEnqueueBarrierWithWaitList(queue, 1, &event_, nullptr)); }
    Gate(const Gate&) = delete;
    ~Gate() { clReleaseEvent(event_); }

    void open() const { require_opencl(clSetUserEventStatus(event_, CL_COMPLETE)); }

private:
    cl_event event_ = clCreateUserEvent(opencl_context(), nullptr);
};

/// Bytes on the device. Only `read` waits for the queue.
class DeviceMemory {
public:
    DeviceMemory(std::size_t bytes, Stream queue) : bytes_(bytes), queue_(queue) {
        cl_int status = CL_SUCCESS;
        memory_ = clCreateBuffer(opencl_context(), CL_MEM_READ_WRITE, bytes + 1, nullptr, &status);
        require_opencl(status);
    }
    DeviceMemory(const DeviceMemory&) = delete;

    ~DeviceMemory() {
        clFinish(queue_);
        clReleaseMemObject(memory_);
    }

    void write(const void* source) {
        void* copy = std::memcpy(written_.emplace_back(bytes_).data(), source, bytes_);
        require_opencl(clEnqueueWriteBuffer(queue_, memory_, CL_FALSE, 0, bytes_, copy, 0, nullptr, nullptr));
    }

    void read(void* target) const {
        require_opencl(clEnqueueReadBuffer(queue_, memory_, CL_TRUE, 0, bytes_, target, 0, nullptr, nullptr));
    }

    void clear() const {
        const char zero = 0;
        require_opencl(clEnqueueFillBuffer(queue_, memory_, &zero, 1, 0, bytes_, 0, nullptr, nullptr));
    }

    template <class T>
    opencl::Span<T> span(std::size_t offset, std::size_t count) const {
        return {memory_, offset, count, queue_};
    }

    opencl::Span<void> erased(ElementType type) const { return {memory_, 0, bytes_ / size_of(type), type, queue_}; }

private:
    std::size_t bytes_;
    Stream queue_;
    cl_mem memory_ = nullptr;
    std::deque<std::vector<char>> written_;
};

}  // namespace tutti::test

// OpenCL's loader, which is opened at first use and for good, so that one build runs with or without it.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <string_view>

#include "base/symbol.hpp"

namespace tutti::detail::gpu::cl {

struct Loader {
    void* library;
    decltype(&clGetPlatformIDs) platform_ids = Symbol{library, "clGetPlatformIDs"};
    decltype(&clGetDeviceInfo) device_info = Symbol{library, "clGetDeviceInfo"};
    decltype(&clRetainContext) retain_context = Symbol{library, "clRetainContext"};
    decltype(&clCreateCommandQueue) create_queue = Symbol{library, "clCreateCommandQueue"};
    decltype(&clReleaseCommandQueue) release_queue = Symbol{library, "clReleaseCommandQueue"};
    decltype(&clGetCommandQueueInfo) queue_info = Symbol{library, "clGetCommandQueueInfo"};
    decltype(&clFlush) flush = Symbol{library, "clFlush"};
    decltype(&clFinish) finish = Symbol{library, "clFinish"};
    decltype(&clEnqueueMarkerWithWaitList) enqueue_marker = Symbol{library, "clEnqueueMarkerWithWaitList"};
    decltype(&clEnqueueBarrierWithWaitList) enqueue_barrier = Symbol{library, "clEnqueueBarrierWithWaitList"};
    decltype(&clGetEventInfo) event_info = Symbol{library, "clGetEventInfo"};
    decltype(&clReleaseEvent) release_event = Symbol{library, "clReleaseEvent"};
    decltype(&clCreateBuffer) create_buffer = Symbol{library, "clCreateBuffer"};
    decltype(&clReleaseMemObject) release_memory = Symbol{library, "clReleaseMemObject"};
    decltype(&clGetMemObjectInfo) memory_info = Symbol{library, "clGetMemObjectInfo"};
    decltype(&clSetMemObjectDestructorCallback) on_release = Symbol{library, "clSetMemObjectDestructorCallback"};
    decltype(&clEnqueueMigrateMemObjects) enqueue_migration = Symbol{library, "clEnqueueMigrateMemObjects"};
    decltype(&clEnqueueMapBuffer) enqueue_map = Symbol{library, "clEnqueueMapBuffer"};
    decltype(&clEnqueueUnmapMemObject) enqueue_unmap = Symbol{library, "clEnqueueUnmapMemObject"};
    decltype(&clEnqueueReadBuffer) enqueue_read = Symbol{library, "clEnqueueReadBuffer"};
    decltype(&clEnqueueWriteBuffer) enqueue_write = Symbol{library, "clEnqueueWriteBuffer"};
    decltype(&clEnqueueCopyBuffer) enqueue_copy = Symbol{library, "clEnqueueCopyBuffer"};
    decltype(&clEnqueueFillBuffer) enqueue_fill = Symbol{library, "clEnqueueFillBuffer"};
    decltype(&clCreateProgramWithSource) create_program = Symbol{library, "clCreateProgramWithSource"};
    decltype(&clBuildProgram) build_program = Symbol{library, "clBuildProgram"};
    decltype(&clGetProgramBuildInfo) build_info = Symbol{library, "clGetProgramBuildInfo"};
    decltype(&clReleaseProgram) release_program = Symbol{library, "clReleaseProgram"};
    decltype(&clCreateKernel) create_kernel = Symbol{library, "clCreateKernel"};
    decltype(&clGetKernelWorkGroupInfo) kernel_info = Symbol{library, "clGetKernelWorkGroupInfo"};
    decltype(&clSetKernelArg) set_argument = Symbol{library, "clSetKernelArg"};
    decltype(&clEnqueueNDRangeKernel) enqueue_kernel = Symbol{library, "clEnqueueNDRangeKernel"};
};

/// Opens the loader without starting a driver. Returns why it cannot, or nothing.
std::string try_loader();

/// Throws `Errc::system` if the loader is missing, or finds no platform.
const Loader& loader();

/// Throws `Errc::system`: "cannot `action`: ", then what the status says.
[[noreturn]] void throw_status(cl_int status, std::string_view action);

inline void check(cl_int status, std::string_view action) {
    if (status != CL_SUCCESS) [[unlikely]]
        throw_status(status, action);
}

/// What one of the `clGet...Info` functions says about `object`.
template <class Value, class Function, class Object>
Value ask(Function function, Object object, cl_uint question) {
    Value value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
    check(function(object, question, sizeof(Value), &value, nullptr), "examine an OpenCL object");
    return value;
}

/// The same for a text. The last argument is the question.
std::string ask_text(auto function, auto... arguments) {
    std::size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), "examine an OpenCL object");
    std::string text(size, '\0');
    check(function(arguments..., size, text.data(), nullptr), "examine an OpenCL object");
    if (!text.empty()) text.pop_back();
    return text;
}

}  // namespace tutti::detail::gpu::cl

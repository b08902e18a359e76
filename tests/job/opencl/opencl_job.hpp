#pragma once

#include <tutti/opencl.hpp>

#include <CL/cl.h>

#include <memory>

#include "support/job.hpp"

namespace tutti::test {

using OwnedMemory = std::shared_ptr<_cl_mem>;

/// A context on the first device, with one queue.
struct OpenclContext {
    OpenclContext() {
        cl_platform_id platform = nullptr;
        REQUIRE(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
        REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) == CL_SUCCESS);
        context = {clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr), clReleaseContext};
        queue = make_queue(0);
    }

    std::shared_ptr<_cl_command_queue> make_queue(cl_command_queue_properties properties) const {
        cl_command_queue made = clCreateCommandQueue(context.get(), device, properties, nullptr);
        REQUIRE(made != nullptr);
        return {made, clReleaseCommandQueue};
    }

    OwnedMemory allocate(std::size_t floats, cl_mem_flags flags = CL_MEM_READ_WRITE) const {
        cl_mem made = clCreateBuffer(context.get(), flags, floats * sizeof(float), nullptr, nullptr);
        REQUIRE(made != nullptr);
        return {made, clReleaseMemObject};
    }

    opencl::Span<float> span(const OwnedMemory& memory, std::size_t offset, std::size_t count) const {
        return {memory.get(), offset, count, queue.get()};
    }

    cl_device_id device = nullptr;
    std::shared_ptr<_cl_context> context;
    std::shared_ptr<_cl_command_queue> queue;
};

struct OpenclJob : OpenclContext, Job {
    explicit OpenclJob(const Config& config = {}) : Job(config) {}
};

}  // namespace tutti::test

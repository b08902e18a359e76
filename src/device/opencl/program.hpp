#pragma once

#include <map>
#include <mutex>

#include "device/device.hpp"
#include "device/opencl/loader.hpp"

namespace tutti::detail::gpu::cl {

/// The functions of kernels.h for one device. They are compiled when the first is run, and never released.
class Program {
public:
    Program(cl_context context, cl_device_id device) noexcept : context_(context), device_(device) {}

    /// As `Device::run_kernel`, but it does not flush the queue.
    void run(const char* name, std::size_t threads, std::span<const Device::Argument> arguments,
             cl_command_queue queue);

private:
    struct Kernel {
        cl_kernel handle;
        std::size_t group_size;
    };

    cl_program build() const;
    const Kernel& kernel_named(const char* name);

    cl_context context_;
    cl_device_id device_;
    std::mutex mutex_;  // also for a kernel's arguments, until it is queued
    cl_program program_ = nullptr;
    std::map<std::string, Kernel, std::less<>> kernels_;
};

}  // namespace tutti::detail::gpu::cl

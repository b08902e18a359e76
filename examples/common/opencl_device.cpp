#include "opencl_device.hpp"

#include "sgd.hpp"

#include <tutti/opencl.hpp>

#include <CL/cl.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace example {
namespace {

constexpr const char* descent_source = R"(
__kernel void descend(__global float* values, ulong values_at, __global float* velocity, ulong velocity_at,
                      __global const float* gradient, ulong gradient_at, float rate, float momentum, float decay) {
    const size_t i = get_global_id(0);
    const float value = values[values_at + i];
    const float speed = momentum * velocity[velocity_at + i] + gradient[gradient_at + i] + decay * value;
    velocity[velocity_at + i] = speed;
    values[values_at + i] = value - rate * speed;
})";

void check_opencl(cl_int status) {
    if (status != CL_SUCCESS) throw std::runtime_error("OpenCL has failed, with the error " + std::to_string(status));
}

/// Calls a `clCreate...` function, and gives the result an owner.
auto create_owned(auto create, auto release, auto... arguments) {
    cl_int status = CL_SUCCESS;
    auto* const made = create(arguments..., &status);
    check_opencl(status);
    return std::shared_ptr<std::remove_pointer_t<decltype(made)>>(made, release);
}

std::vector<cl_device_id> devices_of_type(cl_device_type type) {
    cl_uint count = 0;
    if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
    std::vector<cl_platform_id> platforms(count);
    check_opencl(clGetPlatformIDs(count, platforms.data(), nullptr));
    std::vector<cl_device_id> devices;
    for (cl_platform_id platform : platforms) {
        if (clGetDeviceIDs(platform, type, 0, nullptr, &count) != CL_SUCCESS) continue;
        devices.resize(devices.size() + count);
        check_opencl(clGetDeviceIDs(platform, type, count, &devices[devices.size() - count], nullptr));
    }
    return devices;
}

class QueueWithKernel final : public OpenclDevice {
public:
    explicit QueueWithKernel(cl_device_id device) {
        const auto context = create_owned(clCreateContext, clReleaseContext, nullptr, 1, &device, nullptr, nullptr);
        queue_ = create_owned(clCreateCommandQueue, clReleaseCommandQueue, context.get(), device, 0);
        const char* source = descent_source;
        const auto program =
            create_owned(clCreateProgramWithSource, clReleaseProgram, context.get(), 1, &source, nullptr);
        check_opencl(clBuildProgram(program.get(), 1, &device, "", nullptr, nullptr));
        kernel_ = create_owned(clCreateKernel, clReleaseKernel, program.get(), "descend");
    }

    tutti::Buffer place() const override { return tutti::opencl::Span<float>(nullptr, 0, 0, queue_.get()); }

    void descend(tutti::Buffer values, tutti::Buffer velocity, tutti::Buffer gradient, float learning_rate) override {
        cl_uint index = 0;
        const auto pass = [&]<class Value>(Value value) {
            // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
            check_opencl(clSetKernelArg(kernel_.get(), index++, sizeof(Value), &value));
        };
        // The trainer lays several gradients side by side in one cl_mem, so each comes with an offset.
        for (const tutti::Buffer& buffer : {values, velocity, gradient}) {
            const auto span = tutti::opencl::span_of(buffer);
            pass(span.memory());
            pass(cl_ulong{span.offset()});
        }
        for (const float number : {learning_rate, momentum, weight_decay}) pass(number);
        const std::size_t count = values.count();
        check_opencl(
            clEnqueueNDRangeKernel(queue_.get(), kernel_.get(), 1, nullptr, &count, nullptr, 0, nullptr, nullptr));
    }

private:
    std::shared_ptr<_cl_command_queue> queue_;
    std::shared_ptr<_cl_kernel> kernel_;
};

}  // namespace

std::unique_ptr<OpenclDevice> OpenclDevice::open(int local_rank) {
    std::vector<cl_device_id> devices = devices_of_type(CL_DEVICE_TYPE_GPU);
    if (devices.empty()) devices = devices_of_type(CL_DEVICE_TYPE_ALL);
    if (devices.empty()) throw std::runtime_error("OpenCL finds no device; install a driver, such as pocl-opencl-icd");
    return std::make_unique<QueueWithKernel>(devices[local_rank % devices.size()]);
}

}  // namespace example

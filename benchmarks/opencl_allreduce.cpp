// Usage: opencl_allreduce BYTES REPEATS
//
// Prints the median milliseconds of an allreduce of BYTES of float32 in a host buffer, and then in a buffer of the
// first OpenCL device. The two are timed turn by turn, and their results are checked.
#include <tutti/opencl.hpp>
#include <tutti/tutti.hpp>

#include <CL/cl.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "timing.hpp"

namespace {

/// Null if there is no device. It is never released.
cl_command_queue open_first_device() {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    if (clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS)
        return nullptr;
    return clCreateCommandQueue(clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr), device, 0, nullptr);
}

}  // namespace

int main(int count, char** arguments) {
    cl_command_queue queue = open_first_device();
    if (count != 3 || queue == nullptr) {
        std::fputs("usage: opencl_allreduce BYTES REPEATS, on a machine with an OpenCL device\n", stderr);
        return 2;
    }
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<float> on_host(std::stoul(arguments[1]) / sizeof(float));
    const tutti::opencl::Array on_device(tutti::opencl::Span<float>(nullptr, 0, 0, queue), on_host.size());

    std::vector<double> host_seconds;
    std::vector<double> device_seconds;
    const auto is_summed = [&] { return std::ranges::count(on_host, world.size()) == std::ssize(on_host); };
    bool is_right = true;
    for (int turn = 0; turn <= std::stoi(arguments[2]); ++turn) {
        std::ranges::fill(on_host, 1);
        tutti::opencl::copy(on_host, on_device.buffer());
        const double host = benchmark::time_calls(world, 1, [&] { world.allreduce(on_host).get(); });
        is_right &= is_summed();
        const double device = benchmark::time_calls(world, 1, [&] { world.allreduce(on_device.buffer()).get(); });
        tutti::opencl::copy(on_device.buffer(), on_host);
        is_right &= is_summed();
        if (turn == 0) continue;
        host_seconds.push_back(host);
        device_seconds.push_back(device);
    }
    if (!is_right) {
        std::fputs("opencl_allreduce: a sum is wrong\n", stderr);
        return 1;
    }
    if (world.rank() == 0)
        std::printf("%.3f %.3f\n", 1e3 * benchmark::median(host_seconds), 1e3 * benchmark::median(device_seconds));
}

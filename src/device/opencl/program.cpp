#include "device/opencl/program.hpp"

#include <algorithm>

#include "device/opencl/addresses.hpp"

namespace tutti::detail::gpu::cl {

namespace {

// NOLINTNEXTLINE(modernize-avoid-c-arrays): its length is the file's
constexpr unsigned char kernels_text[] = {
#include "kernels_text.inc"
};

/// One size for all launches, since some drivers compile a kernel anew for each.
constexpr std::size_t usual_group_size = 256;

}  // namespace

cl_program Program::build() const {
    const auto* text = reinterpret_cast<const char*>(kernels_text);
    const std::size_t length = sizeof kernels_text;
    cl_int status = CL_SUCCESS;
    cl_program program = loader().create_program(context_, 1, &text, &length, &status);
    check(status, "compile tutti's kernels");
    status = loader().build_program(program, 1, &device_, "", nullptr, nullptr);
    if (status == CL_SUCCESS) return program;

    const std::string log = ask_text(loader().build_info, program, device_, CL_PROGRAM_BUILD_LOG);
    loader().release_program(program);
    if (status != CL_BUILD_PROGRAM_FAILURE) throw_status(status, "compile tutti's kernels");
    throw Error(Errc::system, "cannot compile tutti's kernels: " + log);
}

const Program::Kernel& Program::kernel_named(const char* name) {
    if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
    if (program_ == nullptr) program_ = build();
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = loader().create_kernel(program_, name, &status);
    if (status == CL_INVALID_KERNEL_NAME) {
        throw Error(Errc::system,
                    "cannot clip gradients or scale float64 on its OpenCL device, which lacks cl_khr_fp64");
    }
    check(status, "make a kernel");
    std::size_t limit = 0;
    check(loader().kernel_info(kernel, device_, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, nullptr),
          "make a kernel");
    return kernels_.emplace(name, Kernel{kernel, std::min(limit, usual_group_size)}).first->second;
}

void Program::run(const char* name, std::size_t threads, std::span<const Device::Argument> arguments,
                  cl_command_queue queue) {
    const std::scoped_lock hold(mutex_);
    const Kernel& kernel = kernel_named(name);
    cl_uint index = 0;
    const auto pass = [&]<class Value>(Value value) {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
        check(loader().set_argument(kernel.handle, index++, sizeof(Value), &value), "pass a kernel its arguments");
    };
    for (const Device::Argument& argument : arguments) {
        if (argument.is_address) {
            const Place place = place_of(argument.address);
            pass(place.memory);
            pass(cl_ulong{place.offset});
        } else {
            pass(cl_ulong{argument.number});
        }
    }
    const std::size_t rounded = (threads + kernel.group_size - 1) / kernel.group_size * kernel.group_size;
    check(loader().enqueue_kernel(queue, kernel.handle, 1, nullptr, &rounded, &kernel.group_size, 0, nullptr, nullptr),
          "run a kernel");
}

}  // namespace tutti::detail::gpu::cl

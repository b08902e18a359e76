#include "device/opencl/loader.hpp"

#include <tutti/error.hpp>

#include <dlfcn.h>

#include "base/signal_block.hpp"
#include "base/text.hpp"

namespace tutti::detail::gpu::cl {

namespace {

constexpr const char* loader_file = "libOpenCL.so.1";

Loader open_loader() {
    if (const std::string reason = try_loader(); !reason.empty())
        throw Error(Errc::system, "cannot use OpenCL: " + reason);
    const SignalBlock block;  // for the drivers' threads
    const Loader loaded{::dlopen(loader_file, RTLD_NOW)};
    cl_uint platforms = 0;
    if (loaded.platform_ids(0, nullptr, &platforms) == CL_SUCCESS && platforms > 0) return loaded;
    throw Error(Errc::system,
                "cannot use OpenCL: its loader finds no platform; install the device's driver (for the CPU, on Debian, "
                "pocl-opencl-icd)");
}

std::string status_text(cl_int status) {
    switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_INVALID_BUFFER_SIZE: return "the device is out of memory for a single buffer of that size";
    case CL_OUT_OF_RESOURCES: return "the device is out of memory or other resources, or has failed";
    case CL_OUT_OF_HOST_MEMORY: return "OpenCL is out of host memory";
    case CL_INVALID_COMMAND_QUEUE: return "the command queue is null, or not valid";
    case CL_INVALID_CONTEXT: return "its queues and buffers belong to different contexts";
    case CL_MEM_COPY_OVERLAP: return "the source and the target overlap";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "an earlier command has failed";
    default: return fmt::format("OpenCL's error {}", status);
    }
}

}  // namespace

std::string try_loader() {
    if (::dlopen(loader_file, RTLD_LAZY) != nullptr) return {};
    return fmt::format("OpenCL's loader is not installed ({})", ::dlerror());
}

const Loader& loader() {
    static const Loader loaded = open_loader();
    return loaded;
}

void throw_status(cl_int status, std::string_view action) {
    throw Error(Errc::system, fmt::format("cannot {}: {}", action, status_text(status)));
}

}  // namespace tutti::detail::gpu::cl

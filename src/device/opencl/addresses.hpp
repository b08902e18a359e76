// The process's table of `cl_mem`s. One leaves it when OpenCL destroys it.
#pragma once

#include "device/opencl/loader.hpp"

namespace tutti::detail::gpu::cl {

struct Place {
    cl_mem memory;
    std::size_t offset;
};

/// The address of its first byte.
std::byte* address_for(cl_mem memory);

/// Throws `Errc::invalid_argument` unless `address` is that of a live `cl_mem`.
Place place_of(const void* address);

}  // namespace tutti::detail::gpu::cl

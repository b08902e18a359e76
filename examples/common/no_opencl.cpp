// Stands for opencl_device.cpp in a build without OpenCL.
#include "opencl_device.hpp"

#include <stdexcept>

namespace example {

std::unique_ptr<OpenclDevice> OpenclDevice::open(int /*local_rank*/) {
    throw std::runtime_error("this program was built without OpenCL; install its headers and its loader");
}

}  // namespace example

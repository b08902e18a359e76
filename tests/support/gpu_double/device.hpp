// The devices, each thread's context, and the frame around every call of the runtime.
#pragma once

#include <cuda.h>

#include "state.hpp"

namespace tutti::gpu_double {

/// Why CUDA cannot be used, if it cannot. The first call looks for the devices.
cudaError_t cuda_status();

/// The device of this thread's context. A thread without one is given that of device 0.
int current_device();

CUcontext context_of(int device);

/// The device's number in the machine, whatever CUDA_VISIBLE_DEVICES says.
int physical_device(int device);

/// Keeps an error for `cudaGetLastError`.
cudaError_t remember(cudaError_t result);

template <class Body>
cudaError_t runtime_call(const char* function, Body body) {
    Lock lock = enter(function);
    const cudaError_t status = cuda_status();
    return remember(status != cudaSuccess ? status : body(lock));
}

/// A call that hollow mode skips.
template <class Body>
cudaError_t stream_call(const char* function, Body body) {
    return hollow ? cudaSuccess : runtime_call(function, body);
}

}  // namespace tutti::gpu_double

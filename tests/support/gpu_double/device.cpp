#include "device.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

// NOLINTNEXTLINE(readability-identifier-naming)
struct CUctx_st {};

namespace tutti::gpu_double {
namespace {

constexpr int most_devices = 64;

std::array<CUctx_st, most_devices> primary_contexts;
std::array<int, most_devices> physical_devices;
std::atomic<int> device_count = -1;

thread_local CUcontext current_context = nullptr;
thread_local cudaError_t last_error = cudaSuccess;

/// As in CUDA, the list of visible devices ends at the first entry that names none.
int find_devices() {
    const int present = std::min(state().settings.devices, most_devices);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    if (visible == nullptr) {
        for (; count < present; ++count) physical_devices[count] = count;
        return count;
    }
    std::istringstream list(visible);
    for (int device = 0; count < present && list >> device && device >= 0 && device < present; list.ignore()) {
        physical_devices[count++] = device;
    }
    return count;
}

bool exists(int device) { return device >= 0 && device < device_count; }

int device_of_context() {
    return current_context != nullptr ? static_cast<int>(current_context - primary_contexts.data()) : 0;
}

struct ErrorText {
    const char* name;
    const char* text;
};

ErrorText error_text(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return {"cudaSuccess", "no error"};
    case cudaErrorInvalidValue: return {"cudaErrorInvalidValue", "invalid argument"};
    case cudaErrorMemoryAllocation: return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInsufficientDriver:
        return {"cudaErrorInsufficientDriver", "CUDA driver version is insufficient for CUDA runtime version"};
    case cudaErrorNoDevice: return {"cudaErrorNoDevice", "no CUDA-capable device is detected"};
    case cudaErrorInvalidDevice: return {"cudaErrorInvalidDevice", "invalid device ordinal"};
    case cudaErrorECCUncorrectable: return {"cudaErrorECCUncorrectable", "uncorrectable ECC error encountered"};
    case cudaErrorIllegalState:
        return {"cudaErrorIllegalState", "the operation cannot be performed in the present state"};
    case cudaErrorNotReady: return {"cudaErrorNotReady", "device not ready"};
    case cudaErrorIllegalAddress: return {"cudaErrorIllegalAddress", "an illegal memory access was encountered"};
    case cudaErrorLaunchFailure: return {"cudaErrorLaunchFailure", "unspecified launch failure"};
    case cudaErrorStreamCaptureUnsupported:
        return {"cudaErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing"};
    default: return {"unrecognized error code", "unrecognized error code"};
    }
}

}  // namespace

cudaError_t cuda_status() {
    const Settings& settings = state().settings;
    if (settings.driver_version / 1000 < settings.runtime_version / 1000) return cudaErrorInsufficientDriver;
    if (device_count < 0) device_count = find_devices();
    return device_count == 0 ? cudaErrorNoDevice : state().sticky_error;
}

int current_device() {
    if (current_context == nullptr) current_context = primary_contexts.data();
    return device_of_context();
}

CUcontext context_of(int device) { return &primary_contexts.at(device); }

int physical_device(int device) { return physical_devices[device]; }

cudaError_t remember(cudaError_t result) {
    if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
    return result;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuCtxGetCurrent(CUcontext* context) {
    if (device_count <= 0) return CUDA_ERROR_NOT_INITIALIZED;
    *context = current_context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (device_count <= 0) return CUDA_ERROR_NOT_INITIALIZED;
    if (context != nullptr &&
        (context < primary_contexts.data() || context >= primary_contexts.data() + device_count)) {
        fault("a context that does not exist is made current");
    }
    current_context = context;
    return CUDA_SUCCESS;
}

cudaError_t cudaGetDeviceCount(int* count) {
    *count = 0;
    return runtime_call(__func__, [&](Lock&) {
        *count = device_count;
        return cudaSuccess;
    });
}

cudaError_t cudaSetDevice(int device) {
    const auto set = [&](auto&&...) {
        if (!exists(device)) return cudaErrorInvalidDevice;
        current_context = &primary_contexts[device];
        return cudaSuccess;
    };
    return hollow && exists(device) ? set() : runtime_call(__func__, set);
}

cudaError_t cudaGetDevice(int* device) {
    const auto get = [&](auto&&...) {
        *device = device_of_context();
        return cudaSuccess;
    };
    return hollow && exists(0) ? get() : runtime_call(__func__, get);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
    return runtime_call(__func__, [&](Lock&) {
        if (!exists(device)) return cudaErrorInvalidDevice;
        if (length <= 0) return cudaErrorInvalidValue;
        const int needed = std::snprintf(text, length, "0000:%02X:00.0", 0x1a + physical_device(device));
        return needed < length ? cudaSuccess : cudaErrorInvalidValue;
    });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
    const Lock lock = enter(__func__);
    *version = state().settings.runtime_version;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
    const Lock lock = enter(__func__);
    *version = state().settings.driver_version;
    return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t error) { return error_text(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return error_text(error).text; }

cudaError_t cudaPeekAtLastError() {
    if (hollow) return last_error;
    const Lock lock = enter(__func__);
    return state().sticky_error != cudaSuccess ? state().sticky_error : last_error;
}

cudaError_t cudaGetLastError() {
    const cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tutti::gpu_double

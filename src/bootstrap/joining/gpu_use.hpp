#pragma once

#include <atomic>
#include <string>

#include "bootstrap/settings.hpp"
#include "device/device.hpp"

namespace tutti::detail {

/// Set before `main` in a program that includes tutti/cuda.hpp.
inline constinit std::atomic<bool> program_may_use_gpus = false;

/// Why this rank may not pass device buffers. Empty if it may.
inline std::string why_gpu_unavailable(const Settings& settings) {
    if (settings.gpu) return *settings.gpu ? "" : "its setting `gpu` is off";
    if (program_may_use_gpus) return gpu::why_unavailable();
    return "it joined the job before the code that includes tutti/cuda.hpp was loaded; set TUTTI_GPU=1";
}

}  // namespace tutti::detail

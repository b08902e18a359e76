#pragma once

#include <atomic>
#include <string>

#include "bootstrap/settings.hpp"
#include "device/device.hpp"

namespace tutti::detail {

/// A bit for each platform whose header the program includes. They are set before `main`.
inline constinit std::atomic<unsigned> announced_platforms = 0;

/// Why this rank may not pass device buffers. Empty if it may.
inline std::string why_gpu_unavailable(const Settings& settings) {
    if (settings.gpu) return *settings.gpu ? "" : "its setting `gpu` is off";
    std::string reason =
        "it joined the job before the code that includes the device's header was loaded; set TUTTI_GPU=1";
    for (std::uint8_t index = 0; index < gpu::platform_count && !reason.empty(); ++index) {
        if ((announced_platforms >> index & 1) != 0) reason = gpu::platform_at(index).why_unavailable();
    }
    return reason;
}

}  // namespace tutti::detail

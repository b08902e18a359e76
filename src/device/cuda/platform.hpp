// NVIDIA's GPUs, with NCCL as their collective library. This header needs no toolkit.
#pragma once

#include <unistd.h>

#include "device/indexed_platform.hpp"

namespace tutti::detail::gpu {

/// What holds in a build without the toolkit too.
class CudaMachine : public IndexedPlatform {
public:
    Texts texts() const noexcept final {
        return {"cuda", "NCCL",
                "For a program that uses them, ask the scheduler for some, or unset CUDA_VISIBLE_DEVICES.",
                "Build tutti with -Dcuda=enabled, check the driver with nvidia-smi and CUDA_VISIBLE_DEVICES, and have "
                "libnccl.so.2 in LD_LIBRARY_PATH."};
    }

    bool has_hardware() const final { return ::access("/dev/nvidiactl", F_OK) == 0; }

protected:
    ~CudaMachine() = default;
};

IndexedPlatform& cuda_platform() noexcept;

}  // namespace tutti::detail::gpu

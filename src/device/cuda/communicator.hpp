#pragma once

#include "device/cuda/library.hpp"
#include "device/device.hpp"

namespace tutti::detail::gpu {

/// Its communicators are blocking, since a non-blocking one makes a thread for each launch.
class NcclLibrary final : public CollectiveLibrary {
public:
    NcclLibrary(int device, CUcontext context) noexcept : device_(device), context_(context) {}

    std::string_view name() const noexcept override { return "NCCL"; }
    bool has_type(ElementType type) const noexcept override;
    bool allows_concurrent_launches() const noexcept override;
    std::string version() override { return nccl().version; }
    std::string device_identity() override;
    std::string make_id() override;
    std::unique_ptr<Communicator> connect(const std::string& id, int size, int rank) override;

private:
    int device_;
    CUcontext context_;
};

}  // namespace tutti::detail::gpu

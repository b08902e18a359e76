#pragma once

#include <vector>

#include "device/cuda/library.hpp"
#include "device/device.hpp"

namespace tutti::detail::gpu {

/// It is non-blocking, since only such a communicator can be aborted safely, unless NCCL_COMM_BLOCKING says otherwise.
class NcclCommunicator final : public Communicator {
public:
    explicit NcclCommunicator(CUcontext context) : context_(context) {}
    NcclCommunicator(const NcclCommunicator&) = delete;

    /// A healthy one is aborted too. Its operations have ended on all members by then, and `ncclCommDestroy` would wait
    /// for the other ranks of the host to destroy theirs.
    ~NcclCommunicator() override;

    static Id make_id();
    void connect(const Id& id, int size, int rank, const std::atomic<bool>& is_given_up);

    void launch(std::span<const Launch> launches, Stream* stream) override;
    bool is_settled() override;

private:
    struct ScaledSum {
        ElementType type;
        double factor;
        ncclRedOp_t op;
    };

    void prepare_scaled_sums(std::span<const Launch> launches);
    const ScaledSum* find_scaled_sum(const Launch& launch) const noexcept;
    ncclRedOp_t op_of(const Launch& launch) const noexcept;
    ncclResult_t enqueue(const Launch& launch, cudaStream_t stream) const noexcept;

    const Cuda& cuda_ = cuda();
    const Nccl& nccl_ = nccl();
    CUcontext context_;
    ncclComm_t handle_ = nullptr;
    std::vector<ScaledSum> scaled_sums_;
};

}  // namespace tutti::detail::gpu

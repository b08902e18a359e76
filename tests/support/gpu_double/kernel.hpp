// What an NCCL kernel does once its stream has reached it.
#pragma once

#include "communicator.hpp"

namespace tutti::gpu_double {

struct Operation {
    Header header;
    int peer = 0;  ///< Of a send or a receive.
    const void* input_address = nullptr;
    void* output_address = nullptr;
    Region input{};
    Region output{};
    Region device_scalar{};
    CommunicatorPointer communicator{};
    std::shared_ptr<Stream> stream{};

    bool is_collective() const { return channel_of(header.signature.call) == Channel::collective; }
    std::size_t bytes() const;

    /// The ranks that take part, which for a collective include this one.
    std::vector<int> partners() const;
};

/// One communicator's share of a group.
struct Kernel {
    std::vector<Operation> operations;
    ncclResult_t injected_error = ncclSuccess;
    bool is_lost = false;
};

const char* name_of(Call call);

/// Called without the lock.
void run_kernel(Kernel& kernel);

}  // namespace tutti::gpu_double

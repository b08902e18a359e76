// For the double's own tests: runs each scenario in forked processes, since a broken rule ends its process.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <pthread.h>

#include <array>
#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "control.hpp"

namespace tutti::gpu_double {

using Where = std::source_location;

/// In a rank, where doctest's own assertions would go unnoticed.
void expect(bool condition, Where where = Where::current());
inline void ok(cudaError_t result, Where where = Where::current()) { expect(result == cudaSuccess, where); }
inline void ok(ncclResult_t result, Where where = Where::current()) { expect(result == ncclSuccess, where); }

struct Rank {
    int rank = 0;
    int size = 0;
    std::array<ncclUniqueId, 3> ids{};
    pthread_barrier_t* barrier = nullptr;
    std::size_t ids_used = 0;

    /// Selects the device with this rank's number, and makes a communicator of all ranks that is ready.
    ncclComm_t join(bool blocking = true);

    /// A non-blocking init on the current device, left in progress.
    ncclComm_t begin_joining();

    void await_others() const { pthread_barrier_wait(barrier); }
};

using Scenario = std::function<void(Rank&)>;

/// Of the first rank that failed.
struct Ending {
    int status = 0;  ///< As a shell gives it.
    std::string error{};
};

Ending run_ranks(int size, const Scenario& scenario);
void check_passes(int size, const Scenario& scenario);
void check_faults(int size, const std::string& rule, const Scenario& scenario);

/// The scenario must fault when `wrong`, and pass otherwise.
void check_rule(int size, const std::string& rule, const std::function<void(Rank&, bool wrong)>& scenario);

void change_settings(const std::function<void(Settings&)>& change);

/// Polls until the communicator is no longer in progress.
ncclResult_t settle(ncclComm_t communicator);

/// Whether the stream is still busy after a time in which any of these tests' work would have ended.
bool hangs(cudaStream_t stream);

/// Checks that `call`, on another thread with the same device, does not return until `release` has been called.
void expect_blocked(const std::function<void()>& call, const std::function<void()>& release);

/// Waits until the counter is above zero.
void await_count(std::size_t Counters::* counter);

/// An allreduce of one element, in place.
inline ncclResult_t launch_sum(ncclComm_t communicator, int* buffer, cudaStream_t stream = nullptr) {
    return ncclAllReduce(buffer, buffer, 1, ncclInt, ncclSum, communicator, stream);
}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking);
cudaStream_t new_urgent_stream();
cudaEvent_t new_event();

template <class Element = int>
Element* on_device(std::size_t count) {
    void* address = nullptr;
    ok(cudaMalloc(&address, count * sizeof(Element)));
    return static_cast<Element*>(address);
}

template <class Element = int>
Element* pinned(std::size_t count) {
    void* address = nullptr;
    ok(cudaMallocHost(&address, count * sizeof(Element)));
    return static_cast<Element*>(address);
}

template <class Element = int>
Element* upload(const std::vector<Element>& values) {
    auto* address = on_device<Element>(values.size());
    ok(cudaMemcpy(address, values.data(), values.size() * sizeof(Element), cudaMemcpyHostToDevice));
    ok(cudaStreamSynchronize(nullptr));
    return address;
}

/// Waits for the whole device first.
template <class Element>
std::vector<Element> download(const Element* address, std::size_t count) {
    std::vector<Element> values(count);
    ok(cudaDeviceSynchronize());
    ok(cudaMemcpy(values.data(), address, count * sizeof(Element), cudaMemcpyDeviceToHost));
    return values;
}

constexpr int junk_int = junk * 0x01010101;

}  // namespace tutti::gpu_double

// A communicator's life, from init to abort or destruction.
#pragma once

#include <set>
#include <tuple>

#include "memory.hpp"
#include "mesh.hpp"
#include "order.hpp"
#include "stream.hpp"

namespace tutti::gpu_double {

struct ScaledSum {
    ncclDataType_t type = ncclInt8;
    std::uint64_t scalar = 0;
    const void* device_scalar = nullptr;  ///< Read instead, while the kernel runs.
};

/// A peer, a call and its algorithm.
using Connection = std::tuple<int, Call, std::uint64_t>;

constexpr int first_nccl_with_revoke = NCCL_VERSION(2, 28, 7);

struct Communicator {
    /// A call is in progress until the program has been told otherwise, however early the work was done.
    enum class Pending { nothing, init, launch, finalize };

    Communicator(int own_rank, int ranks) : rank(own_rank), size(ranks), mesh(own_rank, ranks) {}

    const int rank;
    const int size;
    std::uint64_t id = 0;
    std::uint64_t key = 0;  ///< The same on all ranks.
    int device = 0;
    bool blocking = true;
    std::size_t device_bytes = 0;

    Pending pending = Pending::init;
    Time pending_until{};
    int pending_polls = 0;
    std::vector<std::shared_ptr<Stream>> launching_streams;
    std::set<Connection> own_connections;
    std::set<Connection> peers_connections;
    bool awaits_partners = false;  ///< In the pending launch.
    bool connected = false;
    bool finalized = false;
    bool stopped = false;  ///< By a revoke or an abort.
    bool ended = false;
    bool has_lost_data = false;
    int threads_inside = 0;  ///< In a launch or a revoke.
    ncclResult_t error = ncclSuccess;

    Mesh mesh;
    std::thread service;
    std::vector<Card> cards;
    std::vector<LaunchOrder> orders;                             ///< By peer.
    std::map<std::pair<Channel, int>, std::uint64_t> sequences;  ///< By channel and peer.
    std::map<ncclRedOp_t, ScaledSum> operators;
    std::set<void*> registrations;
    Clock last_kernel;

    /// A kernel has broken down, so later ones cannot work. Only the running kernel touches it, without the lock.
    bool spoiled = false;
};

using CommunicatorPointer = std::shared_ptr<Communicator>;

std::map<ncclComm_t, CommunicatorPointer>& live_communicators();

/// How many communicators the program has not yet seen to be ready. It is read without the lock.
inline std::atomic<int> starting_communicators = 0;

/// Makes a communicator on the current device, which meets its peers in the background.
ncclComm_t start_communicator(std::uint64_t key, int rank, int size, bool blocking);

/// A fault unless the communicator is live.
CommunicatorPointer find_communicator(ncclComm_t handle);

/// Also a fault if a call on it is in progress.
CommunicatorPointer idle_communicator(ncclComm_t handle);

/// The call stays in progress for a seeded time and number of polls.
void begin_pending(Communicator& communicator, Communicator::Pending what);

/// What `ncclCommGetAsyncError` reports.
ncclResult_t poll_communicator(Communicator& communicator);

/// Waits out what is pending, as a blocking communicator does.
ncclResult_t finish_pending(Lock& lock, Communicator& communicator);

/// Ends its kernels and a launch that waits for a connection, and refuses later launches.
void stop(Communicator& communicator);

/// Makes the handle invalid. `dismantle` must follow.
CommunicatorPointer withdraw(ncclComm_t handle);

/// Waits for all kernels that have been launched on the device, as freeing NCCL's buffers may.
void dismantle(Lock& lock, Communicator& communicator);

/// Keeps the explanation for `ncclGetLastError`.
ncclResult_t explain(ncclResult_t error, const char* explanation);
const char* last_explanation();

}  // namespace tutti::gpu_double

#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <utility>

#include "device/device_context.hpp"

namespace tutti::detail::gpu {

/// A communicator of some members of a set, with its stream. It is formed by the first operation that needs it.
struct LazyCommunicator {
    bool is_formed() const noexcept { return handle != nullptr; }

    std::unique_ptr<Communicator> handle;
    bool is_launching = false;  ///< A kernel may yet reach a stream, which nobody may touch meanwhile.
    Owned<Stream> stream;
    Owned<std::byte> proxy_memory;  ///< On the device, for copies of buffers that NCCL cannot take where they are.
    std::size_t proxy_bytes = 0;
};

/// This member's communicators in one set.
class Communicators {
public:
    explicit Communicators(DeviceContext& context) noexcept : context_(context) {}
    Communicators(const Communicators&) = delete;
    ~Communicators() { abort(true, true); }

    LazyCommunicator& of_set(int lane) { return all_[{CommunicatorScope::set, lane}]; }
    LazyCommunicator& of_host(int lane) { return all_[{CommunicatorScope::host, lane}]; }
    LazyCommunicator& of_pair(int world_rank) { return all_[{CommunicatorScope::pair, world_rank}]; }

    /// See `SetBackend::abort`.
    void abort(bool of_collectives, bool of_messages) noexcept;

    /// Whether NCCL has finished with what was `communicator`'s handle.
    bool is_aborted(const LazyCommunicator& communicator) const noexcept;

    /// Whether NCCL has done an allgather or a reduce_scatter in which only some members had lists.
    bool has_seen_mixed_forms = false;

private:
    enum class CommunicatorScope : std::uint8_t { set, host, pair };

    DeviceContext& context_;
    std::map<std::pair<CommunicatorScope, int>, LazyCommunicator> all_;
    std::list<BackgroundTask<bool>> aborts_;
};

}  // namespace tutti::detail::gpu

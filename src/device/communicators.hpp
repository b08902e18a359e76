#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <utility>

#include "device/device_context.hpp"

namespace tutti::detail::gpu {

/// Some members of a set that NCCL joins. It is formed by the first operation that needs it.
struct Clique {
    bool is_formed() const noexcept { return communicator != nullptr; }

    std::unique_ptr<Communicator> communicator;
    bool is_launching = false;  ///< A kernel may yet reach a stream, which nobody may touch meanwhile.
    Owned<Stream> stream;
    Owned<std::byte> room;  ///< On the device, for copies of buffers that NCCL cannot take where they are.
    std::size_t room_bytes = 0;
};

/// This member's cliques in one set.
class Cliques {
public:
    explicit Cliques(DeviceContext& context) noexcept : context_(context) {}
    Cliques(const Cliques&) = delete;
    ~Cliques() { abort(true, true); }

    Clique& of_set(int lane) { return all_[{Reach::set, lane}]; }
    Clique& of_host(int lane) { return all_[{Reach::host, lane}]; }
    Clique& of_pair(int world_rank) { return all_[{Reach::pair, world_rank}]; }

    /// See `SetBackend::abort`.
    void abort(bool of_collectives, bool of_messages) noexcept;

    /// Whether NCCL is through with what was `clique`'s communicator.
    bool is_aborted(const Clique& clique) const noexcept;

private:
    enum class Reach : std::uint8_t { set, host, pair };

    DeviceContext& context_;
    std::map<std::pair<Reach, int>, Clique> all_;
    std::list<Chore<bool>> aborts_;
};

}  // namespace tutti::detail::gpu

#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "transport/shm/heap.hpp"
#include "transport/shm/mapping.hpp"
#include "transport/shm/wakeup_socket.hpp"
#include "transport/zero_copy.hpp"

namespace tutti::detail {

/// Windows on the `MappedHeap`. A rank hands a region to a neighbour when it first opens a window on it for that one.
class MappedZeroCopy final : public ZeroCopy {
public:
    /// In the host's memory, for each rank: the last ticket that it has shut, of those with each remainder. No two of
    /// its open windows have the same remainder. A healthy rank never writes here, so the readers' copies stay valid.
    struct alignas(128) Shutters : std::array<std::atomic<std::uint64_t>, 256> {};

    MappedZeroCopy(int rank, Shutters& own, WakeupSocket& wakeup_socket)
        : rank_(rank), own_(own), wakeup_socket_(wakeup_socket) {}

    void meet(int peer, const Shutters& theirs, const std::string& wakeup_socket);

    /// Lets go of the regions of a rank that is gone, and with them of its pages.
    void forget(int peer);

    /// Maps the regions that the wake-up socket has received.
    void map_parcels();

    std::optional<MappedRange> open(int peer, std::uint64_t ticket, std::span<const std::byte> bytes) override;
    void close(std::uint64_t ticket, Ending ending) noexcept override;
    const std::byte* look_through(int peer, const MappedRange& window) override;
    bool has_stayed_open(int peer, const MappedRange& window) const noexcept override;

private:
    /// Whether a peer has one of this rank's regions. One that it refuses is handed over again, ever more rarely.
    struct Gift {
        bool is_given = false;
        std::uint32_t misses = 0;  ///< How often a window found it not given.
    };

    struct Peer {
        const Shutters* shutters = nullptr;
        std::string wakeup_socket;
        std::array<Gift, MappedHeap::most_regions> gifts;
        std::array<std::unique_ptr<Mapping>, MappedHeap::most_regions> regions;
        bool is_gone = false;
    };

    Peer& peer_at(int rank);

    int rank_;
    Shutters& own_;
    WakeupSocket& wakeup_socket_;
    const MappedHeap& heap_ = MappedHeap::instance();
    std::array<Gift*, Shutters().size()> open_{};  // the region of each open window, by the remainder of its ticket
    std::vector<std::unique_ptr<Peer>> peers_;     // by world rank
};

}  // namespace tutti::detail

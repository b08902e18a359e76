#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "transport/shm/heap.hpp"
#include "transport/shm/memory_file.hpp"
#include "transport/shm/staging_area.hpp"
#include "transport/shm/wakeup_socket.hpp"
#include "transport/zero_copy.hpp"

namespace tutti::detail {

/// Exposes ranges of the `MappedHeap`. A rank passes a region's descriptor to a neighbour when it first exposes a range
/// of that region to it. Other memory is exposed through a copy, if the `StagingArea` takes it.
class MappedZeroCopy final : public ZeroCopy {
public:
    /// Each rank has one in the host's memory. Slot i holds the last revoked request id that is i modulo the size, and
    /// no two exposed ranges share a slot. A healthy rank never writes here, so the readers' cached copies stay valid.
    struct alignas(128) Revocations : std::array<std::atomic<std::uint64_t>, 256> {};

    MappedZeroCopy(int rank, Revocations& own, WakeupSocket& wakeup_socket, StagingArea staging)
        : rank_(rank), own_(own), wakeup_socket_(wakeup_socket), staging_(std::move(staging)) {}

    void add_peer(int peer, const Revocations& theirs, const std::string& wakeup_socket,
                  std::span<const std::byte> staging);

    /// Unmaps the regions of a rank that is gone, which frees its pages.
    void forget(int peer);

    /// Maps the regions that the wake-up socket has received.
    void map_received_regions();

    bool may_expose(const std::byte* data) const noexcept override { return heap_.region_of(data) != nullptr; }
    std::optional<MappedRange> expose(int peer, std::uint64_t request_id, std::span<const std::byte> bytes) override;
    void withdraw(std::uint64_t request_id, Outcome ending) noexcept override;
    const std::byte* locate(int peer, const MappedRange& range) override;
    bool is_still_exposed(int peer, const MappedRange& range) const noexcept override;

private:
    /// Whether a peer has one of this rank's regions. If it cannot map it, it is passed again, ever more rarely.
    struct SharedRegion {
        bool is_shared = false;
        std::uint32_t misses = 0;  ///< How often `expose` found it not shared.
    };

    struct Peer {
        const Revocations* revocations = nullptr;
        std::string wakeup_socket;
        std::span<const std::byte> staging;
        std::array<SharedRegion, MappedHeap::most_regions> shared;
        std::array<std::unique_ptr<Mapping>, MappedHeap::most_regions> regions;
        bool is_gone = false;
    };

    static constexpr std::uint32_t staging_region = MappedHeap::most_regions;

    Peer& peer_at(int rank);
    std::optional<MappedRange> expose_copy(std::uint64_t request_id, std::span<const std::byte> bytes);

    int rank_;
    Revocations& own_;
    WakeupSocket& wakeup_socket_;
    StagingArea staging_;
    SharedRegion staged_;  // stands for the staging area, which every peer has
    const MappedHeap& heap_ = MappedHeap::instance();
    std::array<SharedRegion*, Revocations().size()> exposed_{};  // each exposed range's region, by slot
    std::vector<std::unique_ptr<Peer>> peers_;                   // by world rank
};

}  // namespace tutti::detail

#include "transport/shm/heap_windows.hpp"

#include <tutti/error.hpp>

#include <sys/stat.h>

#include <utility>

namespace tutti::detail {

/// A replacement's region may come before this rank has met it.
HeapWindows::Peer& HeapWindows::peer_at(int rank) {
    if (rank >= std::ssize(peers_)) peers_.resize(rank + 1);
    if (!peers_[rank]) peers_[rank] = std::make_unique<Peer>();
    return *peers_[rank];
}

void HeapWindows::meet(int peer, const Shutters& theirs, const std::string& doorbell) {
    peer_at(peer).shutters = &theirs;
    peer_at(peer).doorbell = doorbell;
}

void HeapWindows::forget(int peer) {
    peer_at(peer).regions = {};
    peer_at(peer).is_gone = true;
}

void HeapWindows::take_parcels() {
    for (const auto& [label, memory] : doorbell_.take_parcels()) {
        struct stat status{};
        if (label.is_host_memory() || peer_at(label.rank).is_gone || ::fstat(memory.get(), &status) != 0) continue;
        try {
            peer_at(label.rank).regions.at(label.region) =
                std::make_unique<Mapping>(memory, static_cast<std::size_t>(status.st_size), PROT_READ);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the region stays out of reach, and frames take over
        }
    }
}

std::optional<Window> HeapWindows::open(int peer, std::uint64_t ticket, std::span<const std::byte> bytes) {
    const MappedHeap::Region* const region = heap_.region_of(bytes.data());
    bool& is_open = open_[ticket % open_.size()];
    if (region == nullptr || is_open || !region->holds(&bytes.back()) || !std::in_range<std::uint32_t>(bytes.size()))
        return std::nullopt;
    const auto index = static_cast<std::uint32_t>(region - heap_.regions().data());
    Peer& reader = *peers_[peer];
    if (!reader.given[index]) [[unlikely]] {
        if (!doorbell_.try_hand_over(reader.doorbell, {rank_, index}, region->memory)) return std::nullopt;
        reader.given[index] = true;
    }
    is_open = true;
    return Window{ticket, region->offset_of(bytes.data()), index, static_cast<std::uint32_t>(bytes.size())};
}

void HeapWindows::shut(std::uint64_t ticket) noexcept {
    own_[ticket % own_.size()].store(ticket, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // before whatever the owner writes to the bytes
    close(ticket);
}

const std::byte* HeapWindows::look_through(int peer, const Window& window) {
    const std::unique_ptr<Mapping>& region = peers_[peer]->regions.at(window.region);
    if (!region) [[unlikely]] {
        doorbell_.receive_parcels();
        take_parcels();
    }
    return region && window.offset + window.size <= region->size() ? region->at(window.offset) : nullptr;
}

bool HeapWindows::has_stayed_open(int peer, const Window& window) const noexcept {
    std::atomic_thread_fence(std::memory_order_acquire);
    const Shutters& shutters = *peers_[peer]->shutters;
    return shutters[window.ticket % shutters.size()].load(std::memory_order_relaxed) < window.ticket;
}

}  // namespace tutti::detail

#include "transport/shm/mapped_zero_copy.hpp"

#include <tutti/error.hpp>

#include <bit>
#include <utility>

namespace tutti::detail {

/// A replacement's region may come before this rank has met it.
MappedZeroCopy::Peer& MappedZeroCopy::peer_at(int rank) {
    if (rank >= std::ssize(peers_)) peers_.resize(rank + 1);
    if (!peers_[rank]) peers_[rank] = std::make_unique<Peer>();
    return *peers_[rank];
}

void MappedZeroCopy::meet(int peer, const Shutters& theirs, const std::string& wakeup_socket) {
    peer_at(peer).shutters = &theirs;
    peer_at(peer).wakeup_socket = wakeup_socket;
}

void MappedZeroCopy::forget(int peer) {
    peer_at(peer).regions = {};
    peer_at(peer).is_gone = true;
}

void MappedZeroCopy::map_parcels() {
    for (const auto& [label, memory] : wakeup_socket_.take_parcels()) {
        const std::size_t size = size_of_memory_file(memory);
        if (label.is_host_memory() || size == 0 || peer_at(label.rank).is_gone || !may_map_sparsely()) continue;
        try {
            peer_at(label.rank).regions.at(label.region) = std::make_unique<Mapping>(memory, size, PROT_READ);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the region stays out of reach, and frames take over
        }
    }
}

std::optional<MappedRange> MappedZeroCopy::open(int peer, std::uint64_t ticket, std::span<const std::byte> bytes) {
    const MappedHeap::Region* const region = heap_.region_of(bytes.data());
    Gift*& slot = open_[ticket % open_.size()];
    if (region == nullptr || slot != nullptr || !region->holds(&bytes.back()) ||
        !std::in_range<std::uint32_t>(bytes.size()))
        return std::nullopt;
    const auto index = static_cast<std::uint32_t>(region - heap_.regions().data());
    Gift& gift = peers_[peer]->gifts[index];
    if (!gift.is_given) [[unlikely]] {
        gift.is_given = std::has_single_bit(++gift.misses) &&
                        wakeup_socket_.try_hand_over(peers_[peer]->wakeup_socket, {rank_, index}, region->memory);
        if (!gift.is_given) return std::nullopt;
    }
    slot = &gift;
    return MappedRange{ticket, region->offset_of(bytes.data()), index, static_cast<std::uint32_t>(bytes.size())};
}

void MappedZeroCopy::close(std::uint64_t ticket, Ending ending) noexcept {
    Gift& gift = *std::exchange(open_[ticket % open_.size()], nullptr);
    if (ending == Ending::refused) gift.is_given = false;
    if (ending != Ending::shut) return;
    own_[ticket % own_.size()].store(ticket, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // before whatever the owner writes to the bytes
}

const std::byte* MappedZeroCopy::look_through(int peer, const MappedRange& window) {
    const std::unique_ptr<Mapping>& region = peers_[peer]->regions.at(window.region);
    if (!region) [[unlikely]] {
        wakeup_socket_.receive_parcels();
        map_parcels();
    }
    return region && window.offset + window.size <= region->size() ? region->at(window.offset) : nullptr;
}

bool MappedZeroCopy::has_stayed_open(int peer, const MappedRange& window) const noexcept {
    std::atomic_thread_fence(std::memory_order_acquire);
    const Shutters& shutters = *peers_[peer]->shutters;
    return shutters[window.ticket % shutters.size()].load(std::memory_order_relaxed) < window.ticket;
}

}  // namespace tutti::detail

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

void MappedZeroCopy::add_peer(int peer, const Revocations& theirs, const std::string& wakeup_socket,
                              std::span<const std::byte> staging) {
    peer_at(peer).staging = staging;
    peer_at(peer).revocations = &theirs;
    peer_at(peer).wakeup_socket = wakeup_socket;
}

void MappedZeroCopy::forget(int peer) {
    peer_at(peer).regions = {};
    peer_at(peer).is_gone = true;
}

void MappedZeroCopy::map_received_regions() {
    for (const auto& [label, memory] : wakeup_socket_.take_attachments()) {
        const std::size_t size = size_of_memory_file(memory);
        if (label.is_host_memory() || size == 0 || peer_at(label.rank).is_gone || !may_map_sparsely()) continue;
        try {
            peer_at(label.rank).regions.at(label.region) = std::make_unique<Mapping>(memory, size, PROT_READ);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the region stays out of reach, and frames take over
        }
    }
}

std::optional<MappedRange> MappedZeroCopy::expose(int peer, std::uint64_t request_id,
                                                  std::span<const std::byte> bytes) {
    const MappedHeap::Region* const region = heap_.region_of(bytes.data());
    if (region == nullptr) return staging_.takes(bytes.size()) ? expose_copy(request_id, bytes) : std::nullopt;
    SharedRegion*& slot = exposed_[request_id % exposed_.size()];
    if (slot != nullptr || !region->holds(&bytes.back()) || !std::in_range<std::uint32_t>(bytes.size()))
        return std::nullopt;
    const auto index = static_cast<std::uint32_t>(region - heap_.regions().data());
    SharedRegion& shared = peers_[peer]->shared[index];
    if (!shared.is_shared) [[unlikely]] {
        shared.is_shared = std::has_single_bit(++shared.misses) &&
                           wakeup_socket_.try_pass_memory(peers_[peer]->wakeup_socket, {rank_, index}, region->memory);
        if (!shared.is_shared) return std::nullopt;
    }
    slot = &shared;
    return MappedRange{request_id, region->offset_of(bytes.data()), index, static_cast<std::uint32_t>(bytes.size())};
}

[[gnu::noinline]] std::optional<MappedRange> MappedZeroCopy::expose_copy(std::uint64_t request_id,
                                                                         std::span<const std::byte> bytes) {
    SharedRegion*& slot = exposed_[request_id % exposed_.size()];
    const std::optional<std::size_t> offset = slot == nullptr ? staging_.stage(request_id, bytes) : std::nullopt;
    if (!offset) return std::nullopt;
    slot = &staged_;
    return MappedRange{request_id, *offset, staging_region, static_cast<std::uint32_t>(bytes.size())};
}

void MappedZeroCopy::withdraw(std::uint64_t request_id, Outcome ending) noexcept {
    SharedRegion& shared = *std::exchange(exposed_[request_id % exposed_.size()], nullptr);
    if (&shared == &staged_) staging_.release(request_id);
    if (ending == Outcome::unreachable) shared.is_shared = false;
    if (ending != Outcome::revoked) return;
    own_[request_id % own_.size()].store(request_id, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // before whatever the owner writes to the bytes
}

const std::byte* MappedZeroCopy::locate(int peer, const MappedRange& range) {
    if (range.region == staging_region) {
        const std::span staging = peers_[peer]->staging;
        return range.offset + range.size <= staging.size() ? &staging[range.offset] : nullptr;
    }
    const std::unique_ptr<Mapping>& region = peers_[peer]->regions.at(range.region);
    if (!region) [[unlikely]] {
        wakeup_socket_.receive_attachments();
        map_received_regions();
    }
    return region && range.offset + range.size <= region->size() ? region->at(range.offset) : nullptr;
}

bool MappedZeroCopy::is_still_exposed(int peer, const MappedRange& range) const noexcept {
    std::atomic_thread_fence(std::memory_order_acquire);
    const Revocations& revocations = *peers_[peer]->revocations;
    return revocations[range.request_id % revocations.size()].load(std::memory_order_relaxed) < range.request_id;
}

}  // namespace tutti::detail

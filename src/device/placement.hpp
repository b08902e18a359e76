// Where the members' buffers are, and which routes follow from that.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "collectives/engine/membership.hpp"
#include "device/device.hpp"

namespace tutti::detail::gpu {

/// What a member says in the placement exchange.
struct MemberPlacement {
    /// `device` is null for a member with host buffers.
    static MemberPlacement of(Device* device) noexcept {
        CollectiveLibrary* const library = device != nullptr ? device->library() : nullptr;
        MemberPlacement placement{.is_on_device = device != nullptr ? 1U : 0U};
        if (library == nullptr) return placement;
        placement.library = std::hash<std::string_view>()(library->name()) | 1;
        for (int type = 0; type < static_cast<int>(ElementType::opaque); ++type)
            placement.types |= library->has_type(static_cast<ElementType>(type)) ? 1U << type : 0;
        return placement;
    }

    std::uint64_t library = 0;  ///< A hash of its name, or zero for none.
    std::uint32_t types = 0;    ///< A bit for each that it reduces.
    std::uint32_t is_on_device = 0;
};

/// Whether the members `ranks` have one library, and that reduces `types`.
template <class Ranks>
bool share_a_library(std::span<const MemberPlacement> placements, const Ranks& ranks, std::uint32_t types) {
    const MemberPlacement& first = placements[*std::ranges::begin(ranks)];
    return first.library != 0 && (types & ~first.types) == 0 &&
           std::ranges::all_of(ranks, [&](int rank) { return placements[rank].library == first.library; });
}

/// A GPU host is a host whose members, two or more, have a library that can do the call among them.
struct GpuHosts {
    static GpuHosts of(std::span<const MemberPlacement> placements, const Membership& membership, std::uint32_t types) {
        GpuHosts found;
        for (const std::vector<int>& host : membership.groups()) {
            if (host.size() < 2 || !share_a_library(placements, host, types)) continue;
            found.exist = true;
            found.include_this_host |= std::ranges::binary_search(host, membership.rank);
        }
        return found;
    }

    bool exist = false;
    bool include_this_host = false;
};

}  // namespace tutti::detail::gpu

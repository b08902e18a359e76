#pragma once

#include <atomic>
#include <new>
#include <utility>

namespace tutti::detail {

/// Leaks what `owner` owns, but keeps it within a leak checker's reach. It takes no lock, for the sake of a forked
/// child.
template <class Owner>
void keep_for_ever(Owner owner) noexcept {
    struct Kept {
        Owner owner;
        const Kept* earlier = nullptr;
    };
    static std::atomic<const Kept*> latest = nullptr;
    if (auto* const kept = new (std::nothrow) Kept{std::move(owner)}) kept->earlier = latest.exchange(kept);
}

}  // namespace tutti::detail

// A job that is bound to processor N holds a read lock on byte N of the folder. Binding is only for speed, so where
// there are no such locks, all processors count as free.
#include "launcher/binding.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/deadline.hpp"
#include "base/file_io.hpp"
#include "bootstrap/hardware.hpp"

namespace tutti::detail {

namespace {

/// Jobs that start together choose one after the other, or each would get an arbitrary part of the cores. The wait is
/// bounded, since the other may be suspended.
void await_turn_to_choose(const Descriptor& folder) {
    for (const Deadline deadline(std::chrono::milliseconds(250)); !deadline.has_passed();) {
        if (::flock(folder.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

bool is_claimed(const Descriptor& folder, unsigned processor) {
    auto lock = byte_lock(processor, F_WRLCK);
    return ::fcntl(folder.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void claim(const Descriptor& folder, unsigned processor) {
    auto lock = byte_lock(processor, F_RDLCK);
    ::fcntl(folder.get(), F_OFD_SETLK, &lock);
}

std::vector<Processors> deal_out(const std::vector<Processors>& cores, int ranks) {
    std::vector<Processors> threads;
    for (const Processors& core : cores) {
        for (const unsigned thread : core) threads.push_back({thread});
    }
    const std::vector<Processors>& units = std::ssize(cores) >= ranks ? cores : threads;
    if (std::ssize(units) < ranks) return {};
    std::vector<Processors> shares(ranks);
    for (std::size_t index = 0; index < units.size(); ++index)
        std::ranges::copy(units[index], std::back_inserter(shares[index * ranks / units.size()]));
    return shares;
}

}  // namespace

std::vector<Processors> usable_cores() {
    const Hardware topology =
        load_hardware({HWLOC_OBJ_PACKAGE, HWLOC_OBJ_CORE},
                      HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
    if (!topology) return {};

    std::vector<Processors> cores;
    const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology.get(), depth, 0); core != nullptr;
         core = core->next_cousin) {
        Processors& threads = cores.emplace_back();
        for (int bit = hwloc_bitmap_first(core->cpuset); bit >= 0; bit = hwloc_bitmap_next(core->cpuset, bit))
            threads.push_back(bit);
    }
    return cores;
}

Binding::Binding(std::span<const Processors> cores, int ranks, const std::string& folder)
    : locks_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    await_turn_to_choose(locks_);
    std::vector<Processors> free_cores;
    std::ranges::copy_if(cores, std::back_inserter(free_cores), [&](const Processors& core) {
        return std::ranges::none_of(core, [&](unsigned thread) { return is_claimed(locks_, thread); });
    });
    shares_ = deal_out(free_cores, ranks);
    for (const Processors& share : shares_) {
        for (const unsigned thread : share) claim(locks_, thread);
    }
    ::flock(locks_.get(), LOCK_UN);
}

}  // namespace tutti::detail

#include "cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace example {
namespace {

/// A core goes by the number of its first hardware thread.
std::size_t core_of(std::size_t cpu) {
    std::ifstream siblings("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list");
    std::size_t first = 0;
    return siblings >> first ? first : cpu;
}

}  // namespace

Cores cores_of_this_process() {
    Cores cores;
    std::ifstream("/proc/sys/kernel/random/boot_id").read(cores.host.data(), std::ssize(cores.host));
    if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) {
        for (std::size_t cpu = 0; cpu < cores.allowed.size(); ++cpu) {
            if (CPU_ISSET(cpu, &cpus)) cores.allowed.set(core_of(cpu));
        }
    }
    return cores;
}

int fair_thread_count(std::span<const Cores> ranks, int rank) {
    const Cores& own = ranks[rank];
    double share = 0;
    for (std::size_t core = 0; core < own.allowed.size(); ++core) {
        if (!own.allowed[core]) continue;
        const auto may_use_it = [&](const Cores& other) { return other.host == own.host && other.allowed[core]; };
        share += 1 / static_cast<double>(std::ranges::count_if(ranks, may_use_it));
    }
    constexpr double rounding = 1e-9;  // six thirds must make two
    return std::max(1, static_cast<int>(share + rounding));
}

}  // namespace example

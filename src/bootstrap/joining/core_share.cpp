#include "bootstrap/joining/core_share.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "base/text.hpp"
#include "bootstrap/settings.hpp"

namespace tutti::detail {

std::vector<int> cores_of(std::span<const int> cpus, const std::filesystem::path& folder) {
    std::set<int> cores;
    for (const int cpu : cpus) {
        std::ifstream siblings(folder / fmt::format("cpu{}/topology/thread_siblings_list", cpu));
        int first = 0;
        cores.insert(siblings >> first ? first : cpu);
    }
    return {cores.begin(), cores.end()};
}

std::vector<int> share_cores(std::span<const CoreClaim> claims) {
    std::map<int, int> claimants;  // by core
    for (const CoreClaim& claim : claims) {
        for (const int core : claim.cores) ++claimants[core];
    }
    std::vector<int> threads;
    for (const CoreClaim& claim : claims) {
        constexpr double rounding_error = 1e-6;
        double share = 0;
        for (const int core : claim.cores) share += 1.0 / claimants[core];
        if (claim.quota) share = std::min(share, *claim.quota / static_cast<double>(claims.size()));
        threads.push_back(
            claim.threads.value_or(std::clamp(static_cast<int>(share + rounding_error), 1, most_threads)));
    }
    return threads;
}

}  // namespace tutti::detail

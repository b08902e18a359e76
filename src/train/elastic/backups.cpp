#include "train/elastic/backups.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <tuple>

namespace tutti::train::detail {

/// The members stand in a ring, host by host, and the largest host first. A step of that host's size leaves any host.
std::vector<int> choose_backup_holders(std::span<const int> hosts) {
    std::map<int, int> host_sizes;
    for (const int host : hosts) ++host_sizes[host];
    std::vector<int> ring(hosts.size());
    std::iota(ring.begin(), ring.end(), 0);
    std::ranges::sort(ring, {},
                      [&](int member) { return std::tuple{-host_sizes[hosts[member]], hosts[member], member}; });

    const std::size_t largest = host_sizes[hosts[ring[0]]];
    const std::size_t others = ring.size() - largest;
    const std::size_t step = std::max<std::size_t>(std::min(largest, others), 1);
    std::vector<int> holders(ring.size());
    for (std::size_t place = 0; place < ring.size(); ++place) {
        const bool is_on_largest = others > 0 && place < largest;
        holders[ring[place]] = ring[is_on_largest ? largest + place % others : (place + step) % ring.size()];
    }
    return holders;
}

}  // namespace tutti::train::detail

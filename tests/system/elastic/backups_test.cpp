#include "train/elastic/backups.hpp"

#include <doctest/doctest.h>

#include <algorithm>

TEST_CASE("every placement of up to 7 members on up to 4 hosts has its backups on other hosts, evenly spread") {
    for (int size = 2; size <= 7; ++size) {
        for (int placement = 0; placement < 1 << (2 * size); ++placement) {
            std::vector<int> hosts(size);
            for (int member = 0; member < size; ++member) hosts[member] = (placement >> (2 * member)) % 4;
            std::ptrdiff_t largest = 0;
            for (const int host : hosts) largest = std::max(largest, std::ranges::count(hosts, host));
            const std::ptrdiff_t others = size - largest;
            const std::ptrdiff_t least_possible_load = others == 0 ? 1 : (largest + others - 1) / others;

            const std::vector<int> holders = tutti::train::detail::choose_backup_holders(hosts);
            bool is_good = true;
            for (int member = 0; member < size; ++member) {
                is_good &= others == 0 ? holders[member] != member : hosts[holders[member]] != hosts[member];
                is_good &= std::ranges::count(holders, member) <= least_possible_load;
            }
            REQUIRE_MESSAGE(is_good, size, " members in placement ", placement);
        }
    }
}

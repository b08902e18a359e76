// Keeps the fuzz targets in step with the parsers: a seed that is refused leads the fuzzer nowhere.
#include <doctest/doctest.h>

#include "fuzz/target.hpp"

using namespace tutti::fuzz;

TEST_CASE("each target accepts its seeds, and refuses some that are cut short or spoilt") {
    for (const Target* target : targets) {
        int refused = 0;
        for (std::string seed : target->seeds()) {
            INFO(std::string(target->name), ": ", seed);
            CHECK(target->accepts(seed));
            for (std::size_t at = 0; at < seed.size(); at += 1 + seed.size() / 16) {
                refused += target->accepts(seed.substr(0, at)) ? 0 : 1;
                seed[at] = static_cast<char>(~seed[at]);
                refused += target->accepts(seed) ? 0 : 1;
                seed[at] = static_cast<char>(~seed[at]);
            }
        }
        CHECK_MESSAGE(refused > 0, std::string(target->name));
    }
}

TEST_CASE("only an IPv6 address has a zone") { CHECK_FALSE(addresses.accepts("[fd00%eth0]:1")); }

TEST_CASE("a launcher's message that claims more bytes than it has is refused") {
    for (const std::string& seed : launchers.seeds())
        CHECK_FALSE(launchers.accepts(seed.substr(0, 1) + std::string(1'000'000, '\xff')));
}

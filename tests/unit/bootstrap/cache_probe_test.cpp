#include "bootstrap/joining/cache_probe.hpp"

#include <sched.h>
#include <unistd.h>

#include <numeric>

#include "unit/bootstrap/variables.hpp"

namespace tutti::detail {
namespace {

using Kibibytes = std::vector<std::pair<std::size_t, std::size_t>>;  // each rank's own cache, and its share

Kibibytes caches_on(const std::string& machine, const std::vector<std::vector<int>>& processors) {
    use_only({{"HWLOC_SYNTHETIC", machine}});
    Kibibytes sizes;
    for (const Caches& caches : find_caches(processors)) sizes.emplace_back(caches.own >> 10, caches.share >> 10);
    use_only({});
    return sizes;
}

// Processors 0 to 7 are under one last-level cache, and 8 to 15 under the other.
constexpr const char* two_dies = "l3:2(size=33554432) l2:4(size=1048576) l1d:1(size=32768) core:1 pu:2";

TEST_CASE("a last-level cache is divided among the ranks under it") {
    CHECK(caches_on(two_dies, {{0, 1}, {2, 3}, {8}}) == Kibibytes{{1024, 16384}, {1024, 16384}, {1024, 32768}});
}

TEST_CASE("ranks that are not bound count as spread over the caches") {
    std::vector<int> all(16);
    std::iota(all.begin(), all.end(), 0);
    CHECK(caches_on(two_dies, {all}) == Kibibytes{{1024, 32768}});
    CHECK(caches_on(two_dies, std::vector(8, all)) == Kibibytes(8, {1024, 8192}));
    CHECK(caches_on(two_dies, {all, {0}}) == Kibibytes(2, {1024, 16384}));
}

TEST_CASE("a core's own cache is neither a shared one nor a third level") {
    CHECK(caches_on("l2:1(size=8388608) l1d:4(size=196608) core:1 pu:1", {{0}, {1}}) == Kibibytes(2, {192, 4096}));
    CHECK(caches_on("l3:2(size=16777216) l2:1(size=262144) core:1 pu:1", {{0}}) == Kibibytes{{256, 16384}});
}

TEST_CASE("unknown caches have the default sizes, and absurd ones are clamped") {
    CHECK(caches_on("core:2 pu:1", {{0}}) == Kibibytes{{512, 4096}});
    CHECK(caches_on(two_dies, {{}, {99}}) == Kibibytes(2, {512, 4096}));
    CHECK(caches_on("l3:1(size=1024) l2:2(size=64) core:1 pu:1", {{0}}) == Kibibytes{{128, 256}});
    CHECK(caches_on("l3:1(size=1TB) l2:2(size=1GB) core:1 pu:1", {{0}}) == Kibibytes{{4096, 262144}});
}

TEST_CASE("finding the caches leaves the binding and the environment alone") {
    use_only({{"MINE", "1"}});
    cpu_set_t before;
    cpu_set_t after;
    REQUIRE(::sched_getaffinity(0, sizeof before, &before) == 0);
    CHECK(find_caches(std::vector<std::vector<int>>{{::sched_getcpu()}}).size() == 1);
    REQUIRE(::sched_getaffinity(0, sizeof after, &after) == 0);
    CHECK(CPU_EQUAL(&before, &after));
    CHECK(std::string(environ[0]) == "MINE=1");
    CHECK(environ[1] == nullptr);
}

}  // namespace
}  // namespace tutti::detail

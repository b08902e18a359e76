#include "bootstrap/joining/core_share.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "bootstrap/joining/job_topology.hpp"

namespace tutti::detail {
namespace {

CoreClaim claim_on(int first, int count, std::optional<double> quota = {}, std::optional<int> threads = {}) {
    CoreClaim claim{std::vector<int>(count), quota, threads};
    std::iota(claim.cores.begin(), claim.cores.end(), first);
    return claim;
}

std::vector<int> threads_of(const std::vector<CoreClaim>& claims) { return share_cores(claims); }

TEST_CASE("a bound rank has a thread for each of its cores") {
    CHECK(threads_of({claim_on(0, 28), claim_on(28, 27), claim_on(55, 1)}) == std::vector{28, 27, 1});
}

TEST_CASE("ranks that may run on the same cores divide them") {
    CHECK(threads_of(std::vector(3, claim_on(0, 9))) == std::vector(3, 3));
    CHECK(threads_of(std::vector(3, claim_on(0, 8))) == std::vector(3, 2));
    CHECK(threads_of(std::vector(5, claim_on(0, 4))) == std::vector(5, 1));
    CHECK(threads_of({claim_on(0, 8), claim_on(0, 4), CoreClaim{}}) == std::vector{6, 2, 1});
}

TEST_CASE("ranks divide a CPU quota, and the setting overrules it") {
    CHECK(threads_of({claim_on(0, 32, 7.5), claim_on(32, 32, 7.5)}) == std::vector{3, 3});
    CHECK(threads_of({claim_on(0, 32, 0.5), claim_on(32, 1, 0.5, 6)}) == std::vector{1, 6});
}

TEST_CASE("only ranks of one machine divide cores, and a replacement counts as the rank that it replaces") {
    std::vector<PeerInfo> infos(3);
    for (PeerInfo& info : infos) info.claim = claim_on(0, 8);
    infos[1].location.machine = 1;
    JobTopology topology(infos, std::vector<Caches>(3));
    for (int rank = 0; rank < 3; ++rank) CHECK(topology.first_ranks()[rank].threads == (rank == 1 ? 8 : 4));
    PeerInfo replacement;
    replacement.place = 1;
    CHECK(topology.add_replacement(replacement).threads == 8);
}

TEST_CASE("the hardware threads of a core count once") {
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-cpus-" + std::to_string(::getpid()));
    for (const auto& [cpu, siblings] : {std::pair{"cpu0", "0,4"}, {"cpu4", "0,4"}, {"cpu3", "2-3"}}) {
        create_directories(folder / cpu / "topology");
        std::ofstream(folder / cpu / "topology/thread_siblings_list") << siblings << '\n';
    }
    CHECK(cores_of(std::vector{0, 3, 4, 7}, folder) == std::vector{0, 2, 7});
    remove_all(folder);
}

}  // namespace
}  // namespace tutti::detail

#include "bootstrap/joining/host_probe.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace tutti::detail {
namespace {

/// What a rank says of itself, and what it finds.
struct ProbedRank {
    PeerInfo info() const {
        PeerInfo made;
        made.boot_id = boot_id;
        made.network_namespace = network_namespace;
        made.address = address;
        made.sharing_scope = sharing_scope;
        return made;
    }

    HostProbe probe;
    std::string boot_id = "boot";
    std::uint64_t network_namespace = 1;
    std::string address{};
    std::string sharing_scope{};
};

struct ProbedJob {
    explicit ProbedJob(const std::vector<ProbedRank>& ranks) {
        std::vector<std::string> offers;
        for (const ProbedRank& rank : ranks) {
            infos.push_back(rank.info());
            offers.push_back(rank.probe.offer());
        }
        locate_ranks(infos, offers);
    }

    std::vector<int> all(int Location::* field) const {
        std::vector<int> numbers(infos.size());
        std::ranges::transform(infos, numbers.begin(), [&](const PeerInfo& info) { return info.location.*field; });
        return numbers;
    }

    Location locate(const ProbedRank& rank) const { return locate_replacement(infos, 9, rank.info(), rank.probe); }

    std::vector<PeerInfo> infos;
};

HostProbe reaching(std::vector<int> ranks, bool has_shared_memory = true) {
    return {std::move(ranks), has_shared_memory};
}

TEST_CASE("a probe reaches the wake-up sockets that exist, and wakes none") {
    WakeupSocket living;
    std::vector<PeerInfo> infos(3);
    infos[0].wakeup_socket = WakeupSocket().address();
    infos[1].wakeup_socket = infos[2].wakeup_socket = living.address();
    const HostProbe probe = probe_host(infos, {});
    CHECK(probe.reached == std::vector{1, 2});
    CHECK(probe.has_shared_memory);
    CHECK_FALSE(living.drain());
}

TEST_CASE("clones are neither one host nor one machine") {
    const ProbedJob job({{reaching({0, 2})}, {reaching({1})}, {reaching({0, 2})}, {reaching({3}), "boot", 2}});
    CHECK(job.all(&Location::host) == std::vector{0, 1, 0, 3});
    CHECK(job.all(&Location::machine) == std::vector{0, 1, 0, 3});
}

TEST_CASE("containers are hosts of one machine") {
    const ProbedJob job({{reaching({0}), "other"}, {reaching({1})}, {reaching({2}), "boot", 2}});
    CHECK(job.all(&Location::host) == std::vector{0, 1, 2});
    CHECK(job.all(&Location::machine) == std::vector{0, 1, 1});
}

TEST_CASE("ranks without /proc are where the probe finds them") {
    const ProbedJob job(
        {{reaching({0, 1})}, {reaching({0, 1}), "", 0}, {reaching({2}), "", 0}, {reaching({3}), "", 0}});
    CHECK(job.all(&Location::host) == std::vector{0, 0, 2, 3});
    CHECK(job.all(&Location::machine) == std::vector{0, 0, 2, 3});
}

TEST_CASE("ranks share a host only if each reaches the other") {
    const ProbedJob job(
        {{reaching({0, 1, 2})}, {reaching({1})}, {reaching({0, 1, 2})}, {reaching({})}, {reaching({})}});
    CHECK(job.all(&Location::host) == std::vector{0, 1, 0, 3, 4});
}

TEST_CASE("a rank without shared memory, or of another user, is a host of its own in its network") {
    const std::vector all{0, 1, 2, 3};
    const ProbedJob job(
        {{reaching(all, false)}, {reaching(all)}, {reaching(all), "boot", 1, "", "other"}, {reaching(all)}});
    CHECK(job.all(&Location::host) == std::vector{0, 1, 2, 1});
    CHECK(job.all(&Location::network) == std::vector{0, 0, 0, 0});
    CHECK(job.locate({reaching({0})}) == Location{0, 0, 1});
    CHECK(job.locate({reaching({1}, false)}) == Location{0, 0, 9, false});
}

TEST_CASE("a replacement finds its host among clones") {
    const ProbedJob job({{reaching({0})}, {reaching({1}), "boot", 1, "b"}, {reaching({2})}});
    CHECK(job.locate({reaching({2})}) == Location{2, 2, 2});
    CHECK(job.locate({reaching({}), "boot", 1, "b"}) == Location{1, 1, 1});
    CHECK(job.locate({reaching({}), "boot", 1, "c"}) == Location{9, 9, 9});
    CHECK(job.locate({reaching({})}) == Location{9, 9, 9});  // either of two
}

}  // namespace
}  // namespace tutti::detail

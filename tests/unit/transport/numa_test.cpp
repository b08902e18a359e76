#include "transport/shm/numa.hpp"

#include <doctest/doctest.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "support/skip.hpp"
#include "transport/shm/memory_file.hpp"
#include "transport/shm/shm_transport.hpp"

namespace tutti::detail {
namespace {

/// -1 if the system does not tell.
int policy_at(const std::byte* address) {
    int policy = -1;
    ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, address, MPOL_F_ADDR);
    return policy;
}

/// The stretches of a host's memory, as another process sees it, whose pages are placed once rank 1 of 3 has joined.
std::vector<std::size_t> placed_stretches(int node) {
    const RingSizing sizing{.has_staging = true};
    const Descriptor memory = make_host_memory(3, {}, sizing);
    const auto transport =
        make_shm_transport(1, {{0, ""}, {1, ""}, {2, ""}}, {}, memory, {}, sizing, {nullptr, {node}});
    const Mapping other(memory, size_of_memory_file(memory));
    const auto page = static_cast<std::size_t>(::getpagesize());
    std::vector<std::size_t> sizes;
    for (std::size_t at = page; at < other.size(); at += page) {
        if (policy_at(other.at(at)) != MPOL_INTERLEAVE) continue;
        if (policy_at(other.at(at - page)) != MPOL_INTERLEAVE) sizes.push_back(0);
        sizes.back() += page;
    }
    return sizes;
}

TEST_CASE("a rank's nodes are those of its processors, unless that is all") {
    const auto folder = std::filesystem::temp_directory_path() / ("tutti-nodes-" + std::to_string(::getpid()));
    for (const char* cpu : {"node0/cpu0", "node0/cpu1", "node2/cpu2", "node10/cpu3", "power/cpu0"})
        create_directories(folder / cpu);
    CHECK(numa_nodes_of(std::vector{0, 1}, folder) == std::vector{0});
    CHECK(numa_nodes_of(std::vector{3, 2}, folder) == std::vector{2, 10});
    CHECK(numa_nodes_of(std::vector{1, 2, 3}, folder).empty());
    remove_all(folder);
    CHECK(numa_nodes_of(std::vector{0}, folder).empty());
}

TEST_CASE("a rank places its incoming ring buffers and its staging area, unless the user has set a policy") {
    const std::byte own{};
    unsigned cpu = 0;
    unsigned node = 0;
    SKIP_IF(policy_at(&own) != MPOL_DEFAULT || ::syscall(SYS_getcpu, &cpu, &node, nullptr) != 0);
    const std::vector sizes = placed_stretches(static_cast<int>(node));
    REQUIRE(sizes.size() == 2);
    CHECK((sizes[0] >> 20) == 3);
    CHECK(sizes[1] == staging_bytes);

    std::jthread([&] {
        CHECK(::syscall(SYS_set_mempolicy, MPOL_LOCAL, nullptr, 0UL) == 0);
        CHECK(placed_stretches(static_cast<int>(node)).empty());
    }).join();
}

}  // namespace
}  // namespace tutti::detail

// Runs the real schedules of all ranks through a model of a cluster, and prints the times as tables. It also times how
// long one rank takes to build a schedule, which is no simulation.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <vector>

#include "base/text.hpp"
#include "cluster_model.hpp"
#include "collectives/algorithms/algorithms.hpp"

namespace {

using namespace tutti::detail;
using benchmark::Cluster;

Topology topology_of(int hosts, int ranks_on_a_host) {
    Topology topology{.size = hosts * ranks_on_a_host, .one_host = hosts == 1};
    for (int host = 0; host < hosts; ++host) {
        std::vector<int>& ranks = topology.groups.emplace_back(ranks_on_a_host);
        std::iota(ranks.begin(), ranks.end(), host * ranks_on_a_host);
    }
    return topology;
}

double milliseconds_for(const Cluster& cluster, const Topology& topology, Collective collective, std::size_t bytes,
                        const Preferences& preferences = {}) {
    return 1e3 * simulate(cluster, topology, select_algorithm(collective, topology, bytes, preferences), bytes);
}

void print_scaling() {
    const Cluster cluster{.link_bytes_a_second = 12.5e9, .link_latency = 5e-6};
    fmt::print("Simulated milliseconds on hosts of 8 ranks; flat algorithms in brackets.\n\n");
    fmt::print("| Ranks | Allreduce, 8 B | 1 MiB | 64 MiB | Broadcast, 8 B | 64 MiB |\n|---|---|---|---|---|---|\n");
    using enum Collective;
    const std::vector<std::pair<Collective, std::size_t>> columns{
        {allreduce, 8}, {allreduce, 1 << 20}, {allreduce, 64 << 20}, {broadcast, 8}, {broadcast, 64 << 20}};
    for (const int hosts : {2, 16, 125, 128, 2048}) {
        const Topology topology = topology_of(hosts, 8);
        fmt::print("| {} |", topology.size);
        for (const auto& [collective, bytes] : columns) {
            fmt::print(" {:.3g} ({:.3g}) |", milliseconds_for(cluster, topology, collective, bytes),
                       milliseconds_for(cluster, topology, collective, bytes, {.hierarchical = false}));
        }
        fmt::print("\n");
        std::fflush(stdout);
    }
}

/// The case that benchmarks/many-hosts measures.
void print_check() {
    const Cluster cluster{.link_bytes_a_second = 125e6, .link_latency = 20e-6};
    const Topology topology = topology_of(2, 2);
    fmt::print(
        "\nSimulated allreduce of 64 MiB on 2 hosts of 2 ranks, at 1 Gbit/s: {:.0f} ms; by the flat ring, {:.0f} ms.\n",
        milliseconds_for(cluster, topology, Collective::allreduce, 64 << 20),
        milliseconds_for(cluster, topology, Collective::allreduce, 64 << 20, {.algorithm = "ring"}));
}

void print_building_time() {
    const Topology topology = topology_of(2048, 8);
    std::chrono::duration<double, std::milli> longest{};
    std::string_view name;
    for (const Algorithm& algorithm : algorithms()) {
        for (const int rank : {0, topology.size - 1}) {
            const auto start = std::chrono::steady_clock::now();
            const Schedule schedule = build_schedule(algorithm, {topology, rank}, true);
            const auto took = std::chrono::steady_clock::now() - start;
            if (took > longest) std::tie(longest, name) = std::pair(took, algorithm.name);
        }
    }
    fmt::print("Measured: the slowest schedule to build for one of {} ranks is by `{}`, in {:.1f} ms.\n\n",
               topology.size, name, longest.count());
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a fault in the model may end the program
    print_building_time();
    print_scaling();
    print_check();
}

#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "cli/doctor/findings.hpp"
#include "support/process.hpp"

using namespace tutti::detail::doctor;
using namespace tutti::test;

namespace {

/// Two ranks on each machine, with nothing amiss.
Examination healthy_job(int machines) {
    Examination examined;
    for (int rank = 0; rank < 2 * machines; ++rank) {
        const std::string machine = std::to_string(rank / 2);
        examined.ranks.push_back({.version = "1.0.0",
                                  .kernel = machine,
                                  .sharing_scope = machine,
                                  .host = rank / 2,
                                  .cpus = {rank % 2},
                                  .rails = {"eth0"},
                                  .lock_limit = 65536,
                                  .ucx_version = "1.13"});
    }
    for (const std::vector<PairLink>& round : plan_links(examined.ranks)) {
        for (const PairLink& link : round) {
            const double latency = link.is_shared_memory ? 1e-7 : 1e-5;
            examined.links.push_back({link.first, link.second, link.is_shared_memory, latency, 1e9});
        }
    }
    return examined;
}

void check_finding(Finding::Weight weight, const std::string& what, const std::function<void(Examination&)>& spoil) {
    Examination examined = healthy_job(2);
    spoil(examined);
    const std::vector<Finding> findings = diagnose(examined);
    INFO(what);
    REQUIRE(findings.size() == 1);
    INFO(findings[0].what);
    CHECK(findings[0].weight == weight);
    CHECK(contains(findings[0].what, what));
    CHECK(findings[0].remedy.ends_with('.'));
}

}  // namespace

TEST_CASE("each fault gives one finding, with a remedy") {
    using enum Finding::Weight;
    CHECK(diagnose(healthy_job(2)).empty());
    check_finding(problem, "tutti is 1.0.0 on ranks 0-2, but 1.1.0 on rank 3",
                  [](auto& all) { all.ranks[3].version = "1.1.0"; });
    check_finding(advice, "but 1.0.1 on rank 3", [](auto& all) { all.ranks[3].version = "1.0.1"; });
    check_finding(advice, "UCX is", [](auto& all) { all.ranks[3].ucx_version = "1.22"; });
    check_finding(problem, "NCCL is",
                  [](auto& all) { all.ranks[0].library_version = "2.20", all.ranks[2].library_version = "2.28"; });
    check_finding(advice, "on rank 1, tutti was built without", [](auto& all) { all.ranks[1].is_optimised = false; });
    check_finding(advice, "more ranks than cores", [](auto& all) { all.ranks[1].is_oversubscribed = true; });
    check_finding(advice, "on ranks 2-3, ranks have no cores", [](auto& all) { all.ranks[2].cpus = {0, 1}; });
    check_finding(advice, "quota of 1.5 cores is shared by 2", [](auto& all) { all.ranks[0].cpu_quota = 1.5; });
    check_finding(advice, "on rank 3, the network namespace", [](auto& all) { all.ranks[3].sharing_scope = "other"; });
    check_finding(advice, "neighbour's memory", [](auto& all) { all.ranks[0].may_read_neighbour = false; });
    check_finding(advice, "no libucp", [](auto& all) { all.ranks[0].ucx_obstacle = "no libucp"; });
    check_finding(problem, "may lock only 64 KiB",
                  [](auto& all) { all.ranks[0].rdma_ports = all.ranks[0].rails = {"mlx5_0:1"}; });
    check_finding(advice, "the job uses TCP",
                  [](auto& all) { all.ranks[0].rdma_ports = {"mlx5_0:1"}, all.ranks[0].lock_limit = {}; });
    check_finding(advice, "is encrypted, so the processors carry it",
                  [](auto& all) { all.ranks[0].gpus = 2, all.ranks[0].encryption_reason = "the setting is on"; });
    check_finding(problem, "cannot be used: no NCCL",
                  [](auto& all) { all.ranks[0].gpus = 2, all.ranks[0].gpu_unavailable_reason = "no NCCL"; });
    check_finding(advice, "3 ranks see 2 GPUs", [](auto& all) {
        all.ranks[2].gpus = all.ranks[3].gpus = 2;
        all.ranks.push_back(all.ranks[3]);
        all.ranks[4].cpus = {2};
    });
    check_finding(advice, "on ranks 0-1, 2 ranks see 1 GPU,", [](auto& all) {
        for (Facts& rank : all.ranks) rank.gpus = 1, rank.only_gpu = "one";
        all.ranks[3].only_gpu = "another";
    });
    check_finding(advice, "GPUs are hidden", [](auto& all) {
        all.ranks[0].expects_gpus = all.ranks[0].are_gpus_hidden = true;
        all.ranks[0].gpu_unavailable_reason = "hidden";
    });
    check_finding(problem, "data arrived changed", [](auto& all) { all.links[0].is_intact = false; });
    check_finding(advice, "10 times as long",
                  [](auto& all) { std::ranges::find(all.links, false, &PairLink::is_shared_memory)->bandwidth /= 10; });
}

TEST_CASE("a small job measures all pairs, and a large one takes few rounds") {
    CHECK(healthy_job(4).links.size() == 28);
    const Examination large = healthy_job(100);
    CHECK(large.links.size() == 200);
    const auto rounds = plan_links(large.ranks);
    CHECK(rounds.size() <= 5);
    for (const std::vector<PairLink>& round : rounds) {
        std::set<int> machines;
        for (const PairLink& link : round) {
            CHECK(machines.insert(link.first / 2).second);
            if (!link.is_shared_memory) CHECK(machines.insert(link.second / 2).second);
        }
    }
}

TEST_CASE("alone, the doctor examines this host") {
    const Outcome outcome = run(command({"doctor"}));
    INFO(outcome.out, outcome.error);
    CHECK(outcome.status == (contains(outcome.out, "Problem:") ? 1 : 0));
    for (const char* part :
         {"with ranks 0-1", "; UCX 1.", "on CPU ", "lo 127.0.0.1", "GPUs ", "0 and 1       shared memory", "GB/s"})
        CHECK(contains(outcome.out, part));
    CHECK(nothing_left());
}

TEST_CASE("under the launcher, it shows each pair's transport, and fails for a problem") {
    const Outcome outcome =
        run(command({"run", "--virtual-hosts", "2,1", "-x", "TUTTI_LANE=2", TUTTI_PROGRAM, "doctor"}));
    INFO(outcome.out, outcome.error);
    CHECK(outcome.status == 1);
    for (const char* part : {"shared memory among ranks 0-1; UCX over lo to rank 2", "UCX over lo to ranks 0-1",
                             "1 and 2       UCX", "Problem: on ranks 0-2, the variable \"TUTTI_LANE\""})
        CHECK(contains(outcome.out, part));
}

TEST_CASE("GPUs are a problem for one who asks for them and has none, and not for one who declines them") {
    const Outcome asking = run({"env", "TUTTI_GPU=1", "CUDA_VISIBLE_DEVICES=", TUTTI_PROGRAM, "doctor"});
    CHECK(asking.status == 1);
    CHECK(contains(asking.out, "the GPUs cannot be used"));
    const Outcome declining = run({"env", "TUTTI_GPU=0", TUTTI_PROGRAM, "doctor"});
    CHECK(contains(declining.out, "none: TUTTI_GPU is off"));
    CHECK(!contains(declining.out, "cannot be used"));
}

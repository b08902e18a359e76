#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/text.hpp"
#include "unit/schedules/verifier.hpp"

namespace tutti::detail::levels_test {
namespace {

using enum Collective;

constexpr std::array all_with_levels{barrier, broadcast, allreduce, reduce, reduce_scatter, allgather};
constexpr std::array<std::size_t, 5> small_to_huge{0, 8, 1 << 16, 1 << 22, std::size_t{1} << 40};

/// Hosts of these sizes. With a `seed`, the ranks are shuffled among them.
Topology hosts_of(const std::vector<int>& sizes, unsigned seed = 0) {
    Topology topology{.size = std::reduce(sizes.begin(), sizes.end()), .one_host = false};
    std::vector<int> ranks(topology.size);
    std::iota(ranks.begin(), ranks.end(), 0);
    if (seed != 0) std::ranges::shuffle(ranks, std::mt19937(seed));
    for (auto next = ranks.begin(); const int size : sizes) {
        std::ranges::sort(topology.groups.emplace_back(next, next + size));
        next += size;
    }
    std::ranges::sort(topology.groups);
    return topology;
}

std::vector<Schedule> build_all(const Algorithm& algorithm, const Topology& topology, const Problem& problem) {
    return for_each_rank(topology.size, [&](int rank) {
        return build_schedule(algorithm, {topology, rank, problem.root, problem.in_rank_order},
                              problem.is_in_place(rank));
    });
}

void require_verified(const Algorithm& algorithm, const Topology& topology, const Problem& problem) {
    const Verdict verdict = verify(build_all(algorithm, topology, problem), problem);
    if (verdict.defect == Defect::none) return;
    std::string hosts;
    for (const std::vector<int>& ranks : topology.groups) hosts += fmt::format("{{{}}}", runs_text(ranks));
    FAIL(fmt::format("collective {} by {} on {}, root {}: {}", static_cast<int>(algorithm.collective), algorithm.name,
                     hosts, problem.root, verdict.explanation));
}

/// Returns how many cases there were.
int verify_levels(const Topology& topology, int root_stride) {
    int cases = 0;
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.name != "leaders" && !algorithm.name.starts_with("striped")) continue;
        const bool rooted = algorithm.collective == broadcast || algorithm.collective == reduce;
        for (int root = 0; root < (rooted ? topology.size : 1); root += root_stride) {
            for (const InPlace in_place : {InPlace::nowhere, InPlace::everywhere, InPlace::on_even_ranks}) {
                require_verified(algorithm, topology, {algorithm.collective, root, in_place});
                ++cases;
            }
            if (is_reduction(algorithm.collective))
                require_verified(algorithm, topology,
                                 {algorithm.collective, root, InPlace::on_even_ranks, false, true});
        }
    }
    return cases;
}

/// How many chunks each rank sends to other hosts.
std::vector<int> chunks_across(std::span<const Schedule> schedules, const Topology& topology) {
    std::vector<int> sent(schedules.size());
    for (const std::vector<int>& host : topology.groups) {
        for (const int rank : host) {
            for (const Step& step : schedules[rank].steps) {
                const bool crosses = step.action == Action::send && !std::ranges::binary_search(host, step.peer);
                sent[rank] += crosses ? step.chunks.count : 0;
            }
        }
    }
    return sent;
}

TEST_CASE("every hierarchy is sound for every way to cut up to 9 ranks into hosts, adjacent or not") {
    for (int size = 1; size <= 9; ++size) {
        for (unsigned cuts = 0; cuts < 1U << (size - 1); ++cuts) {
            std::vector<int> sizes{1};
            for (int rank = 1; rank < size; ++rank) {
                if ((cuts >> (rank - 1) & 1) != 0) sizes.push_back(0);
                ++sizes.back();
            }
            REQUIRE(verify_levels(hosts_of(sizes, cuts % 2 * cuts), 1) > 0);
        }
    }
}

TEST_CASE("every hierarchy is sound for many hosts of awkward sizes") {
    std::mt19937 random(1);
    for (int trial = 0; trial < 40; ++trial) {
        std::vector<int> sizes(2 + random() % 10);
        for (int& size : sizes) size = 1 + static_cast<int>(random() % 13);
        Topology topology = hosts_of(sizes, trial % 2 * trial);
        topology.oversubscribed = trial % 5 == 0;
        REQUIRE(verify_levels(topology, 17) > 0);
    }
}

TEST_CASE("a large allreduce leaves each host no more than it must, and all its ranks share the sending") {
    for (const std::vector<int>& sizes : {std::vector{2, 2}, {3, 1}, {3, 2}, {4, 4, 4}, {4, 2, 1, 4, 2}}) {
        const Topology topology = hosts_of(sizes, 7);
        const auto schedules = build_all(select_algorithm(allreduce, topology, 64 << 20), topology, {allreduce});
        const std::vector<int> sent = chunks_across(schedules, topology);
        const auto hosts = std::ssize(sizes);
        for (const std::vector<int>& host : topology.groups) {
            for (const int rank : host) {
                CHECK(sent[rank] * std::ssize(host) * hosts == 2 * (hosts - 1) * schedules[0].chunk_count);
            }
        }
    }
}

TEST_CASE("a broadcast or an allgather brings each chunk to a host once, and the others take it from there once") {
    const Topology topology = hosts_of({3, 1, 4, 2, 2}, 3);
    for (const Collective collective : {broadcast, allgather, reduce_scatter}) {
        for (const std::size_t bytes : small_to_huge) {
            const auto schedules = build_all(select_algorithm(collective, topology, bytes), topology, {collective});
            const std::vector<int> sent = chunks_across(schedules, topology);
            CHECK(std::reduce(sent.begin(), sent.end()) == 4 * schedules[0].chunk_count);
        }
    }
}

TEST_CASE("hierarchy is chosen where hosts have several ranks, unless the user says otherwise") {
    const auto has_levels = [](const Algorithm& algorithm) {
        return algorithm.name == "leaders" || algorithm.name.starts_with("striped");
    };
    for (const Collective collective : all_with_levels) {
        for (const std::size_t bytes : small_to_huge) {
            CHECK(has_levels(select_algorithm(collective, hosts_of({3, 1}), bytes)));
            CHECK_FALSE(has_levels(select_algorithm(collective, hosts_of({1, 1, 1}), bytes)));
            CHECK_FALSE(has_levels(select_algorithm(collective, hosts_of({4}), bytes)));
            CHECK_FALSE(has_levels(select_algorithm(collective, hosts_of({2, 2}), bytes, {.hierarchical = false})));
        }
    }
    CHECK(select_algorithm(allreduce, hosts_of({2, 2}), 8, {.algorithm = "ring"}).name == "ring");
    CHECK(select_algorithm(allreduce, hosts_of({2, 2}), 8, {.algorithm = "ring", .hierarchical = true}).name ==
          "leaders");
}

TEST_CASE("reproducible mode uses one tree, whatever the collective, size, root, hosts and other settings") {
    for (int size = 1; size <= 33; ++size) {
        for (const Topology& topology :
             {Topology{size}, Topology{size, true, true}, hosts_of({size - size / 3, size / 3})}) {
            for (const Collective collective : {allreduce, reduce, reduce_scatter}) {
                for (const std::size_t bytes : small_to_huge) {
                    const Algorithm& algorithm = select_algorithm(collective, topology, bytes, {"ring", true, true});
                    for (const bool in_rank_order : {false, true})
                        require_verified(algorithm, topology,
                                         {collective, size / 2, InPlace::on_even_ranks, true, in_rank_order});
                }
            }
        }
    }
    const Problem problem{.collective = allreduce, .reproducible = true};
    CHECK(verify(build_all(*find_algorithm(allreduce, "ring"), {5}, problem), problem).defect ==
          Defect::different_trees);
}

TEST_CASE("in rank order, hierarchy is chosen unless the hosts' ranks are interleaved") {
    const Preferences ordered{.in_rank_order = true};
    const Topology interleaved{.size = 4, .one_host = false, .groups = {{0, 2}, {1, 3}}};
    for (const Collective collective : {allreduce, reduce, reduce_scatter}) {
        for (const std::size_t bytes : small_to_huge) {
            CHECK(&select_algorithm(collective, hosts_of({2, 2}), bytes, ordered) ==
                  &select_algorithm(collective, hosts_of({2, 2}), bytes));
            CHECK(&select_algorithm(collective, interleaved, bytes, ordered) ==
                  &select_algorithm(collective, interleaved, bytes, {.hierarchical = false}));
        }
    }
}

TEST_CASE("a reduction of values has one chunk, and a round that both sends and receives has one peer") {
    for (const std::vector<int>& sizes : {std::vector{1}, {5}, {1, 1, 1}, {3, 2}, {12, 1, 9}}) {
        for (unsigned variant = 0; variant < 8; ++variant) {
            Topology topology = hosts_of(sizes, variant & 1);
            topology.one_host = sizes.size() == 1;
            topology.oversubscribed = (variant & 2) != 0;
            const Algorithm& algorithm =
                select_value_allreduce(topology, {.algorithm = "ring", .reproducible = variant >= 4});
            const Problem problem{.collective = allreduce, .in_rank_order = true};
            require_verified(algorithm, topology, problem);
            for (const Schedule& schedule : build_all(algorithm, topology, problem)) {
                REQUIRE(schedule.chunk_count == 1);
                for (std::size_t index = 0; index < schedule.round_count(); ++index) {
                    const auto round = schedule.round(index);
                    const auto sends = std::ranges::count(round, Action::send, &Step::action);
                    if (sends > 0 && sends < std::ssize(round))
                        REQUIRE((round.size() == 2 && round.front().peer == round.back().peer));
                }
            }
        }
    }
}

TEST_CASE("a rounding allreduce sends no partial result to another host") {
    const std::vector<std::vector<std::vector<int>>> layouts{
        {{0, 1}, {2, 3}}, {{0, 2, 4}, {1}, {3, 5}}, {{0}, {1}, {2}}};
    for (const auto& hosts : layouts) {
        Topology topology{.size = 0, .one_host = false, .groups = hosts};
        for (const std::vector<int>& host : hosts) topology.size += static_cast<int>(host.size());
        int crossings = 0;
        for (const std::vector<int>& host : hosts) {
            for (const int rank : host) {
                for (const Step& step : select_rounding_allreduce(topology).build({topology, rank}).steps) {
                    if (step.action != Action::send || std::ranges::count(host, step.peer) > 0) continue;
                    ++crossings;
                    CHECK(step.from.form == Form::element);
                }
            }
        }
        CHECK(crossings >= topology.size);
    }
}

}  // namespace
}  // namespace tutti::detail::levels_test

#include "collectives/algorithms/algorithms.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"
#include "collectives/algorithms/pieces.hpp"
#include "schedules/verifier.hpp"

namespace tutti::detail {
namespace {

constexpr int most_ranks = 33;

std::vector<Schedule> schedules_of(const Algorithm& algorithm, int size, int root = 0, bool in_place = false) {
    const Topology topology{.size = size};
    return for_each_rank(size, [&](int rank) { return build_schedule(algorithm, {topology, rank, root}, in_place); });
}

const Algorithm& allreduce(std::string_view name) { return *find_algorithm(Collective::allreduce, name); }

void require_sound(std::span<const Schedule> schedules, const Problem& problem, std::string_view name) {
    const Verdict verdict = verify(schedules, problem);
    REQUIRE_MESSAGE(verdict.defect == Defect::none,
                    fmt::format("{} on {} ranks, root {}, in place {}: {}", name, schedules.size(), problem.root,
                                problem.in_place, verdict.explanation));
}

void require_sound(const Algorithm& algorithm, int size, int root) {
    for (const bool in_place : {false, true}) {
        require_sound(schedules_of(algorithm, size, root, in_place), {algorithm.collective, root, in_place},
                      algorithm.name);
    }
}

int chunks_sent(const Schedule& schedule) {
    int count = 0;
    for (const Step& step : schedule.steps) count += step.action == Action::send ? step.chunks.count : 0;
    return count;
}

TEST_CASE("every algorithm is sound for 1 to 33 ranks and every root, in place or not") {
    for (const Algorithm& algorithm : algorithms()) {
        for (int size = 1; size <= most_ranks; ++size) {
            const int roots = algorithm.collective == Collective::broadcast ? size : 1;
            for (int root = 0; root < roots; ++root) require_sound(algorithm, size, root);
        }
    }
}

TEST_CASE("every algorithm is sound for some hundreds of ranks") {
    for (const Algorithm& algorithm : algorithms()) require_sound(algorithm, 259, 100);
}

TEST_CASE("pieces compose over subgroups, with partial results between them") {
    using Reduce = void (*)(ScheduleBuilder&, const Group&, Chunks, Place, Place);
    constexpr int chunk_count = 7;  // Parts are uneven, and some are empty.
    for (const Reduce reduce_scatter : {ring_reduce_scatter, direct_reduce_scatter}) {
        for (const Reduce across : {recursive_doubling_allreduce, halving_doubling_allreduce}) {
            for (const auto& shape : {std::pair{1, 3}, {3, 1}, {2, 2}, {3, 5}, {6, 3}, {4, 8}}) {
                const int rows = shape.first;
                const int columns = shape.second;
                const auto schedules = for_each_rank(rows * columns, [&](int rank) {
                    const Group row = Group::whole_set(rows * columns, rank).slice(rank - rank % columns, columns);
                    std::vector<int> column(rows);
                    for (int index = 0; index < rows; ++index) column[index] = index * columns + row.index();

                    ScheduleBuilder builder(chunk_count);
                    const Place partial = builder.new_plane(Form::partial);
                    const Chunks mine = Partition(builder.all_chunks(), columns)[row.index()];
                    reduce_scatter(builder, row, builder.all_chunks(), input, partial);
                    across(builder, Group(column, rank / columns), mine, partial, output);
                    ring_allgather(builder, row, builder.all_chunks(), output, output);
                    return std::move(builder).finish();
                });
                require_sound(schedules, {Collective::allreduce}, "a grid");
            }
        }
    }
}

TEST_CASE("two ranks reduce by recursive doubling in one round, without scratch memory") {
    for (const Schedule& schedule : schedules_of(allreduce("recursive_doubling"), 2)) {
        CHECK(schedule.planes.empty());
        REQUIRE(schedule.round_ends == std::vector<std::size_t>{2});
        CHECK(schedule.steps[0].action == Action::send);
        CHECK(schedule.steps[1].action == Action::receive_reduce);
    }
}

TEST_CASE("in place, allreduce copies nothing, except by recursive doubling on two or three ranks") {
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective != Collective::allreduce) continue;
        for (int size = algorithm.name == "recursive_doubling" ? 4 : 1; size <= most_ranks; ++size) {
            for (const Schedule& schedule : schedules_of(algorithm, size, 0, true)) {
                REQUIRE(std::ranges::count(schedule.steps, Action::copy, &Step::action) == 0);
            }
        }
    }
}

TEST_CASE("the bandwidth algorithms send no more than they must") {
    for (int size = 2; size <= most_ranks; ++size) {
        for (const std::string_view name : {"ring", "direct"}) {
            for (const Schedule& schedule : schedules_of(allreduce(name), size)) {
                REQUIRE(chunks_sent(schedule) * size == 2 * (size - 1) * schedule.chunk_count);
            }
        }
        for (const std::string_view name : {"chain", "scatter_allgather"}) {
            for (const Schedule& schedule : schedules_of(*find_algorithm(Collective::broadcast, name), size)) {
                REQUIRE(chunks_sent(schedule) <= schedule.chunk_count);
            }
        }
    }
}

TEST_CASE("recursive doubling takes a logarithmic number of rounds") {
    for (unsigned size = 2; size <= most_ranks; ++size) {
        const std::size_t doublings = std::bit_width(size) - 1;
        for (const Schedule& schedule : schedules_of(allreduce("recursive_doubling"), static_cast<int>(size))) {
            REQUIRE(schedule.round_count() <= doublings + (std::has_single_bit(size) ? 0 : 2));
        }
    }
}

TEST_CASE("a broadcast's root only sends") {
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective != Collective::broadcast) continue;
        const Schedule root = schedules_of(algorithm, 7, 3)[3];
        CHECK(std::ranges::count(root.steps, Action::send, &Step::action) == std::ssize(root.steps));
    }
}

TEST_CASE("a schedule for 16,384 ranks has at most four steps a rank") {
    const Topology topology{.size = 16'384};
    for (const Algorithm& algorithm : algorithms()) {
        CHECK(std::ssize(build_schedule(algorithm, {topology, 0}, true).steps) <= 4 * topology.size);
    }
}

TEST_CASE("an algorithm is found by its collective and name") {
    for (const Algorithm& algorithm : algorithms())
        CHECK(find_algorithm(algorithm.collective, algorithm.name) == &algorithm);
    CHECK(find_algorithm(Collective::barrier, "ring") == nullptr);
    CHECK(find_algorithm(Collective::allreduce, "") == nullptr);
}

TEST_CASE("selection keeps to the collective") {
    for (const Algorithm& algorithm : algorithms()) {
        for (const int size : {1, 2, 3, 8, 100}) {
            for (const Topology topology : {Topology{size}, Topology{size, false}, Topology{size, true, true}}) {
                for (const std::size_t bytes : {0UL, 8UL, 1UL << 16, 1UL << 22, 1UL << 40}) {
                    REQUIRE(select_algorithm(algorithm.collective, topology, bytes).collective == algorithm.collective);
                }
            }
        }
    }
}

TEST_CASE("selection goes for latency on small data and for bandwidth on large") {
    const Topology spread{.size = 8, .one_host = false};
    const Topology crowded{.size = 8, .crowded = true};
    constexpr std::size_t large = std::size_t{1} << 30;
    CHECK(&select_algorithm(Collective::allreduce, spread, 8) == &allreduce("recursive_doubling"));
    CHECK(&select_algorithm(Collective::allreduce, spread, large) == &allreduce("ring"));
    CHECK(&select_algorithm(Collective::allreduce, crowded, 8) == &allreduce("star"));
    CHECK(&select_algorithm(Collective::allreduce, crowded, large) == &allreduce("direct"));
}

}  // namespace
}  // namespace tutti::detail

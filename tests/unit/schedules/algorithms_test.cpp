#include "collectives/algorithms/algorithms.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"
#include "collectives/algorithms/pieces.hpp"
#include "unit/schedules/buffers.hpp"
#include "unit/schedules/verifier.hpp"

namespace tutti::detail {
namespace {

constexpr int most_ranks = 33;

std::vector<Schedule> schedules_of(const Algorithm& algorithm, int size, int root = 0,
                                   InPlace in_place = InPlace::nowhere, bool in_rank_order = false) {
    const Topology topology{.size = size};
    const Problem problem{algorithm.collective, root, in_place};
    return for_each_rank(size, [&](int rank) {
        return build_schedule(algorithm, {topology, rank, root, in_rank_order}, problem.is_in_place(rank));
    });
}

bool has_root(Collective collective) {
    using enum Collective;
    return collective == broadcast || collective == reduce || collective == gather || collective == scatter;
}

/// The others pass data on, for the sake of a hierarchy or of one order of reduction.
bool goes_straight(const Algorithm& algorithm) {
    return algorithm.name != "leaders" && algorithm.name != "striped" && algorithm.name != "ordered_halving";
}

const Algorithm& allreduce_by(std::string_view name) { return *find_algorithm(Collective::allreduce, name); }

void require_sound(std::span<const Schedule> schedules, const Problem& problem, std::string_view name) {
    const Verdict verdict = verify(schedules, problem);
    REQUIRE_MESSAGE(verdict.defect == Defect::none,
                    fmt::format("{} on {} ranks, root {}, rank 0 in place {}: {}", name, schedules.size(), problem.root,
                                problem.is_in_place(0), verdict.explanation));
}

void require_sound(const Algorithm& algorithm, int size, int root, InPlace in_place) {
    require_sound(schedules_of(algorithm, size, root, in_place), {algorithm.collective, root, in_place},
                  algorithm.name);
}

int chunks_sent(const Schedule& schedule) {
    int count = 0;
    for (const Step& step : schedule.steps) count += step.action == Action::send ? step.chunks.count : 0;
    return count;
}

TEST_CASE("every algorithm is sound for 1 to 33 ranks and every root, in place or not") {
    for (const Algorithm& algorithm : algorithms()) {
        for (int size = 1; size <= most_ranks; ++size) {
            for (int root = 0; root < (has_root(algorithm.collective) ? size : 1); ++root) {
                require_sound(algorithm, size, root, InPlace::nowhere);
                require_sound(algorithm, size, root, InPlace::everywhere);
            }
        }
    }
}

TEST_CASE("every algorithm is sound when only some ranks are in place") {
    for (const Algorithm& algorithm : algorithms()) {
        for (int size = 2; size <= most_ranks; ++size) require_sound(algorithm, size, size / 2, InPlace::on_even_ranks);
    }
}

TEST_CASE("every algorithm is sound for some hundreds of ranks") {
    for (const Algorithm& algorithm : algorithms()) require_sound(algorithm, 259, 100, InPlace::on_even_ranks);
}

TEST_CASE("every algorithm that reduces can keep rank order, for any number of ranks and every root") {
    const auto require_ordered = [](const Algorithm& algorithm, int size, int root, InPlace in_place) {
        require_sound(schedules_of(algorithm, size, root, in_place, true),
                      {algorithm.collective, root, in_place, false, true}, algorithm.name);
    };
    for (const Algorithm& algorithm : algorithms()) {
        if (!is_reduction(algorithm.collective)) continue;
        for (int size = 1; size <= most_ranks; ++size) {
            for (int root = 0; root < (has_root(algorithm.collective) ? size : 1); ++root)
                require_ordered(algorithm, size, root, InPlace::on_even_ranks);
            require_ordered(algorithm, size, 0, InPlace::nowhere);
            require_ordered(algorithm, size, 0, InPlace::everywhere);
        }
        require_ordered(algorithm, 259, has_root(algorithm.collective) ? 100 : 0, InPlace::on_even_ranks);
    }
}

TEST_CASE("in rank order, an allreduce sends as much as it does otherwise, in no more rounds") {
    const auto cost = [](const Algorithm& algorithm, int size, bool in_rank_order) {
        std::pair<int, std::size_t> total;
        for (const Schedule& schedule : schedules_of(algorithm, size, 0, InPlace::nowhere, in_rank_order))
            total = {total.first + chunks_sent(schedule), std::max(total.second, schedule.round_count())};
        return total;
    };
    for (const Algorithm& algorithm : algorithms()) {
        for (int size = 1; algorithm.collective == Collective::allreduce && size <= most_ranks; ++size) {
            REQUIRE(cost(algorithm, size, true).first == cost(algorithm, size, false).first);
            REQUIRE(cost(algorithm, size, true).second <= cost(algorithm, size, false).second);
        }
    }
}

TEST_CASE("pieces compose over subgroups, with partial results between them") {
    using Reduce = void (*)(ScheduleBuilder&, const Group&, Chunks, Place, Place);
    constexpr int chunk_count = 7;  // Parts are uneven, and some are empty.
    for (const Reduce reduce_scatter : {ring_reduce_scatter, direct_reduce_scatter, halving_reduce_scatter}) {
        for (const Reduce across : {recursive_doubling_allreduce, halving_doubling_allreduce}) {
            for (const auto& shape : {std::pair{1, 3}, {3, 1}, {2, 2}, {3, 5}, {6, 3}, {4, 8}}) {
                const int rows = shape.first;
                const int columns = shape.second;
                const auto schedules = for_each_rank(rows * columns, [&](int rank) {
                    const Group row = Group::whole_set(rows * columns, rank).slice(rank - rank % columns, columns);
                    std::vector<int> column(rows);
                    for (int index = 0; index < rows; ++index) column[index] = index * columns + row.index();

                    ScheduleBuilder builder(chunk_count);
                    const Place partial = builder.new_scratch(Form::partial);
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
    for (const Schedule& schedule : schedules_of(allreduce_by("recursive_doubling"), 2)) {
        CHECK(schedule.scratch_buffers.empty());
        REQUIRE(schedule.round_ends == std::vector<std::size_t>{2});
        CHECK(schedule.steps[0].action == Action::send);
        CHECK(schedule.steps[1].action == Action::receive_reduce);
    }
}

TEST_CASE("in place, allreduce copies nothing, except by recursive doubling on two or three ranks") {
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective != Collective::allreduce) continue;
        for (int size = algorithm.name == "recursive_doubling" ? 4 : 1; size <= most_ranks; ++size) {
            for (const Schedule& schedule : schedules_of(algorithm, size, 0, InPlace::everywhere)) {
                REQUIRE(std::ranges::count(schedule.steps, Action::copy, &Step::action) == 0);
            }
        }
    }
}

TEST_CASE("the bandwidth algorithms send no more than they must") {
    for (int size = 2; size <= most_ranks; ++size) {
        for (const std::string_view name : {"ring", "direct"}) {
            for (const Schedule& schedule : schedules_of(allreduce_by(name), size)) {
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
        for (const Schedule& schedule : schedules_of(allreduce_by("recursive_doubling"), static_cast<int>(size))) {
            REQUIRE(schedule.round_count() <= doublings + (std::has_single_bit(size) ? 0 : 2));
        }
    }
}

TEST_CASE("reduce_scatter, allgather and alltoall send one block for each other rank") {
    for (const Algorithm& algorithm : algorithms()) {
        if (!is_in_blocks(algorithm.collective) || has_root(algorithm.collective) || !goes_straight(algorithm))
            continue;
        for (int size = 1; size <= most_ranks; ++size) {
            for (const Schedule& schedule : schedules_of(algorithm, size)) REQUIRE(chunks_sent(schedule) == size - 1);
        }
    }
}

TEST_CASE("Bruck's pattern takes a logarithmic number of rounds at any size") {
    for (const Algorithm* algorithm : {find_algorithm(Collective::allgather, "bruck"),
                                       find_algorithm(Collective::reduce_scatter, "recursive_halving")}) {
        for (unsigned size = 2; size <= most_ranks; ++size) {
            for (const Schedule& schedule : schedules_of(*algorithm, static_cast<int>(size))) {
                REQUIRE(schedule.round_count() == std::bit_width(size - 1));
            }
        }
    }
}

TEST_CASE("an allgather sends the own block from the input, without waiting for its copy") {
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective != Collective::allgather || !goes_straight(algorithm)) continue;
        for (const Schedule& schedule : schedules_of(algorithm, 7)) {
            CHECK(schedule.round(0).front().action == Action::send);
            CHECK(schedule.round(0).front().from == input);
            CHECK(schedule.round(0).back().action == Action::copy);
        }
    }
}

TEST_CASE("of reduce and the collectives on blocks, only alltoall has more to do in place") {
    for (const Algorithm& algorithm : algorithms()) {
        if (algorithm.collective != Collective::reduce && !is_in_blocks(algorithm.collective)) continue;
        if (algorithm.collective == Collective::alltoall) continue;
        for (int size = 1; size <= most_ranks; ++size) {
            const auto step_count = [](const Schedule& schedule) { return schedule.steps.size(); };
            REQUIRE(std::ranges::equal(schedules_of(algorithm, size, size / 2),
                                       schedules_of(algorithm, size, size / 2, InPlace::everywhere), {}, step_count,
                                       step_count));
        }
    }
}

TEST_CASE("for two ranks, reduce and the collectives on blocks take one round and no scratch memory") {
    using enum Collective;
    for (const Collective collective : {reduce, reduce_scatter, allgather, gather, scatter, alltoall}) {
        for (const Topology& topology : {Topology{2}, Topology{2, false}, Topology{2, true, true}}) {
            for (const std::size_t bytes : {0UL, 1UL << 16, 1UL << 30}) {
                for (const Schedule& schedule : schedules_of(select_algorithm(collective, topology, bytes), 2, 1)) {
                    REQUIRE(schedule.round_count() == 1);
                    REQUIRE(schedule.scratch_buffers.empty());
                }
            }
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
            for (const Topology& topology : {Topology{size}, Topology{size, false}, Topology{size, true, true}}) {
                for (const std::size_t bytes : {0UL, 8UL, 1UL << 16, 1UL << 22, 1UL << 40}) {
                    REQUIRE(select_algorithm(algorithm.collective, topology, bytes).collective == algorithm.collective);
                }
            }
        }
    }
}

TEST_CASE("selection for alltoall ignores the bytes, in which ranks may differ") {
    for (const int size : {2, 8, 100}) {
        for (const Topology& topology : {Topology{size}, Topology{size, false}, Topology{size, true, true}}) {
            CHECK(&select_algorithm(Collective::alltoall, topology, 0) ==
                  &select_algorithm(Collective::alltoall, topology, 1UL << 40));
        }
    }
}

TEST_CASE("selection goes for latency on small data and for bandwidth on large") {
    const Topology spread{.size = 8, .one_host = false};
    const Topology oversubscribed{.size = 8, .oversubscribed = true};
    constexpr std::size_t large = std::size_t{1} << 30;
    CHECK(&select_algorithm(Collective::allreduce, spread, 8) == &allreduce_by("recursive_doubling"));
    CHECK(&select_algorithm(Collective::allreduce, spread, large) == &allreduce_by("ring"));
    CHECK(&select_algorithm(Collective::allreduce, oversubscribed, 8) == &allreduce_by("star"));
    CHECK(&select_algorithm(Collective::allreduce, oversubscribed, large) == &allreduce_by("direct"));
}

TEST_CASE("inside a host, the thresholds of an allreduce follow the caches") {
    for (const std::size_t cache : {256UL << 10, 2UL << 20}) {
        const Topology pair{.size = 2, .caches = {.own = cache}};
        CHECK(&select_algorithm(Collective::allreduce, pair, cache / 2) == &allreduce_by("recursive_doubling"));
        CHECK(&select_algorithm(Collective::allreduce, pair, cache) == &allreduce_by("direct"));
        CHECK(&select_algorithm(Collective::allreduce, pair, cache / 2, {.widens = true}) == &allreduce_by("direct"));
        const Topology oversubscribed{.size = 8, .oversubscribed = true, .caches = {.own = cache}};
        CHECK(&select_algorithm(Collective::allreduce, oversubscribed, cache / 8) == &allreduce_by("star"));
        CHECK(&select_algorithm(Collective::allreduce, oversubscribed, cache / 4) == &allreduce_by("direct"));
    }
}

TEST_CASE("with a core for each of 64 or 128 ranks, no allreduce has a rank wait for more than two peers at once") {
    for (const int size : {64, 128}) {
        for (std::size_t bytes = 8; bytes <= 1UL << 30; bytes *= 8) {
            for (const Schedule& schedule :
                 schedules_of(select_algorithm(Collective::allreduce, Topology{size}, bytes), size)) {
                for (std::size_t round = 0; round < schedule.round_count(); ++round)
                    REQUIRE(schedule.round(round).size() <= 2);
            }
        }
    }
}

}  // namespace
}  // namespace tutti::detail

// Each test breaks a schedule in one way, and expects the verifier to name that way.
#include "unit/schedules/verifier.hpp"

#include <doctest/doctest.h>

#include <utility>

#include "collectives/algorithms/builder.hpp"

namespace tutti::detail {
namespace {

constexpr Chunks chunk{0, 1};
constexpr Problem allreduce{Collective::allreduce};
constexpr Problem allreduce_in_place{.collective = Collective::allreduce, .in_place = InPlace::everywhere};

Defect defect_of(std::span<const Schedule> schedules, const Problem& problem = allreduce) {
    return verify(schedules, problem).defect;
}

/// Sound schedules, to be broken.
std::vector<Schedule> sound(std::string_view name, int size, Collective collective = Collective::allreduce) {
    const Topology topology{.size = size};
    auto schedules =
        for_each_rank(size, [&](int rank) { return find_algorithm(collective, name)->build({topology, rank}); });
    REQUIRE(defect_of(schedules, {collective}) == Defect::none);
    return schedules;
}

/// What `write(builder, rank)` adds on each rank.
template <class Write>
std::vector<Schedule> written(int size, Write write, int chunk_count = 1) {
    return for_each_rank(size, [&](int rank) {
        ScheduleBuilder builder(chunk_count);
        write(builder, rank);
        return std::move(builder).finish();
    });
}

TEST_CASE("the verifier rejects malformed schedules") {
    auto schedules = sound("ring", 3);
    SUBCASE("another chunk count") { schedules[1].chunk_count = 4; }
    SUBCASE("an empty round") { schedules[1].round_ends.push_back(schedules[1].steps.size()); }
    SUBCASE("steps after the last round") { schedules[1].round_ends.pop_back(); }
    SUBCASE("a peer outside the set") { schedules[1].steps[0].peer = 3; }
    SUBCASE("a rank as its own peer") { schedules[1].steps[0].peer = 1; }
    CHECK(defect_of(schedules) == Defect::malformed);
}

TEST_CASE("the verifier rejects chunks that have no room") {
    auto schedules = sound("direct", 3);
    SUBCASE("past the segment") { schedules[0].steps[0].chunks.first = 3; }
    SUBCASE("outside their scratch buffer") { schedules[0].scratch_buffers[0].chunks.first = 1; }
    SUBCASE("in a scratch buffer that does not exist") { schedules[0].scratch_buffers.clear(); }
    CHECK(defect_of(schedules) == Defect::out_of_bounds);
}

TEST_CASE("the verifier rejects a reduction that leaves rank order, where that matters") {
    constexpr Problem ordered{.collective = Collective::allreduce, .in_rank_order = true};
    CHECK(defect_of(sound("recursive_doubling", 4), ordered) == Defect::none);
    CHECK(defect_of(sound("recursive_doubling", 3), ordered) == Defect::out_of_order);
    CHECK(defect_of(sound("ring", 3), ordered) == Defect::out_of_order);

    auto scan = sound("chain", 2, Collective::scan);
    scan[1].steps[0].other_first = false;
    CHECK(defect_of(scan, {Collective::scan}) == Defect::out_of_order);
}

TEST_CASE("the verifier rejects a scan that gives a member another prefix than its own") {
    CHECK(defect_of(sound("recursive_doubling", 2), {Collective::scan}) == Defect::missing_contribution);
    const auto passed_on = written(2, [](ScheduleBuilder& builder, int rank) {
        if (rank == 1) return builder.receive(0, chunk, output);
        builder.convert(chunk, input, output);
        builder.end_round();
        builder.send(1, chunk, output);
    });
    CHECK(defect_of(passed_on, {Collective::scan}) == Defect::wrong_result);
}

TEST_CASE("the verifier rejects a mistaken form") {
    auto schedules = sound("ring", 3);
    SUBCASE("of a scratch buffer") { schedules[0].scratch_buffers[0].form = Form::element; }
    SUBCASE("of a message") { schedules[0].steps[1].sent = Form::partial; }
    SUBCASE("in a copy") {
        schedules =
            written(1, [](auto& builder, int) { builder.copy(chunk, input, builder.new_scratch(Form::partial)); });
    }
    CHECK(defect_of(schedules) == Defect::wrong_form);
}

TEST_CASE("the verifier rejects an ordinal that skips") {
    auto schedules = sound("ring", 3);
    ++schedules[2].steps.back().ordinal;
    CHECK(defect_of(schedules) == Defect::wrong_ordinal);
}

TEST_CASE("the verifier rejects sends and receives that do not pair") {
    int sent = 0;
    int received = 0;
    SUBCASE("a send alone") { sent = 1; }
    SUBCASE("a receive alone") { received = 1; }
    SUBCASE("of unequal lengths") { sent = 2, received = 1; }
    const auto write = [&](auto& builder, int rank) {
        if (rank == 0) builder.send(1, {0, sent}, output);
        if (rank == 1) builder.receive(0, {0, received}, output);
    };
    CHECK(defect_of(written(2, write, 2), {Collective::broadcast}) == Defect::unpaired);
}

TEST_CASE("the verifier rejects blocks that are not one for each rank") {
    auto schedules = sound("direct", 3, Collective::allgather);
    for (Schedule& schedule : schedules) schedule.chunk_count = 4;
    CHECK(defect_of(schedules, {Collective::allgather}) == Defect::malformed);
}

TEST_CASE("the verifier rejects the use of a chunk or a buffer that a rank does not have") {
    SUBCASE("a broadcast's input") {
        auto schedules = sound("star", 2, Collective::broadcast);
        schedules[0].steps[0].from = input;
        CHECK(defect_of(schedules, {Collective::broadcast}) == Defect::absent_chunk);
    }
    SUBCASE("the output of reduce, away from the root") {
        CHECK(defect_of(sound("star", 3), {Collective::reduce}) == Defect::absent_chunk);
    }
    SUBCASE("another's block in the output of reduce_scatter") {
        CHECK(defect_of(sound("ring", 3), {Collective::reduce_scatter}) == Defect::absent_chunk);
    }
    SUBCASE("another's block in the input of allgather") {
        auto schedules = sound("ring", 3, Collective::allgather);
        schedules[1].steps[schedules[1].round_ends[0]].from = input;
        CHECK(defect_of(schedules, {Collective::allgather}) == Defect::absent_chunk);
    }
    SUBCASE("the output of gather, away from the root") {
        CHECK(defect_of(sound("ring", 3, Collective::allgather), {Collective::gather}) == Defect::absent_chunk);
    }
    SUBCASE("the input of scatter, away from the root") {
        const auto schedules = sound("star", 3, Collective::scatter);
        CHECK(defect_of(schedules, {.collective = Collective::scatter, .root = 1}) == Defect::absent_chunk);
    }
}

TEST_CASE("the verifier rejects a block that arrives in the place of another") {
    auto schedules = sound("star", 3, Collective::gather);
    std::swap(schedules[0].steps[0].chunks, schedules[0].steps[1].chunks);
    CHECK(defect_of(schedules, {Collective::gather}) == Defect::wrong_length);
}

TEST_CASE("the verifier rejects an alltoall that relies on lengths that a rank cannot know") {
    auto schedules = sound("direct", 3, Collective::alltoall);
    std::vector<Step>& steps = schedules[0].steps;
    SUBCASE("it sends a chunk to a third rank") { std::swap(steps[0].chunks, steps[2].chunks); }
    SUBCASE("it receives into scratch memory") {
        schedules[0].scratch_buffers = {{Form::element, {0, 3}}};
        steps[1].to = {Storage::scratch};
    }
    SUBCASE("it copies another's chunk to the output") {
        steps.push_back({.action = Action::copy, .chunks = {1, 1}, .from = input, .to = output});
        schedules[0].round_ends.push_back(steps.size());
    }
    CHECK(defect_of(schedules, {Collective::alltoall}) == Defect::wrong_length);
}

TEST_CASE("the verifier rejects a round that sends what it is receiving") {
    auto schedules = sound("chain", 3, Collective::broadcast);
    schedules[1].round_ends = {2};
    CHECK(defect_of(schedules, {Collective::broadcast}) == Defect::overlap);
}

TEST_CASE("the verifier rejects two receives into one place") {
    auto schedules = sound("star", 3, Collective::barrier);
    schedules[0].steps[1].to = schedules[0].steps[0].to;
    CHECK(defect_of(schedules, {Collective::barrier}) == Defect::overlap);
}

TEST_CASE("the verifier rejects an overlap that exists only in place") {
    CHECK(defect_of(sound("recursive_doubling", 2), allreduce_in_place) == Defect::overlap);
    for (const InPlace in_place : {InPlace::everywhere, InPlace::on_even_ranks}) {
        const auto schedules = sound("direct", 3, Collective::alltoall);
        CHECK(defect_of(schedules, {Collective::alltoall, 0, in_place}) == Defect::overlap);
    }
}

TEST_CASE("the verifier rejects a write to the input") {
    auto schedules = sound("recursive_doubling", 2);
    schedules[0].steps[1].to = input;
    CHECK(defect_of(schedules) == Defect::input_written);
}

TEST_CASE("the verifier rejects a read of an input that the output has replaced") {
    const auto schedules = written(2, [](auto& builder, int rank) {
        if (rank == 0) builder.send(1, chunk, input);
        builder.end_round();
        builder.receive_reduce(1 - rank, chunk, input, Form::element, output, static_cast<Order>(rank));
        builder.end_round();
        if (rank == 1) builder.send(0, chunk, input);
    });
    CHECK(defect_of(schedules) == Defect::none);
    CHECK(defect_of(schedules, allreduce_in_place) == Defect::input_written);
}

TEST_CASE("the verifier rejects sends that need a buffer") {
    auto schedules = sound("recursive_doubling", 2);
    for (Schedule& schedule : schedules) schedule.round_ends = {1, 2};
    CHECK(defect_of(schedules) == Defect::deadlock);
}

TEST_CASE("the verifier rejects a deadlock that comes from the order of reductions") {
    const auto star_with_relay = [](int first_folded) {
        return written(3, [=](auto& builder, int rank) {
            const Place partial = builder.new_scratch(Form::partial);
            if (rank == 0) {
                builder.receive_reduce(first_folded, chunk, input, Form::element, partial);
                builder.receive_reduce(3 - first_folded, chunk, partial, Form::element, output);
                builder.end_round();
                for (const int peer : {1, 2}) builder.send(peer, chunk, output);
                return;
            }
            if (rank == 2) builder.receive(1, chunk, output);  // Rank 2 sends only after rank 1 has.
            builder.end_round();
            builder.send(0, chunk, input);
            builder.end_round();
            if (rank == 1) builder.send(2, chunk, input);
            builder.receive(0, chunk, output);
        });
    };
    CHECK(defect_of(star_with_relay(1)) == Defect::none);
    CHECK(defect_of(star_with_relay(2)) == Defect::deadlock);
}

TEST_CASE("the verifier rejects a read of what was never written") {
    auto schedules = sound("star", 2);
    schedules[1].steps[0].from = output;
    CHECK(defect_of(schedules) == Defect::unwritten_read);
}

TEST_CASE("the verifier rejects a final result as an operand") {
    const auto schedules = written(1, [](auto& builder, int) {
        builder.convert(chunk, input, output);
        builder.convert(chunk, output, output);
    });
    CHECK(defect_of(schedules) == Defect::final_operand);
}

TEST_CASE("the verifier rejects a contribution that counts twice") {
    const auto schedules = written(2, [](ScheduleBuilder& builder, int rank) {
        const Place partial = builder.new_scratch(Form::partial);
        builder.send(1 - rank, chunk, input);
        builder.send(1 - rank, chunk, input);
        builder.receive_reduce(1 - rank, chunk, input, Form::element, partial);
        builder.receive_reduce(1 - rank, chunk, partial, Form::element, output);
    });
    CHECK(defect_of(schedules) == Defect::repeated_contribution);
}

TEST_CASE("the verifier rejects a result that becomes final too soon") {
    auto schedules = sound("star", 3);
    SUBCASE("a reduction forgets the one before it") { schedules[0].steps[1].from = input; }
    SUBCASE("an intermediate result is stored as elements") {
        schedules[0].steps[0].to = schedules[0].steps[1].from = output;
    }
    CHECK(defect_of(schedules) == Defect::missing_contribution);
}

TEST_CASE("the verifier rejects ranks that disagree on left and right") {
    auto schedules = sound("recursive_doubling", 2);
    schedules[1].steps[1].other_first = false;
    CHECK(defect_of(schedules) == Defect::different_trees);
}

TEST_CASE("the verifier rejects a wrong output") {
    SUBCASE("an input that is copied but not reduced") {
        const auto schedules = written(1, [](auto& builder, int) { builder.copy(chunk, input, output); });
        CHECK(defect_of(schedules) == Defect::wrong_result);
    }
    SUBCASE("one chunk reduced into another") {
        auto schedules = sound("ring", 3);
        schedules[0].steps[0].chunks.first = 0;
        CHECK(defect_of(schedules) == Defect::wrong_result);
    }
    SUBCASE("a broadcast that leaves a rank out") {
        auto schedules = sound("chain", 2, Collective::broadcast);
        schedules.emplace_back();
        CHECK(defect_of(schedules, {Collective::broadcast}) == Defect::wrong_result);
    }
}

TEST_CASE("the verifier rejects a reduction that does not reach its output") {
    for (const Collective collective : {Collective::reduce, Collective::reduce_scatter}) {
        auto schedules = sound(collective == Collective::reduce ? "star" : "direct", 3, collective);
        schedules[0].steps.back().to = schedules[0].steps.back().from;
        CHECK(defect_of(schedules, {collective}) == Defect::wrong_result);
    }
}

TEST_CASE("the verifier rejects an output without the rank's own block") {
    using enum Collective;
    for (const Collective collective : {allgather, gather, scatter, alltoall}) {
        auto schedules = sound(collective == gather || collective == scatter ? "star" : "direct", 3, collective);
        REQUIRE(schedules[0].steps.back().action == Action::copy);
        schedules[0].steps.pop_back();
        --schedules[0].round_ends.back();
        CHECK(defect_of(schedules, {collective}) == Defect::wrong_result);
    }
}

TEST_CASE("the verifier rejects an output without the others' blocks, even in place") {
    using enum Collective;
    const std::vector<Schedule> idle(
        2, {.chunk_count = 2, .scratch_buffers = {}, .steps = {}, .round_ends = {}, .deferrable_copy = {}});
    for (const Collective collective : {reduce, reduce_scatter, allgather, gather, scatter, alltoall}) {
        CHECK(defect_of(idle, {collective, 0, InPlace::everywhere}) == Defect::wrong_result);
    }
}

TEST_CASE("the verifier rejects a barrier that a rank can leave early") {
    auto schedules = sound("dissemination", 4, Collective::barrier);
    SUBCASE("a round is missing") {
        for (Schedule& schedule : schedules) {
            schedule.steps.resize(2);
            schedule.round_ends = {2};
        }
    }
    SUBCASE("the root releases the others while they arrive") {
        schedules = sound("star", 3, Collective::barrier);
        schedules[0].round_ends = {schedules[0].steps.size()};
    }
    CHECK(defect_of(schedules, {Collective::barrier}) == Defect::early_exit);
}

}  // namespace
}  // namespace tutti::detail

#include "collectives/algorithms/builder.hpp"

#include <doctest/doctest.h>

#include <utility>

namespace tutti::detail {
namespace {

Schedule in_place(ScheduleBuilder builder) {
    Schedule schedule = std::move(builder).finish();
    protect_input(schedule);
    return schedule;
}

TEST_CASE("ordinals count chunks for each peer and direction") {
    ScheduleBuilder builder(8);
    builder.send(1, {0, 3}, input);
    builder.send(2, {0, 1}, input);
    builder.receive(1, {0, 2}, output);
    builder.end_round();
    builder.send(1, {3, 1}, input);
    builder.receive_reduce(1, {4, 1}, input, Form::element, output);

    std::vector<std::uint32_t> ordinals;
    for (const Step& step : std::move(builder).finish().steps) ordinals.push_back(step.ordinal);
    CHECK(ordinals == std::vector<std::uint32_t>{0, 0, 0, 3, 2});
}

TEST_CASE("empty steps, empty rounds and unused scratch buffers are left out") {
    ScheduleBuilder builder(8);
    const Place unused = builder.new_scratch(Form::element);
    const Place used = builder.new_scratch(Form::partial);
    builder.receive(1, {2, 0}, unused);
    builder.end_round();
    builder.receive(1, {5, 2}, used);
    builder.receive(2, {3, 1}, used);
    builder.end_round();

    const Schedule schedule = std::move(builder).finish();
    CHECK(schedule.round_ends == std::vector<std::size_t>{2});
    REQUIRE(schedule.scratch_buffers.size() == 1);
    CHECK(schedule.scratch_buffers[0].form == Form::partial);
    CHECK(schedule.scratch_buffers[0].chunks == Chunks{3, 4});
    CHECK(schedule.steps[0].to.buffer == 0);
}

TEST_CASE("in place, only the steps that come too late read a copy of the input") {
    ScheduleBuilder builder(8);
    builder.send(1, {0, 8}, input);
    builder.end_round();
    builder.receive(1, {2, 4}, output);
    builder.send(1, {2, 1}, input);
    builder.send(1, {7, 1}, input);
    builder.end_round();
    builder.send(1, {5, 2}, input);

    const Schedule schedule = in_place(std::move(builder));
    REQUIRE(schedule.round_ends == std::vector<std::size_t>{2, 3, 6, 7});
    const Place saved = schedule.steps[0].to;
    CHECK(schedule.steps[0].chunks == Chunks{2, 1});
    CHECK(schedule.steps[1].chunks == Chunks{5, 2});
    CHECK(schedule.scratch_buffers.at(saved.buffer).chunks == Chunks{2, 5});
    CHECK(schedule.steps[2].from == input);
    CHECK(schedule.steps[4].from == saved);
    CHECK(schedule.steps[5].from == input);
    CHECK(schedule.steps[6].from == saved);
    CHECK_FALSE(schedule.deferrable_copy.has_value());
}

TEST_CASE("in place, the copy can be put off if only the first round's sends read it") {
    ScheduleBuilder builder(2);
    builder.send(1, {0, 2}, input);
    builder.receive(1, {0, 1}, output);
    ScheduleBuilder with_fold = builder;
    with_fold.convert({0, 1}, input, with_fold.new_scratch(Form::partial));

    const Schedule schedule = in_place(std::move(builder));
    CHECK((schedule.deferrable_copy == schedule.steps[1].from));
    CHECK_FALSE(in_place(std::move(with_fold)).deferrable_copy.has_value());
}

TEST_CASE("in place, a copy of the input to the output spoils it for nobody") {
    ScheduleBuilder builder(1);
    builder.send(1, {0, 1}, input);
    builder.copy({0, 1}, input, output);
    builder.end_round();
    builder.send(2, {0, 1}, input);
    CHECK(in_place(std::move(builder)).scratch_buffers.empty());
}

TEST_CASE("in place, a reduction reads the input itself if only a later reduction writes the output") {
    ScheduleBuilder builder(1);
    const Place partial = builder.new_scratch(Form::partial);
    builder.convert({0, 1}, input, partial);
    builder.convert({0, 1}, partial, output);
    CHECK(in_place(std::move(builder)).round_count() == 1);
}

TEST_CASE("in place, a reduction reads a copy of the input if an earlier reduction writes the output") {
    ScheduleBuilder builder(1);
    const Place partial = builder.new_scratch(Form::partial);
    builder.convert({0, 1}, input, output);
    builder.receive_reduce(1, {0, 1}, input, Form::partial, partial);

    const Schedule schedule = in_place(std::move(builder));
    REQUIRE(schedule.round_count() == 2);
    CHECK(schedule.steps[1].from == input);
    CHECK(schedule.steps[2].from == schedule.steps[0].to);
}

}  // namespace
}  // namespace tutti::detail

#include <array>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

/// `call(world, is_odd_one)` must fail on every rank, at the latest in the barrier after it, with `parts` in the text.
template <class Call>
void check_mismatch(std::initializer_list<std::string_view> parts, Call call) {
    Job job;
    const Error error = error_of([&] {
        call(job.world, job.is_last());
        job.world.barrier().get();
    });
    check_error(error, Errc::mismatch, parts);
    check_error(error, Errc::mismatch, {"mismatch_test.cpp:"});
    CHECK(error.ranks() == std::vector{job.size - 1});
    check_error(error_of(job.world.barrier()), Errc::mismatch);
}

/// What a member passes to a reduction of `rows` rows.
struct Terms {
    ElementType type = ElementType::float32;
    std::size_t rows = 0;
    std::size_t width = 4;
    RootReductionOptions options{};
    bool is_for_all = false;
};

void reduce_on(const ProcessSet& set, const Terms& terms, std::source_location where) {
    std::vector<float> data(terms.rows * terms.width);
    const Buffer buffer(data.data(), data.size(), terms.type, Shape(std::array{terms.rows, terms.width}));
    (terms.is_for_all ? set.allreduce(buffer, {}, where) : set.reduce(buffer, buffer, terms.options, where)).get();
}

}  // namespace

TEST_CASE("a mismatch gives the field, both values, and the ranks and line of each, on any lane and algorithm") {
    const Job job;
    const std::source_location usual_place = std::source_location::current();
    const std::source_location odd_place = std::source_location::current();
    const auto at = [](std::source_location place) {
        return " (mismatch_test.cpp:" + std::to_string(place.line()) + ")";
    };
    int trial = 0;
    for (const std::size_t rows : {2, 100'000}) {
        const auto check = [&](const std::string& usual_value, const std::string& odd_value, const Terms& odd) {
            const ProcessSet set = job.world.duplicate({.lanes = 3, .hierarchical = trial % 2 == 0});
            const int agreed = trial++ % 3;
            const Error error = error_of([&] {
                for (int call = 0; call < agreed; ++call) reduce_on(set, {.rows = rows}, usual_place);
                set.barrier().get();
                reduce_on(set, job.is_last() ? odd : Terms{.rows = rows}, job.is_last() ? odd_place : usual_place);
                set.barrier().get();
            });
            // Which of the others are listed depends on who has got to the call.
            const std::string odd_one = odd_value + " on rank " + std::to_string(job.size - 1) + at(odd_place);
            check_error(
                error, Errc::mismatch,
                {"#" + std::to_string(agreed + 1), usual_value + " on rank", at(usual_place) + " but " + odd_one});
        };
        const std::size_t other_rows = rows == 2 ? 100'000 : 2;
        check("operation is reduce", "allreduce", {.rows = rows, .is_for_all = true});
        check("element type is float32", "int32", {.type = ElementType::int32, .rows = rows});
        check("count is " + std::to_string(4 * rows), std::to_string(4 * other_rows), {.rows = other_rows});
        check("the shape of a row is [4]", "[2]", {.rows = 2 * rows, .width = 2});
        check("op is sum", "min", {.rows = rows, .options = {.op = Op::min}});
        check("prescale is 1", "0.5", {.rows = rows, .options = {.prescale = 0.5}});
        check("postscale is 1", "3", {.rows = rows, .options = {.postscale = 3}});
        check("root is 0", "1", {.rows = rows, .options = {.root = 1}});
        check("name is not given", "\"bias\"", {.rows = rows, .options = {.name = "bias"}});
    }
}

TEST_CASE("members that disagree on the count are told so") {
    check_mismatch({"allreduce #0", "count is 300", "298"}, [](const ProcessSet& world, bool odd) {
        std::vector<float> data(odd ? 298 : 300);
        world.allreduce(data).get();
    });
}

TEST_CASE("a mismatch is found when it sends the members down different algorithms") {
    check_mismatch({"count is 0", "3000000"}, [](const ProcessSet& world, bool odd) {
        std::vector<float> data(odd ? 3'000'000 : 0);
        world.allreduce(data).get();
    });
}

TEST_CASE("members that disagree on the element type are told so") {
    check_mismatch({"float32", "int32"}, [](const ProcessSet& world, bool odd) {
        std::array<float, 4> data{};
        world.allreduce(Buffer(data.data(), data.size(), odd ? ElementType::int32 : ElementType::float32)).get();
    });
}

TEST_CASE("members that disagree on an option are told so") {
    const auto differing = [](ReductionOptions options) {
        return [=](const ProcessSet& world, bool odd) {
            std::array<float, 4> data{};
            world.allreduce(data, odd ? options : ReductionOptions{}).get();
        };
    };
    check_mismatch({"op is sum", "max"}, differing({.op = Op::max}));
    check_mismatch({"prescale is 1", "0.5"}, differing({.prescale = 0.5}));
    check_mismatch({"postscale is 1", "2"}, differing({.postscale = 2}));
    check_mismatch({"name", R"("a\x0ab")"}, differing({.name = "a\nb"}));
}

TEST_CASE("members that call different collectives are told so") {
    check_mismatch({"allreduce", "barrier"}, [](const ProcessSet& world, bool odd) {
        std::array<float, 4> data{};
        (odd ? world.barrier() : world.allreduce(data)).get();
    });
}

TEST_CASE("two roots of one broadcast learn of it at the next call") {
    check_mismatch({"broadcast #0", "root is 0"}, [](const ProcessSet& world, bool odd) {
        std::array<float, 4> data{};
        world.broadcast(data, {.root = odd ? world.rank() : 0}).get();
    });
}

TEST_CASE("a mismatch is found when every member waits for another to be the root") {
    check_mismatch({"broadcast #0", "root is"}, [](const ProcessSet& world, bool odd) {
        std::array<float, 4> data{};
        world.broadcast(data, {.root = odd ? 0 : world.size() - 1}).get();
    });
}

TEST_CASE("a root that has run far ahead still knows what it called") {
    check_mismatch({"broadcast #0", "count is 4"}, [](const ProcessSet& world, bool odd) {
        std::array<float, 4> data{};
        if (world.rank() != 0) pause_for(100ms);
        for (int i = 0; i < 2000; ++i) world.broadcast(std::span(data).first(odd && i == 0 ? 3 : 4)).get();
    });
}

TEST_CASE("a mismatch with a root that has left is still a mismatch") {
    Job job;
    std::vector<float> data(job.rank == 0 ? 4 : 3'000'000);
    if (job.rank == 0) {
        job.world.broadcast(data).get();
        job.runtime.leave();
        return job.cue_others();
    }
    job.await_cue();
    check_error(error_of(job.world.broadcast(data)), Errc::mismatch, {"count is", "3000000"});
}

TEST_CASE("roots that never wait learn of their mismatch when they leave") {
    Job job;
    std::array<float, 4> data{};
    if (job.rank != 0) job.await_cue();
    const auto finish = [&] {
        job.world.broadcast(data, {.root = job.rank}).get();
        job.runtime.leave();
    };
    if (job.rank != 0) return check_error(error_of(finish), Errc::mismatch, {"root is"});
    finish();
    job.cue_others();
}

TEST_CASE("ranks that disagree on a shared setting cannot join") {
    const bool is_first = Job().rank == 0;
    check_error(error_of([&] { const Runtime runtime({.algorithm = is_first ? "ring" : "auto"}); }), Errc::mismatch,
                {"algorithm"});
}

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

}  // namespace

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

#include <array>
#include <limits>
#include <string>

#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

template <class Data>
concept Reducible = requires(ProcessSet set) { set.allreduce(std::declval<Data>()); };

template <class In, class Out>
concept ReducibleInto = requires(ProcessSet set) { set.allreduce(std::declval<In>(), std::declval<Out>()); };

template <class Data>
concept Broadcastable = requires(ProcessSet set) { set.broadcast(std::declval<Data>()); };

struct Point {
    float x, y, z;
};

static_assert(Reducible<std::vector<float>&> && Reducible<std::span<bool>> && Reducible<Buffer>);
static_assert(!Reducible<std::vector<float>> && !Reducible<std::array<float, 2>>, "an owning temporary");
static_assert(!Reducible<const std::vector<float>&> && !Reducible<ConstBuffer>);
static_assert(!Reducible<std::vector<Point>&> && Broadcastable<std::vector<Point>&>);
static_assert(!Broadcastable<std::vector<std::string>&> && !Broadcastable<std::vector<int*>&>);
static_assert(!Broadcastable<std::vector<bool>&> && !Broadcastable<float*>);
static_assert(ReducibleInto<const std::vector<float>&, std::span<float>> && ReducibleInto<ConstBuffer, std::span<int>>);
static_assert(!ReducibleInto<std::span<float>, std::span<double>> && !ReducibleInto<std::vector<int>, std::span<int>>);

/// The last rank makes the bad `call`, and all members hear of it.
template <class Call>
void check_refused(std::string_view part, Call call) {
    Job job;
    const Error error = error_of(job.is_last() ? call(job.world) : job.world.barrier());
    check_error(error, Errc::invalid_argument, {part, "arguments_test.cpp:"});
    CHECK(error.ranks() == std::vector{job.size - 1});
    check_error(error_of(job.world.barrier()), Errc::invalid_argument, {part});
}

}  // namespace

TEST_CASE("buffers that do not fit together are refused") {
    std::array<float, 8> data{};
    const std::span<float> all(data);
    check_refused("output of 3 elements, but it must have 4",
                  [&](auto& world) { return world.allreduce(all.first(4), all.last(3)); });
    check_refused("partly overlap", [&](auto& world) { return world.allreduce(all.first(5), all.last(5)); });
    check_refused("output of int32",
                  [&](auto& world) { return world.allreduce(all.first(4), Buffer(&data[4], 4, ElementType::int32)); });
}

TEST_CASE("a buffer that cannot exist is refused") {
    float one = 0;
    check_refused("null", [](auto& world) { return world.allreduce(Buffer(nullptr, 4, ElementType::float32)); });
    check_refused("no memory", [&](auto& world) { return world.allreduce(Buffer(&one, SIZE_MAX / 2)); });
    check_refused("ElementType", [&](auto& world) { return world.broadcast(Buffer(&one, 1, ElementType{99})); });
}

TEST_CASE("options that make no sense are refused") {
    std::array<float, 2> data{};
    const std::string long_name(2000, 'n');
    check_refused("root -1", [&](auto& world) { return world.broadcast(data, {.root = -1}); });
    check_refused("ranks are 0 to", [&](auto& world) { return world.broadcast(data, {.root = world.size()}); });
    check_refused("negative timeout", [&](auto& world) { return world.barrier({.timeout = -1ms}); });
    check_refused("limit is 1024", [&](auto& world) { return world.barrier({.name = long_name}); });
    check_refused("bit_and", [&](auto& world) { return world.allreduce(data, {.op = Op::bit_and}); });
    check_refused("scale", [&](auto& world) {
        return world.allreduce(data, {.prescale = std::numeric_limits<double>::infinity()});
    });
}

TEST_CASE("an error does not overtake an operation that has succeeded on another member") {
    Job job;
    std::vector<int> data(400'000, job.rank + 1);
    job.world.allreduce(data).get();
    CHECK(data.back() == job.triangle());
    check_error(error_of(job.world.broadcast(data, {.root = -1})), Errc::invalid_argument);
}

TEST_CASE("a bad setting is refused") {
    check_error(error_of([] { const Runtime runtime({.timeout = -1s}); }), Errc::invalid_argument, {"timeout"});
    check_error(error_of([] { const Runtime runtime({.algorithm = "rng"}); }), Errc::invalid_argument, {"rng", "ring"});
}

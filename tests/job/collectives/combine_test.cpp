#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <stdexcept>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The ranks from `first` to `last`, with `Filler` words that must come along. Only adjacent runs can be joined.
template <std::size_t Filler, std::size_t Alignment = alignof(int)>
struct alignas(Alignment) RankRun {
    static RankRun of(int first, int last, int index) {
        RankRun run{first, last, {}};
        run.filler.front() = run.filler.back() = index;
        return run;
    }

    static RankRun join(const RankRun& left, const RankRun& right) {
        const auto is_aligned = [](const RankRun& run) {
            return reinterpret_cast<std::uintptr_t>(&run) % Alignment == 0;
        };
        if (!is_aligned(left) || !is_aligned(right)) throw std::logic_error("an operand is not aligned");
        if (left.last + 1 != right.first || left.filler != right.filler) throw std::logic_error("out of order");
        return {left.first, right.last, left.filler};
    }

    bool operator==(const RankRun&) const = default;

    int first;
    int last;
    std::array<int, Filler> filler;
};

template <class Run>
void check_every_reduction(const ProcessSet& set, std::size_t count) {
    INFO(count, " elements of ", sizeof(Run), " bytes");
    const auto runs = [](int first, int last, Share share) {
        std::vector<Run> all;
        for (std::size_t index = 0; index < share.count; ++index)
            all.push_back(Run::of(first, last, static_cast<int>(share.offset + index)));
        return all;
    };
    const int last = set.size() - 1;
    const Share whole{0, count};
    const std::vector<Run> in = runs(set.rank(), set.rank(), whole);
    std::vector<Run> out = in;
    set.allreduce(out, Run::join).get();
    CHECK((out == runs(0, last, whole)));

    set.scan(in, out, Run::join).get();
    CHECK((out == runs(0, set.rank(), whole)));

    out = in;
    set.reduce(in, out, Run::join, {.root = 1}).get();
    CHECK((out == (set.rank() == 1 ? runs(0, last, whole) : in)));

    out.resize(set.share_of(count).count);
    set.reduce_scatter(in, out, Run::join).get();
    CHECK((out == runs(0, last, set.share_of(count))));
}

int throw_on(int thrower, int rank, int left, int right) {
    if (rank == thrower) throw std::runtime_error("no such luck");
    return left + right;
}

}  // namespace

TEST_CASE("a combine gets aligned elements of any size, in rank order") {
    const Job job;
    for (const std::size_t count : {0, 1, 20'001}) check_every_reduction<RankRun<1>>(job.world, count);
    check_every_reduction<RankRun<1, 256>>(job.world, 1001);
    check_every_reduction<RankRun<25'001>>(job.world, 7);  // longer than a frame
}

TEST_CASE("a forced hierarchy keeps rank order in a set whose hosts are interleaved") {
    for (const char* algorithm : {"leaders", "striped"}) {
        const Job job({.algorithm = algorithm});
        std::vector<int> order(job.size);
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[1], order.back());
        check_every_reduction<RankRun<4>>(job.world.ordered_subset(order), 1001);
    }
}

TEST_CASE("a combine may be a lambda, a standard function object, or one that can only be moved") {
    const Job job;
    struct Located {
        double value;
        int rank;
    };
    std::vector<Located> data{{1, job.rank}, {-1.0 * job.rank, job.rank}};
    job.world.allreduce(data, [](auto left, auto right) { return right.value < left.value ? right : left; }).get();
    CHECK(data[0].rank == 0);
    CHECK(data[1].rank == job.size - 1);

    std::array small{static_cast<std::int8_t>(job.rank + 1)};
    job.world.allreduce(small, std::plus<>()).get();
    CHECK(small[0] == job.triangle());

    auto add_one = [one = std::make_unique<int>(1)](int left, int right) { return left + right + *one; };
    CHECK(job.world.allreduce_value(0, std::move(add_one)).get() == job.size - 1);
}

TEST_CASE("an operation keeps its combine until its future is done, and a set that the combine holds may go with it") {
    const Job job;
    auto held = std::make_shared<ProcessSet>(job.world.duplicate());
    const std::weak_ptr<ProcessSet> watched = held;
    std::array data{1};
    Future<> future = job.world.allreduce(data, [kept = std::move(held)](int left, int right) { return left + right; });
    CHECK(!watched.expired());
    future.get();
    CHECK(watched.expired());
}

TEST_CASE("an erased combine gets aligned arrays although the buffer is not aligned") {
    const Job job;
    using Run = RankRun<1>;
    constexpr std::size_t count = 1000;
    std::vector<std::byte> memory(count * sizeof(Run) + 1);
    const std::vector<Run> mine(count, Run::of(job.rank, job.rank, 7));
    std::memcpy(&memory[1], mine.data(), count * sizeof(Run));
    const ArrayCombine combine{[](void*, void* to, const void* left, const void* right, std::size_t length) {
        const auto* const lefts = static_cast<const Run*>(left);
        std::transform(lefts, lefts + length, static_cast<const Run*>(right), static_cast<Run*>(to), Run::join);
    }};
    job.world.allreduce(Buffer::opaque(&memory[1], count, sizeof(Run)), combine).get();
    const std::vector<Run> expected(count, Run::of(0, job.size - 1, 7));
    CHECK(std::memcmp(&memory[1], expected.data(), count * sizeof(Run)) == 0);
}

TEST_CASE("values of any size are combined in rank order") {
    for (const bool is_reproducible : {false, true}) {
        const Job job({.reproducible = is_reproducible});
        const auto text_of = [](int rank) { return std::string(rank % 3 * 200'001UL, static_cast<char>('a' + rank)); };
        std::string expected;
        for (int rank = 0; rank < job.size; ++rank) expected += text_of(rank);
        CHECK((job.world.allreduce_value(text_of(job.rank), std::plus<>()).get() == expected));

        using Counts = std::map<std::string, int>;
        const auto merge = [](Counts left, const Counts& right) {
            for (const auto& [word, count] : right) left[word] += count;
            return left;
        };
        const Counts counts = job.world.allreduce_value(Counts{{"all", 1}, {std::to_string(job.rank), 1}}, merge).get();
        CHECK(std::ssize(counts) == job.size + 1);
        CHECK(counts.at("all") == job.size);
        CHECK(job.world.subset({job.rank}).allreduce_value(counts, merge).get() == counts);
    }
}

TEST_CASE("a combine that throws fails the operation on every member, and gives the cause") {
    const Job job({.algorithm = "star"});  // rank 0 alone combines
    const auto combine = [&](int left, int right) { return throw_on(0, job.rank, left, right); };
    for (const std::size_t count : {1, 1'000'000}) {
        std::vector<int> data(count);
        const Error error = error_of(job.world.duplicate().allreduce(data, combine));
        check_error(error, Errc::invalid_argument, {"allreduce", "rank 0 passed a combine that threw", "no such luck"});
        CHECK(error.ranks() == std::vector{0});
    }
    const auto throw_int = [](const std::string&, const std::string&) -> std::string {
        throw 1;
    };  // NOLINT(bugprone-std-exception-baseclass)
    check_error(error_of(job.world.duplicate().allreduce_value(std::string(), throw_int)), Errc::invalid_argument,
                {"a combine that threw an exception of unknown type"});
    CHECK(job.world.all(true).get());
}

TEST_CASE("a member that needs nothing of a combine that has thrown hears of it in its next operation") {
    const Job job;
    std::array data{1};
    const auto combine = [&](int left, int right) { return throw_on(job.size - 1, job.rank, left, right); };
    const Error error = error_of([&] {
        job.world.scan(data, data, combine).get();
        CHECK(data[0] == job.rank + 1);
        job.world.barrier().get();
    });
    check_error(error, Errc::invalid_argument, {"scan", "no such luck"});
}

TEST_CASE("a combine that calls tutti is an error, and no deadlock") {
    const Job job;
    std::array data{1};
    const auto combine = [&](int left, int right) { return job.world.allreduce_value(left + right).get(); };
    check_error(error_of(job.world.duplicate().allreduce(data, combine)), Errc::invalid_argument,
                {"a combine must not call tutti"});
    CHECK(job.world.all(true).get());
}

TEST_CASE("members must agree on having a combine, and on the type of a value") {
    const Job job;
    std::array data{1};
    const ProcessSet set = job.world.duplicate();
    check_error(error_of(job.is_last() ? set.allreduce(data, std::plus<>()) : set.allreduce(data)), Errc::mismatch,
                {"op is", "a combine"});

    const auto first = [](const auto& left, const auto& /*right*/) { return left; };
    const auto reduce = [&](auto value) { return error_of(job.world.duplicate().allreduce_value(value, first)); };
    using Ints = std::array<int, 2>;
    check_error(job.is_last() ? reduce(Ints()) : reduce(std::array<float, 2>()), Errc::mismatch, {"int32[2]"});
    check_error(job.is_last() ? reduce(std::string()) : reduce(std::vector<int>()), Errc::mismatch, {"list<int32>"});
}

TEST_CASE("a combine or an element size that cannot be used is refused") {
    const Job job;
    std::array data{1};
    const auto refused = [&](Buffer buffer, const ArrayCombine& combine, std::string_view reason) {
        check_error(error_of(job.world.duplicate().allreduce(buffer, combine)), Errc::invalid_argument, {reason});
    };
    const auto nothing = [](void*, void*, const void*, const void*, std::size_t) {};
    refused(data, {}, "whose function is null");
    refused(data, {nothing, nullptr, 12}, "no power of two");
    refused(Buffer::opaque(data.data(), 1, 0), {nothing}, "has elements of no bytes");
    int (*const null)(const int&, const int&) = nullptr;
    check_error(error_of(job.world.duplicate().allreduce(data, null)), Errc::invalid_argument, {"is null"});
}

TEST_CASE("members that combine different structs of one size get a mismatch") {
    const Job job;
    const auto keep_first = [&](auto element) {
        std::array data{element};
        job.world.allreduce(data, [](const auto& left, const auto& /*right*/) { return left; }).get();
    };
    struct ValueFirst {
        float value;
        int index;
    };
    struct IndexFirst {
        int index;
        float value;
    };
    const Error error = error_of([&] { job.is_last() ? keep_first(IndexFirst{}) : keep_first(ValueFirst{}); });
    check_error(error, Errc::mismatch, {"{float32,int32}", "{int32,float32}"});
}

static_assert(!Combine<int (*)(int, int), double> && !Combine<std::plus<float>, double> &&
              !Combine<std::plus<int>, std::int64_t>);
static_assert(Combine<std::plus<double>, float> && Combine<std::plus<>, std::int8_t>);

TEST_CASE("a rank whose combine takes longer than the liveness limit is not lost, to those that wait or leave") {
    Job job(Config{.liveness = std::chrono::seconds(2)});
    SKIP_IF(job.size != 3);
    bool is_slow = job.is_last();
    const auto add = [&](int left, int right) {
        if (std::exchange(is_slow, false)) pause_for(std::chrono::seconds(5));
        return left + right;
    };
    const ProcessSet waiting = job.world.subset({0, 2});
    const ProcessSet leaving = job.world.subset({1, 2});
    if (leaving.included()) CHECK(leaving.allreduce_value(job.rank, add).get() == 3);
    if (waiting.included()) CHECK(waiting.all(!is_slow).get());
    CHECK_NOTHROW(job.runtime.leave());
}

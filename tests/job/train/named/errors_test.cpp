// For two ranks or more.
#include <functional>
#include <limits>

#include "named_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a mismatch fails that one name on all members, new or known, and says what differs") {
    const NamedJob job;
    std::vector<float> floats(6);
    std::vector<int> integers(6);
    const auto check = [&](const std::function<Future<>()>& usual, const std::function<Future<>()>& odd,
                           std::string_view field, const std::string& odd_value) {
        for (int step = 0; step < 2; ++step) {
            std::array other{1};
            Future<> beside = job.named.allreduce("beside", other);
            const Error error = error_of(job.is_last() ? odd() : usual());
            check_error(error, Errc::mismatch,
                        {R"("x\x0a")", field, odd_value + " on " + job.last_text(), "errors_test.cpp:"});
            CHECK(error.ranks() == std::vector{job.size - 1});
            beside.get();
            CHECK(other[0] == job.size);
            usual().get();
        }
    };
    const auto sum = [&](const Buffer& data, const ReductionOptions& options = {}) {
        return [&job, data, options] { return job.named.allreduce("x\n", data, options); };
    };
    const auto broadcast = [&](int root) {
        return [&, root] { return job.named.broadcast("x\n", floats, {.root = root}); };
    };
    check(sum(floats), broadcast(0), "operation", "broadcast");
    check(sum(floats), sum(integers), "element type", "int32");
    check(sum(floats), sum(std::span(floats).first(5)), "count", "5");
    check(sum(shaped(floats, 2, 3)), sum(shaped(floats, 3, 2)), "shape", "[2]");
    check(sum(floats), sum(floats, {.op = Op::max}), "op", "max");
    check(sum(floats), sum(floats, {.prescale = 0.5}), "prescale", "0.5");
    check(sum(floats), sum(floats, {.postscale = 3}), "postscale", "3");
    check(broadcast(0), broadcast(1), "root", "1");
}

TEST_CASE("one member's bad argument fails that one name on all") {
    const NamedJob job;
    std::vector<float> data(7);
    std::vector<float> other(7);
    const std::span all(data);
    const auto check = [&](std::string_view words, const std::function<Future<>()>& bad) {
        const Error error = error_of(job.is_last() ? bad() : job.named.allreduce("x", data));
        check_error(error, Errc::invalid_argument, {"\"x\"", job.last_text() + " passed", words});
        CHECK(error.ranks() == std::vector{job.size - 1});
        job.named.allreduce("x", data).get();
    };
    const train::NamedCollectives& named = job.named;
    check("must have 7", [&] { return named.allreduce("x", data, std::span(other).first(6)); });
    check("partly overlap", [&] { return named.allreduce("x", all.first(6), all.last(6)); });
    check("null", [&] { return named.allreduce("x", Buffer(nullptr, 7, ElementType::float32)); });
    check("int32", [&] { return named.allreduce("x", data, Buffer(other.data(), 7, ElementType::int32)); });
    check("shape 2x3", [&] { return named.allreduce("x", shaped(data, 2, 3)); });
    check("second name", [&] { return named.allreduce("x", data, {.name = "y"}); });
    check("negative", [&] { return named.allreduce("x", data, {.timeout = std::chrono::milliseconds(-1)}); });
    check("root 9", [&] { return named.broadcast("x", data, {.root = 9}); });
    check("must have", [&] { return named.allgather("x", data, other); });
    check("must have", [&] { return named.reduce_scatter("x", data, other); });
    check("do not divide", [&] { return named.alltoall("x", data, other); });
    check_error(error_of(named.alltoall_ragged("x", data, {7})), Errc::invalid_argument, {"1 entries"});
    job.check_sum("x");
}

TEST_CASE("it refuses the arithmetic that a set refuses, and no other") {
    const Job job;
    if (job.rank != 0) return;
    const train::NamedCollectives named(job.world.subset({0}));
    const auto is_refused = [](Future<> future) {
        try {
            future.get();
            return false;
        } catch (const Error&) {
            return true;
        }
    };
    using enum ElementType;
    for (const ElementType type : {int8, uint64, boolean, ElementType::float16, float32, float64, opaque}) {
        for (int op = 0; op <= static_cast<int>(Op::adasum) + 1; ++op) {
            for (const double scale : {1.0, 2.0, 1e300, std::numeric_limits<double>::quiet_NaN()}) {
                const ReductionOptions options{.op = static_cast<Op>(op), .postscale = scale};
                const Buffer none(nullptr, 0, type);
                INFO(name_of(type), " ", op, " ", scale);
                CHECK(is_refused(named.allreduce("x", none, options)) ==
                      is_refused(job.world.subset({0}).allreduce(none, options)));
            }
        }
    }
    std::array data{1};
    CHECK_NOTHROW(named.allreduce("x", data).get());
}

TEST_CASE("a name that is pending, empty or too long is refused here alone") {
    const NamedJob job;
    std::array data{1};
    std::array other{1};
    if (job.rank != 0) job.await_cue();
    Future<> first = job.named.allreduce("x", data);
    if (job.rank == 0) {
        check_error(error_of(job.named.allreduce("x", other)), Errc::invalid_argument, {"\"x\"", "still pending"});
        check_error(error_of(job.named.allreduce("", other)), Errc::invalid_argument, {"0 bytes"});
        check_error(error_of(job.named.allreduce(std::string(1025, 'x'), other)), Errc::invalid_argument, {"1025"});
        job.cue_others();
    }
    first.get();
    CHECK(data[0] == job.size);
    job.check_sum(std::string(1024, 'x'));
}

TEST_CASE("a buffer that a pending name has is a bad argument") {
    const NamedJob job;
    std::array data{1};
    std::array other{1};
    if (job.rank != 0) job.await_cue();
    Future<> first = job.named.allreduce("first", data);
    Future<> second = job.named.allreduce("second", job.rank == 0 ? data : other);
    if (job.rank == 0) job.cue_others();
    check_error(error_of(std::move(second)), Errc::invalid_argument, {"overlaps one of \"first\""});
    first.get();
    CHECK(data[0] == job.size);
}

TEST_CASE("a non-member's call fails there, and disturbs nobody") {
    const Job job;
    const train::NamedCollectives named(job.world.subset({0}));
    std::array data{1};
    if (job.rank == 0) {
        CHECK_NOTHROW(named.allreduce("x", data).get());
    } else {
        check_error(error_of(named.allreduce("x", data)), Errc::invalid_argument, {"not a member"});
    }
}

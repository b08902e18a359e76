#include <tutti/train/metrics.hpp>

#include <cmath>
#include <tutti/train/gather.hpp>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;
using train::Metrics;

TEST_CASE("metrics are reduced over all that the members added, and then start afresh") {
    Job job;
    Metrics metrics(job.world);
    for (const double value : {job.rank + 1.0, job.rank + 3.0}) {
        metrics.add_mean("mean", value, job.rank + 1);
        metrics.add_sum("sum", value);
        metrics.add_min("min", value);
        metrics.add_max("max", -value);
    }
    const auto results = job.runtime.run(metrics.reduce());
    CHECK(results.size() == 4);
    CHECK(results.at("mean") == doctest::Approx((2 * job.size + 1) / 3.0 + 1));
    CHECK(results.at("sum") == 2 * job.triangle() + 2 * job.size);
    CHECK(results.at("min") == 1);
    CHECK(results.at("max") == -1);
    CHECK(job.runtime.run(metrics.reduce()).empty());
}

TEST_CASE("members may have seen different metrics, or none") {
    Job job;
    Metrics metrics(job.world);
    std::map<std::string, double> expected;
    for (int rank = 1; rank < job.size; ++rank) expected[std::to_string(rank)] = rank;
    if (job.rank > 0) metrics.add_min(std::to_string(job.rank), job.rank);
    CHECK(job.runtime.run(metrics.reduce()) == expected);
}

TEST_CASE("a NaN spoils its metric unless it has no weight") {
    Job job;
    Metrics metrics(job.world);
    for (const double value : {1.0, job.is_last() ? NAN : 1.0, 1.0}) {
        metrics.add_min("min", value);
        metrics.add_max("max", value);
        metrics.add_mean("mean", value);
        metrics.add_mean("weighted", value, std::isnan(value) ? 0 : 1);
        metrics.add_mean("weightless", 1, 0);
    }
    const auto results = job.runtime.run(metrics.reduce());
    for (const char* name : {"min", "max", "mean", "weightless"}) CHECK(std::isnan(results.at(name)));
    CHECK(results.at("weighted") == 1);
}

TEST_CASE("a bad weight and a name of two kinds are refused, and the metrics go on") {
    Job job;
    Metrics metrics(job.world);
    check_error(error_of([&] { metrics.add_mean("loss", 1, -1); }), Errc::invalid_argument, {"\"loss\"", "-1"});
    if (job.rank == 0) metrics.add_mean("loss", 1);
    if (job.is_last()) metrics.add_sum("loss", 1);
    check_error(error_of([&] { job.runtime.run(metrics.reduce()); }), Errc::mismatch, {"a mean on rank 0", "a sum"});
    metrics.add_sum("loss", 1);
    CHECK(job.runtime.run(metrics.reduce()).at("loss") == job.size);
}

TEST_CASE("what several threads add counts once, also while the metrics are reduced") {
    Job job;
    Metrics metrics(job.world);
    constexpr int additions = 20'000;
    double total = 0;
    {
        const auto count = [&] {
            for (int turn = 0; turn < additions; ++turn) metrics.add_sum("rows", 1);
        };
        const std::jthread one(count);
        const std::jthread other(count);
        for (int turn = 0; turn < 10; ++turn) total += job.runtime.run(metrics.reduce())["rows"];
    }
    total += job.runtime.run(metrics.reduce())["rows"];
    CHECK(total == 2 * additions * job.size);
}

TEST_CASE("results of any size reach rank 0 alone") {
    Job job;
    using Result = std::pair<int, std::string>;
    const auto result_of = [](int rank) { return Result{rank, std::string(100'000UL * rank, 'x')}; };
    std::vector<Result> expected;
    for (int rank = 0; job.rank == 0 && rank < job.size; ++rank) expected.push_back(result_of(rank));
    CHECK(job.runtime.run(train::gather_results(job.world, result_of(job.rank))) == expected);
}

TEST_CASE("results of different types are a mismatch") {
    Job job;
    SKIP_IF(job.size == 1);
    const Error error = error_of([&] {
        if (job.rank == 0) job.runtime.run(train::gather_results(job.world, 1));
        if (job.rank != 0) job.runtime.run(train::gather_results(job.world, 1.0F));
    });
    check_error(error, Errc::mismatch, {"int32", "float32"});
}

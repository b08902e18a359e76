#include <doctest/doctest.h>
#include <tutti/runtime.hpp>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <memory>
#include <sstream>

#include "cli/bench/sweep.hpp"
#include "support/process.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

Outcome bench(const Words& launch, const Words& flags) {
    Words words{"run", "-n"};
    words.insert(words.end(), launch.begin(), launch.end());
    words.insert(words.end(), {TUTTI_PROGRAM, "bench", "-n", "1", "-w", "0"});
    words.insert(words.end(), flags.begin(), flags.end());
    return run(command(words));
}

/// The cells under `name` in comma-separated `text`.
Words column(const std::string& text, const std::string& name) {
    Words cells;
    std::size_t position = 0;
    for (const std::string& line : lines(text)) {
        Words row;
        std::istringstream stream(line + ',');
        for (std::string cell; std::getline(stream, cell, ',');) row.push_back(cell);
        if (cells.empty()) position = std::ranges::find(row, name) - row.begin();
        cells.push_back(row.at(position));
    }
    if (!cells.empty()) cells.erase(cells.begin());
    return cells;
}

double number(const Outcome& outcome, const std::string& name) { return std::stod(column(outcome.out, name).at(0)); }

}  // namespace

TEST_CASE("the table has the columns of nccl-tests, printed once") {
    const Outcome outcome = bench({"2"}, {"-b", "8", "-e", "16"});
    CHECK(outcome.status == 0);
    CHECK(std::ranges::count_if(lines(outcome.out), [](const auto& line) { return !line.starts_with('#'); }) == 2);
    for (const char* part : {"out-of-place", "in-place", "time", "algbw", "busbw", "#wrong", "values : 0 OK"}) {
        CHECK(contains(outcome.out, part));
    }
}

TEST_CASE("sizes grow by a factor or a step, and hold whole elements") {
    const auto sizes = [](Words flags) {
        flags.emplace_back("--csv");
        return column(bench({"1"}, flags).out, "size");
    };
    CHECK(sizes({"-b", "4K", "-e", "1M", "-f", "16"}) == Words{"4096", "65536", "1048576"});
    CHECK(sizes({"-b", "0", "-e", "25", "-i", "10"}) == Words{"0", "8", "20"});
    CHECK(sizes({"-b", "0", "-e", "4", "-d", "int8"}) == Words{"0", "1", "2", "4"});
}

TEST_CASE("bandwidths follow from the time and the number of ranks") {
    const Outcome allreduce = bench({"3"}, {"-b", "60000", "-e", "60000", "--csv"});
    CHECK(number(allreduce, "algbw_gbs") * number(allreduce, "time_us") == doctest::Approx(60).epsilon(0.001));
    CHECK(number(allreduce, "busbw_gbs") / number(allreduce, "algbw_gbs") == doctest::Approx(4.0 / 3).epsilon(0.001));

    const Outcome broadcast = bench({"3"}, {"broadcast", "-b", "60000", "-e", "60000", "-r", "2", "--csv"});
    CHECK(number(broadcast, "inplace_busbw_gbs") == number(broadcast, "inplace_algbw_gbs"));
    CHECK(column(broadcast.out, "inplace_wrong") == Words{"0"});
    CHECK(column(broadcast.out, "time_us") == Words{""});

    CHECK(number(bench({"3"}, {"barrier", "--csv"}), "inplace_time_us") > 0);
}

TEST_CASE("each operation has the size, count and bus factor of nccl-tests, and a right result") {
    const auto check = [](const char* name, double size, double count, double bus_factor) {
        const Outcome outcome = bench({"3"}, {name, "-b", "120008", "-e", "120008", "-r", "1", "--csv"});
        INFO(std::string(name), outcome.error);
        CHECK(outcome.status == 0);
        CHECK(number(outcome, "size") == size);
        CHECK(number(outcome, "count") == count);
        CHECK(number(outcome, "busbw_gbs") / number(outcome, "algbw_gbs") ==
              doctest::Approx(bus_factor).epsilon(0.001));
        CHECK(column(outcome.out, "wrong") == Words{"0"});
        return column(outcome.out, "inplace_wrong");
    };
    for (const char* name : {"reduce_scatter", "allgather", "gather", "scatter", "alltoall"}) {
        CHECK(check(name, 120'000, 10'000, 2.0 / 3) == Words{"0"});
    }
    CHECK(check("reduce", 120'008, 30'002, 1) == Words{"0"});
    CHECK(check("sendrecv", 120'008, 30'002, 1) == Words{""});
}

TEST_CASE("every operation runs alone, and on sizes too small for a block") {
    for (const detail::BenchCollective& collective : detail::bench_collectives()) {
        for (const char* ranks : {"1", "3"}) {
            const Outcome outcome = bench({ranks}, {std::string(collective.name), "-b", "0", "-e", "32", "-o", "avg"});
            CHECK_MESSAGE(outcome.status == 0, outcome.out, outcome.error);
        }
    }
}

TEST_CASE("the check data is exact for every type and op") {
    const auto check = [](const Words& launch, const char* type, const char* op, std::size_t rows) {
        const Outcome outcome = bench(launch, {"-b", "80K", "-e", "80K", "-d", type, "-o", op, "--csv"});
        CAPTURE(outcome.error);
        CHECK(outcome.status == 0);
        CHECK(column(outcome.out, "wrong") == Words(rows, "0"));
        CHECK(column(outcome.out, "inplace_wrong") == Words(rows, "0"));
    };
    check({"1"}, "all", "all", 60);
    check({"5"}, "all", "all", 60);
    check({"4", "--virtual-hosts", "3,1"}, "half", "all", 5);
    for (const char* op : {"bit_and", "bit_or", "bit_xor"}) check({"3"}, "int16", op, 1);
    for (const char* op : {"min", "max", "bit_and", "bit_or", "bit_xor"}) check({"3"}, "bool", op, 1);
}

TEST_CASE("the check notices a missing rank, a shifted chunk, a stale result and another rank's block") {
    for (const Op op : {Op::sum, Op::average, Op::product, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor}) {
        const detail::CheckData data{.type = ElementType::int32, .op = op, .ranks = 4, .seed = 1};
        std::vector<int> values(20'000);
        const Buffer buffer(values.data(), values.size());
        const auto wrong_with = [&](const detail::Values& actual) {
            detail::fill(buffer, actual);
            return detail::count_wrong(buffer, data.reduced());
        };
        CHECK(wrong_with(data.reduced()) == 0);
        CHECK(wrong_with(data.input(0)) > values.size() / 2);
        CHECK(wrong_with([&](std::size_t index) { return data.reduced()(index + 1024); }) > values.size() / 2);
        CHECK(wrong_with(detail::CheckData{data.type, op, data.ranks, 2}.reduced()) > values.size() / 2);
        detail::fill(buffer, data.block(1).reduced());
        CHECK(detail::count_wrong(buffer, data.block(2).reduced()) > values.size() / 2);
    }
}

TEST_CASE("on a GPU only a floating average may be inexact, and not by a rank's share") {
    const detail::CheckData data{.type = ElementType::bfloat16, .op = Op::average, .ranks = 8, .seed = 1};
    std::vector<bfloat16> values(1000);
    const auto wrong_with = [&](float factor) {
        for (std::size_t index = 0; index < values.size(); ++index)
            values[index] = bfloat16(static_cast<float>(data.reduced()(index)) * factor);
        return detail::count_wrong(values, data.reduced(), data.tolerance_on_gpu());
    };
    CHECK(wrong_with(1.01F) == 0);
    CHECK(wrong_with(7.0F / 8) == values.size());
    CHECK(wrong_with(std::numeric_limits<float>::quiet_NaN()) == values.size());
    CHECK(detail::CheckData{ElementType::bfloat16, Op::sum, 8}.tolerance_on_gpu() == 0);
    CHECK(detail::CheckData{ElementType::int32, Op::average, 8}.tolerance_on_gpu() == 0);
}

TEST_CASE("a collective that misses an element fails the run") {
    detail::Sweep sweep{.sizes = {100'000}};
    sweep.collective.start = [](const detail::Trial& trial) {
        const auto shortened = [](Buffer buffer) { return Buffer(buffer.data(), buffer.count() - 1, buffer.type()); };
        return trial.set.allreduce(shortened(trial.in), shortened(trial.out));
    };
    std::string text(4096, '\0');
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(::fmemopen(text.data(), text.size(), "w"),
                                                                 std::fclose);
    Runtime runtime;
    CHECK(runtime.run(detail::report_sweep(runtime.world(), sweep, detail::ReportStyle::table, stream.get())) == 1);
    CHECK(contains(text, "values : 1 FAILED"));
}

TEST_CASE("bad flags get one message for the whole job") {
    for (const Words& flags : std::vector<Words>{{"-b", "4Q"},
                                                 {"-b", "-1"},
                                                 {"-b", "nan"},
                                                 {"-e", "1e9G"},
                                                 {"-b", "2K", "-e", "1K"},
                                                 {"-i", "0"},
                                                 {"-i", "1"},
                                                 {"-f", "0"},
                                                 {"-n", "0"},
                                                 {"-d", "quad"},
                                                 {"-o", "median"},
                                                 {"-d", "float", "-o", "bit_xor"},
                                                 {"broadcast", "-r", "3"},
                                                 {"scatter", "-r", "3"},
                                                 {"--device", "abacus"},
                                                 {"gossip"},
                                                 {"--what"}}) {
        const Outcome outcome = bench({"3"}, flags);
        CAPTURE(outcome.error);
        CHECK(outcome.status == 2);
        CHECK(outcome.out.empty());
        CHECK(lines(outcome.error).size() == 2);  // the second is the launcher's summary
        CHECK(nothing_left());
    }
}

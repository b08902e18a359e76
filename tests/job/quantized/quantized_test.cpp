#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <span>
#include <vector>

#include "job/quantized/reference.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

/// Bell-shaped values, whose size differs between blocks and between ranks.
Floats input_of(int rank, std::size_t count, double scale = 1, std::size_t seed = 0) {
    std::minstd_rand random(1 + 100'003 * seed + 7919 * static_cast<std::size_t>(rank));
    std::normal_distribution<double> normal;
    Floats values(count);
    for (std::size_t at = 0; at < count; ++at)
        values[at] =
            static_cast<float>(normal(random) * scale * static_cast<double>(1 + (at / block_length + rank) % 3));
    return values;
}

Doubles sum_over(const Job& job, const Floats& values) {
    Doubles sum(values.begin(), values.end());
    job.world.allreduce(sum).get();
    return sum;
}

bool is_finite(const Floats& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void check_same_bits_everywhere(const Job& job, const Floats& values) {
    Floats first = values;
    job.world.broadcast(first).get();
    const auto bits_of = [](float value) { return std::bit_cast<std::uint32_t>(value); };
    CHECK(std::ranges::equal(first, values, {}, bits_of, bits_of));
}

/// Compares the allreduce of `input` with the reference and its bound. Returns the share of the blocks that had to be
/// exactly the reference's.
double check_against_reference(const Job& job, const Floats& input, const QuantizationOptions& options) {
    INFO("count ", input.size(), ", bits ", options.bits);
    Floats result = input;
    job.world.allreduce_quantized(result, options).get();
    check_same_bits_everywhere(job, result);

    const std::size_t count = input.size();
    const auto hosts = static_cast<std::size_t>(job.world.host_count());
    Doubles of_hosts(hosts * count);
    std::ranges::copy(input, of_hosts.data() + static_cast<std::size_t>(job.world.host_index()) * count);
    job.world.allreduce(of_hosts).get();
    const double divisor = options.op == Op::average ? job.size : 1;
    std::size_t beyond_bound = 0;
    std::size_t unlike_reference = 0;
    std::array<double, 2> blocks{};  // all, and those that were compared
    for (auto index = static_cast<std::size_t>(job.rank); index * block_length < count; index += job.size) {
        const std::size_t first = index * block_length;
        const std::size_t length = std::min(block_length, count - first);
        std::vector<Doubles> sums;
        for (std::size_t host = 0; host < hosts; ++host)
            sums.emplace_back(&of_hosts[host * count + first], &of_hosts[host * count + first] + length);
        const ReferenceBlock block = quantized_block(sums, index, options.bits, divisor);
        double noise = 0x1p-148;  // of the sums in float
        for (const double value : block.result) noise = std::max(noise, 1e-5 * std::abs(value));
        for (std::size_t at = 0; at < length; ++at) {
            double exact = 0;
            for (const Doubles& sum : sums) exact += sum[at] / divisor;
            beyond_bound += !(std::abs(result[first + at] - exact) <= block.bound + noise);
            unlike_reference += hosts > 1 && !block.is_close && result[first + at] != block.result[at];
        }
        blocks[0] += 1;
        blocks[1] += block.is_close ? 0 : 1;
    }
    CHECK(beyond_bound == 0);
    CHECK(unlike_reference == 0);
    job.world.allreduce(blocks).get();
    return blocks[1] / std::max(blocks[0], 1.0);
}

}  // namespace

TEST_CASE("a quantized allreduce follows its rule, keeps its bound, and gives all members the same bits") {
    const Job job;
    for (const int bits : {8, 4}) {
        for (const std::size_t count : {0, 1, 127, 128, 129, 385, 1000})
            check_against_reference(job, input_of(job.rank, count), {.bits = bits});
        for (const Op op : {Op::sum, Op::average})
            CHECK(check_against_reference(job, input_of(job.rank, 9001), {.bits = bits, .op = op}) > 0.7);
    }
}

TEST_CASE("a quantized allreduce keeps its bound for huge, tiny and denormal values") {
    const Job job;
    for (const int bits : {8, 4}) {
        for (const double scale : {1e36, 1e-30, 1e-37, 1e-41, 0.0})
            check_against_reference(job, input_of(job.rank, 1000, scale), {.bits = bits});

        Floats extremes(1000);
        for (std::size_t at = 0; job.is_last() && at < extremes.size(); ++at)
            extremes[at] = at % 3 == 0 ? std::numeric_limits<float>::lowest() : std::numeric_limits<float>::max();
        Floats result = extremes;
        Floats residual(extremes.size());
        job.world.allreduce_quantized(result, residual, {.bits = bits}).get();
        CHECK(is_finite(result));
        CHECK(is_finite(residual));
        CHECK(result[0] < -2e38F);
        CHECK(result[1] > 2e38F);
    }
}

TEST_CASE("a long buffer gives what its short pattern gives") {
    const Job job;
    SKIP_IF(job.world.host_count() == 1);  // the order of a plain sum depends on the length
    const std::size_t period = 7 * block_length * static_cast<std::size_t>(job.world.host_count());
    const Floats pattern = input_of(job.rank, period);
    const auto repeated = [](const Floats& values, std::size_t count) {
        Floats all;
        while (all.size() < count) all.insert(all.end(), values.begin(), values.end());
        all.resize(count);
        return all;
    };
    Floats expected = pattern;
    Floats expected_residual(period);
    job.world.allreduce_quantized(expected, expected_residual).get();
    job.world.allreduce(expected_residual).get();  // which member of a host rounds a block depends on the length

    const std::size_t count = 17'001 * block_length;  // more segments than are under way at once
    Floats data = repeated(pattern, count);
    Floats residual(count);
    job.world.duplicate({.lanes = 16}).allreduce_quantized(data, residual).get();
    CHECK((data == repeated(expected, count)));
    job.world.allreduce(residual).get();
    CHECK(std::ranges::equal(residual, repeated(expected_residual, count),
                             [](float one, float other) { return std::abs(one - other) < 1e-6F; }));
}

TEST_CASE("the residuals keep all that was rounded away, and stay small") {
    const Job job;
    constexpr std::size_t count = 1500;
    for (const QuantizationOptions options : {QuantizationOptions{}, {.bits = 4}, {.bits = 4, .op = Op::average}}) {
        const double divisor = options.op == Op::average ? job.size : 1;
        Floats residual = input_of(job.rank, count, 0.1, 99);
        Doubles missing = sum_over(job, residual);
        double largest = 0;
        for (std::size_t step = 0; step < 40; ++step) {
            Floats data = input_of(job.rank, count, 1, std::min<std::size_t>(step, 10));  // at last always the same
            const Doubles exact = sum_over(job, data);
            job.world.allreduce_quantized(data, residual, options).get();
            for (std::size_t at = 0; at < count; ++at) {
                missing[at] += exact[at] - divisor * data[at];
                largest = std::max(largest, std::abs(exact[at]));
            }
        }
        const Doubles kept = sum_over(job, residual);
        CHECK(std::ranges::equal(kept, missing, [](double one, double other) { return std::abs(one - other) < 1e-3; }));
        CHECK(std::ranges::all_of(
            residual, [&](float value) { return std::abs(value) < largest / (options.bits == 8 ? 125 : 4); }));
    }
}

TEST_CASE("4 bits lose about a hundredth of the energy of bell-shaped values at each rounding") {
    const Job job;
    const Floats input = input_of(0, 20'000);
    Floats data = job.rank == 0 ? input : Floats(input.size());
    job.world.allreduce_quantized(data, {.bits = 4}).get();
    double energy = 0;
    double lost = 0;
    for (std::size_t at = 0; at < input.size(); ++at) {
        energy += input[at] * input[at];
        lost += (input[at] - data[at]) * (input[at] - data[at]);
    }
    CHECK(lost < 0.0095 * energy);
}

TEST_CASE("a block that is not finite shows on all members, spares the others, and leaves the residuals finite") {
    const Job job;
    constexpr float infinity = std::numeric_limits<float>::infinity();
    for (const int bits : {8, 4}) {
        for (const float bad : {std::numeric_limits<float>::quiet_NaN(), infinity, -infinity}) {
            Floats data = input_of(job.rank, 8 * block_length + 5);
            Floats residual(data.size());
            const std::array<std::size_t, 5> places{3, 128, 383, 4 * block_length, data.size() - 1};
            for (const std::size_t place : places) {
                if (job.is_last()) (place == places[3] ? residual : data)[place] = bad;
            }
            job.world.allreduce_quantized(data, residual, {.bits = bits}).get();
            for (const std::size_t place : places) CHECK_FALSE(std::isfinite(data[place]));
            CHECK(is_finite(Floats(&data[5 * block_length], &data[8 * block_length])));
            CHECK(is_finite(residual));
            check_same_bits_everywhere(job, data);
        }
    }
}

TEST_CASE("a quantized allreduce advances while its caller is elsewhere, beside other collectives") {
    const Job job;
    Floats expected = input_of(job.rank, 3000);
    std::vector<Floats> all(5, expected);
    job.world.allreduce_quantized(expected).get();
    std::vector<Future<>> futures;
    for (Floats& data : all) futures.push_back(job.world.allreduce_quantized(data));
    CHECK(job.world.allreduce_value(job.rank + 1).get() == job.triangle());
    for (Future<>& future : futures) {
        CHECK(comes_true([&] { return future.ready(); }));
        future.get();
    }
    for (const Floats& data : all) CHECK((data == expected));
}

TEST_CASE("calls that share a residual take turns") {
    const Job job;
    const ProcessSet set = job.world.duplicate({.lanes = 2});
    const auto twice = [&](bool waits) {
        Floats first = input_of(job.rank, 3000);
        Floats second = first;
        Floats residual(first.size());
        Future<> earlier = set.allreduce_quantized(first, residual);
        if (waits) earlier.get();
        set.allreduce_quantized(second, residual).get();
        if (!waits) earlier.get();
        return second;
    };
    const Floats in_turn = twice(true);
    CHECK((twice(false) == in_turn));
}

TEST_CASE("members of a quantized allreduce must agree on the bits, the count and the call") {
    const Job job;
    SKIP_IF(job.size == 1);
    Floats data(300);
    check_error(error_of(job.world.duplicate().allreduce_quantized(data, {.bits = job.is_last() ? 4 : 8})),
                Errc::mismatch, {"allreduce_quantized", "bits"});
    check_error(error_of(job.world.duplicate().allreduce_quantized(std::span(data).first(job.is_last() ? 0 : 300))),
                Errc::mismatch, {"count"});
    const ProcessSet set = job.world.duplicate();
    check_error(error_of(job.is_last() ? set.allreduce(data) : set.allreduce_quantized(data)), Errc::mismatch,
                {"allreduce_quantized"});
}

TEST_CASE("a quantized allreduce that a member misses times out, and names that member") {
    const Job job;
    SKIP_IF(job.size == 1);
    const ProcessSet set = job.world.duplicate();
    Floats data(200'000);
    if (!job.is_last()) {
        check_error(error_of(set.allreduce_quantized(data, {.timeout = std::chrono::milliseconds(200)})), Errc::timeout,
                    {"allreduce_quantized", "rank " + std::to_string(job.size - 1)});
    }
    job.world.barrier().get();
}

TEST_CASE("a quantized allreduce that is aborted under way leaves its buffers, and other sets, alone") {
    const Job job;
    SKIP_IF(job.size == 1);
    const ProcessSet set = job.world.duplicate();
    {
        Floats data(300'000, 1);
        Floats residual(data.size());
        Future<> future = job.is_last() ? set.when_failed() : set.allreduce_quantized(data, residual);
        job.world.barrier().get();
        if (job.is_last()) set.abort("enough");
        if (job.is_last()) future.get();
        if (!job.is_last()) check_error(error_of(std::move(future)), Errc::aborted, {"enough"});
    }
    check_against_reference(job, input_of(job.rank, 1000), {});
}

TEST_CASE("a quantized allreduce refuses bad arguments") {
    const Job job;
    const auto check_refused = [&](std::string_view reason, auto&& data, const QuantizationOptions& options,
                                   auto&&... residual) {
        check_error(error_of(job.world.subset({job.rank}).allreduce_quantized(data, residual..., options)),
                    Errc::invalid_argument, {reason});
    };
    Floats data(8);
    Floats shorter(7);
    Doubles doubles(8);
    check_refused("bits 5, which must be 8 or 4", data, {.bits = 5});
    check_refused("op max", data, {.op = Op::max});
    check_refused("float64 elements", doubles, {});
    check_refused("residual of 7 elements", data, {}, shorter);
    check_refused("overlaps", data, {}, data);
    const auto on_device = detail::Access::make<Buffer>(detail::View{
        .data = doubles.data(), .count = 8, .element_size = 4, .type = ElementType::float32, .on_device = true});
    check_refused("only host buffers", on_device, {});
    check_refused("only host buffers", data, {}, on_device);
}

// Types, ops and scales, against the same calls on host buffers.
#include <cmath>
#include <complex>
#include <limits>
#include <random>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// With `is_exact`, no order of adding or multiplying them rounds.
template <class T>
std::vector<T> values_for(int rank, std::size_t count, bool is_exact) {
    std::mt19937_64 random(rank + 1);
    std::vector<T> values;
    for (std::size_t index = 0; index < count; ++index) {
        if constexpr (std::integral<T>) {
            values.push_back(static_cast<T>(random()));
        } else {
            values.emplace_back(is_exact ? static_cast<float>(1 << random() % 3) / 2
                                         : static_cast<float>(random() % 2001) / 777 - 1);
        }
    }
    return values;
}

/// Returns whether NCCL reduced them, as far as can be seen.
template <class T>
bool compare_with_host(const GpuJob& job, const ReductionOptions& options, bool is_exact, std::size_t count = 301) {
    INFO(name_of(options.op), " of ", name_of(element_type_of<T>));
    std::vector<T> expected = values_for<T>(job.rank, count, is_exact);
    const Array<T> data(job, expected);
    if (the_double() != nullptr) the_double()->clear();
    job.world.allreduce(data.all(), options).get();
    job.world.allreduce(expected, options).get();
    CHECK(is_same(data.read(), expected));
    return the_double() == nullptr || the_double()->counters().kernels > 0;
}

template <class... Ts>
void expect_nccl(const GpuJob& job, const ReductionOptions& options) {
    for (const bool used_nccl : {compare_with_host<Ts>(job, options, true)...}) CHECK(used_nccl);
}

template <class... Ts>
void expect_host_path(const GpuJob& job, const ReductionOptions& options, std::size_t count = 301) {
    for (const bool used_nccl : {compare_with_host<Ts>(job, options, false, count)...})
        CHECK(used_nccl == (the_double() == nullptr));
}

}  // namespace

TEST_CASE("the usual types are reduced, by NCCL where there is one") {
    const GpuJob job;
    for (const Op op : {Op::sum, Op::product, Op::min, Op::max}) {
        expect_nccl<std::int8_t, std::uint8_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(job,
                                                                                                         {.op = op});
    }
    for (const Op op : {Op::sum, Op::product}) expect_nccl<float16, bfloat16, float, double>(job, {.op = op});
}

TEST_CASE("8-bit floats and complex numbers never reach NCCL's reductions") {
    const GpuJob job;
    job.warm_up(job.world);
    for (const Op op : {Op::sum, Op::average, Op::product})
        expect_host_path<float8_e4m3fn, float8_e5m2, std::complex<float>, std::complex<double>>(job, {.op = op});

    constexpr std::size_t block = 70'001;  // in several slices, which must not cut an element
    using Complex = std::complex<double>;
    const Array<Complex> in(job, block * job.size, {0, 1});
    const Array<Complex> out(job, block, {});
    job.world.reduce_scatter(in.all(), out.all()).get();
    CHECK(is_same(out.read(), std::vector(block, Complex(0, job.size))));
}

TEST_CASE("a NaN on any rank wins the minimum and the maximum of device buffers") {
    const GpuJob job;
    job.warm_up(job.world);
    for (const Op op : {Op::min, Op::max}) {
        expect_host_path<float16, bfloat16, float, double>(job, {.op = op});
        std::vector<float> values(job.size, 1);
        values[job.rank] = std::numeric_limits<float>::quiet_NaN();
        const Array<float> data(job, values);
        job.world.allreduce(data.all(), {.op = op}).get();
        CHECK(std::ranges::all_of(data.read(), [](float value) { return std::isnan(value); }));
    }
}

TEST_CASE("floating-point sums are averaged and scaled, still by NCCL where there is one") {
    const GpuJob job;
    for (const double postscale : {1, 3, 4})
        expect_nccl<float, double>(job, {.prescale = 0.25, .postscale = postscale});
    expect_nccl<float16, bfloat16, float, double>(job, {.op = Op::average, .prescale = 1.0 * job.size, .postscale = 2});

    const Array<float> data(job, 7, static_cast<float>(job.rank + 1));
    job.world.allreduce(data.all(), {.op = Op::average}).get();
    CHECK(data.read().back() == doctest::Approx((job.size + 1) / 2.0).epsilon(1e-6));
}

TEST_CASE("a float16 average does not overflow, whether or not all members have a device") {
    for (const bool is_mixed : {false, true}) {
        const GpuJob job({.gpu = !is_mixed || !is_launched_last()});
        for (const std::size_t count : {7, is_mixed ? 1'100'000 : 1000}) {
            const Array<float16> data(job, count, float16(static_cast<float>(job.rank + 5) * 8000));
            job.world.allreduce(data.all(), {.op = Op::average, .postscale = 0.5}).get();
            const auto average = static_cast<float>(data.read().back());
            CHECK(average == doctest::Approx((job.size + 9) * 2000).epsilon(4e-3));
            CHECK(std::ranges::count(job.world.allgather_value(average).get(), average) == job.size);
        }
    }
}

TEST_CASE("an average divides once, wherever its result goes") {
    const GpuJob job;
    const Array<float> terms(job, 4 * job.size, static_cast<float>(2 * job.size * (job.rank + 1)));
    const std::vector<float> before = terms.read();
    const auto average = static_cast<float>(2 * job.triangle());
    for (const ReductionOptions options : {ReductionOptions{.op = Op::average}, {.prescale = 1.0 / job.size}}) {
        const Array<float> share(job, 4, -1);
        job.world.reduce_scatter(terms.all(), share.all(), options).get();
        CHECK(share.read().back() == doctest::Approx(average));
        CHECK(terms.read() == before);
    }
    job.world.reduce(terms.all(), terms.all(), {.op = Op::average}).get();
    CHECK(terms.read().back() == doctest::Approx(job.rank == 0 ? average : before.back()));
}

TEST_CASE("what NCCL lacks gives the host's bits") {
    const GpuJob job;
    job.warm_up(job.world);
    for (const Op op : {Op::sum, Op::product, Op::min, Op::max})
        expect_host_path<std::int16_t, std::uint16_t>(job, {.op = op});
    for (const Op op : {Op::bit_and, Op::bit_or, Op::bit_xor})
        expect_host_path<std::int8_t, std::uint64_t>(job, {.op = op});
    expect_host_path<std::int8_t, std::int64_t>(job, {.op = Op::average});
    expect_host_path<std::int32_t>(job, {.prescale = 0.5});
    expect_host_path<float>(job, {.op = Op::max, .prescale = -3});
    expect_host_path<float16>(job, {.prescale = 1e-6, .postscale = 1e-1});
    expect_host_path<float16, float, double>(job, {.op = Op::adasum});
    expect_host_path<float>(job, {.op = Op::adasum, .prescale = 2}, 600'001);

    const Array<std::uint8_t> flags(job, 3, job.is_last() ? 1 : 0);
    job.world.allreduce(flags.erased(ElementType::boolean)).get();
    CHECK(flags.read() == std::vector<std::uint8_t>(3, 1));
}

TEST_CASE("a group's Adasum gives the host's bits, beside a member without a device") {
    const GpuJob job({.gpu = !is_launched_last()});
    std::vector<float> first = values_for<float>(job.rank, 100, false);
    std::vector<double> second = values_for<double>(job.rank, 50, false);
    const Array<float> first_in(job, first);
    const Array<float> first_out(job, 100, 0);
    const Array<double> second_data(job, second);
    job.world
        .allreduce_grouped(group(first_in.all(), second_data.all()), group(first_out.all(), second_data.all()),
                           {.op = Op::adasum})
        .get();
    job.world.allreduce_grouped(group(first, second), {.op = Op::adasum}).get();
    CHECK(is_same(first_out.read(), first));
    CHECK(is_same(second_data.read(), second));
}

TEST_CASE("reproducible mode gives the host's bits") {
    const GpuJob job({.reproducible = true});
    expect_host_path<bfloat16, double>(job, {.op = Op::average});
    expect_host_path<float>(job, {}, 600'001);

    const std::vector<float> values = values_for<float>(job.rank, 300'001, false);
    std::vector<float> expected(job.world.share_of(values.size()).count);
    const Array<float> in(job, values);
    const Array<float> out(job, expected);
    job.world.reduce_scatter(in.all(), out.all()).get();
    job.world.reduce_scatter(values, expected).get();
    CHECK(is_same(out.read(), expected));
}
